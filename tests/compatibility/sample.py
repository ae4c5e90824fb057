"""A small game that touches every table and record, and the answers that it must keep giving."""

import asyncio
import json
from datetime import UTC, datetime, timedelta

import rankband
from rankband.model.times import to_us
from rankband_coordinator.metadata.etcd_store import EtcdStore
from rankband_coordinator.metadata.store import Transaction
from rankband_ops.local.cluster import wait_for_etcd
from rankband_ops.local.processes import EtcdProcess, free_ports
from rankband_ops.testing.clock import FileClock
from tests.ops.cli.running import wait_until

START = datetime(2026, 3, 8, 12, tzinfo=UTC)
END = START + timedelta(days=1)
SECRET = "a secret of the sample game"


def set_clock(folder, now):
    """Returns the flag that makes a node follow it."""
    FileClock(folder / "clock").set(to_us(now))
    return f"--clock-file={folder / 'clock'}"


def play_first_day(client):
    arena = client.create(
        "arena",
        windows=["all", "daily", "season"],
        scopes=["region"],
        subscores=["low"],
        decimals=2,
        timezone="Europe/Berlin",
        max_attempts=5,
        tiers={"gold": "top 2"},
        rules={"leap": "hold jump > 5000", "spam": "reject rate > 50/1m"},
    )
    for number in range(12):
        score, scope = f"{number * 10}.25", {"region": ["eu", "日本"][number % 2]}
        data = b"\x00replay" * (number % 3)
        arena.submit(
            f"p{number}", score, match_id="m-1", subscores=[number], scope=scope, data=data
        )
    arena.submit("p0", 500, match_id="m-2", subscores=[0])
    arena.submit("p1", 600, match_id="m-2", subscores=[0])
    arena.retract("p1", "m-2", reason="speed hack")
    arena.ban("p2", reason="bot")
    arena.end_season(1, at=START + timedelta(hours=1))
    client.create("coins", keep="sum").submit("ana", 2**62, match_id="m-1")
    client.create("signed", signed=True).add_signing_key("k1", SECRET)
    client.cluster().create_token(
        "game", role="submit", leaderboards=["coins"], expires="90d", rate=1_000
    )


def play_across_players(client):
    """What release 0.2.0 has added. It belongs to the first day."""
    leagues, scopes = rankband.Leagues(3, ["bronze", "gold"], 1, 1), ["clan", "typo"]
    options = {"scopes": scopes, "follow": ["clan"], "inactive_after": "30d", "leagues": leagues}
    xp = client.create("xp", keep="sum", windows=["daily"], **options)
    clans = client.create("clans", teams=rankband.Teams("xp", "clan", "best 2"))
    form = client.create("form", keep="best 2", windows=["last 3d"], unit="seconds")
    for number in range(7):
        xp.submit(f"p{number}", 10 + number, scope={"clan": ["owls", "wolves"][number % 2]})
        form.submit(f"p{number % 2}", f"1:0{number}", match_id=f"m-{number}")
    xp.update(remove_scopes=["typo"])
    xp.move("p1", scope={"clan": "owls"})
    xp.merge_players("p2", into="p3", reason="signed in")
    xp.disqualify("p4", reason="aim bot")
    clans.catch_up()
    client.create("idle", decimals="float").submit("ana", 1e300)
    client.set_profile("p6", name="Zoë", data=b"avatar")


def answers_across_players(client):
    xp, clans, form = map(client.leaderboard, ("xp", "clans", "form"))
    xp.submit("p1", 5, at=END, match_id="again")
    xp.reinstate("p4", period=f"{START:%Y-%m-%d}")
    form.retract("p0", "m-6")
    clans.catch_up()
    wait_until(lambda: not client.cluster().status()["periods"])
    return {
        "xp": [
            [e.player, e.score, e.profile and e.profile.name]
            for e in xp.board(periods_ago=1).top(with_profile=True)
        ],
        "leagues": [xp.league("p1", periods_ago=ago).id for ago in (0, 1)],
        "clans": [[[e.player, e.score] for e in clans.board(periods_ago=n).top()] for n in (0, 1)],
        "form": entries(form.board()),
        "idle": entries(client.leaderboard("idle").board()),
    }


def play_second_day(client):
    wait_until(lambda: client.leaderboard("arena").board("daily", periods_ago=1).period().archived)
    wait_until(lambda: not client.cluster().status()["periods"])
    arena = client.leaderboard("arena")
    arena.submit("p3", 700, match_id="m-3", subscores=[1])
    arena.submit("p4", 800, match_id="m-3", subscores=[1])
    arena.rollback(since=END, until=END + timedelta(minutes=1), players=["p4"], reason="glitch")
    arena.submit("p5", 9000, match_id="m-3", subscores=[1])
    client.leaderboard("coins").submit("ana", 1, match_id="m-2")


def answers(client):
    """It also changes a board, to show that old history still works."""
    arena, found = client.leaderboard("arena"), {}
    for window, ago in [("all", 0), ("daily", 0), ("daily", 1), ("season", 0), ("season", 1)]:
        for scope in (None, {"region": "日本"}):
            board = arena.board(window, periods_ago=ago, scope=scope)
            found[f"{window} {ago} {scope}"] = entries(board)
    found["archived rank"] = arena.board("daily", periods_ago=1).rank("p7").rank
    found["held"] = [[each.player, each.match_id] for each in arena.held()]
    found["history"] = [[e.kind, e.match_id, e.reason] for e in arena.history("p1")]
    found["rollbacks"] = [each.reason for each in arena.rollbacks()]
    found["keys"] = client.leaderboard("signed").signing_keys()
    again = [rankband.Submit("ana", 2**62, match_id="m-1")]
    found["again"] = client.leaderboard("coins").submit_many(again)[0].status
    found["coins"] = entries(client.leaderboard("coins").board())
    arena.retract("p0", "m-2")
    arena.unban("p2")
    arena.approve("p5", "m-3")
    found["moderated"] = entries(arena.board())
    if "xp" in [definition.name for definition in client.leaderboards()]:
        found |= answers_across_players(client)
    return found


def entries(board):
    return [
        f"{e.rank} {e.player} {e.score} {e.subscores} {e.at} {e.data.hex()} {e.tier}"
        for e in board.top(100, with_data=True)
    ]


def dump_etcd(folder):
    """Its keys, with their revisions, which definitions and logs refer to."""
    items = in_etcd(folder, lambda store: store.read("")).items
    dump = {key: [item.revision, item.value.decode()] for key, item in items.items()}
    (folder / "etcd.json").write_text(json.dumps(dump, indent=1))


def load_etcd(folder):
    dump = json.loads((folder / "etcd.json").read_text())

    async def load(store):
        for revision in sorted({revision for revision, _ in dump.values()}):
            put = {key: value.encode() for key, (at, value) in dump.items() if at == revision}
            while await store.commit(Transaction(put=put)) < revision:
                pass

    in_etcd(folder, load)


def in_etcd(folder, work):
    async def run(address):
        store = EtcdStore([address])
        try:
            return await work(store)
        finally:
            await store.close()

    with EtcdProcess(folder / "etcd", *free_ports(2)) as etcd:
        wait_for_etcd(etcd)
        return asyncio.run(run(etcd.address))
