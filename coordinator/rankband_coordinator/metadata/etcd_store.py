"""The store of a cluster: etcd, through aetcd's stubs on a channel of our own."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence
from typing import Any

import grpc
from aetcd import rpc

from rankband import transport
from rankband.errors import Error
from rankband.model.keys import after_prefix
from rankband_coordinator.metadata.etcd_login import EtcdUser, Login, Metadata, is_refusal
from rankband_coordinator.metadata.store import (
    Item,
    StoreRefused,
    StoreUnavailable,
    Transaction,
    Update,
)
from rankband_coordinator.timing import LEASE_SECONDS

_ROOT = b"/rankband/"
_END = after_prefix(_ROOT)
_CALL_SECONDS = 2.0
_RENEW_SHARE = 0.3  # Of the lease. Short, to leave time to try another member before it lapses.
_FEWEST_PAGE_KEYS = 32  # This many of etcd's largest values, of 1.5 MiB, fit in one message.
_MOST_PAGE_KEYS = 1_024
_PAGE_BYTES = 4 * 2**20
# With these the member has answered, and another would answer the same.
_REFUSING_CODES = (
    grpc.StatusCode.INVALID_ARGUMENT,
    grpc.StatusCode.PERMISSION_DENIED,
    grpc.StatusCode.UNAUTHENTICATED,
    grpc.StatusCode.RESOURCE_EXHAUSTED,
    grpc.StatusCode.OUT_OF_RANGE,
    grpc.StatusCode.DATA_LOSS,
)
_READ_ONLY = "its user must have a role that may read and write the prefix /rankband/"
_REMEDIES = {
    "database space exceeded": (
        "its NOSPACE alarm is raised: compact and defragment it, then run `etcdctl alarm disarm`"
    ),
    "permission denied": _READ_ONLY,
}


class EtcdStore:
    """Talks to one member at a time, and moves to the next when a call fails."""

    def __init__(
        self,
        endpoints: Sequence[str],
        credentials: transport.Credentials | None = None,
        user: EtcdUser | None = None,
    ) -> None:
        self._credentials = credentials or transport.Credentials()
        self._login = Login(user)
        self._has_answered = False
        self._has_written = False
        self._lease_seconds = LEASE_SECONDS
        self._last_failure = ""
        self._endpoints = endpoints
        self._turn = 0
        self._watch: Any = None
        self._closing: set[asyncio.Task[None]] = set()
        self._channel = self._connect()

    def _connect(self) -> grpc.aio.Channel:
        return self._credentials.channel(self._endpoint, transport.CHANNEL_OPTIONS)

    @property
    def _endpoint(self) -> str:
        return self._endpoints[self._turn % len(self._endpoints)]

    @contextlib.asynccontextmanager
    async def _member(self) -> AsyncIterator[grpc.aio.Channel]:
        turn, endpoint = self._turn, self._endpoint
        try:
            yield self._channel
        except grpc.aio.AioRpcError as error:
            if is_refusal(error) and not self._has_answered:  # Later, the node keeps serving.
                raise Error(
                    f"etcd at {endpoint} refuses this node: {transport.reason_of(error)}; "
                    "check --etcd-user and --etcd-password-file"
                ) from None
            if error.code() in _REFUSING_CODES:
                reason = transport.reason_of(error)
                remedy = f"; {_REMEDIES[reason]}" if reason in _REMEDIES else ""
                raise StoreRefused(f"etcd refuses: {reason}{remedy}") from None
            why = "" if self._has_answered else await self._tls_trouble(endpoint)
            failure = f"cannot use etcd at {endpoint}: {why or transport.reason_of(error)}"
            if turn == self._turn:
                self._last_failure = failure
                self._move_on()
            raise StoreUnavailable(failure) from None
        except grpc.aio.UsageError:
            if turn == self._turn:
                raise
            # While this call waited to log in, another one failed and closed the channel.
            raise StoreUnavailable(f"cannot use etcd at {endpoint}: the connection broke") from None

    async def _tls_trouble(self, endpoint: str) -> str:
        """etcd hangs up without a word on a caller that lacks TLS or a certificate."""
        remedies = {
            transport.NEEDS_TLS: "it uses TLS; give --etcd-ca",
            transport.NEEDS_CERTIFICATE: f"{transport.NEEDS_CERTIFICATE}; check --etcd-cert",
        }
        trouble = await transport.tls_trouble(endpoint, self._credentials)
        return remedies.get(trouble, trouble)

    async def _call(self, stub: Any, method: str, request: object) -> Any:
        async with self._member() as channel:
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

    async def read(self, key: str) -> Update:
        if not key:
            return await self._read_all()
        reply = await self._call(rpc.KVStub, "Range", rpc.RangeRequest(key=_path(key)))
        return Update(reply.header.revision, {_key(kv): _item(kv) for kv in reply.kvs})

    async def _read_all(self) -> Update:
        """In pages, all at the first one's revision. It fails if that is compacted meanwhile.

        etcd limits a page by keys alone, so the limit follows the size of the last page.
        """
        request = rpc.RangeRequest(key=_ROOT, range_end=_END, limit=_FEWEST_PAGE_KEYS)
        items: dict[str, Item] = {}
        while True:
            try:
                page = await self._call(rpc.KVStub, "Range", request)
            except StoreUnavailable:
                if request.limit == _FEWEST_PAGE_KEYS:
                    raise
                request.limit = _FEWEST_PAGE_KEYS  # Small values may have given way to large ones.
                continue
            found = {_key(kv): _item(kv) for kv in page.kvs}
            items |= found
            request.revision = request.revision or page.header.revision
            if not page.more:
                return Update(request.revision, items)
            request.key = page.kvs[-1].key + b"\0"
            page_bytes = sum(len(item.value) for item in found.values())
            fitting = request.limit * _PAGE_BYTES // max(1, page_bytes)
            request.limit = max(_FEWEST_PAGE_KEYS, min(fitting, 2 * request.limit, _MOST_PAGE_KEYS))

    async def watch(self, after: int) -> AsyncIterator[Update]:
        """A watch has no deadline, so it ends when another call finds its member silent.

        etcd cancels one that starts with a lapsed token. The read that must follow renews that.
        A watch that is behind gets up to 1,000 revisions in one reply, so that comes in fragments.
        """
        create = rpc.WatchCreateRequest(
            key=_ROOT, range_end=_END, start_revision=after + 1, fragment=True
        )
        turn, why = self._turn, "etcd has ended the watch"
        items: dict[str, Item | None] = {}
        async with self._member() as channel:
            requests = iter([rpc.WatchRequest(create_request=create)])
            metadata = await self._login.metadata(channel)
            stream = self._watch = rpc.WatchStub(channel).Watch(requests, metadata=metadata)
            try:
                async for reply in stream:
                    if reply.canceled or reply.compact_revision:
                        why += f": {reply.cancel_reason or 'its revision has been compacted'}"
                        break
                    for event in reply.events:
                        deleted = event.type == event.DELETE
                        items[_key(event.kv)] = None if deleted else _item(event.kv)
                    # A fragment may end in the middle of a transaction.
                    if reply.events and not reply.fragment:
                        yield Update(reply.events[-1].kv.mod_revision, items)
                        items = {}
            except asyncio.CancelledError:
                task = asyncio.current_task()
                if turn == self._turn or (task and task.cancelling()):
                    raise
                why = self._last_failure
            finally:
                stream.cancel()
        raise StoreUnavailable(why)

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
        try:
            reply = await self._call(rpc.KVStub, "Txn", request)
        except StoreRefused as refusal:
            if _READ_ONLY in str(refusal) and not self._has_written:  # Later, it keeps serving.
                raise Error(f"this node cannot write to the map: {refusal}") from None
            raise
        self._has_written = True
        return int(reply.header.revision) if reply.succeeded else None

    async def compact(self, revision: int) -> None:
        """Left to etcd's own `--auto-compaction-retention`.

        Only root may call `Compact`, and it would take other applications' revisions too.
        """

    async def grant_lease(self, seconds: int) -> int:
        request = rpc.LeaseGrantRequest(TTL=seconds)
        reply = await self._call(rpc.LeaseStub, "LeaseGrant", request)
        self._lease_seconds = reply.TTL
        return int(reply.ID)

    async def renew_lease(self, lease: int) -> int:
        async def renew(metadata: Metadata) -> int:
            seconds = min(_RENEW_SHARE * self._lease_seconds, _CALL_SECONDS)
            reply = await keep_alive(request, timeout=seconds, metadata=metadata)
            # Renewing a lease that has lapsed is no error: the reply says that it has 0 s to live.
            return max(0, int(reply.TTL))

        request = rpc.LeaseKeepAliveRequest(ID=lease)
        async with self._member() as channel:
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
