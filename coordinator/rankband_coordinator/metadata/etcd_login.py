"""Being known to etcd by a user and a password."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TypeVar

import grpc
from aetcd import rpc

Result = TypeVar("Result")
Metadata = tuple[tuple[str, str], ...]

# Without this, a call or a watch on a member that is cut off from the rest waits for ever.
_NEEDS_LEADER: Metadata = (("hasleader", "true"),)
_LOGIN_SECONDS = 3.0  # etcd checks the password with bcrypt.
# etcd gives most of these the code of any invalid argument, so only the text tells.
_REFUSALS = (
    "invalid auth token",
    "revision of auth store is old",
    "user name is empty",
    "permission denied",
    "authentication failed",
)


@dataclass(frozen=True)
class EtcdUser:
    name: str
    password: str = field(repr=False)


def is_refusal(error: grpc.aio.AioRpcError) -> bool:
    return any(sign in (error.details() or "") for sign in _REFUSALS)


class Login:
    """Holds etcd's auth token. That lapses with time, a restart or a change of users."""

    def __init__(self, user: EtcdUser | None) -> None:
        self._user = user
        self._metadata: Metadata | None = None if user else _NEEDS_LEADER
        self._turn = asyncio.Lock()

    async def call(
        self, channel: grpc.aio.Channel, attempt: Callable[[Metadata], Awaitable[Result]]
    ) -> Result:
        """A call that etcd refused did nothing, so it is safe to make again with a new token."""
        metadata = await self.metadata(channel)
        try:
            return await attempt(metadata)
        except grpc.aio.AioRpcError as error:
            if not (self._user and is_refusal(error)):
                raise
        self.forget(metadata)
        return await attempt(await self.metadata(channel))

    def forget(self, refused: Metadata) -> None:
        if self._user and self._metadata is refused:
            self._metadata = None

    async def metadata(self, channel: grpc.aio.Channel) -> Metadata:
        if self._metadata:
            return self._metadata
        async with self._turn:
            self._metadata = self._metadata or await self._log_in(channel)
            return self._metadata

    async def _log_in(self, channel: grpc.aio.Channel) -> Metadata:
        if not self._user:
            return _NEEDS_LEADER
        request = rpc.AuthenticateRequest(name=self._user.name, password=self._user.password)
        try:
            reply = await rpc.AuthStub(channel).Authenticate(
                request, timeout=_LOGIN_SECONDS, metadata=_NEEDS_LEADER
            )
        except grpc.aio.AioRpcError as error:
            # Nodes can be given their passwords before etcd starts to ask for them.
            if "authentication is not enabled" in (error.details() or ""):
                return _NEEDS_LEADER
            raise
        return (*_NEEDS_LEADER, ("token", reply.token))
