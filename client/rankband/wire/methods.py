"""The methods that the client library calls on nodes, and the network that carries them."""

import json
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from google.protobuf.message import Message

from rankband import errors
from rankband.definition import Definition
from rankband_protos.internal import client_pb2 as pb
from rankband_protos.internal.exchange_pb2 import Failure

Request = TypeVar("Request", bound=Message)
Reply = TypeVar("Reply", bound=Message)

CLIENTS = "rankband.internal.Clients"


@dataclass(frozen=True, eq=False)
class Method(Generic[Request, Reply]):
    service: str
    name: str
    request: type[Request]
    reply: type[Reply]
    eager: bool = False  # A node runs its handler through `waiting.start`, and not in a task.
    bulk: bool = False  # Between nodes it takes the connection for copies.


DocumentMethod = Method[pb.Document, pb.Document]

SUBMIT = Method(CLIENTS, "submit", pb.SubmitRequest, pb.SubmitReply, eager=True)
LOOKUP = Method(CLIENTS, "lookup", pb.LookupRequest, pb.LookupReply, eager=True)
COUNT = Method(CLIENTS, "count", pb.CountRequest, pb.CountReply, eager=True)
RANKS = Method(CLIENTS, "ranks", pb.ReadRequest, pb.ReadReply, eager=True)
PAGE = Method(CLIENTS, "page", pb.ReadRequest, pb.ReadReply, eager=True)

ARCHIVE_LOOKUP = Method(CLIENTS, "archive_lookup", pb.LookupRequest, pb.LookupReply)
ARCHIVE_COUNT = Method(CLIENTS, "archive_count", pb.CountRequest, pb.CountReply)
HISTOGRAM = Method(CLIENTS, "histogram", pb.HistogramRequest, pb.HistogramReply)
BARRIER = Method(CLIENTS, "barrier", pb.BarrierRequest, pb.BarrierReply)
MAP = Method(CLIENTS, "map", pb.Document, pb.Document)
CREATE = Method(CLIENTS, "create", pb.Document, pb.Document)
DESCRIBE = Method(CLIENTS, "describe", pb.Document, pb.Document)
END_SEASON = Method(CLIENTS, "end_season", pb.Document, pb.Document)
UPDATE = Method(CLIENTS, "update", pb.Document, pb.Document)
DELETE = Method(CLIENTS, "delete", pb.Document, pb.Document)
LIST = Method(CLIENTS, "list", pb.Document, pb.Document)
CREATE_TOKEN = Method(CLIENTS, "create_token", pb.Document, pb.Document)
LIST_TOKENS = Method(CLIENTS, "list_tokens", pb.Document, pb.Document)
REVOKE_TOKEN = Method(CLIENTS, "revoke_token", pb.Document, pb.Document)
INIT = Method(CLIENTS, "init", pb.Document, pb.Document)
STATUS = Method(CLIENTS, "status", pb.Document, pb.Document)
RESHAPE = Method(CLIENTS, "reshape", pb.Document, pb.Document)
MOVE = Method(CLIENTS, "move", pb.Document, pb.Document)
RELEASE = Method(CLIENTS, "release", pb.Document, pb.Document)
PIN = Method(CLIENTS, "pin", pb.Document, pb.Document)
REBALANCE = Method(CLIENTS, "rebalance", pb.Document, pb.Document)
CANCEL = Method(CLIENTS, "cancel", pb.Document, pb.Document)
TUNE = Method(CLIENTS, "tune", pb.Document, pb.Document)
JOURNAL = Method(CLIENTS, "journal", pb.Document, pb.Document)
DRAIN = Method(CLIENTS, "drain", pb.Document, pb.Document)
UNDRAIN = Method(CLIENTS, "undrain", pb.Document, pb.Document)
REMOVE_NODE = Method(CLIENTS, "remove_node", pb.Document, pb.Document)
VERIFY = Method(CLIENTS, "verify", pb.Document, pb.Document)
FORCE = Method(CLIENTS, "force", pb.Document, pb.Document)
REPLICAS = Method(CLIENTS, "replicas", pb.Document, pb.Document)


MODERATE = Method(CLIENTS, "moderate", pb.Document, pb.Document)
HELD = Method(CLIENTS, "held", pb.Document, pb.Document)
HISTORY = Method(CLIENTS, "history", pb.Document, pb.Document)
SWEEP = Method(CLIENTS, "sweep", pb.Document, pb.Document)
PUT = Method(CLIENTS, "put", pb.Document, pb.Document)
LOGS = Method(CLIENTS, "logs", pb.LogsRequest, pb.LogsReply)
ROLLBACK = Method(CLIENTS, "rollback", pb.Document, pb.Document)
UNDO_ROLLBACK = Method(CLIENTS, "undo_rollback", pb.Document, pb.Document)
CANCEL_ROLLBACK = Method(CLIENTS, "cancel_rollback", pb.Document, pb.Document)
ROLLBACKS = Method(CLIENTS, "rollbacks", pb.Document, pb.Document)
SIGNING_KEYS = Method(CLIENTS, "signing_keys", pb.Document, pb.Document)
ERASE = Method(CLIENTS, "erase", pb.Document, pb.Document)
ERASURE = Method(CLIENTS, "erasure", pb.Document, pb.Document)
REPLAY = Method(CLIENTS, "replay", pb.Document, pb.Document)
IMPORTS = Method(CLIENTS, "imports", pb.Document, pb.Document)


class Network(Protocol):
    async def call(
        self, address: str, cluster: str, method: Method[Request, Reply], request: Request
    ) -> Reply:
        """One attempt. Raises the node's error, or `Unreachable` if no reply comes."""

    async def close(self) -> None: ...


def document(value: object) -> pb.Document:
    return pb.Document(json=json.dumps(value))


def content(message: pb.Document) -> Any:
    return json.loads(message.json)


def reference(definition: Definition) -> pb.DefinitionRef:
    return pb.DefinitionRef(id=definition.id, revision=definition.revision)


_KINDS = {
    name: kind
    for name, kind in vars(errors).items()
    if isinstance(kind, type) and issubclass(kind, errors.Error)
}


def to_failure(error: errors.Error) -> Failure:
    kind = next(base for base in type(error).__mro__ if base in _KINDS.values())
    seconds = error.seconds if isinstance(error, errors.Swamped) else 0
    return Failure(kind=kind.__name__, message=str(error), seconds=seconds)


def from_failure(failure: Failure) -> errors.Error:
    error = _KINDS.get(failure.kind, errors.Error)(failure.message)
    if isinstance(error, errors.Swamped):
        error.seconds = failure.seconds
    return error
