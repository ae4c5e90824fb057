"""What callers see when replies are lost, nodes are away or overloaded, and reads are slow."""

import asyncio

import pytest

import rankband
from rankband import Submit, aio, limits
from rankband.errors import Unreachable
from rankband_node.settings import Settings
from rankband_protos.internal import methods
from rankband_protos.v1 import methods as v1
from tests.simulation.cluster import SimulatedCluster, tiny
from tests.simulation.loop import Process, simulate
from tests.simulation.network import FakeNetwork


def meddled(cluster, wanted, meddle):
    """A client that awaits `meddle()` once, when the first reply of a method has come."""

    class Meddling(FakeNetwork):
        done = False

        async def call(self, address, cluster, method, request):
            reply = await super().call(address, cluster, method, request)
            name = request.method if method is methods.PERFORM else method.name
            if name == wanted.name and not self.done:
                self.done = True
                await meddle()
            return reply

    return aio.Client(["n1"], Meddling(cluster.wires, Process("meddled"))).leaderboard("arena")


async def lose_reply():
    raise Unreachable("the reply was lost")


def test_a_submit_whose_reply_was_lost_counts_once_and_is_applied():
    async def scenario():
        async with SimulatedCluster() as cluster:
            arena = await cluster.client().create("arena", keep="sum")
            receipt = await meddled(cluster, methods.SUBMIT, lose_reply).submit("ana", 5)
            assert (receipt.status, receipt.improved) == ("applied", True)
            assert (await arena.board().rank("ana", min_cut=receipt.cut)).score == 5

    simulate(scenario)


def test_a_retried_removal_spares_what_the_player_has_earned_since():
    async def scenario():
        async with SimulatedCluster() as cluster:
            arena = await cluster.client().create("arena")
            await arena.submit("ana", 100)

            async def start_again():
                await arena.submit("ana", 1)
                await lose_reply()

            assert await meddled(cluster, v1.REMOVE, start_again).remove("ana")
            assert (await arena.board().rank("ana")).score == 1

    simulate(scenario)


def test_a_refusal_after_a_lost_reply_leaves_the_outcome_unknown():
    async def scenario():
        async with SimulatedCluster() as cluster:
            client = cluster.client()
            await client.create("arena")

            async def delete():
                await client.delete("arena")
                await lose_reply()

            receipts = await meddled(cluster, methods.SUBMIT, delete).submit_many([Submit("a", 1)])
            assert [receipt.status for receipt in receipts] == ["unknown"]

    simulate(scenario)


@pytest.mark.parametrize("seconds", [1, 6], ids=["within the undo period", "beyond it"])
def test_a_slow_read_is_true_at_its_cut(seconds):
    async def scenario():
        async with SimulatedCluster() as cluster:
            arena = await cluster.client().create("arena")
            await arena.submit("ana", 1, data=b"old")

            async def overtake():
                await arena.submit_many([Submit("ana", 2, data=b"new"), Submit("bo", 3)])
                await asyncio.sleep(seconds)

            board = meddled(cluster, methods.LOOKUP, overtake).board()
            board._router.replicas.can_hand_over = lambda _: False
            page = await board.around("ana", with_data=True)
            expected = [(1, 1, b"old")] if seconds < 3 else [(1, 3, b""), (2, 2, b"new")]
            assert ([(e.rank, e.score, e.data) for e in page], page.exact) == (expected, True)

    simulate(scenario)


def test_a_scan_keeps_its_cut_through_writes_and_a_split():
    async def scenario():
        async with SimulatedCluster(3, 4) as cluster:
            arena = await cluster.client().create("arena", keep="latest")
            await arena.submit_many([Submit(f"p{n}", n) for n in range(30)])
            await arena.board().split(into=2)
            scores = []
            async for page in arena.board().scan(size=7):
                scores += [entry.score for entry in page]
                await arena.submit_many([Submit(f"p{n}", -n * len(scores)) for n in range(30)])
                await arena.board().split(into=3)
                await arena.update(history=f"{len(scores)}d")
            assert scores == list(range(29, -1, -1))

    simulate(scenario)


def test_a_partition_that_is_down_fails_only_the_calls_that_need_it():
    async def scenario():
        async with SimulatedCluster(2, 2) as cluster:
            arena = await cluster.client().create("arena")
            players = [f"p{n}" for n in range(10)]
            await arena.submit_many([Submit(player, 1) for player in players])
            await arena.board().top()
            cluster.machines[0].kill()  # The band is on the other.
            receipts = await arena.submit_many([Submit(player, 2) for player in players], timeout=1)
            reads = [arena.board().rank(player, timeout=1) for player in players]
            standings = await asyncio.gather(*reads, return_exceptions=True)
            assert {(r.status, type(s)) for r, s in zip(receipts, standings, strict=True)} == {
                ("applied", rankband.Standing),
                ("unknown", rankband.Unavailable),
            }

    simulate(scenario)


def test_a_band_cut_off_from_the_ledger_answers_inexactly_and_count_refuses():
    async def scenario():
        async with SimulatedCluster(2, 1) as cluster:
            arena = await cluster.client().create("arena")
            await arena.submit("ana", 1)
            await arena.board().top()
            cluster.wires.cuts.add(("n1", "n2"))
            await arena.submit("bo", 2)
            page = await arena.board().top()
            assert (len(page), page.exact) == (1, False)
            with pytest.raises(rankband.Unavailable, match="would not be exact"):
                await arena.board().count()
            cluster.wires.cuts.clear()
            assert await arena.board().count() == 2

    simulate(scenario)


@pytest.mark.parametrize("seed", range(8))
def test_top_goes_on_when_one_band_is_further_behind_than_the_undo_period(seed):
    async def scenario():
        async with SimulatedCluster(3, 1) as cluster:
            arena = await cluster.client().create("arena")
            await arena.submit_many([Submit(f"p{n}", 10 * n) for n in range(9)])
            bands = await arena.board().split(into=3)
            behind = next(band.nodes[0] for band in bands if band.nodes != ["n1"])
            cluster.wires.cuts.add(("n1", behind))
            await arena.submit_many([Submit(f"q{n}", 10 * n + 1) for n in range(9)])
            await asyncio.sleep(10)
            for _ in range(10):
                assert not (await cluster.client().leaderboard("arena").board().top()).exact

    simulate(scenario, seed)


def test_the_largest_rows_are_spread_over_records_that_fit_in_a_message():
    async def scenario():
        async with SimulatedCluster(2, 1, 2, Settings()) as cluster:
            keys = "abcdefgh"
            scopes = ["+".join(keys), *("+".join(keys.replace(key, "")) for key in keys)]
            arena, sizes = await cluster.client().create("arena", scopes=scopes), []
            cluster.wires.watch = lambda _, __, request: sizes.append(request.ByteSize())
            for score in (1, 2):
                row = {"scope": dict.fromkeys(keys, "v" * 128), "data": bytes([score]) * 1024}
                submits = [Submit(f"{n:0128}", score, **row) for n in range(1_100)]
                submits[700].score = None
                statuses = [receipt.status for receipt in await arena.submit_many(submits)]
                assert statuses == ["applied"] * 700 + ["rejected"] + ["applied"] * 399
            assert sum(sizes) > limits.MESSAGE_BYTES > max(sizes)

    simulate(scenario)


def overloaded(scenario):
    """Every record takes 50 ms and holds 8 rows, so four partitions take 640 rows a second."""

    async def run():
        async with SimulatedCluster(
            1, 4, settings=tiny(batch_rows=8, queue_entries=1_000)
        ) as cluster:
            await cluster.client().create("arena")
            disk, loop = cluster.machines[0].disk, asyncio.get_running_loop()
            start = disk.start
            disk.start = lambda work: loop.call_later(0.05, start, work)
            arenas = [cluster.client().leaderboard("arena") for _ in range(50)]

            async def batch(number, timeout):
                began, submits = loop.time(), [Submit(f"p{n}", number) for n in range(32)]
                receipts = await arenas[number % 50].submit_many(submits, timeout=timeout)
                return {receipt.status for receipt in receipts}, loop.time() - began

            async def flood(seconds, timeout):
                batches = []
                for number in range(80 * seconds):
                    batches.append(asyncio.create_task(batch(number, timeout)))
                    await asyncio.sleep(1 / 80)
                return await asyncio.gather(*batches)

            await scenario(flood)

    return lambda: simulate(run)


@overloaded
async def test_a_long_overload_finishes_whole_batches_and_refuses_the_rest_soon(flood):
    late = (await flood(seconds=12, timeout=4))[80 * 8 :]
    whole = [seconds for statuses, seconds in late if statuses == {"applied"}]
    refused = [seconds for statuses, seconds in late if statuses == {"unknown"}]
    assert len(whole) > 4 * 20 / 3
    assert len(refused) > len(late) / 2
    assert sorted(refused)[len(refused) // 2] < 1


@overloaded
async def test_a_burst_that_ends_within_the_timeout_is_waited_out(flood):
    assert all(statuses == {"applied"} for statuses, _ in await flood(seconds=2, timeout=30))


def test_overload_is_refused_and_retried_until_all_is_applied():
    async def scenario():
        async with SimulatedCluster(settings=tiny(queue_entries=20)) as cluster:
            arena = await cluster.client().create("arena", keep="sum")
            calls = []
            cluster.wires.watch = lambda _, method, __: calls.append(method)
            submits = [Submit("ana", 1)] * 15
            await asyncio.gather(
                *(cluster.client().leaderboard("arena").submit_many(submits) for _ in range(20))
            )
            assert calls.count(methods.SUBMIT) > 20
            assert (await arena.board().rank("ana")).score == 300

    simulate(scenario)


def test_calls_that_wait_together_travel_together():
    async def scenario():
        async with SimulatedCluster() as cluster:
            arena = await cluster.client().create("arena")
            await arena.submit("first", 0)
            calls = []
            cluster.wires.watch = lambda _, method, __: calls.append(method.name)
            await asyncio.gather(*(arena.submit(f"p{n}", -n) for n in range(1, 200)))
            standings = await asyncio.gather(*(arena.board().rank(f"p{n}") for n in range(1, 200)))
            assert [standing.rank for standing in standings] == list(range(2, 201))
            assert calls == ["submit", "submit", "ranks", "ranks"]  # The first goes at once.

    simulate(scenario)


def test_a_client_follows_an_address_to_a_new_cluster():
    async def scenario():
        async with SimulatedCluster() as cluster:
            arena = await cluster.client().create("arena")
            old = await arena.submit("ana", 1)
            cluster.machines[0].wipe()
            cluster.etcd = type(cluster.etcd)()
            cluster.start()
            await cluster.healthy()
            await (await cluster.client().create("other")).submit("bo", 1)
            with pytest.raises(rankband.NotFound):
                await arena.board().top()
            with pytest.raises(rankband.InvalidArgument, match="another cluster"):
                await cluster.client().leaderboard("other").board().top(min_cut=old.cut)

    simulate(scenario)
