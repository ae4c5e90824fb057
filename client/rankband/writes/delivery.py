"""Submits: encoded, sent to each player's partition, and retried safely."""

import itertools
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache, partial

from rankband import limits
from rankband.concurrency import forks
from rankband.concurrency.batching import Gatherer, settle, unwrap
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
from rankband.model.boards import encode_scope
from rankband.model.checks import checked_data, encode_text
from rankband.model.definition import Definition
from rankband.model.keys import encode_datetime, marks_of
from rankband.results import Change, Receipt, Status, Submit
from rankband.transport.router import Router, check_timeout
from rankband.writes.submits import (
    Outcome,
    SubmitRow,
    Verdicts,
    decode_changes,
    decode_windows,
    encode_windows,
    make_row,
    pack_submits,
)
from rankband_protos.internal import methods

_TRIES = 3  # At nodes that have been overloaded for longer than the timeout.
_CALLS_AT_ONCE = 250  # In a batch. With more, the client and the node would wait for each other.

# The cluster, the definition, the partition, whether the rows skip the rules, and whether other
# partitions have taken their parts. A batch that skips rules may be refused whole.
_Destination = tuple[str, Definition, int, bool, bool]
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


class Writes:
    def __init__(self, router: Router, relaying: bool) -> None:
        self.router = router
        self.relaying = relaying
        self.batches = Gatherer(
            self._send, window=2, batch_rows=limits.SUBMIT_ROWS, batch_items=_CALLS_AT_ONCE
        )
        forks.reset_in_child(self)

    def after_fork(self) -> None:
        vars(self).pop("own_ids", None)  # Two processes' submits must not pass for repeats.

    @cached_property
    def own_ids(self) -> Iterator[str]:
        """Match ids for submits that have none."""
        prefix = secrets.token_urlsafe(9)
        return (f"{prefix}{number:x}" for number in itertools.count())

    async def submit(self, name: str, submit: Submit, timeout: float) -> Receipt:
        delivery = _Delivery(self, name, (submit,), timeout)
        try:
            await self.router.retrying(timeout, delivery.attempt)
        except Error as error:
            if not delivery.has_begun:
                raise
            return delivery.finish(error)[0]
        return delivery.receipts[0]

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

    async def _send(
        self, to: _Destination, parts: list[list[SubmitRow]]
    ) -> list[tuple[Verdicts, int]]:
        """For each part: the verdicts on the whole batch, and where its own begin."""
        cluster, definition, partition, _, begun = to
        map = await self.router.map()
        if map.cluster != cluster:
            raise Retry("another cluster now answers at this address")
        request = pack_submits(definition, partition, list(itertools.chain.from_iterable(parts)))
        request.begun = begun
        reply = await self.router.call_primary(map, partition, methods.SUBMIT, request)
        self.router.saw_position(map, partition, reply.position)
        self.router.saw_time(reply.time_us)
        verdicts = Verdicts.unpack(reply)
        starts = itertools.accumulate([len(part) for part in parts[:-1]], initial=0)
        return [(verdicts, start) for start in starts]


class _Delivery:
    """One batch of a caller's submits, through as many attempts as it takes."""

    _maybe_applied: frozenset[int] = frozenset()  # Sent in an attempt that got no reply.
    _is_taken = False  # By some partition.
    _refusals = 0
    _refused: tuple[Definition, list[int], list[SubmitRow]] | None = None  # Already encoded.

    def __init__(
        self, writes: Writes, name: str, submits: Sequence[Submit], timeout: float
    ) -> None:
        self._writes = writes
        self._name = name
        self._submits = submits
        own_ids = writes.own_ids
        self._match_ids = [next(own_ids) if s.match_id is None else s.match_id for s in submits]
        self._timeout = timeout
        self.receipts: dict[int, Receipt] = {}

    @property
    def has_begun(self) -> bool:
        return bool(self.receipts or self._maybe_applied)

    async def attempt(self) -> None:
        router = self._writes.router
        definition = router.cached_definition(self._name) or await router.definition(self._name)
        map, begun = await router.map(), self._is_taken
        if self._refused and self._refused[0] is definition and not self.receipts:
            _, indexes, rows = self._refused
        else:
            indexes, rows, invalid = self._encode(definition)
            if invalid:
                await router.recheck(definition)
                for index, error in invalid.items():
                    self._refuse(index, error)
        try:
            if len(rows) == 1:
                partition, skips = map.partition_of(rows[0].player), rows[0].skips_rules
                await self._send((map.cluster, definition, partition, skips, begun), indexes, rows)
                return
            skips = any(row.skips_rules for row in rows)
            sends = [
                self._send(
                    (map.cluster, definition, partition, skips, begun),
                    [indexes[member] for member in members],
                    [rows[member] for member in members],
                )
                for partition, members in map.by_partition([row.player for row in rows]).items()
            ]
            unwrap(await settle(sends))
        except Swamped as error:
            self._refused = definition, indexes, rows
            raise self._when_swamped(error, was_taken=begun) from None

    def _when_swamped(self, error: Swamped, *, was_taken: bool) -> Error:
        self._refusals += 1
        if self._is_taken and not was_taken:
            return Busy(str(error))  # The rest will now be let in, so it goes at once.
        if error.seconds > self._timeout and self._refusals >= _TRIES and not self.has_begun:
            # Waiting longer would not help, and would keep the overload alive after its end.
            return Unavailable(f"{error}, as for {error.seconds:.0f} s now")
        return error

    def _encode(
        self, definition: Definition
    ) -> tuple[list[int], list[SubmitRow], dict[int, Error]]:
        """The rows of the submits that have no receipt yet, and the errors of malformed ones."""
        points = marks_of(definition).points
        needs_ids = self._writes.relaying and definition.adds_up
        indexes: list[int] = []
        rows: list[SubmitRow] = []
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
                    b"" if submit.data is None else checked_data(submit.data),
                    b"" if submit.windows is None else encode_windows(definition, submit.windows),
                    b"" if submit.signature is None else _signature_of(submit),
                    bool(submit.skip_rules),
                )
            except InvalidArgument as error:
                invalid[index] = error
            else:
                indexes.append(index)
                rows.append(make_row(row))
        return indexes, rows, invalid

    async def _send(self, to: _Destination, indexes: list[int], rows: list[SubmitRow]) -> None:
        try:
            verdicts, start = await self._writes.batches.call(to, rows, len(rows))
        except Retry as error:
            if isinstance(error, Unreachable):
                self._maybe_applied = self._maybe_applied.union(indexes)
            raise
        except Error as error:
            for index in indexes:
                self._refuse(index, error)
            return
        self._is_taken, cut, decode = True, self._writes.router.known.token, _decoder(to[1])
        outcomes, changes = verdicts.outcomes, verdicts.changes
        for row, index in enumerate(indexes, start):
            submit, match_id = self._submits[index], self._match_ids[index]
            # A match id that this client made can only have been seen in its own earlier attempt.
            status, improved = (_OWN_ID if submit.match_id is None else _GIVEN_ID)[outcomes[row]]
            self.receipts[index] = Receipt(
                status, improved, submit.player, match_id, cut, None, changes[row], decode
            )
        if verdicts.missed or verdicts.refusals or verdicts.rules:
            self._note_exceptions(to[1], indexes, verdicts.part(start, len(rows)))

    def _note_exceptions(
        self, definition: Definition, indexes: list[int], verdicts: Verdicts
    ) -> None:
        for row, bits in verdicts.missed.items():
            self.receipts[indexes[row]].missed = decode_windows(definition, bits)
        for row, refusal in verdicts.refusals.items():
            self._fail(indexes[row], "rejected", refusal)
        for row, rule in verdicts.rules.items():
            receipt = self.receipts[indexes[row]]
            receipt.rule = rule
            if isinstance(receipt.error, Rejected):
                receipt.error.rule = rule

    def _refuse(self, index: int, error: Error) -> None:
        """This attempt was refused unevaluated, which says nothing about an earlier one."""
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


@lru_cache(maxsize=256)
def _decoder(definition: Definition) -> Callable[[str, bytes], list[Change]]:
    return partial(decode_changes, definition)


def _signature_of(submit: Submit) -> bytes:
    return b"" if submit.skip_rules else encode_text(submit.signature, "a signature")
