"""What a client's request asks of a node: its kind, its leaderboard and its rows."""

from enum import IntEnum
from typing import Any, NamedTuple

from rankband import limits
from rankband.model.checks import SEPARATOR
from rankband_coordinator.metadata.state import Catalog
from rankband_node.rpc.requests import rows_of
from rankband_protos.internal import client_pb2 as pb
from rankband_protos.v1 import leaderboard_pb2 as v1


class Kind(IntEnum):
    SUBMIT = 0
    READ = 1  # Of a board.
    OTHER = 2  # Its time says nothing, as it may wait for a job or a change.


class Demand(NamedTuple):
    kind: Kind
    leaderboard: str  # Empty unless the request is about one that exists.
    rows: int  # The submits or players that it carries, or the entries that it asks for.


MALFORMED = Demand(Kind.OTHER, "", 1)


def demand_of(request: Any, catalog: Catalog) -> Demand:
    """For a request of the client library."""
    kind, rows = Kind.READ, 1
    if isinstance(request, pb.SubmitRequest):
        kind, rows = Kind.SUBMIT, request.players.count(SEPARATOR) + 1
    elif isinstance(request, pb.ReadRequest):
        rows = request.back + request.forth or request.players.count(SEPARATOR) + 1
    elif isinstance(request, pb.LookupRequest):
        rows = request.players.count(SEPARATOR) + 1
    elif isinstance(request, pb.CountRequest):
        rows = sum([walk.take for walk in request.walks]) or 1
    elif not isinstance(request, pb.HistogramRequest):
        return Demand(Kind.OTHER, _named_in(request, catalog), 1)
    definition = catalog.by_id.get(request.definition.id)
    return Demand(kind, definition.name if definition else "", min(rows, limits.PAGE_ENTRIES))


def public_demand_of(request: Any, catalog: Catalog) -> Demand:
    kind, about = Kind.OTHER, request
    if isinstance(request, v1.SubmitRequest | v1.SubmitManyRequest):
        kind = Kind.SUBMIT
    elif isinstance(board := getattr(request, "board", None), v1.Board):
        kind, about = Kind.READ, board
    elif isinstance(request, v1.StandingsRequest):
        kind = Kind.READ
    rows = 1 if kind is Kind.OTHER else max(1, rows_of(request))
    return Demand(kind, _named_in(about, catalog), rows)


def _named_in(request: object, catalog: Catalog) -> str:
    """A caller's text must not become a label, so only a name that exists counts."""
    if isinstance(of := getattr(request, "definition", None), pb.DefinitionRef):
        return definition.name if (definition := catalog.by_id.get(of.id)) else ""
    name = getattr(request, "leaderboard", "")
    return name if isinstance(name, str) and name in catalog.by_name else ""
