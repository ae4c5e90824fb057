"""Submits: encoded, sent to each player's partition, and retried safely."""

import itertools
import secrets
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import NamedTuple

from rankband import forks, limits
from rankband.boards import encode_scope
from rankband.calls.gather import Gatherer, settle, unwrap
from rankband.calls.router import Router, check_timeout
from rankband.definition import Definition
from rankband.errors import (
    Busy,
    Error,
    InvalidArgument,
    Rejected,
    Retry,
    Swamped,
    Unavailable,
    Unreachable,
    quoted,
)
from rankband.keys import encode_datetime, marks_of
from rankband.results import Receipt, Status, Submit
from rankband.text import encode_text
from rankband.wire import methods
from rankband.wire.submits import (
    SKIPS_RULES,
    Outcome,
    Row,
    Verdicts,
    decode_changes,
    decode_windows,
    encode_windows,
    pack_submits,
)

_TRIES = 3  # At nodes that have been overloaded for longer than the timeout.


class _Destination(NamedTuple):
    cluster: str
    definition: Definition
    partition: int
    skips_rules: bool  # Such a batch may be refused whole, so it takes no other rows along.
    begun: bool  # Other partitions have taken their parts of the batch.


class Writes:
    def __init__(self, router: Router, relaying: bool) -> None:
        self.router = router
        self.relaying = relaying
        self.batches = Gatherer(self._send, window=2, batch_rows=limits.SUBMIT_ROWS)
        forks.reset_in_child(self)

    def after_fork(self) -> None:
        vars(self).pop("own_ids", None)  # Or the submits of two processes would pass for repeats.

    @cached_property
    def own_ids(self) -> Iterator[str]:
        """Match ids for submits that have none."""
        prefix = secrets.token_urlsafe(9)
        return (f"{prefix}{number:x}" for number in itertools.count())

    async def submit_many(
        self, name: str, submits: Iterable[Submit], timeout: float
    ) -> list[Receipt]:
        """Sends one batch after another, so that a player's submits arrive in the order given."""
        check_timeout(timeout)
        if not isinstance(submits, Iterable):
            raise InvalidArgument(f"submit_many takes a list of Submit, not {quoted(submits)}")
        submits = list(submits)
        for submit in submits:
            if not isinstance(submit, Submit):
                raise InvalidArgument(f"submit_many takes Submit objects, not {quoted(submit)}")
        receipts: list[Receipt] = []
        failure: Error | None = None
        while (start := len(receipts)) < len(submits):
            delivery = _Delivery(
                self, name, submits[start : start + self._batch_rows(name)], timeout
            )
            if failure is None:
                try:
                    await self.router.retrying(timeout, delivery.attempt)
                except Error as error:
                    if not (receipts or delivery.has_begun or isinstance(error, Unavailable)):
                        raise
                    failure = error
            receipts += delivery.finish(failure)
        return receipts

    def _batch_rows(self, name: str) -> int:
        """Fewer where a submit counts on many boards, so that each batch fits in its timeout."""
        definition = self.router.cached_definition(name)
        weight = definition.submit_weight if definition else limits.WINDOWS * (limits.SCOPES + 1)
        return min(limits.SUBMIT_ROWS, limits.BATCH_ENTRIES // weight)

    async def _send(self, to: _Destination, parts: list[list[Row]]) -> list[Verdicts]:
        map = await self.router.map()
        if map.cluster != to.cluster:
            raise Retry("another cluster now answers at this address")
        request = pack_submits(to.definition, to.partition, list(itertools.chain(*parts)))
        request.begun = to.begun
        reply = await self.router.call_primary(map, to.partition, methods.SUBMIT, request)
        self.router.saw_position(map, to.partition, reply.position)
        self.router.saw_time(reply.time_us)
        verdicts = Verdicts.unpack(reply)
        if len(parts) == 1:
            return [verdicts]
        starts = itertools.accumulate((len(part) for part in parts), initial=0)
        return [verdicts.part(start, len(part)) for start, part in zip(starts, parts, strict=False)]


class _Delivery:
    """One batch of a caller's submits, through as many attempts as it takes."""

    def __init__(
        self, writes: Writes, name: str, submits: Sequence[Submit], timeout: float
    ) -> None:
        self._writes = writes
        self._name = name
        self._submits = submits
        own_ids = writes.own_ids
        self._match_ids = [next(own_ids) if s.match_id is None else s.match_id for s in submits]
        self._maybe_applied: set[int] = set()  # Sent in an attempt that got no reply.
        self.receipts: dict[int, Receipt] = {}
        self._timeout = timeout
        self._refusals = 0
        self._is_taken = False  # By some partition.
        self._encoded: tuple[Definition, list[int], list[Row]] | None = None

    @property
    def has_begun(self) -> bool:
        return bool(self.receipts or self._maybe_applied)

    async def attempt(self) -> None:
        was_taken = self._is_taken
        try:
            await self._attempt()
        except Swamped as error:
            self._refusals += 1
            if self._is_taken and not was_taken:
                raise Busy(str(error)) from None  # The rest will now be let in, so it goes at once.
            if error.seconds > self._timeout and self._refusals >= _TRIES and not self.has_begun:
                # Waiting longer would not help, and would keep the overload alive after its end.
                raise Unavailable(f"{error}, as for {error.seconds:.0f} s now") from None
            raise

    async def _attempt(self) -> None:
        router = self._writes.router
        definition, map = await router.definition(self._name), await router.map()
        if self._encoded and self._encoded[0] is definition and not self.receipts:
            _, indexes, rows = self._encoded
        else:
            indexes, rows, invalid = self._encode(definition)
            if invalid:
                await router.recheck(definition)
                for index, error in invalid.items():
                    self._refuse(index, error)
            self._encoded = definition, indexes, rows
        groups = map.by_partition([row[0] for row in rows])
        skips_rules = SKIPS_RULES in [row[7] for row in rows]
        to = partial(
            _Destination, map.cluster, definition, skips_rules=skips_rules, begun=self._is_taken
        )
        if len(groups) == 1:  # As for every single submit, which would feel the copies below.
            await self._send(to(next(iter(groups))), indexes, rows)
            return
        sends = [
            self._send(
                to(partition),
                [indexes[member] for member in members],
                [rows[member] for member in members],
            )
            for partition, members in groups.items()
        ]
        unwrap(await settle(sends))

    def _encode(self, definition: Definition) -> tuple[list[int], list[Row], dict[int, Error]]:
        """The rows of the submits that have no receipt yet, and the errors of malformed ones."""
        points = marks_of(definition).points
        needs_ids = self._writes.relaying and definition.keep == "sum"
        indexes: list[int] = []
        rows: list[Row] = []
        invalid: dict[int, Error] = {}
        for index, submit in enumerate(self._submits):
            if index in self.receipts:
                continue
            try:
                if needs_ids and submit.match_id is None:
                    raise InvalidArgument(
                        f"match_id is required: leaderboard {quoted(definition.name)} keeps sums, "
                        "so a retry without one would count twice"
                    )
                row = (
                    encode_text(submit.player, "a player id"),
                    encode_text(self._match_ids[index], "a match id"),
                    points(submit.score, submit.subscores),
                    b"" if submit.at is None else encode_datetime(submit.at),
                    b"" if submit.scope is None else encode_scope(definition, submit.scope),
                    b"" if submit.data is None else _checked_data(submit.data),
                    b"" if submit.windows is None else encode_windows(definition, submit.windows),
                    _seal_of(submit) if submit.skip_rules or submit.signature is not None else b"",
                )
            except InvalidArgument as error:
                invalid[index] = error
            else:
                indexes.append(index)
                rows.append(row)
        return indexes, rows, invalid

    async def _send(self, to: _Destination, indexes: list[int], rows: list[Row]) -> None:
        try:
            verdicts = await self._writes.batches.call(to, rows, len(rows))
        except Retry as error:
            if isinstance(error, Unreachable):
                self._maybe_applied.update(indexes)
            raise
        except Error as error:
            for index in indexes:
                self._refuse(index, error)
            return
        self._is_taken, cut = True, self._writes.router.known.token
        decode = partial(decode_changes, to.definition)
        for index, outcome, changes in zip(
            indexes, verdicts.outcomes, verdicts.changes, strict=True
        ):
            submit = self._submits[index]
            # A match id that this client made can only have been seen in its own earlier attempt.
            status, improved = (_OWN_ID if submit.match_id is None else _GIVEN_ID)[outcome]
            self.receipts[index] = Receipt(
                status, improved, submit.player, self._match_ids[index], cut, None, changes, decode
            )
        for row, bits in verdicts.missed.items():
            self.receipts[indexes[row]].missed = decode_windows(to.definition, bits)
        for row, refusal in verdicts.refusals.items():
            self._fail(indexes[row], "rejected", refusal)
        for row, rule in verdicts.rules.items():
            receipt = self.receipts[indexes[row]]
            receipt.rule = rule
            if isinstance(receipt.error, Rejected):
                receipt.error.rule = rule

    def _refuse(self, index: int, error: Error) -> None:
        """This attempt was refused unjudged, which says nothing about an earlier one."""
        if index in self._maybe_applied:
            self._fail(index, "unknown", Unavailable(f"the submit may have counted: {error}"))
        else:
            self._fail(index, "rejected", error)

    def _fail(self, index: int, status: Status, error: Error) -> None:
        player, match_id = self._submits[index].player, self._match_ids[index]
        self.receipts[index] = Receipt(status, False, player, match_id, None, error)

    def finish(self, failure: Error | None) -> list[Receipt]:
        """A receipt for every submit. `failure` is why some got no verdict."""
        indexes = range(len(self._submits))
        if failure is not None:
            for index in itertools.filterfalse(self.receipts.__contains__, indexes):
                if isinstance(failure, Unavailable):
                    self._fail(index, "unknown", failure)
                else:
                    self._refuse(index, failure)
        return list(map(self.receipts.__getitem__, indexes))


_GIVEN_ID: dict[int, tuple[Status, bool]] = {
    Outcome.APPLIED: ("applied", False),
    Outcome.IMPROVED: ("applied", True),
    Outcome.DUPLICATE: ("duplicate", False),
    Outcome.DUPLICATE_OF_IMPROVED: ("duplicate", False),
    Outcome.REFUSED: ("rejected", False),
    Outcome.HELD: ("held", False),
}
_OWN_ID: dict[int, tuple[Status, bool]] = {
    **_GIVEN_ID,
    Outcome.DUPLICATE: ("applied", False),
    Outcome.DUPLICATE_OF_IMPROVED: ("applied", True),
}


def _seal_of(submit: Submit) -> bytes:
    return SKIPS_RULES if submit.skip_rules else encode_text(submit.signature, "a signature")


def _checked_data(data: object) -> bytes:
    if not isinstance(data, bytes | bytearray | memoryview):
        raise InvalidArgument(f"data must be bytes, not {quoted(data)}")
    if len(checked := bytes(data)) > limits.DATA_BYTES:
        raise InvalidArgument(f"data is at most {limits.DATA_BYTES} bytes, not {len(checked):,}")
    return checked
