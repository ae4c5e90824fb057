"""The API's enums, and the client library's words for their values."""

from collections.abc import Mapping
from typing import TypeVar

from rankband.definition import Keep, Order
from rankband.errors import InvalidArgument
from rankband.results import Status, Ties
from rankband_protos.v1 import leaderboard_pb2 as pb

Number = TypeVar("Number", bound=int)
Word = TypeVar("Word", bound=str)

ORDERS: dict[Order, pb.Order.ValueType] = {"high": pb.ORDER_HIGH, "low": pb.ORDER_LOW}
KEEPS: dict[Keep, pb.Keep.ValueType] = {
    "best": pb.KEEP_BEST,
    "latest": pb.KEEP_LATEST,
    "sum": pb.KEEP_SUM,
}
TIES: dict[Ties, pb.Ties.ValueType] = {"ordinal": pb.TIES_ORDINAL, "shared": pb.TIES_SHARED}
WEEKDAYS: dict[str, pb.Weekday.ValueType] = {
    "monday": pb.WEEKDAY_MONDAY,
    "tuesday": pb.WEEKDAY_TUESDAY,
    "wednesday": pb.WEEKDAY_WEDNESDAY,
    "thursday": pb.WEEKDAY_THURSDAY,
    "friday": pb.WEEKDAY_FRIDAY,
    "saturday": pb.WEEKDAY_SATURDAY,
    "sunday": pb.WEEKDAY_SUNDAY,
}
STATUSES: dict[Status, pb.SubmitStatus.ValueType] = {
    "applied": pb.SUBMIT_STATUS_APPLIED,
    "duplicate": pb.SUBMIT_STATUS_DUPLICATE,
    "held": pb.SUBMIT_STATUS_HELD,
    "rejected": pb.SUBMIT_STATUS_REJECTED,
    "unknown": pb.SUBMIT_STATUS_UNKNOWN,
}


def word_for(number: Number, values: Mapping[Word, Number], what: str) -> Word:
    """Protobuf lets any number through as an enum, so this is where a wrong one is refused."""
    for word, value in values.items():
        if value == number:
            return word
    choices = " or ".join(f"{value} ({word})" for word, value in values.items())
    raise InvalidArgument(f"{what} must be {choices}, not {number}")
