"""Real results go into a cluster of three nodes, and must come out in their published places."""

import csv
import gzip
from bisect import bisect_left
from collections import Counter, defaultdict
from datetime import timedelta
from decimal import Decimal
from pathlib import Path

import pytest

import rankband
from rankband import Submit
from rankband_ops.cli.command import Cli
from rankband_ops.cli.files import import_file
from rankband_ops.local.cluster import LocalCluster
from tests.ops.cli.running import Command

DATA = Path(__file__).resolve().parents[4] / "shared" / "data"

pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason=f"no published results in {DATA}")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with LocalCluster(3, tmp_path_factory.mktemp("cluster"), replicas=1) as running:
        yield running
    assert not any("Traceback" in node.log.read_text() for node in running.nodes)


@pytest.fixture
def client(cluster):
    with rankband.connect(cluster.addresses) as connected:
        yield connected


def read(name):
    with gzip.open(DATA / f"{name}.csv.gz", "rt", encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def grouped(rows, *columns):
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[column] for column in columns)].append(row)
    return groups


def submit_all(leaderboard, submits):
    assert {receipt.status for receipt in leaderboard.submit_many(submits)} == {"applied"}


def standings_with_places(board, players):
    """Each player's standing, and the places that her tie covers."""
    standings = board.ranks(players, ties="shared")
    assert all(standing and standing.exact for standing in standings)
    tied = Counter(entry.rank for page in board.scan(ties="shared") for entry in page)
    return [(each, range(each.rank, each.rank + tied[each.rank])) for each in standings]


def test_every_boston_runner_has_her_published_places(cluster, client, tmp_path):
    runners = read("boston")
    lines = (
        f"{r['runner']},{r['year']},{r['gender']},{timedelta(seconds=int(r['seconds']))}\n"
        for r in runners
    )
    (path := tmp_path / "boston.csv").write_text("runner,year,gender,h:mm:ss\n" + "".join(lines))
    command = Command(RANKBAND_ADDRESS=cluster.addresses[0])
    command.text("create", "boston", "--order=low", "--scope=year", "--scope=year+gender")
    columns = ("--player=runner", "--score=h:mm:ss", "--scope=year=year", "--scope=gender=gender")
    command.text("import", "boston", path, *columns)

    bands = command.json("bands", "split", "boston", "--scope=year=2014", "--into=3")
    assert sorted(node for band in bands for node in band["nodes"]) == sorted(cluster.addresses)
    sizes = [band["entries"] for band in bands]
    assert sum(sizes) == sum(runner["year"] == "2014" for runner in runners)
    assert max(sizes) - min(sizes) <= 1

    checked = Counter()
    for column, keys in (("overall_place", ["year"]), ("gender_place", ["year", "gender"])):
        for values, field in grouped(runners, *keys).items():
            board = client.leaderboard("boston").board(scope=dict(zip(keys, values, strict=True)))
            players = [runner["runner"] for runner in field]
            times = sorted(int(runner["seconds"]) for runner in field)
            found = zip(standings_with_places(board, players), board.ranks(players), strict=True)
            for runner, ((standing, places), ordinal) in zip(field, found, strict=True):
                assert (standing.score, standing.total) == (int(runner["seconds"]), len(field))
                assert standing.rank == 1 + bisect_left(times, standing.score)
                assert int(runner[column]) in places, runner
                assert ordinal.rank in places, runner
                checked[column] += 1
    assert checked == {"overall_place": 121_195, "gender_place": 121_195}


def formula_1_rounds(championship):
    """Yields each round once it has been submitted. Seasons run side by side, to save calls."""
    batches = defaultdict(list)
    for result in read("f1_results"):
        # A removal in 1997 must come before the driver's later seasons.
        batches[result["season"] > "1997", int(result["round"])].append(result)
    for _, results in sorted(batches.items()):
        submits = [
            Submit(
                r["driver"],
                r["points"],
                match_id=f"{r['season']}-{r['round']}-{r['kind']}",
                scope={"season": r["season"]},
            )
            for r in results
        ]
        submit_all(championship, submits)
        yield from grouped(results, "season", "round")


def test_formula_1_standings_match_after_every_round(client):
    championship = client.create("formula-1", keep="sum", decimals=1, scopes=["season"])
    published = grouped(read("f1_standings"), "season", "round")
    checked = Counter()
    for season, number in formula_1_rounds(championship):
        scope = {"season": season}
        board, table = championship.board(scope=scope), published[season, number]

        for row in [row for row in table if row["position"] == "DSQ"]:
            assert (season, number, row["driver"]) == ("1997", "17", "michael-schumacher")
            assert board.rank(row["driver"]).score == Decimal(row["points"]) == 78
            assert championship.remove(row["driver"])
            table.remove(row)
            assert {entry.player: entry.rank for entry in board.top(4, ties="shared")} == {
                "jacques-villeneuve": 1,
                "heinz-harald-frentzen": 2,
                "david-coulthard": 3,
                "jean-alesi": 3,
            }
            checked["disqualified"] += 1

        found = standings_with_places(board, [row["driver"] for row in table])
        for row, (standing, places) in zip(table, found, strict=True):
            assert standing.score == Decimal(row["points"]), row
            assert int(row["position"]) in places, row
            checked["positions"] += 1
        checked["rounds"] += 1
    assert checked == {"rounds": 649, "positions": 13_142, "disqualified": 1}


def test_formula_1_season_counts_each_drivers_best_11_results(cluster, client, tmp_path):
    results = grouped(read("f1_results"), "season")["2021",]
    lines = (f"{result['driver']},{result['points']}\n" for result in results)
    (path := tmp_path / "2021.csv").write_text("driver,points\n" + "".join(lines))
    board = client.create("best-11", keep="best 11", decimals=1).board()
    for _ in range(2):
        import_file(Cli(cluster.addresses[0]), "best-11", path, player="driver", score="points")
    totals = {
        driver: sum(sorted(Decimal(result["points"]) for result in own)[-11:])
        for (driver,), own in grouped(results, "driver").items()
    }
    assert sum(totals.values()) < sum(Decimal(result["points"]) for result in results)
    assert {e.player: (e.score, e.rank) for e in board.top(100, ties="shared")} == {
        driver: (total, 1 + sum(other > total for other in totals.values()))
        for driver, total in totals.items()
    }


def football_submits(matches, table, scope):
    for match in matches:
        for side, other in (("home", "away"), ("away", "home")):
            scored, conceded = int(match[f"{side}_team_score"]), int(match[f"{other}_team_score"])
            yield Submit(
                match[f"{side}_team_id"],
                3 if scored > conceded else 1 if scored == conceded else 0,
                subscores=[scored - conceded, scored],
                match_id=match["match_id"],
                scope=scope,
            )
    for row in table:
        if adjustment := int(row["point_adjustment"]):
            yield Submit(row["team_id"], adjustment, subscores=[0, 0], scope=scope)


def test_football_tables_match(client):
    league = client.create(
        "football", keep="sum", subscores=["high", "high"], scopes=["season+tier"], everyone=False
    )
    matches = grouped(read("football_matches"), "season", "tier")
    tables = grouped(read("football_standings"), "season", "tier")
    del tables["2019", "3"], tables["2019", "4"]  # Cut short, so not ranked by total points.
    tie_sizes = Counter()
    for (season, tier), table in tables.items():
        scope = {"season": season, "tier": tier}
        submit_all(league, football_submits(matches[season, tier], table, scope))
        found = standings_with_places(league.board(scope=scope), [row["team_id"] for row in table])
        for row, (standing, places) in zip(table, found, strict=True):
            totals = [int(row[column]) for column in ("points", "goal_difference", "goals_for")]
            assert [standing.score, *standing.subscores] == totals, row
            assert int(row["position"]) in places, row
            tie_sizes[len(places)] += 1
    assert len(tables) == 98
    assert tie_sizes == {1: 2_250, 2: 2}
