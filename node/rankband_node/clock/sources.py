"""The clocks of a machine, behind an interface small enough to fake."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from rankband_node.ledger.primary import Clock

_STEADY = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
_UPTIME = Path("/proc/uptime")
_UPTIME_TOLERANCE_SECONDS = 2.0


@dataclass
class Clocks:
    wall_us: Clock
    steady_us: Clock  # Nobody sets it, and it counts suspension. Its zero is arbitrary.
    # Steady readings of one boot can be compared, also between processes. Empty if the boot is
    # unknown, and None for clocks that are not a machine's, whose readings are never stored.
    boot: str | None
    movable: bool = False  # A test moves the steady clock, so its leaps are time that has passed.

    @classmethod
    def of_machine(cls, wall_us: Clock) -> Self:
        return cls(wall_us, _steady_us, _boot_id())

    @classmethod
    def moved_by(cls, clock: Clock) -> Self:
        return cls(clock, clock, boot=None, movable=True)


def _steady_us() -> int:
    return time.clock_gettime_ns(_STEADY) // 1000


def _boot_id() -> str:
    """Empty unless the steady clock counts from the boot, which under libfaketime it may not."""
    try:
        uptime, boot = float(_UPTIME.read_text().split()[0]), _BOOT_ID.read_text().strip()
    except (OSError, ValueError, IndexError):
        return ""
    return boot if abs(_steady_us() / 1e6 - uptime) <= _UPTIME_TOLERANCE_SECONDS else ""
