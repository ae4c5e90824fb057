"""What changes of `history`, `retain` and `grace` leave behind."""

from dataclasses import dataclass, field
from typing import Self

from rankband import limits
from rankband.model.times import SECOND_US


@dataclass(frozen=True)
class Reprieve:
    """After an option is shortened, its longer value still says what is destroyed, for a while."""

    longer_us: int = 0
    until_us: int = 0

    def kept_us(self, option_us: int, now_us: int) -> int:
        """The age at which things are destroyed now."""
        return max(option_us, self.longer_us) if now_us < self.until_us else option_us

    def lapses_us(self, option_us: int, since_us: int) -> int:
        """When something that dates from `since_us` is destroyed."""
        return max(since_us + option_us, min(since_us + self.longer_us, self.until_us))

    def changed(self, old_us: int, new_us: int, now_us: int) -> Self:
        if new_us >= (kept_us := self.kept_us(old_us, now_us)) and new_us != old_us:
            return type(self)()
        if new_us < old_us:
            return type(self)(kept_us, now_us + limits.REPRIEVE_SECONDS * SECOND_US)
        return self


@dataclass(frozen=True)
class Retention:
    # Submits from before this time may have been forgotten, however long `history` is now.
    forgotten_us: int = 0
    history: Reprieve = field(default_factory=Reprieve)
    retain: Reprieve = field(default_factory=Reprieve)
    grace_cut_us: int = 0  # When `grace` was last shortened. Older periods were open till then.


def clock_margin_us(history_us: int) -> int:
    """How long before its `at` a submit may have been received, as far as history allows for it."""
    return min(limits.FUTURE_SECONDS * SECOND_US, history_us // 2)
