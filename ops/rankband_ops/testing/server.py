"""The throwaway server."""

import contextlib
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from rankband_ops.testing.clock import FileClock

# pytest loads this module in every run, so the rest is imported only when a server is used.
if TYPE_CHECKING:
    import rankband

_SETTLE_SECONDS = 120.0
_POLL_SECONDS = 0.02


class _Parts(NamedTuple):
    address: str
    client: "rankband.Client"
    archive: Path
    clock: FileClock


class Server:
    """A real node in a temporary directory. Its clock starts at `now`, and moves only when told.

    >>> with Server(datetime(2026, 3, 8, 12, tzinfo=UTC)) as server:
    ...     daily = server.client.create("arena", windows=["daily"])
    ...     _ = daily.submit("ana", 1200)
    ...     server.advance("1d")
    ...     daily.board().count(), daily.board(periods_ago=1).count()
    (0, 1)
    """

    def __init__(self, now: datetime | None = None) -> None:
        self._start = now or datetime.now(UTC)
        self._cleanup = contextlib.ExitStack()
        self._parts: _Parts | None = None

    def __enter__(self) -> Self:
        import rankband
        from rankband_ops.local.cluster import temporary_node
        from rankband_ops.local.lifeline import temporary_directory

        if self._parts:
            raise rankband.Error("the server is already running")
        with contextlib.ExitStack() as cleanup:
            folder = cleanup.enter_context(temporary_directory())
            clock, archive = FileClock(folder / "clock"), folder / "archive"
            _set(clock, self._start)
            options = [f"--clock-file={folder / 'clock'}", f"--archive={archive}"]
            address = cleanup.enter_context(temporary_node(options)).address
            client = cleanup.enter_context(rankband.connect(address, tls=False, token=""))
            self._parts, self._cleanup = _Parts(address, client, archive, clock), cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._parts = None
        self._cleanup.close()

    @property
    def _running(self) -> _Parts:
        from rankband import Error

        if not self._parts:
            raise Error("the server runs only inside `with Server() as server:`")
        return self._parts

    @property
    def address(self) -> str:
        return self._running.address

    @property
    def client(self) -> "rankband.Client":
        return self._running.client

    @property
    def archive(self) -> Path:
        """The folder of its Parquet files."""
        return self._running.archive

    @property
    def now(self) -> datetime:
        from rankband.model.times import from_us

        return from_us(self._running.clock())

    def advance(self, duration: timedelta | str) -> None:
        """Moves the clock on by a `timedelta`, or a duration such as "7d". As `move_to`."""
        from rankband import InvalidArgument
        from rankband.model.times import parse_duration

        try:
            if not isinstance(duration, timedelta):
                duration = timedelta(seconds=parse_duration(duration, "the duration"))
            later = self.now + duration
        except OverflowError:
            raise InvalidArgument(f"the clock cannot move by {duration}") from None
        self.move_to(later)

    def move_to(self, now: datetime) -> None:
        """Returns when every period that is then due is final, archived or expired, and every
        player who is then inactive is hidden.
        """
        from rankband import Unavailable

        _set(self._running.clock, now)
        deadline = time.monotonic() + _SETTLE_SECONDS
        while (status := self.client.cluster().status())["periods"]:
            if time.monotonic() > deadline:
                raise Unavailable((status["problems"] or status["periods"])[0])
            time.sleep(_POLL_SECONDS)


def _set(clock: FileClock, now: datetime) -> None:
    from rankband import InvalidArgument
    from rankband.model.calendars import LATEST_US
    from rankband.model.times import from_us, to_us

    if not clock() <= (now_us := to_us(now, "the time")) < LATEST_US:
        raise InvalidArgument(
            f"the clock moves only forwards, from {from_us(clock())} to the year 7999, not to {now}"
        )
    clock.set(now_us)
