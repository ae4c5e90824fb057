"""The store of a cluster: etcd, through aetcd's stubs on a channel of our own."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator, Sequence
from functools import partial
from typing import Any

import grpc
from aetcd import rpc

from rankband.errors import Error
from rankband.keys import after_prefix
from rankband.wire.credentials import Credentials
from rankband.wire.grpc_network import CHANNEL_OPTIONS, reason_of
from rankband.wire.handshake import is_hang_up
from rankband_coordinator.etcd_login import EtcdUser, Login, Metadata, is_refusal
from rankband_coordinator.store import Item, StoreUnavailable, Transaction, Update

_ROOT = b"/rankband/"
_CALL_SECONDS = 2.0
_COMPACT_SECONDS = 60.0
_RENEW_SECONDS = 0.6  # Short, to leave time to try another member before the lease lapses.


class EtcdStore:
    """Talks to one member at a time, and moves to the next when a call fails."""

    def __init__(
        self,
        endpoints: Sequence[str],
        credentials: Credentials | None = None,
        user: EtcdUser | None = None,
    ) -> None:
        self._credentials = credentials or Credentials()
        self._login = Login(user)
        self._has_answered = False
        self._endpoints = endpoints
        self._turn = 0
        self._watch: Any = None
        self._closing: set[asyncio.Task[None]] = set()
        self._channel = self._connect()

    def _connect(self) -> grpc.aio.Channel:
        return self._credentials.channel(self._endpoint, CHANNEL_OPTIONS)

    @property
    def _endpoint(self) -> str:
        return self._endpoints[self._turn % len(self._endpoints)]

    @contextlib.contextmanager
    def _member(self) -> Iterator[grpc.aio.Channel]:
        turn, endpoint = self._turn, self._endpoint
        try:
            yield self._channel
        except grpc.aio.AioRpcError as error:
            if is_refusal(error) and not self._has_answered:  # Later, the node keeps serving.
                raise Error(
                    f"etcd at {endpoint} refuses this node: {reason_of(error)}; "
                    "check --etcd-user and --etcd-password-file"
                ) from None
            if turn == self._turn:
                self._move_on()
            raise StoreUnavailable(f"cannot use etcd at {endpoint}: {self._why(error)}") from None
        except grpc.aio.UsageError:
            if turn == self._turn:
                raise
            # While this call waited to log in, another one failed and closed the channel.
            raise StoreUnavailable(f"cannot use etcd at {endpoint}: the connection broke") from None

    def _why(self, error: grpc.aio.AioRpcError) -> str:
        """etcd hangs up without a word on a caller that lacks TLS or a certificate."""
        reason = reason_of(error)
        if self._has_answered or not is_hang_up(error.details() or ""):
            return reason
        if self._credentials.tls:
            return f"{reason}; if it asks for a certificate, check --etcd-cert"
        return f"{reason}; if it uses TLS, give --etcd-ca"

    async def _call(self, stub: Any, method: str, request: object) -> Any:
        with self._member() as channel:
            call = getattr(stub(channel), method)
            reply = await self._login.call(
                channel, lambda metadata: call(request, timeout=_CALL_SECONDS, metadata=metadata)
            )
        self._has_answered = True
        return reply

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
        reply = await self._call(rpc.KVStub, "Range", request)
        return Update(reply.header.revision, {_key(kv): _item(kv) for kv in reply.kvs})

    async def watch(self, after: int) -> AsyncIterator[Update]:
        """A watch has no deadline, so it ends when another call finds its member silent.

        etcd cancels one that starts with a lapsed token. The read that must follow renews that.
        """
        create = rpc.WatchCreateRequest(
            key=_ROOT, range_end=after_prefix(_ROOT), start_revision=after + 1
        )
        turn = self._turn
        with self._member() as channel:
            requests = iter([rpc.WatchRequest(create_request=create)])
            metadata = await self._login.metadata(channel)
            stream = self._watch = rpc.WatchStub(channel).Watch(requests, metadata=metadata)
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
        reply = await self._call(rpc.KVStub, "Txn", request)
        return int(reply.header.revision) if reply.succeeded else None

    async def compact(self, revision: int) -> None:
        request = rpc.CompactionRequest(revision=revision, physical=True)
        with self._member() as channel:
            call = partial(rpc.KVStub(channel).Compact, request, timeout=_COMPACT_SECONDS)
            try:
                await self._login.call(channel, lambda metadata: call(metadata=metadata))
            except grpc.aio.AioRpcError as error:
                if error.code() != grpc.StatusCode.OUT_OF_RANGE:  # Or it has been done already.
                    raise

    async def grant_lease(self, seconds: int) -> int:
        request = rpc.LeaseGrantRequest(TTL=seconds)
        reply = await self._call(rpc.LeaseStub, "LeaseGrant", request)
        return int(reply.ID)

    async def renew_lease(self, lease: int) -> bool:
        async def renew(metadata: Metadata) -> bool:
            reply = await keep_alive(request, timeout=_RENEW_SECONDS, metadata=metadata)
            # Renewing a lease that has lapsed is no error: the reply says that it has 0 s to live.
            return bool(reply.TTL > 0)

        request = rpc.LeaseKeepAliveRequest(ID=lease)
        with self._member() as channel:
            # As a stream it would take a dozen turns of the event loop, which are slow under load.
            keep_alive: Any = channel.unary_unary(
                "/etcdserverpb.Lease/LeaseKeepAlive",
                rpc.LeaseKeepAliveRequest.SerializeToString,
                rpc.LeaseKeepAliveResponse.FromString,
            )
            return await self._login.call(channel, renew)

    async def revoke_lease(self, lease: int) -> None:
        request = rpc.LeaseRevokeRequest(ID=lease)
        await self._call(rpc.LeaseStub, "LeaseRevoke", request)

    async def close(self) -> None:
        await asyncio.gather(self._channel.close(), *self._closing)


def _path(key: str) -> bytes:
    return _ROOT + key.encode()


def _key(kv: Any) -> str:
    return bytes(kv.key).removeprefix(_ROOT).decode()


def _item(kv: Any) -> Item:
    return Item(kv.value, kv.mod_revision)
