"""The `.proto` files. The build generates their modules, and a `Method` for each `rpc` in them."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from google.protobuf.message import Message

Request = TypeVar("Request", bound=Message)
Reply = TypeVar("Reply", bound=Message)


@dataclass(frozen=True, eq=False)
class Method(Generic[Request, Reply]):
    service: str
    rpc: str  # As gRPC names it: `EndSeason`.
    name: str  # As frames and metrics name it: `end_season`.
    request: type[Request]
    reply: type[Reply]
