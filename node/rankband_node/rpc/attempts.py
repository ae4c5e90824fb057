"""Administrative calls, which go on at another node if one fails.

A handler makes one attempt at its call, and must be safe to repeat. If the work is unfinished it
raises `Pending`, and the caller sends another attempt. What that one must know of this one travels
through the caller as the call's memo, so no node has to remember a call.
"""

import re
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import TypeVar

import msgspec
from google.protobuf.message import DecodeError

from rankband import limits
from rankband.errors import Busy, InvalidArgument, Moved, Pending
from rankband.model.checks import encode_text
from rankband.transport import Router
from rankband_coordinator.metadata.cache import MetadataCache
from rankband_node.auth.caller import current_caller
from rankband_node.auth.token_scope import anywhere
from rankband_node.rpc.dispatch import Dispatcher
from rankband_node.rpc.routes import rpc
from rankband_protos.internal import methods
from rankband_protos.internal.exchange_pb2 import Attempt, AttemptReply

Memo = TypeVar("Memo")

_CALL_ID = re.compile(r"[0-9a-f]{12,32}")


@dataclass
class Call:
    id: str  # The same for all of the call's attempts.
    memo: bytes = b""
    is_local: bool = False  # Set by a handler whose work would start again at another node.
    # Set by a handler, so that the caller's next read includes what the call has changed.
    cut: str = ""
    redefined: str = ""

    def recall(self, kind: type[Memo]) -> Memo | None:
        """What an earlier attempt has noted, if any has."""
        try:
            return msgspec.msgpack.decode(self.memo, type=kind) if self.memo else None
        except (ValueError, RecursionError, msgspec.DecodeError):
            raise InvalidArgument("the call's memo is malformed") from None

    def note(self, memo: object) -> Pending:
        """Raise the result, so that the caller has the memo before the call goes on."""
        self.memo = msgspec.msgpack.encode(memo)
        return Pending("the call has begun")

    async def once(self, kind: type[Memo], begin: Callable[[], Awaitable[Memo]]) -> Memo:
        """The result of the call's first step. Later attempts recall it, and skip that step."""
        if (memo := self.recall(kind)) is None:
            raise self.note(await begin())
        return memo


_current: ContextVar[Call] = ContextVar("call")


def current_call() -> Call:
    if call := _current.get(None):
        return call
    raise InvalidArgument("this method is called through `perform`")


class AttemptService:
    def __init__(self, dispatcher: Dispatcher, metadata: MetadataCache, router: Router) -> None:
        self._dispatcher = dispatcher
        self._metadata = metadata
        self._router = router

    @rpc(methods.PERFORM, "read", anywhere)
    async def perform(self, attempt: Attempt) -> AttemptReply:
        """The dispatcher checks the caller again, against the method that is attempted."""
        route, caller = self._dispatcher.route(attempt.method), current_caller()
        caller.require(route.role)
        method = route.method
        if attempt.ByteSize() > limits.DOCUMENT_BYTES:
            raise InvalidArgument(f"a request is at most {limits.DOCUMENT_BYTES:,} bytes")
        if method is methods.PERFORM or not _CALL_ID.fullmatch(attempt.call_id):
            raise InvalidArgument("the attempt is malformed")
        try:
            request = method.request.FromString(attempt.request)
        except DecodeError:
            raise InvalidArgument("the request is malformed") from None
        if isinstance(name := getattr(request, "leaderboard", None), str) and caller.may_use(name):
            encode_text(name, "a leaderboard's name")
        if caller.is_node and attempt.relayed_for:
            caller = replace(caller, name=attempt.relayed_for)
        if map := self._metadata.state.map:
            self._router.adopt(map)
        before = _current.set(call := Call(attempt.call_id, attempt.memo))
        try:
            reply = await self._dispatcher.handle("", method, request, caller)
        except Pending as pending:
            return AttemptReply(waiting=str(pending), memo=call.memo, is_local=call.is_local)
        except Moved as error:  # This node's map may be the old one, so let the caller try another.
            raise Busy(str(error)) from None
        finally:
            _current.reset(before)
        self._router.forget_definition(call.redefined)
        return AttemptReply(reply=reply.SerializeToString(), cut=call.cut, redefined=call.redefined)
