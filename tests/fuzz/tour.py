"""Good requests to spoil: what the client library sends on a tour of everything that it can do."""

import contextlib
import copy
from collections import defaultdict
from datetime import timedelta

from google.protobuf.empty_pb2 import Empty

import rankband
from rankband import Leagues, Submit, Teams
from rankband_coordinator.catalog.imports import End
from rankband_coordinator.metadata.import_records import Fingerprint, encode_sketch
from rankband_node.audit.stream import event_batches
from rankband_ops.transfer.earlier import Memory
from rankband_protos.internal import methods

OPTIONS = {
    "windows": ["all", "daily", "season"],
    "scopes": ["region", "region+mode"],
    "subscores": ["low"],
    "tiers": {"gold": "top 5%"},
    "rules": {"leap": "hold score > 900", "flood": "reject rate > 50/1m"},
}
COPIES = {"arena": "copy", "xp": "xp copy"}
XP_OPTIONS = {
    "keep": "best 2",
    "unit": "seconds",
    "windows": ["weekly"],
    "scopes": ["clan", "mode"],
    "follow": ["clan"],
    "inactive_after": "30d",
    "subscores": ["high"],
    "subscore_decimals": [1],
    "leagues": Leagues(2, ["bronze", "gold"], promote=1),
}


async def record_tour(scene):
    """For each method, the requests that it got, each with the node that got it."""
    requests, routes = defaultdict(list), scene.cluster.machines[0].node.dispatcher.routes

    def watch(address, method, request):
        if method is methods.PERFORM:
            inner = routes[request.method].method
            requests[inner].append((address, inner.request.FromString(request.request)))
        if routes[method.name].role != "node":
            requests[method].append((address, copy.deepcopy(request)))

    scene.cluster.wires.watch = watch
    arena = await _play(scene)
    await _cross_players(scene)
    await _moderate(scene, arena)
    await _import(scene)
    await _operate(scene, arena)
    await _read(arena)
    scene.cluster.wires.watch = lambda *_: None
    return requests


async def _play(scene):
    arena = await scene.client.create("arena", **OPTIONS)
    for day in range(2):
        await scene.advance(days=day)
        scope = {"region": "eu", "mode": "duel"}
        rest = {"match_id": f"m{day}", "scope": scope, "subscores": [1], "data": b"x"}
        await arena.submit_many([Submit(f"p{n}", n * 200, at=scene.now, **rest) for n in range(6)])
        await arena.submit("ana", 5, subscores=[2], windows=["daily"])
        await arena.reject("p5", "m0")
    await arena.update(grace="4m")
    await arena.end_season(1, at=scene.now + timedelta(days=9))
    await scene.client.create("spare")
    await scene.client.delete("spare")
    await scene.client.leaderboards()
    return arena


async def _cross_players(scene):
    client = scene.client
    xp = await client.create("xp", **XP_OPTIONS)
    clans = await client.create("clans", teams=Teams("xp", "clan", "best 2"))
    await client.create("idle", decimals="float", windows=["last 2d"])
    await client.set_profile("p1", name="Ana", data=b"x")
    await client.set_names({"p2": "Bo"})
    rest = {"scope": {"clan": "wolves", "mode": "duel"}, "subscores": ["0.5"]}
    await xp.submit_many([Submit(f"p{n % 3}", f"1:0{n}", **rest) for n in range(4)])
    await xp.move("p1", scope={"clan": "bears"})
    await xp.move("p2", scope={"clan": None})
    await xp.merge_players("p0", into="p1", reason="signed up")
    await xp.update(remove_scopes=["mode"], inactive_after="20d")
    await clans.catch_up()
    await (await xp.league("p1")).board.top(3, ties="dense", with_profile=True)
    await xp.board().rank("p2", ties="dense")


async def _read(arena):
    for board in (arena.board(), arena.board("daily", periods_ago=1)):
        await board.ranks(["p1", "p2", "nobody"], with_data=True)
        await board.page(start=2, size=2)
        await board.around("p2", 1)
        assert len([page async for page in board.scan(size=3)]) > 1
    await arena.board().rank("p1", approximate=True)
    for periods_ago in range(2):
        await arena.boards("daily", periods_ago=periods_ago)
        await arena.standings("p1", "daily", periods_ago=periods_ago)


async def _moderate(scene, arena):
    await arena.held(after=(await arena.held())[0].id)
    await arena.history("p1", before=(await arena.history("p1"))[0].id)
    await arena.retract("p1", "m1", reason="forged")
    await arena.ban("p0")
    await arena.unban("p3")
    await arena.remove("ana")
    await arena.approve("p5", "m1")
    await arena.add_signing_key("k1", "s" * 20)
    await arena.remove_signing_key("k2")
    await arena.signing_keys()
    span = {"since": scene.now - timedelta(hours=1), "until": scene.now + timedelta(hours=1)}
    narrowed = {"players": ["p2"], "scope": {"region": "eu"}, "min_score": 1, "match_id": "m1"}
    await arena.rollback(**span, dry_run=True)
    undone = await arena.undo_rollback((await arena.rollback(**span, **narrowed)).id)
    await arena.cancel_rollback(undone.id)
    await arena.disqualify("p1")
    await arena.reinstate("p1")
    await arena.rollbacks()
    await scene.client.erase("gone")
    await anext(event_batches(scene.client._router, None, False, 10))

    events = [e async for batch in scene.client.events(follow=False) for e in batch.events]
    events = [e for e in events if e.leaderboard in COPIES]
    for event in (e for e in events if e.kind == "define"):
        event.definition["name"] = COPIES[event.leaderboard]
    # It stops at the gap, so the copies go on taking entries.
    many = [*events, rankband.Event(id="", kind="erase", player="ana")]
    with contextlib.suppress(rankband.InvalidArgument):
        await scene.client.replay([*many, rankband.Event(id="", kind="gap")])


async def _import(scene):
    points = await scene.client.create("points", keep="sum")
    memory, sketch = Memory(scene.client, await points.definition()), encode_sketch(range(9))
    source = Fingerprint("a.csv", "file", "bytes", False, "rows", "lines", "time", sketch, sketch)
    plan = await memory.start(source, [], 1, again=False)
    await memory.end(End(plan.id, plan.windows, refused=False, void=False, missed=False))


async def _operate(scene, arena):
    operator = scene.operator
    await operator.init()
    await operator.settings(paused=True, tolerance=2.0)
    await operator.create_token("game", "submit", leaderboards=["arena"], expires="9d")
    await operator.limit_token("game", 100)
    await operator.usage("token", leaderboard="arena")
    await scene.client._router.perform(methods.CALLER, Empty(), 10)
    await operator.tokens()
    await operator.revoke_token("game")
    await operator.status()
    await operator.verify()
    await operator.log()
    await operator.rebalance(dry_run=True)
    band, _ = await arena.board().split(at_score=300)
    await operator.move_band(band.id, band.nodes[0])
    await operator.undrain("n2")
    await operator.release("copy")
    for refused in (
        operator.cancel(99),
        operator.force(0),
        operator.set_replicas(7),
        operator.pin("arena", "fast"),
        operator.drain("n9"),
        operator.remove_node("n2"),
    ):
        with contextlib.suppress(rankband.Error):
            await refused
