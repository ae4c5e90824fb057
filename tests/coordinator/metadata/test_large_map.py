"""A map, and a backlog of changes, that are larger than one message. On a real etcd."""

import asyncio
import contextlib

from aetcd import rpc

from rankband import limits
from rankband_coordinator.metadata import records
from rankband_coordinator.metadata.cache import MetadataCache
from rankband_coordinator.metadata.etcd_store import EtcdStore
from rankband_coordinator.metadata.records import RollbackJob
from rankband_coordinator.metadata.store import Transaction

PLAYERS = [f"{number:0128}" for number in range(limits.ROLLBACK_PLAYERS)]


def jobs(ids, players=None):
    return {
        records.ROLLBACKS + id_: records.encode(RollbackJob(id_, 1, 0, 1, players)) for id_ in ids
    }


@contextlib.asynccontextmanager
async def store_on(etcd):
    store = EtcdStore([etcd.address])
    try:
        yield store
    finally:
        await store.close()


@contextlib.asynccontextmanager
async def loaded(store):
    metadata = MetadataCache(store)
    running = asyncio.create_task(metadata.run())
    try:
        assert await metadata.changed.until(lambda: metadata.loaded, 60), metadata.trouble
        yield metadata
    finally:
        running.cancel()


async def put_small(store, count):
    for first in range(0, count, 100):
        await store.commit(Transaction(put=jobs(f"a{n:04}" for n in range(first, first + 100))))


def test_a_map_larger_than_a_message_is_read_and_watched(start_etcd, monkeypatch):
    async def scenario():
        async with store_on(start_etcd()) as store:
            await put_small(store, 1_000)  # They come first, and make the pages grow.
            before, size = (await store.read(records.CLUSTER)).revision, 0
            for first in range(0, 520, 10):
                put = jobs((f"b{n:04}" for n in range(first, first + 10)), PLAYERS)
                last = await store.commit(Transaction(put=put))
                size += sum(map(len, put.values()))
            assert size > limits.MESSAGE_BYTES

            seen = 0
            async with contextlib.aclosing(store.watch(before)) as updates:
                async for update in updates:
                    seen += len(update.items)
                    assert seen == 10 * (update.revision - before)
                    if update.revision == last:
                        break

            decode, in_one_turn = records.decode, [0]

            def counting(key, item):
                if not in_one_turn[-1]:
                    asyncio.get_running_loop().call_soon(in_one_turn.append, 0)
                in_one_turn[-1] += len(item.value)
                return decode(key, item)

            monkeypatch.setattr(records, "decode", counting)
            async with loaded(store) as metadata:
                assert (len(metadata.state.rollbacks), metadata.state.revision) == (1_520, last)
                assert max(in_one_turn) < 2 * 2**20

    asyncio.run(scenario())


def test_pages_are_of_one_revision_even_if_that_is_compacted_meanwhile(start_etcd):
    etcd = start_etcd()

    async def scenario():
        async with store_on(etcd) as store, store_on(etcd) as other:
            await put_small(store, 300)
            call, pages = store._call, []

            async def change_between_pages(stub, method, request):
                pages.append(await call(stub, method, request))
                # One transaction changes the first key and the last.
                both = jobs(["a0000", "a0299"], [str(len(pages))])
                revision = await other.commit(Transaction(put=both))
                if len(pages) == 2:
                    etcd.keys.Compact(rpc.CompactionRequest(revision=revision))
                return pages[-1]

            store._call = change_between_pages
            async with loaded(store) as metadata:
                found = metadata.state.rollbacks
                assert len(found) == 300
                assert found["a0000"].players == found["a0299"].players == ["2"]

    asyncio.run(scenario())


def test_one_key_is_read_without_those_that_it_is_a_prefix_of(start_etcd):
    async def scenario():
        async with store_on(start_etcd()) as store:
            await store.commit(Transaction(put=jobs(["1", "10", "11"])))
            assert (await store.read("rollbacks/1")).items.keys() == {"rollbacks/1"}

    asyncio.run(scenario())
