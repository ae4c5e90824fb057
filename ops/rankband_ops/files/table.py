"""What the readers of all formats have in common: numbered rows, and columns found by name."""

import unicodedata
from collections.abc import Iterator, Sequence

from rankband.errors import InvalidArgument, quoted

# A row's number, and its cells in the order of the wanted columns or why it has none.
Rows = Iterator[tuple[int, Sequence[object] | InvalidArgument]]

_NAMES_SHOWN = 20


def fold(name: str) -> str:
    """A column's name without the differences that people do not mean.

    >>> fold(" Match_ID ")
    'match id'
    """
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def find_column(names: Sequence[str], wanted: str) -> int | None:
    """Where the column is. Of names that fold alike, only an exact one is taken."""
    alike = [place for place, name in enumerate(names) if fold(name) == fold(wanted)]
    places = [place for place in alike if names[place].strip() == wanted] or alike
    if len(places) > 1:
        raise InvalidArgument(f"{len(places)} columns are named {quoted(wanted)}; rename one")
    return places[0] if places else None


def require_column(names: Sequence[str], wanted: str) -> int:
    place = find_column(names, wanted)
    if place is None:
        raise no_column(names, wanted)
    return place


def no_column(names: Sequence[str], wanted: str) -> InvalidArgument:
    shown = ", ".join(quoted(name.strip()) for name in names[:_NAMES_SHOWN])
    more = ", ..." if len(names) > _NAMES_SHOWN else ""
    found = f"the file has {shown}{more}" if names else "the file is empty"
    return InvalidArgument(f"there is no column {quoted(wanted)}; {found}")
