"""Checks of callers' arguments."""

from rankband.errors import InvalidArgument, quoted


def check_choice(what: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InvalidArgument(
            f"{what} must be {' or '.join(map(repr, choices))}, not {quoted(value)}"
        )


def check_whole(what: str, value: object, lowest: int, highest: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or not lowest <= value <= highest:
        raise InvalidArgument(
            f"{what} must be a whole number from {lowest:,} to {highest:,}, not {quoted(value)}"
        )


def check_number(what: str, value: object, lowest: float, highest: float) -> None:
    if isinstance(value, bool) or not (
        isinstance(value, int | float) and lowest <= value <= highest
    ):
        raise InvalidArgument(
            f"{what} must be a number from {lowest:,} to {highest:,}, not {quoted(value)}"
        )
