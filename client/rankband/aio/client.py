"""A connection to a cluster."""

import asyncio
import secrets
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Self

from rankband.aio.cluster import Cluster
from rankband.aio.leaderboard import Leaderboard
from rankband.calls.auditing import event_batches
from rankband.calls.barrier import logged_everywhere
from rankband.calls.operating import ask
from rankband.calls.replaying import Replay
from rankband.calls.session import Session
from rankband.definition import Definition, Keep, Order, json_options
from rankband.errors import Busy, InvalidArgument, quoted
from rankband.events import Event, EventBatch
from rankband.limits import DEFAULT_TIMEOUT_SECONDS, LONG_TIMEOUT_SECONDS
from rankband.map import split_address
from rankband.text import check_reason, encode_text
from rankband.wire import methods
from rankband.wire.credentials import Credentials, Tls
from rankband.wire.grpc_network import GrpcNetwork
from rankband.wire.methods import Network

DEFAULT_ADDRESS = "127.0.0.1:7400"

_SLICE_DEFINITIONS = 100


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

    def __init__(self, addresses: Sequence[str], network: Network, own_node: str = "") -> None:
        """With `own_node`, it runs on that node and relays the calls of others."""
        self._session = Session(addresses, network, own_node)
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
        rules: Mapping[str, str] | Sequence[tuple[str, str]] = (),
        signed: bool = False,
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

        `rules` are like {"impossible": "reject score > 100000", "leap": "hold jump > 5000"}.
        A leaderboard that is `signed` rejects a submit without a good signature.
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
            "rules": rules,
            "signed": signed,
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
        definitions: list[Definition] = []
        for start in range(0, len(listed), _SLICE_DEFINITIONS):
            definitions += map(Definition.from_json, listed[start : start + _SLICE_DEFINITIONS])
            await asyncio.sleep(0)  # A node runs this too, for the public API.
        return definitions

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

    async def erase(
        self,
        player: str,
        *,
        reason: str = "",
        wait: bool = False,
        timeout: float = LONG_TIMEOUT_SECONDS,
    ) -> None:
        """Hides a player on every board of every leaderboard, final ones too, and then returns.

        An hour later the cluster removes her id and data from its files, and until that is done it
        rejects her submits. With `wait` it starts on that at once, and this returns when it ends.
        """
        encode_text(player, "a player id")
        order = {"id": secrets.token_hex(6), "player": player, "reason": check_reason(reason)}
        reply = await ask(self._router, timeout, methods.ERASE, **order, at_once=bool(wait))

        async def finished() -> None:
            stage = await self._router.ask(methods.ERASURE, reply)
            if stage == "hiding" or (wait and stage):
                raise Busy(f"the erasure is {stage}")

        await self._router.retrying(timeout, finished)
        await self._router.retrying(timeout, lambda: logged_everywhere(self._router, 0))

    def events(
        self,
        *,
        after: str | None = None,
        follow: bool = True,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> AsyncIterator[EventBatch]:
        """All that the cluster commits, from its start or `after` a batch's cursor or any cut.

        Without `follow` it ends once caught up. `timeout` bounds each outage that it sits out.
        """
        return event_batches(self._router, after, follow, timeout)

    async def replay(
        self,
        events: Iterable[Event] | AsyncIterable[EventBatch],
        *,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> list[str]:
        """Makes the leaderboards that another cluster's events add up to, and returns their names.

        If it stops partway, run it again from the start. `timeout` is for each batch.
        """
        replay = Replay(self._router, timeout)
        if isinstance(events, AsyncIterable):
            async for batch in events:
                await replay.take(batch.events)
        else:
            await replay.take(events)
        return await replay.finish()

    def cluster(self) -> Cluster:
        """A handle on the cluster itself, for operators. No I/O."""
        return Cluster(self._router)
