"""The definitions of a catalog, kept so that the work for a change does not grow with their number.

They lie in immutable pages, which one catalog shares with the next. Two catalogs are compared by
the pages that differ, and what is worked out from a page is kept with it.
"""

import asyncio
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, Self, TypeVar

from rankband.model.definition import Definition

Summary = TypeVar("Summary")
Summarize = Callable[[Collection[Definition]], Summary]  # A pure function that lives for good.

PAGE_IDS = 32  # A page has the definitions whose ids are equal when divided by this.


class _Page:
    __slots__ = ("by_id", "summaries")

    def __init__(self, by_id: dict[int, Definition]) -> None:
        self.by_id = by_id  # In order of id.
        self.summaries: dict[Summarize[Any], Any] = {}

    def summary(self, summarize: Summarize[Summary]) -> Summary:
        if summarize not in self.summaries:
            self.summaries[summarize] = summarize(self.by_id.values())
        summary: Summary = self.summaries[summarize]
        return summary


_EMPTY = _Page({})


class Definitions(Mapping[int, Definition]):
    """By id, and in that order.

    >>> old = Definitions().changed([Definition("a", id=1), Definition("b", id=2)])
    >>> list(old.changed([Definition("c", id=70)], deleted=[1]).ids_unlike(old))
    [1, 70]
    """

    def __init__(self, pages: Mapping[int, _Page] | None = None, count: int = 0) -> None:
        self._pages = pages or {}  # In order of number. None is empty.
        self._count = count

    def __getitem__(self, id_: int) -> Definition:
        return self._pages.get(id_ // PAGE_IDS, _EMPTY).by_id[id_]

    def __iter__(self) -> Iterator[int]:
        return (id_ for page in self._pages.values() for id_ in page.by_id)

    def __len__(self) -> int:
        return self._count

    def all(self) -> list[Definition]:
        """As `values`, but several times faster."""
        return [each for page in self._pages.values() for each in page.by_id.values()]

    def changed(self, defined: Iterable[Definition], deleted: Iterable[int] = ()) -> Self:
        changes: dict[int, dict[int, Definition | None]] = {}
        for id_, new in (*((d.id, d) for d in defined), *((id_, None) for id_ in deleted)):
            changes.setdefault(id_ // PAGE_IDS, {})[id_] = new
        pages, count = dict(self._pages), self._count
        for number, change in changes.items():
            old = pages.get(number, _EMPTY).by_id
            kept = {id_: d for id_, d in sorted({**old, **change}.items()) if d}
            pages[number], count = _Page(kept), count + len(kept) - len(old)
            if not kept:
                del pages[number]
        if not changes.keys() <= self._pages.keys():
            pages = dict(sorted(pages.items()))
        return type(self)(pages, count)

    def ids_unlike(self, other: Self) -> Iterator[int]:
        """In order, those that only one of the two has, or that they define differently."""
        theirs = other._pages
        unshared = {n for n, page in self._pages.items() if theirs.get(n) is not page}
        for number in sorted(unshared | (theirs.keys() - self._pages.keys())):
            one, two = self._pages.get(number, _EMPTY).by_id, theirs.get(number, _EMPTY).by_id
            if one != two:
                ids = sorted(one.keys() | two.keys())
                yield from (n for n in ids if one.get(n) is not two.get(n) != one.get(n))

    def summaries(self, summarize: Summarize[Summary]) -> list[Summary]:
        """One for each page, in order. Only a page that is new costs a call."""
        return [page.summary(summarize) for page in self._pages.values()]

    async def prepare(self, summarize: Summarize[Any]) -> None:
        """Makes `summaries` quick, and lets other tasks run after each page that is new."""
        for page in [page for page in self._pages.values() if summarize not in page.summaries]:
            if summarize not in page.summaries:
                page.summary(summarize)
                await asyncio.sleep(0)
