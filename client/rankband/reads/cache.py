"""Answers that callers allow to be old."""

import asyncio
import functools
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Coroutine, Hashable, Iterable, Sized
from typing import Any, Concatenate, NamedTuple, ParamSpec, Protocol, TypeVar

from rankband import limits
from rankband.concurrency import forks
from rankband.concurrency.waiting import Signal
from rankband.errors import InvalidArgument, Unavailable, quoted
from rankband.transport.router import check_timeout

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

MISS: Any = object()


class _Kept(NamedTuple):
    answer: Any
    rows: int
    asked_at: float
    clock: Callable[[], float]  # The event loop's, for callers on other threads.


class Cache:
    """An answer is as old as the moment it was asked for. When full, the oldest go first."""

    def __init__(self, most_rows: int = limits.CACHE_ROWS) -> None:
        self._room = most_rows
        self._answers: OrderedDict[Hashable, _Kept] = OrderedDict()
        self._refreshing: dict[Hashable, Signal] = {}
        forks.reset_in_child(self)

    def after_fork(self) -> None:
        self._refreshing = {}

    def peek(self, key: Hashable, max_age: float) -> Any:
        """The answer, or `MISS`. It may be called from any thread."""
        kept = self._answers.get(key)
        return kept.answer if kept and kept.clock() - kept.asked_at < max_age else MISS

    async def get(
        self,
        key: Hashable,
        max_age: float,
        timeout: float,
        read: Callable[[float], Awaitable[Result]],
        rows: int = 1,
    ) -> Result:
        """One caller at a time reads, with the timeout that it has left. The others wait for it."""
        clock = asyncio.get_running_loop().time
        called = clock()
        while (answer := self.peek(key, max_age + clock() - called)) is MISS:
            left = round(timeout - (clock() - called), 3)
            if left <= 0:
                raise Unavailable(f"no answer within {timeout:g} s: the cluster did not reply")
            if refreshed := self._refreshing.get(key):
                await refreshed.until(lambda: self._refreshing.get(key) is not refreshed, left)
                continue
            self._refreshing[key], asked = Signal(), clock()
            try:
                answer = await read(left)
            finally:
                self._refreshing.pop(key).notify()
            self._keep(key, _Kept(answer, rows + _length(answer), asked, clock))
            break
        result: Result = answer
        return result

    def _keep(self, key: Hashable, kept: _Kept) -> None:
        if old := self._answers.get(key):
            self._room += old.rows
            self._answers.move_to_end(key)
        self._answers[key] = kept
        self._room -= kept.rows
        while self._room < 0:
            self._room += self._answers.popitem(last=False)[1].rows


class Cached(Protocol):
    _cache: Cache
    _identity: str


Owner = TypeVar("Owner", bound=Cached)
Read = Callable[Concatenate[Owner, Arguments], Coroutine[Any, Any, Result]]


def cached(method: Read[Owner, Arguments, Result]) -> Read[Owner, Arguments, Result]:
    """Gives a read's `max_age` its meaning."""
    name = method.__name__

    @functools.wraps(method)
    async def read(self: Owner, /, *args: Any, **options: Any) -> Result:
        if options.get("max_age") is None:
            return await method(self, *args, **options)
        answer: Result = peek(self, name, args, options)
        return await _refresh(self, method, args, options) if answer is MISS else answer

    return read


def peek(owner: Cached, name: str, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """The whole cost of a hit."""
    rest = options.copy()
    max_age = rest.pop("max_age")
    rest.pop("timeout", None)
    try:
        return owner._cache.peek((owner._identity, name, args, *rest.items()), max_age)
    except TypeError:  # A list among the arguments, or a wrong `max_age`.
        return MISS


async def _refresh(
    owner: Cached, method: Callable[..., Awaitable[Result]], args: Any, options: dict[str, Any]
) -> Result:
    check_max_age(options["max_age"])
    if not options["max_age"] or options.get("approximate"):
        return await method(owner, *args, **options)
    max_age = options.pop("max_age")
    timeout = options.pop("timeout", limits.DEFAULT_TIMEOUT_SECONDS)
    check_timeout(timeout)
    args, options = tuple(map(_frozen, args)), {o: _frozen(v) for o, v in options.items()}
    key = (owner._identity, method.__name__, args, *options.items())

    def read(seconds: float) -> Awaitable[Result]:
        return method(owner, *args, **options, timeout=seconds)

    try:
        hash(key)
    except TypeError:
        return await read(timeout)  # The read says which argument is wrong.
    rows = 1 + sum(len(value) for value in (*args, *options.values()) if isinstance(value, tuple))
    return await owner._cache.get(key, max_age, timeout, read, rows)


def check_max_age(max_age: object) -> None:
    if not (isinstance(max_age, int | float) and max_age >= 0):
        raise InvalidArgument(f"max_age must be a number of seconds, not {quoted(max_age)}")


def _frozen(value: object) -> object:
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return tuple(value)
    return value


def _length(answer: object) -> int:
    return len(answer) if isinstance(answer, Sized) else 0
