"""The caller on whose behalf a handler runs."""

from contextvars import ContextVar
from dataclasses import dataclass
from typing import Literal

from rankband.errors import PermissionDenied, quoted
from rankband.results import ROLES, Role
from rankband_coordinator.catalog import tokens

Level = Role | Literal["none", "node"]

_HEIGHTS = {level: height for height, level in enumerate(("none", *ROLES, "node"))}


@dataclass(frozen=True)
class Caller:
    name: str
    role: Level
    leaderboards: frozenset[str] = frozenset()  # Empty if it is not limited to some.
    token_id: int = 0  # Set if it can be revoked.

    @property
    def is_node(self) -> bool:
        """A node may be relaying a public call, whose caller it has checked and is named for."""
        return self.role == "node"

    def require(self, role: Level) -> None:
        if _HEIGHTS[self.role] >= _HEIGHTS[role]:
            return
        if role == "node":
            raise PermissionDenied("only a node may call this, with its certificate")
        raise PermissionDenied(
            f"token {quoted(self.name)} has the role {self.role}, and this needs {role}"
        )

    def may_use(self, leaderboard: str) -> bool:
        return not self.leaderboards or leaderboard in self.leaderboards

    def require_leaderboard(self, name: object) -> None:
        if not (isinstance(name, str) and self.may_use(name)):
            raise self.out_of_bounds()

    def out_of_bounds(self) -> PermissionDenied:
        """Names only what the caller may use, so it says nothing of what else exists."""
        own = ", ".join(map(quoted, sorted(self.leaderboards)[:5]))
        more = " and others" if len(self.leaderboards) > 5 else ""
        return PermissionDenied(f"token {quoted(self.name)} is limited to {own}{more}")


NODE = Caller(tokens.NODE, "node")
ROOT = Caller(tokens.ROOT, "admin")
ANONYMOUS = Caller(tokens.ANONYMOUS, "admin")  # Whoever calls a node that asks for no tokens.
_NOBODY = Caller(tokens.ANONYMOUS, "none")

_current: ContextVar[Caller] = ContextVar("caller", default=_NOBODY)


def current_caller() -> Caller:
    """Read it in the handler itself: work that is batched runs in some other caller's task."""
    return _current.get()


def by_caller(line: str) -> str:
    """A line for the journal that names who asked for it."""
    return f"{line} (by {current_caller().name})"


class acting_for:  # noqa: N801
    """A context manager. One made from a generator would be a large part of a small call."""

    def __init__(self, caller: Caller) -> None:
        self._caller = caller

    def __enter__(self) -> None:
        self._before = _current.set(self._caller)

    def __exit__(self, *_: object) -> None:
        try:  # noqa: SIM105
            _current.reset(self._before)
        except ValueError:  # An abandoned task is closed in another context.
            pass
