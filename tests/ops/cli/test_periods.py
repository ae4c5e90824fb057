import json
import signal
from datetime import UTC, datetime, timedelta

import pytest

from rankband import Submit
from rankband_ops.testing import Server
from tests.ops.cli.running import InlineCommand


@pytest.fixture(scope="module")
def server():
    with Server(datetime(2025, 3, 8, 12, tzinfo=UTC)) as running:
        yield running


@pytest.fixture
def command(server):
    return InlineCommand(RANKBAND_ADDRESS=server.address)


def test_yesterday_s_board_is_found_by_id_time_or_count(command, server, name, tmp_path):
    arena = server.client.create(name, windows=["all", "daily"], scopes=["region"])
    arena.submit("ana", 5, scope={"region": "eu"})
    then, day = server.now.isoformat(), str(server.now.date())
    server.advance("1d")
    arena.submit("ana", 9)
    daily = ("--window", "daily")

    today, yesterday = command.json("periods", name, *daily)
    assert (today["final"], yesterday["id"], yesterday["archived"]) == (False, day, True)
    assert command.json("top", name, *daily, "--periods-ago", "1")[0]["score"] == "5"
    assert command.json("score-at", name, "50", *daily, "--at", then)["score"] == "5"
    boards = command.json("boards", name, *daily, "--period", day)
    assert [(b["scope"], b["total"]) for b in boards] == [({}, 1), ({"region": "eu"}, 1)]
    standings = command.json("standings", name, "ana", *daily, "--periods-ago", "1")
    assert [(s["period"], s["score"]) for s in standings] == [(day, "5")] * 2
    command.text("export", name, tmp_path / "day.csv", *daily, "--periods-ago", "1")
    assert "1,ana,5," in (tmp_path / "day.csv").read_text()
    assert "is archived" in command.failure("bands", "list", name, *daily, "--at", then)


def test_late_submit_names_the_window_it_missed(command, server, name):
    server.client.create(name, windows=["all", "daily", "season"]).submit("bo", 9)
    late = ("--at", (server.now - timedelta(days=2)).isoformat())
    windows = ("--window", "daily", "--window", "season")
    receipt = command.json("submit", name, "ana", "5", *late, *windows, "--ranks")
    assert receipt["missed"] == ["daily"]
    (change,) = receipt["changes"]
    assert (change["window"], change["period"], change["new"]["rank"]) == ("season", "1", 2)
    assert command.text("submit", name, "cy", "5", *late).startswith("applied; missed daily\n")


def test_finals_resume_after_an_id_and_follow(command, server, name):
    arena = server.client.create(name, windows=["season"])
    server.advance("1m")
    ended = command.json("season", "end", name, "--period", "1")
    assert datetime.fromisoformat(ended["end"]) == server.now
    server.advance("1h")
    (first,) = command.json("finals", name)
    assert (first["period"]["id"], first["period"]["final"]) == ("1", True)

    arena.end_season(2)
    with command.started("finals", name, "--after", first["id"], "--follow", "--json") as process:
        server.advance("1h")
        assert json.loads(process.stdout.readline())["period"]["id"] == "2"
        process.send_signal(signal.SIGINT)
        assert (process.communicate(), process.returncode) == (("", ""), 0)


def test_watchers_print_each_update_until_ctrl_c(command, server, name):
    arena = server.client.create(name, tiers={"gold\u202e": "top 1"})
    arena.submit_many([Submit("ana", 1), Submit("bo", 2)])
    with (
        command.started("watch", name, "-n", "1", "--json") as top,
        command.started("watch", name, "ana") as rank,
    ):
        assert [entry["player"] for entry in json.loads(top.stdout.readline())] == ["bo"]
        assert rank.stdout.readline() == "ana: rank 2 of 2, score 1\n"
        arena.submit("ana", 3)
        assert [entry["player"] for entry in json.loads(top.stdout.readline())] == ["ana"]
        assert rank.stdout.readline() == "ana: rank 1 of 2, score 3, tier gold\\u202e, up 1\n"
        for process in (top, rank):
            process.send_signal(signal.SIGINT)
            assert (process.communicate(), process.returncode) == (("", ""), 0)


def test_approximate_rank_comes_with_its_error(command, server, name):
    server.client.create(name).submit_many(Submit(f"p{n}", -n) for n in range(1, 10_001))
    (standing,) = command.json("rank", name, "p7003", "--approximate")
    assert abs(standing["rank"] - 7003) <= standing["rank_error"]
    table = command.text("rank", name, "p7003", "--approximate")
    assert table.endswith(f"off by at most {standing['rank_error']}\n")


def test_list_of_boards_goes_past_one_page(command, server, name):
    arena = server.client.create(name, scopes=["league"], everyone=False)
    arena.submit_many(Submit("ana", 1, scope={"league": str(n)}) for n in range(1_005))
    assert len({board["scope"]["league"] for board in command.json("boards", name)}) == 1_005
