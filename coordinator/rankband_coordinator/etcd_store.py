"""The store of a cluster: etcd, through aetcd's stubs on a channel of our own."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any

import grpc
from aetcd import rpc

from rankband.keys import after_prefix
from rankband.wire.grpc_network import CHANNEL_OPTIONS, dns_target, reason_of
from rankband_coordinator.store import Item, StoreUnavailable, Transaction, Update

_ROOT = b"/rankband/"
_CALL_SECONDS = 2.0
_RENEW_SECONDS = 0.6  # Short, to leave time to try another member before the lease lapses.
# Without this, a call or a watch on a member that is cut off from the rest waits for ever.
_NEEDS_LEADER = (("hasleader", "true"),)


class EtcdStore:
    """Talks to one member at a time, and moves to the next when a call fails."""

    def __init__(self, endpoints: Sequence[str]) -> None:
        self._endpoints = endpoints
        self._turn = 0
        self._watch: Any = None
        self._closing: set[asyncio.Task[None]] = set()
        self._channel = self._connect()

    def _connect(self) -> grpc.aio.Channel:
        return grpc.aio.insecure_channel(dns_target(self._endpoint), CHANNEL_OPTIONS)

    @property
    def _endpoint(self) -> str:
        return self._endpoints[self._turn % len(self._endpoints)]

    @contextlib.contextmanager
    def _member(self) -> Iterator[grpc.aio.Channel]:
        turn, endpoint = self._turn, self._endpoint
        try:
            yield self._channel
        except grpc.aio.AioRpcError as error:
            if turn == self._turn:
                self._move_on()
            raise StoreUnavailable(f"cannot use etcd at {endpoint}: {reason_of(error)}") from None

    def _move_on(self) -> None:
        """Even with one member it connects anew: a connection can die without a word."""
        closing = asyncio.create_task(self._channel.close(grace=2 * _CALL_SECONDS))
        self._closing.add(closing)
        closing.add_done_callback(self._closing.discard)
        self._turn += 1
        self._channel = self._connect()
        if self._watch:
            self._watch.cancel()

    async def read(self, prefix: str) -> Update:
        start = _path(prefix)
        request = rpc.RangeRequest(key=start, range_end=after_prefix(start))
        with self._member() as channel:
            reply = await rpc.KVStub(channel).Range(request, **_within(_CALL_SECONDS))
        return Update(reply.header.revision, {_key(kv): _item(kv) for kv in reply.kvs})

    async def watch(self, after: int) -> AsyncIterator[Update]:
        """A watch has no deadline, so it ends when another call finds its member silent."""
        create = rpc.WatchCreateRequest(
            key=_ROOT, range_end=after_prefix(_ROOT), start_revision=after + 1
        )
        turn = self._turn
        with self._member() as channel:
            requests = iter([rpc.WatchRequest(create_request=create)])
            stream = self._watch = rpc.WatchStub(channel).Watch(requests, metadata=_NEEDS_LEADER)
            try:
                async for reply in stream:
                    if reply.canceled or reply.compact_revision:
                        break
                    if events := reply.events:
                        items = {
                            _key(e.kv): None if e.type == e.DELETE else _item(e.kv) for e in events
                        }
                        yield Update(events[-1].kv.mod_revision, items)
            except asyncio.CancelledError:
                task = asyncio.current_task()
                if turn == self._turn or (task and task.cancelling()):
                    raise
            finally:
                stream.cancel()
        raise StoreUnavailable("the watch on etcd was interrupted")

    async def commit(self, transaction: Transaction) -> int | None:
        compare = [
            rpc.Compare(
                key=_path(key),
                target=rpc.Compare.MOD,
                result=rpc.Compare.EQUAL,
                mod_revision=revision,
            )
            for key, revision in transaction.expect.items()
        ]
        puts = [
            rpc.RequestOp(
                request_put=rpc.PutRequest(key=_path(key), value=value, lease=transaction.lease)
            )
            for key, value in transaction.put.items()
        ]
        deletes = [
            rpc.RequestOp(request_delete_range=rpc.DeleteRangeRequest(key=_path(key)))
            for key in transaction.delete
        ]
        request = rpc.TxnRequest(compare=compare, success=puts + deletes)
        with self._member() as channel:
            reply = await rpc.KVStub(channel).Txn(request, **_within(_CALL_SECONDS))
        return int(reply.header.revision) if reply.succeeded else None

    async def grant_lease(self, seconds: int) -> int:
        request = rpc.LeaseGrantRequest(TTL=seconds)
        with self._member() as channel:
            reply = await rpc.LeaseStub(channel).LeaseGrant(request, **_within(_CALL_SECONDS))
        return int(reply.ID)

    async def renew_lease(self, lease: int) -> bool:
        requests = iter([rpc.LeaseKeepAliveRequest(ID=lease)])
        with self._member() as channel:
            stream = rpc.LeaseStub(channel).LeaseKeepAlive(requests, **_within(_RENEW_SECONDS))
            # Renewing a lease that has lapsed is no error: the reply says that it has 0 s to live.
            return any([reply.TTL > 0 async for reply in stream])

    async def revoke_lease(self, lease: int) -> None:
        request = rpc.LeaseRevokeRequest(ID=lease)
        with self._member() as channel:
            await rpc.LeaseStub(channel).LeaseRevoke(request, **_within(_CALL_SECONDS))

    async def close(self) -> None:
        await asyncio.gather(self._channel.close(), *self._closing)


def _within(seconds: float) -> dict[str, object]:
    return {"timeout": seconds, "metadata": _NEEDS_LEADER}


def _path(key: str) -> bytes:
    return _ROOT + key.encode()


def _key(kv: Any) -> str:
    return bytes(kv.key).removeprefix(_ROOT).decode()


def _item(kv: Any) -> Item:
    return Item(kv.value, kv.mod_revision)
