"""The top of a board, which many callers want at the same moment."""

import operator
from dataclasses import fields, replace
from itertools import starmap
from typing import NamedTuple

from rankband.calls.gather import Gatherer
from rankband.calls.pages import Place, read_page
from rankband.calls.router import Router
from rankband.calls.target import Target
from rankband.cut import Cut
from rankband.results import Entry, Page, Ties

_ARGUMENTS = operator.attrgetter(*(field.name for field in fields(Entry) if not field.kw_only))


class TopQuery(NamedTuple):
    target: Target
    size: int
    ties: Ties
    with_data: bool
    min_cut: Cut | None


class Tops:
    """Equal calls that are waiting share a reading. It starts after all of them: it is no cache."""

    def __init__(self, router: Router) -> None:
        self._router = router
        self._batches = Gatherer(self._read, window=2)

    async def read(self, query: TopQuery) -> Page:
        return await self._batches.call(query, None)

    async def _read(self, query: TopQuery, callers: list[None]) -> list[Page]:
        request = Place.first(query.target).request(
            forth=query.size, ties=query.ties, with_data=query.with_data
        )
        page = await read_page(self._router, query.target, query.min_cut, request)
        rows = list(map(_ARGUMENTS, page.entries)) if len(callers) > 1 else []
        pages = [page]
        for _ in callers[1:]:  # Each caller may change its own.
            pages.append(replace(page, entries=list(starmap(Entry, rows))))
            query.target.definition.tier_rules.name(pages[-1].entries, page.total)
        return pages
