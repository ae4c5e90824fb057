"""Spoiled requests of every internal client method, through the dispatchers of real nodes."""

import asyncio
import contextlib
import copy
import json
import secrets
import tracemalloc
from random import Random

import pytest
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError

import rankband
from rankband.transport.messages import reference
from rankband_node.auth.caller import ROOT, Caller
from rankband_node.rpc.routes import rpc
from rankband_protos.internal import client_pb2 as pb
from rankband_protos.internal import methods
from rankband_protos.internal.audit_pb2 import ReplayRequest
from rankband_protos.internal.exchange_pb2 import Attempt
from rankband_protos.internal.operators_pb2 import ReleaseRequest
from rankband_protos.v1 import methods as v1
from tests.fuzz.mutations import check_clear, seeded, spoil_bytes, spoil_json, spoil_message
from tests.fuzz.tour import record_tour
from tests.support.timed_scene import fill, scene

# A spoiled request may well be a good one. These would leave the others nothing to work on.
LAST = [
    *(methods.RESHAPE, methods.MOVE_BAND, methods.SET_REPLICAS, methods.REPLAY),
    *(v1.DELETE_LEADERBOARD, methods.PERFORM),
]
LIMITED = Caller("game", "admin", frozenset(["arena", "copy", "xp", "clans"]))
BACKUPS = methods.LOAD_ROWS.service  # tests/ops/backups spoils these.
MOST_BYTES = 32 * 2**20
MOST_SECONDS = 10


async def call(dispatcher, method, request, caller):
    """Any but the frequent calls go through `perform`, up to their first wait."""
    if method.service in (methods.SUBMIT.service, methods.PERFORM.service):
        return await dispatcher.handle("", method, request, caller)
    body = request.SerializeToString()
    attempt = Attempt(method=method.name, request=body, call_id=secrets.token_hex(10))
    attempt.memo = (first := await dispatcher.handle("", methods.PERFORM, attempt, caller)).memo
    return await dispatcher.handle("", methods.PERFORM, attempt, caller) if first.memo else first


async def send(scene, address, method, request, caller=ROOT):
    """The reply, or the error, which must be clear. Either must take little time and memory."""
    process, dispatcher = scene.cluster.wires.listeners[address]
    tracemalloc.start()
    try:
        async with asyncio.timeout(MOST_SECONDS):
            return await process.spawn(call(dispatcher, method, request, caller))
    except rankband.Error as error:
        check_clear(error)
        return error
    finally:
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert peak < max(MOST_BYTES, 3 * request.ByteSize())  # Each end takes a copy.
        assert not scene.cluster.failures, scene.cluster.failures


def spoiled(random, state, request):
    """It first gets the definition's present revision, or it would go no further than that."""

    def revision(id_):
        return getattr(state.catalog.by_id.get(id_), "revision", 0)

    request = copy.deepcopy(request)
    if isinstance(request, ReplayRequest):
        request.definition.json = json.dumps(
            spoil_json(random, json.loads(request.definition.json))
        )
    else:
        if isinstance(getattr(request, "definition", None), pb.DefinitionRef):
            request.definition.revision = revision(request.definition.id)
        for _ in range(random.choice([1, 1, 2, 3])):
            spoil_message(random, request)
    if random.random() < 0.1:
        with contextlib.suppress(DecodeError):
            request = request.FromString(spoil_bytes(random, request.SerializeToString()))
    return request


async def check_unharmed(scene):
    """Nothing that was let in stops a restart, the close of periods, or reading all there is."""
    for machine in scene.cluster.machines:
        machine.kill()
        machine.start()
    scene.jump(days=1)
    await asyncio.sleep(5)
    assert not scene.cluster.failures, scene.cluster.failures
    client = scene.cluster.client()
    await fill(witness := await client.create("witness"), 3)
    assert (await witness.board().rank("p2")).rank == 1
    assert (await client.cluster().verify(timeout=60))["differences"] == []

    async def no_job_fails():
        return "cannot" not in str((await client.cluster().status())["problems"])

    await scene.until(no_job_fails, pause=1)  # One may have to wait for a step of rebalancing.
    for definition in await client.leaderboards():
        leaderboard = client.leaderboard(definition.name)
        for board in await leaderboard.boards(size=5):
            assert await leaderboard.board(scope=board.scope).top(100)
        await leaderboard.periods(definition.windows[-1], size=3)
        await leaderboard.held()
        await leaderboard.rollbacks()
    assert [e.to_json() async for batch in client.events(follow=False) for e in batch.events]


@seeded
def test_a_spoiled_request_gets_a_reply_or_a_clear_error_and_harms_nothing(seed):
    @scene(seed=seed, kept_log_bytes=10**7, segment_bytes=10**5, snapshot_log_bytes=10**5)
    async def run(scene):
        random, good = Random(seed), await record_tour(scene)
        routes = scene.cluster.machines[0].node.dispatcher.routes.values()
        served = [r.method for r in routes if r.role != "node" and r.method.service != BACKUPS]
        assert {method.name for method in served if method not in good} == set()
        for method in [*(each for each in served if each not in LAST), *LAST]:
            size = max(len(str(request).split()) for _, request in good[method][-20:])
            for _ in range(min(100, 10 + 4 * size)):
                address, request = random.choice(good[method][-20:])
                request = spoiled(random, scene.cluster.machines[0].node.metadata.state, request)
                try:
                    await send(
                        scene, address, method, request, random.choice([ROOT] * 5 + [LIMITED])
                    )
                except Exception as error:
                    error.add_note(f"{method.name}: {str(request)[:1500]}")
                    raise
        await check_unharmed(scene)

    run()


@scene(nodes=1, partitions=1)
async def test_a_small_request_cannot_ask_for_much_memory(scene):
    arena = await scene.client.create("arena")
    await fill(arena, 3)
    definition, (band,) = await arena.definition(), scene.cluster.state().bands
    known = {"definition": reference(definition)}
    count = {"bands": [band.id], "shares": [0], "cut": [0], **known}
    players, long = b"\x01".join([b"p"] * 10_000), b"\x00\x00\x01" + b"\x01" * 20_000
    for method, request in [
        (methods.LOOKUP, pb.LookupRequest(board=long, players=players, **known)),
        (methods.RANKS, pb.ReadRequest(board=long, players=players, cut=[0], **known)),
        (methods.COUNT, pb.CountRequest(bands=range(10**6), shares=[0] * 10**6, **known)),
        (methods.COUNT, pb.CountRequest(view="x" * 10**6, **count)),
        (methods.COUNT, pb.CountRequest(fixed=range(10**6), **count)),
        (methods.COUNT, pb.CountRequest(walks=[{"start": long, "end": b"\xff"}], **count)),
        (
            methods.SUBMIT,
            pb.SubmitRequest(players=b"p", match_ids=b"m", data=[b"ab"] * 10**6, **known),
        ),
        (methods.REPLAY, ReplayRequest(definition={"json": "[" + "[]," * 10**6 + "0]"})),
        (methods.REPLAY, ReplayRequest(definition={"json": "[" * 10**5})),
    ]:
        error = await send(scene, "n1", method, request)
        assert isinstance(error, rankband.InvalidArgument), method.name
        assert isinstance(await send(scene, "n1", method, request, LIMITED), rankband.Error)


def test_the_fuzzer_notices_a_handler_that_trusts_its_request():
    @scene(nodes=1, partitions=1)
    async def run(scene):
        class Trusting:
            @rpc(methods.RELEASE, "admin")
            async def release(self, request):
                assert request.leaderboard.isalpha(), "it trusted the name"
                return Empty()

        dispatcher = scene.cluster.machines[0].node.dispatcher
        del dispatcher.routes["release"]
        dispatcher.add(Trusting())
        random, good = Random(0), ReleaseRequest(leaderboard="arena")
        for _ in range(50):
            await send(scene, "n1", methods.RELEASE, spoiled(random, scene.cluster.state(), good))

    with pytest.raises(AssertionError, match="trusted"):
        run()
