"""A connection to a cluster."""

from collections.abc import Sequence
from typing import Any, Self

from rankband.aio.leaderboard import Leaderboard
from rankband.calls.session import Session
from rankband.definition import Definition, Keep, Order
from rankband.errors import Busy, InvalidArgument, quoted
from rankband.limits import DEFAULT_TIMEOUT_SECONDS
from rankband.map import split_address
from rankband.wire import methods
from rankband.wire.grpc_network import GrpcNetwork
from rankband.wire.methods import Network

DEFAULT_ADDRESS = "127.0.0.1:7400"


def connect(address: str | Sequence[str] = DEFAULT_ADDRESS) -> "Client":
    """A client for the cluster that has a node at `address`, or at any of several. No I/O."""
    addresses = (
        [part.strip() for part in address.split(",")] if isinstance(address, str) else address
    )
    if not isinstance(addresses, Sequence) or not addresses:
        raise InvalidArgument(f"connect takes an address or a list of them, not {quoted(address)}")
    for each in addresses:
        split_address(each)
    return Client(addresses, GrpcNetwork())


class Client:
    """Make one with `connect` and share it: calls that wait together travel together."""

    def __init__(
        self, addresses: Sequence[str], network: Network, *, relaying: bool = False
    ) -> None:
        """A client that is `relaying` the calls of others cannot make their retries safe."""
        self._session = Session(addresses, network, relaying)
        self._router = self._session.router

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Closes the connections. Calls that are still waiting raise `Unavailable`."""
        await self._session.close()

    def leaderboard(self, name: str) -> Leaderboard:
        """A handle on a leaderboard. No I/O: a wrong name raises `NotFound` on first use."""
        return Leaderboard(self._session, name)

    async def create(
        self,
        /,
        name: str,
        *,
        order: Order = "high",
        keep: Keep = "best",
        decimals: int = 0,
        subscores: Sequence[Order] = (),
        windows: Sequence[str] = ("all",),
        scopes: Sequence[str] = (),
        everyone: bool = True,
        history: str = "7d",
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
        **others: object,
    ) -> Leaderboard:
        """Creates a leaderboard. Doing so again is fine, but with other options is a `Conflict`.

        `order` says which scores are better, and each of `subscores` does the same for a
        tie-break. `keep` says what a player's entry is made of. Each of `scopes`, such as "region"
        or "region+mode", adds a board for every value; `everyone=False` drops the unscoped board.
        Match ids are remembered for `history`.
        """
        options = {
            "order": order,
            "keep": keep,
            "decimals": decimals,
            "subscores": subscores,
            "windows": windows,
            "scopes": scopes,
            "everyone": everyone,
            "history": history,
        }
        arguments = {"name": name, "options": Definition.of(name, options | others).options()}
        await self._router.retrying(timeout, lambda: self._router.ask(methods.CREATE, arguments))
        self._router.forget_definition(name)
        return self.leaderboard(name)

    async def update(
        self, /, name: str, *, timeout: float = DEFAULT_TIMEOUT_SECONDS, **options: object
    ) -> Leaderboard:
        """Adds `scopes` to a leaderboard or changes its `history`. See `Leaderboard.update`."""
        leaderboard = self.leaderboard(name)
        await leaderboard.update(timeout=timeout, **options)
        return leaderboard

    async def leaderboards(self, *, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> list[Definition]:
        """The definition of every leaderboard, in order of name."""
        listed = await self._router.retrying(timeout, lambda: self._router.ask(methods.LIST, {}))
        return [Definition.from_json(definition) for definition in listed]

    async def delete(self, name: str, *, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> None:
        """Deletes a leaderboard with all its boards and history. The name is free at once."""
        doomed: Definition | None = None

        async def attempt() -> None:
            # Naming the id keeps a retry from deleting a new leaderboard of the same name.
            nonlocal doomed
            doomed = doomed or await self._router.fresh_definition(name)
            await self._router.ask(methods.DELETE, {"name": name, "id": doomed.id})

        await self._router.retrying(timeout, attempt)
        self._router.forget_definition(name)

    async def cluster_status(self, *, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> dict[str, Any]:
        """The cluster's nodes, partitions and bands, and its `problems`, as plain JSON values."""
        status = await self._router.retrying(timeout, lambda: self._router.ask(methods.STATUS, {}))
        return dict(status)

    async def force_partition(
        self, number: int, *, accept_loss: bool = False, timeout: float = DEFAULT_TIMEOUT_SECONDS
    ) -> str:
        """Resumes a partition that has no in-sync replica left, from the best of what remains.

        Returns a statement of what may be lost. Without `accept_loss`, that is all it does.
        """
        arguments = {"number": number, "accept_loss": accept_loss}
        said = await self._router.retrying(
            timeout, lambda: self._router.ask(methods.FORCE, arguments)
        )
        return str(said)

    async def init_cluster(
        self,
        *,
        partitions: int | None = None,
        replicas: int | None = None,
        wait_for: int = 1,
        timeout: float = 60.0,
    ) -> dict[str, Any]:
        """Makes a cluster of the nodes that share an etcd, once `wait_for` of them are up.

        Returns its status when it serves. Doing so again is fine, but with other numbers is a
        `Conflict`.
        """
        arguments = {"partitions": partitions, "replicas": replicas, "wait_for": wait_for}

        async def attempt() -> dict[str, Any]:
            await self._router.ask(methods.INIT, arguments)
            status: dict[str, Any] = await self._router.ask(methods.STATUS, {})
            if status["problems"]:
                raise Busy(status["problems"][0])
            return status

        return await self._router.retrying(timeout, attempt)
