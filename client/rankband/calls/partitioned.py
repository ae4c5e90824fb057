"""Calls to one partition about one leaderboard, whose arguments and replies are JSON."""

from typing import Any

from rankband.calls.router import Router
from rankband.definition import Definition
from rankband.text import encode_text
from rankband.wire import methods
from rankband.wire.methods import DocumentMethod


async def ask_partition(
    router: Router,
    definition: Definition,
    partition: int,
    method: DocumentMethod,
    **arguments: object,
) -> Any:
    """One attempt."""
    map = await router.map()
    target = {"id": definition.id, "revision": definition.revision, "partition": partition}
    request = methods.document({"target": target, **arguments})
    reply = methods.content(await router.call_primary(map, partition, method, request))
    router.saw_position(map, partition, reply["position"])
    return reply


async def ask_about(
    router: Router, name: str, player: str, method: DocumentMethod, **arguments: object
) -> tuple[Definition, Any]:
    """The same, to the player's partition."""
    encoded = encode_text(player, "a player id")
    definition, map = await router.definition(name), await router.map()
    (partition,) = map.by_partition([encoded])
    reply = await ask_partition(router, definition, partition, method, player=player, **arguments)
    return definition, reply
