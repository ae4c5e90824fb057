"""A connection to a cluster."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Self

from rankband.aio.cluster import Cluster
from rankband.aio.leaderboard import Leaderboard
from rankband.calls.session import Session
from rankband.definition import Definition, Keep, Order, json_options
from rankband.errors import InvalidArgument, quoted
from rankband.limits import DEFAULT_TIMEOUT_SECONDS
from rankband.map import split_address
from rankband.wire import methods
from rankband.wire.credentials import Credentials, Tls
from rankband.wire.grpc_network import GrpcNetwork
from rankband.wire.methods import Network

DEFAULT_ADDRESS = "127.0.0.1:7400"


def connect(
    address: str | Sequence[str] = DEFAULT_ADDRESS,
    *,
    token: str | None = None,
    tls: Tls = None,
    insecure: bool | None = None,
) -> "Client":
    """A client for the cluster that has a node at `address`, or at any of several. Calls none yet.

    `tls` is the path of the CA's certificate, True for the public authorities, or False for
    plaintext. A `token` goes in plaintext only to loopback, unless `insecure`. The defaults are in
    RANKBAND_CA, RANKBAND_TOKEN or RANKBAND_TOKEN_FILE, and RANKBAND_INSECURE.
    """
    addresses = (
        [part.strip() for part in address.split(",")] if isinstance(address, str) else address
    )
    if not isinstance(addresses, Sequence) or not addresses:
        raise InvalidArgument(f"connect takes an address or a list of them, not {quoted(address)}")
    credentials = Credentials.of(token, tls, insecure)
    for each in addresses:
        split_address(each)
        credentials.check_safe_for(each)
    return Client(addresses, GrpcNetwork(credentials))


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
        timezone: str = "UTC",
        reset_at: str = "00:00",
        week_start: str = "monday",
        grace: str = "5m",
        retain: str | None = None,
        starts: datetime | None = None,
        ends: datetime | None = None,
        max_attempts: int | None = None,
        tiers: Mapping[str, str] | Sequence[tuple[str, str]] = (),
        dump_every: str | None = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
        **others: object,
    ) -> Leaderboard:
        """Creates a leaderboard. Doing so again is fine, but with other options is a `Conflict`.

        `order` says which scores are better, and each of `subscores` does the same for a
        tie-break. `keep` says what a player's entry is made of. Each of `scopes`, such as "region"
        or "region+mode", adds a board for every value; `everyone=False` drops the unscoped board.
        Match ids are remembered for `history`.

        Each of `windows` is "all", "hourly", "daily", "weekly", "monthly", "season" or a cron line.
        A period takes submits until `grace` after its end, and is dropped `retain` after its end.
        `starts` and `ends` make a fixed event. `max_attempts` limits a player's submits in a period
        of the first window other than "all". `tiers` are like {"gold": "top 5%"}, and `dump_every`
        has the live boards written to Parquet that often.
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
            "timezone": timezone,
            "reset_at": reset_at,
            "week_start": week_start,
            "grace": grace,
            "retain": retain,
            "starts": starts,
            "ends": ends,
            "max_attempts": max_attempts,
            "tiers": tiers,
            "dump_every": dump_every,
        }
        wanted = Definition.of(name, options | others)
        arguments = {"name": name, "options": json_options(wanted.options())}
        await self._router.retrying(timeout, lambda: self._router.ask(methods.CREATE, arguments))
        self._router.forget_definition(name)
        return self.leaderboard(name)

    async def update(
        self, /, name: str, *, timeout: float = DEFAULT_TIMEOUT_SECONDS, **options: object
    ) -> Leaderboard:
        """Changes a leaderboard's options. See `Leaderboard.update`."""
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

    def cluster(self) -> Cluster:
        """A handle on the cluster itself, for operators. No I/O."""
        return Cluster(self._router)
