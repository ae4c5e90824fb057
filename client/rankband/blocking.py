"""The blocking client: each call runs its twin in `rankband.aio`, which documents it."""

import asyncio
import functools
import os
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from rankband import aio
from rankband.aio.client import DEFAULT_ADDRESS, session_of
from rankband.concurrency import forks
from rankband.limits import DEFAULT_TIMEOUT_SECONDS
from rankband.model.events import Event, EventBatch
from rankband.reads.cache import MISS, peek
from rankband.session import Session
from rankband.transport.credentials import Tls

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Twin = TypeVar("Twin")
Inner = TypeVar("Inner")

_REPLAYED_AT_ONCE = 1_000


def _report(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """gRPC hands any loop the events of all, and raises if one of the others has been closed."""
    if "PollerCompletionQueue" not in context["message"]:
        loop.default_exception_handler(context)


class LoopThread:
    """One event loop for the whole process, started on first use and anew after a fork."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._inherited: list[object] = []
        forks.reset_in_child(self)

    def after_fork(self) -> None:
        self._inherited.append(self._loop)  # Freeing it would run the ends of the parent's tasks.
        self._lock, self._loop = threading.Lock(), None

    def run(self, call: Coroutine[Any, Any, Result]) -> Result:
        with self._lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                self._loop.set_exception_handler(_report)
                threading.Thread(
                    target=self._loop.run_forever, name="rankband", daemon=True
                ).start()
        loop, ended = self._loop, threading.Lock()
        tasks: list[asyncio.Task[Result]] = []

        def begin() -> None:
            tasks.append(task := loop.create_task(call))
            task.add_done_callback(lambda _: ended.release())

        # A bare lock wakes the caller in a fraction of the time that a concurrent future takes.
        ended.acquire()
        loop.call_soon_threadsafe(begin)
        try:
            ended.acquire()
        except BaseException:
            loop.call_soon_threadsafe(lambda: tasks[0].cancel())  # The wait was interrupted.
            raise
        return tasks[0].result()


_thread = LoopThread()


class _Blocking(Generic[Twin]):
    def __init__(self, twin: Twin) -> None:
        self._twin = twin


def _blocking(
    method: Callable[Concatenate[Any, Arguments], Coroutine[Any, Any, Result]],
) -> Callable[Concatenate[_Blocking[Any], Arguments], Result]:
    @functools.wraps(method)
    def call(self: _Blocking[Any], /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return _thread.run(method(self._twin, *args, **kwargs))

    return call


def _read(
    method: Callable[Concatenate[aio.Board, Arguments], Coroutine[Any, Any, Result]],
) -> Callable[Concatenate[_Blocking[aio.Board], Arguments], Result]:
    """A cached answer is taken on the caller's thread."""
    name = method.__name__

    @functools.wraps(method)
    def call(self: _Blocking[aio.Board], /, *args: Any, **options: Any) -> Result:
        answer: Result = peek(self._twin, name, args, options) if "max_age" in options else MISS
        return _thread.run(method(self._twin, *args, **options)) if answer is MISS else answer

    return call


def _immediate(
    method: Callable[Concatenate[Twin, Arguments], Inner], wrap: Callable[[Inner], Result]
) -> Callable[Concatenate[_Blocking[Twin], Arguments], Result]:
    @functools.wraps(method)
    def call(self: _Blocking[Twin], /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return wrap(method(self._twin, *args, **kwargs))

    return call


def _iterate(items: AsyncIterator[Result]) -> Iterator[Result]:
    async def step() -> Result | None:
        return await anext(items, None)

    while (item := _thread.run(step())) is not None:
        yield item


class Board(_Blocking[aio.Board]):
    __doc__ = aio.Board.__doc__

    period = _blocking(aio.Board.period)
    top = _read(aio.Board.top)
    page = _read(aio.Board.page)
    rank = _read(aio.Board.rank)
    ranks = _read(aio.Board.ranks)
    around = _read(aio.Board.around)
    friends = _read(aio.Board.friends)
    count = _read(aio.Board.count)
    rank_of_score = _read(aio.Board.rank_of_score)
    score_at = _read(aio.Board.score_at)
    watch_top = _immediate(aio.Board.watch_top, _iterate)
    watch_rank = _immediate(aio.Board.watch_rank, _iterate)
    scan = _immediate(aio.Board.scan, _iterate)
    bands = _blocking(aio.Board.bands)
    split = _blocking(aio.Board.split)
    merge = _blocking(aio.Board.merge)


@dataclass(frozen=True)
class League:
    __doc__ = aio.League.__doc__

    id: str
    division: str
    period: str
    board: Board = field(repr=False, compare=False)


def _await_league(call: Coroutine[Any, Any, aio.League | None]) -> League | None:
    found = _thread.run(call)
    return League(found.id, found.division, found.period, Board(found.board)) if found else None


class Leaderboard(_Blocking[aio.Leaderboard]):
    __doc__ = aio.Leaderboard.__doc__

    board = _immediate(aio.Leaderboard.board, Board)
    definition = _blocking(aio.Leaderboard.definition)
    update = _blocking(aio.Leaderboard.update)
    submit = _blocking(aio.Leaderboard.submit)
    submit_many = _blocking(aio.Leaderboard.submit_many)
    move = _blocking(aio.Leaderboard.move)
    league = _immediate(aio.Leaderboard.league, _await_league)
    catch_up = _blocking(aio.Leaderboard.catch_up)
    merge_players = _blocking(aio.Leaderboard.merge_players)
    remove = _blocking(aio.Leaderboard.remove)
    retract = _blocking(aio.Leaderboard.retract)
    ban = _blocking(aio.Leaderboard.ban)
    unban = _blocking(aio.Leaderboard.unban)
    disqualify = _blocking(aio.Leaderboard.disqualify)
    reinstate = _blocking(aio.Leaderboard.reinstate)
    held = _blocking(aio.Leaderboard.held)
    approve = _blocking(aio.Leaderboard.approve)
    reject = _blocking(aio.Leaderboard.reject)
    history = _blocking(aio.Leaderboard.history)
    rollback = _blocking(aio.Leaderboard.rollback)
    cancel_rollback = _blocking(aio.Leaderboard.cancel_rollback)
    undo_rollback = _blocking(aio.Leaderboard.undo_rollback)
    rollbacks = _blocking(aio.Leaderboard.rollbacks)
    add_signing_key = _blocking(aio.Leaderboard.add_signing_key)
    remove_signing_key = _blocking(aio.Leaderboard.remove_signing_key)
    signing_keys = _blocking(aio.Leaderboard.signing_keys)
    end_season = _blocking(aio.Leaderboard.end_season)
    standings = _blocking(aio.Leaderboard.standings)
    periods = _blocking(aio.Leaderboard.periods)
    boards = _blocking(aio.Leaderboard.boards)
    finals = _immediate(aio.Leaderboard.finals, _iterate)

    @property
    def name(self) -> str:
        return self._twin.name


class Cluster(_Blocking[aio.Cluster]):
    __doc__ = aio.Cluster.__doc__

    status = _blocking(aio.Cluster.status)
    usage = _blocking(aio.Cluster.usage)
    create_token = _blocking(aio.Cluster.create_token)
    tokens = _blocking(aio.Cluster.tokens)
    limit_token = _blocking(aio.Cluster.limit_token)
    revoke_token = _blocking(aio.Cluster.revoke_token)
    init = _blocking(aio.Cluster.init)
    set_replicas = _blocking(aio.Cluster.set_replicas)
    force = _blocking(aio.Cluster.force)
    verify = _blocking(aio.Cluster.verify)
    move_band = _blocking(aio.Cluster.move_band)
    rebalance = _blocking(aio.Cluster.rebalance)
    cancel = _blocking(aio.Cluster.cancel)
    settings = _blocking(aio.Cluster.settings)
    log = _blocking(aio.Cluster.log)
    drain = _blocking(aio.Cluster.drain)
    undrain = _blocking(aio.Cluster.undrain)
    remove_node = _blocking(aio.Cluster.remove_node)
    pin = _blocking(aio.Cluster.pin)
    unpin = _blocking(aio.Cluster.unpin)
    release = _blocking(aio.Cluster.release)


def _await_leaderboard(call: Coroutine[Any, Any, aio.Leaderboard]) -> Leaderboard:
    return Leaderboard(_thread.run(call))


class Client(_Blocking[aio.Client]):
    """Make one with `connect`, and share it between threads so that their calls form batches."""

    leaderboard = _immediate(aio.Client.leaderboard, Leaderboard)
    create = _immediate(aio.Client.create, _await_leaderboard)
    update = _immediate(aio.Client.update, _await_leaderboard)
    leaderboards = _blocking(aio.Client.leaderboards)
    delete = _blocking(aio.Client.delete)
    cluster = _immediate(aio.Client.cluster, Cluster)
    set_profile = _blocking(aio.Client.set_profile)
    set_profiles = _blocking(aio.Client.set_profiles)
    set_names = _blocking(aio.Client.set_names)
    profile = _blocking(aio.Client.profile)
    profiles = _blocking(aio.Client.profiles)
    erase = _blocking(aio.Client.erase)
    events = _immediate(aio.Client.events, _iterate)
    close = _blocking(aio.Client.close)

    def replay(
        self, events: Iterable[Event], *, timeout: float = DEFAULT_TIMEOUT_SECONDS
    ) -> list[str]:
        """As `aio.Client.replay`. The events may come straight from another client."""

        async def batches(remaining: Iterator[Event]) -> AsyncIterator[EventBatch]:
            # On another thread, as they may themselves be waiting for this loop.
            while some := await asyncio.to_thread(list, islice(remaining, _REPLAYED_AT_ONCE)):
                yield EventBatch(some, "")

        return _thread.run(self._twin.replay(batches(iter(events)), timeout=timeout))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def connect(
    address: str | Sequence[str] = DEFAULT_ADDRESS,
    *,
    token: str | None = None,
    token_file: str | os.PathLike[str] | None = None,
    tls: Tls = None,
    insecure: bool | None = None,
) -> Client:
    """A client for the cluster that has a node at `address`, or at any of several.

    `rankband.aio.connect` explains the rest.
    """
    return Client(
        aio.connect(address, token=token, token_file=token_file, tls=tls, insecure=insecure)
    )


def iterate_in(
    client: Client, stream: Callable[[Session], AsyncIterator[Result]]
) -> Iterator[Result]:
    """For the command, which reads streams that the library has no method for."""
    return _iterate(stream(session_of(client._twin)))
