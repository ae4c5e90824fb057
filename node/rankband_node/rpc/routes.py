"""Declaring the handler of a method, together with who may call it."""

from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator
from dataclasses import dataclass
from typing import Any, Concatenate, Literal, ParamSpec, TypeVar

from rankband_node.auth.caller import Level
from rankband_node.auth.token_scope import Scope, whole_cluster
from rankband_protos import Method, Reply, Request

Service = TypeVar("Service")
Rest = ParamSpec("Rest")
Handler = Callable[Concatenate[Service, Request, Rest], Coroutine[Any, Any, Reply]]
StreamHandler = Callable[Concatenate[Service, Request, Rest], AsyncGenerator[Reply, None]]

# "tells" if a reply gives the node's time, and "stores" if the time goes into the data.
UseOfTime = Literal["tells", "stores"]


@dataclass(frozen=True)
class Route:
    method: Method[Any, Any]
    role: Level  # The least that a caller needs.
    scope: Scope = whole_cluster  # Checks a token that is limited to some leaderboards.
    time: UseOfTime | None = None  # If set, the call waits until the node knows the time.
    eager: bool = False  # The handler starts in a plain call, and gets a task only if it waits.


def rpc(
    method: Method[Request, Reply],
    role: Level,
    scope: Scope = whole_cluster,
    *,
    time: UseOfTime | None = None,
    eager: bool = False,
) -> Callable[[Handler[Service, Request, Rest, Reply]], Handler[Service, Request, Rest, Reply]]:
    """Makes a service's method the handler of `method`. `Route` explains the arguments."""
    return _marking(Route(method, role, scope, time, eager))


def stream_rpc(
    method: Method[Request, Reply], role: Level, scope: Scope = whole_cluster
) -> Callable[
    [StreamHandler[Service, Request, Rest, Reply]], StreamHandler[Service, Request, Rest, Reply]
]:
    """As `rpc`, for a method of the public API that answers with a stream."""
    return _marking(Route(method, role, scope))


def _marking(route: Route) -> Callable[[Any], Any]:
    def mark(handler: Any) -> Any:
        handler.route = route
        return handler

    return mark


def routes_of(service: object) -> Iterator[tuple[Route, Callable[..., Any]]]:
    for name, member in vars(type(service)).items():
        if route := getattr(member, "route", None):
            yield route, getattr(service, name)
