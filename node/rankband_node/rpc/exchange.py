"""A node's end of one connection that carries calls, whatever it runs on. It does no I/O."""

import asyncio
import logging
from collections import deque

from google.protobuf.message import DecodeError

from rankband import limits
from rankband.concurrency.waiting import start
from rankband.errors import Error, InvalidArgument, Unreachable
from rankband.transport import MOST_BODY_BYTES, Outbox, to_failure
from rankband_node.auth.caller import Caller
from rankband_node.rpc.dispatch import Dispatcher
from rankband_protos.internal.exchange_pb2 import Frame, Frames

log = logging.getLogger(__name__)


class Exchange:
    def __init__(self, dispatcher: Dispatcher, caller: Caller, outbox: Outbox, window: int) -> None:
        """At most `window` calls are in progress, or have a reply that is yet to be written."""
        self._dispatcher = dispatcher
        self._caller = caller
        self._outbox = outbox
        self._room = window
        self._backlog: deque[Frame] = deque()
        self._tasks: set[asyncio.Future[None]] = set()

    @property
    def is_full(self) -> bool:
        """While this holds, nothing may be received until some replies have been written."""
        return bool(self._backlog)

    def receive(self, message: Frames) -> None:
        if not (frames := message.frames):
            self._outbox.heartbeat()
        self._backlog.extend(frames)
        self._answer_backlog()

    def written(self, message: Frames) -> None:
        self._room += len(message.frames)
        if self._backlog:
            self._answer_backlog()

    def cancel(self) -> list[asyncio.Future[None]]:
        """Returns the calls that are in progress."""
        self._backlog.clear()
        for task in self._tasks:
            task.cancel()
        return list(self._tasks)

    def _answer_backlog(self) -> None:
        while self._backlog and self._room and self._outbox.waiting_bytes < limits.LINK_BYTES:
            call = self._backlog.popleft()
            self._room -= 1
            answer = self._answer(call)
            route = self._dispatcher.routes.get(call.method)
            task = start(answer) if route and route.eager else asyncio.create_task(answer)
            if not task.done():
                self._tasks.add(task)
                task.add_done_callback(self._tasks.discard)

    async def _answer(self, call: Frame) -> None:
        body, failure = b"", None
        try:
            method = self._dispatcher.route(call.method).method
            request = method.request.FromString(call.body)
            reply = await self._dispatcher.handle(call.cluster, method, request, self._caller)
            body = reply.SerializeToString()
            if len(body) > MOST_BODY_BYTES:
                # The request was carried out, so to its caller this is a reply that got lost.
                body = b""
                raise Unreachable(f"the reply would be over {MOST_BODY_BYTES:,} bytes")
        except DecodeError:
            failure = to_failure(InvalidArgument("the request is malformed"))
        except Error as error:
            failure = to_failure(error)
        except Exception:
            log.exception("%s failed", call.method)
            failure = to_failure(Error("the node could not handle the request; its log says why"))
        if call.id or not self._caller.is_node:
            reply_frame = self._outbox.put(call.id, body)
            if failure:
                reply_frame.failure.CopyFrom(failure)
        else:
            self._room += 1
