"""Taking a player off all boards of one period, and putting them back.

The entries move to the table `withheld`, where submits and moderation go on changing them. So
reinstating needs no history, and works however old the period is.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain, islice

from rankband import limits
from rankband.errors import InvalidArgument, Outdated
from rankband.model.keys import Marks
from rankband.model.periods import LEADERBOARD_BYTES, Span
from rankband_node.ledger.entry_overlay import ENTRIES, PATCHES, WITHHELD, EntryOverlay
from rankband_node.ledger.rows import Table, no_entry
from rankband_node.ledger.unfinished import Task, Unfinished
from rankband_node.ledger.work import Turn, Work
from rankband_node.moderation.orders import Order
from rankband_node.moderation.player_edit import PlayerEdit


class Disqualification:
    def __init__(
        self, edit: PlayerEdit, span: Span, archived: Mapping[bytes, bytes] | None
    ) -> None:
        """`archived` has the player's entries by slot, if the period has left the ledger."""
        self._edit = edit
        self._span = span
        self._period = span.prefix[LEADERBOARD_BYTES:]
        self._archived = archived
        self._slots: Iterator[bytes] | None = None
        self._has_patched = False
        self.unfinished = Unfinished(edit.player, edit.definition.id, Task.DISQUALIFY, self._period)

    def run(self, order: Order | None) -> Work[bool]:
        """With no order it finishes an earlier one. The mark stays if a final period changed."""
        self._has_patched = order is None
        changed = order is not None and (yield lambda turn: self._decide(turn, order))
        while self.unfinished.is_marked(self._edit.ledger) and (yield self._go_on):
            pass
        return changed

    def _begin(self) -> None:
        self._edit.begin()
        if self._edit.definition.schedule.is_gone(self._span.prefix) != (
            self._archived is not None
        ):
            raise Outdated("the period has just been archived")
        if self._edit.definition.schedule.is_expired(self._span):
            raise Outdated("the period has expired")

    def _decide(self, turn: Turn, order: Order) -> bool:
        self._begin()
        edit, wanted = self._edit, order.action == "disqualify"
        if order.is_done(edit) or edit.bans.disqualified.get(self._period, False) == wanted:
            return order.is_done(edit)
        schedule = edit.definition.schedule
        kept = edit.bans.disqualified.items()
        periods = {
            p: is_out
            for p, is_out in kept
            if not schedule.is_expired(schedule.of(edit.leaderboard + p))
        }
        if wanted and len(periods) >= limits.DISQUALIFICATIONS:
            raise InvalidArgument(
                f"a player is disqualified from at most {limits.DISQUALIFICATIONS:,} periods; "
                "ban them instead"
            )
        edit.bans = replace(edit.bans, disqualified=periods | {self._period: wanted})
        named = {schedule.names[self._span.window]: self._span.id}
        order.note(edit, turn, periods=named, period=self._period.hex())
        self._shift(turn)
        return True

    def _go_on(self, turn: Turn) -> bool:
        self._begin()
        return self._period in self._edit.bans.disqualified and self._shift(turn)

    def _shift(self, turn: Turn) -> bool:
        """Returns whether there may be more."""
        edit, is_out = self._edit, self._edit.bans.disqualified[self._period]
        self._slots = self._slots or (self._shown_slots() if is_out else self._slots_in(WITHHELD))
        piece = list(dict.fromkeys(taken := list(islice(self._slots, edit.size))))
        values = self._values(turn, piece)
        final = () if edit.is_open(self._span.prefix) else values
        edit.put(turn, values, final)
        self._has_patched |= bool(final)
        has_more, periods = len(taken) == edit.size, dict(edit.bans.disqualified)
        if not (has_more or is_out):
            del periods[self._period]
        edit.set_bans(turn, replace(edit.bans, disqualified=periods))
        self.unfinished.mark(edit.ledger, turn, has_more or self._has_patched)
        return has_more

    def _slots_in(self, tables: tuple[Table, Table]) -> Iterator[bytes]:
        overlay = EntryOverlay(self._edit.ledger, self._edit.definition, tables)
        return overlay.slots_of(self._edit.player, self._span.prefix.__eq__)

    def _shown_slots(self) -> Iterator[bytes]:
        if self._archived is None:
            return self._slots_in(ENTRIES)
        return chain(self._archived, self._slots_in(PATCHES))

    def _values(self, turn: Turn, slots: list[bytes]) -> dict[bytes, bytes]:
        """Of those that have one."""
        edit = self._edit
        if self._archived is None:
            return {
                slot: value for slot, value in edit.entries(turn, slots).values.items() if value
            }
        kept, patches = (
            EntryOverlay(edit.ledger, edit.definition, each) for each in (WITHHELD, PATCHES)
        )
        kept.load(slots)
        patches.load(slots)
        absent = no_entry(Marks(edit.definition).mark_bytes)
        values = {
            s: kept.values[s] or patches.values[s] or self._archived.get(s, b"") for s in slots
        }
        return {slot: value for slot, value in values.items() if value and value != absent}
