"""A connection to a cluster."""

import os
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Literal, Self, TypeVar

from rankband.admin.events import event_batches
from rankband.admin.messages import definition_message
from rankband.admin.replay import Replay
from rankband.aio.cluster import Cluster
from rankband.aio.leaderboard import Leaderboard
from rankband.errors import InvalidArgument, quoted
from rankband.limits import DEFAULT_TIMEOUT_SECONDS, LONG_TIMEOUT_SECONDS
from rankband.model.checks import check_reason, checked_text, encode_text
from rankband.model.cut import Cut
from rankband.model.definition import OPTIONS, Definition, Order
from rankband.model.events import Event, EventBatch
from rankband.model.leagues import Leagues
from rankband.model.map import split_address
from rankband.model.scores import Decimals
from rankband.model.teams import Teams
from rankband.reads.profiles import decode_profile, fetch_profiles
from rankband.reads.ranks import encode_players
from rankband.results import Profile
from rankband.session import Session
from rankband.transport.credentials import Credentials, Tls
from rankband.transport.grpc_network import GrpcNetwork
from rankband.transport.protocol import Network
from rankband.writes.profiles import write_profiles
from rankband_protos.v1 import methods as v1
from rankband_protos.v1.leaderboard_pb2 import CreateLeaderboardRequest, DeleteLeaderboardRequest
from rankband_protos.v1.moderation_pb2 import EraseRequest

Value = TypeVar("Value")

DEFAULT_ADDRESS = "127.0.0.1:7400"


class _Default(str):
    """An argument's default, which can be told from the same text that a caller has given."""

    __slots__ = ()


_USUAL_GRACE = _Default(Definition.grace)  # Leagues have none.


def connect(
    address: str | Sequence[str] = DEFAULT_ADDRESS,
    *,
    token: str | None = None,
    token_file: str | os.PathLike[str] | None = None,
    tls: Tls = None,
    insecure: bool | None = None,
) -> "Client":
    """A client for the cluster that has a node at `address`, or at any of several. Calls none yet.

    `tls` is the path of the CA's certificate, True for the public authorities, or False for
    plaintext. A `token` goes in plaintext only to loopback, unless `insecure`. A `token_file` is
    read again while the client runs, so its token can be replaced. The defaults are in RANKBAND_CA,
    RANKBAND_TOKEN or RANKBAND_TOKEN_FILE, and RANKBAND_INSECURE.
    """
    addresses = (
        [part.strip() for part in address.split(",")] if isinstance(address, str) else address
    )
    if not isinstance(addresses, Sequence) or not addresses:
        raise InvalidArgument(f"connect takes an address or a list of them, not {quoted(address)}")
    credentials = Credentials.of(token, tls, insecure, token_file)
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
        keep: str = "best",
        decimals: Decimals = 0,
        subscores: Sequence[Order] = (),
        windows: Sequence[str] = ("all",),
        scopes: Sequence[str] = (),
        everyone: bool = True,
        history: str = "7d",
        timezone: str = "UTC",
        reset_at: str = "00:00",
        week_start: str = "monday",
        grace: str = _USUAL_GRACE,
        retain: str | None = None,
        starts: datetime | None = None,
        ends: datetime | None = None,
        max_attempts: int | None = None,
        tiers: Mapping[str, str] | Sequence[tuple[str, str]] = (),
        dump_every: str | None = None,
        rules: Mapping[str, str] | Sequence[tuple[str, str]] = (),
        signed: bool = False,
        subscore_decimals: Sequence[int] = (),
        unit: Literal["seconds"] | None = None,
        follow: Sequence[str] = (),
        inactive_after: str | None = None,
        teams: Teams | None = None,
        leagues: Leagues | None = None,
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

        Entries move with the player for the scope keys in `follow`. A player whose last submit is
        `inactive_after` old is hidden. `Teams` and `Leagues` explain those options.
        """
        options = {option: value for option, value in locals().items() if option in OPTIONS}
        if grace is _USUAL_GRACE:
            del options["grace"]
        wanted = Definition.of(name, options | others)
        request = CreateLeaderboardRequest(definition=definition_message(wanted))
        await self._router.perform(v1.CREATE_LEADERBOARD, request, timeout)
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
        return await self._router.retrying(timeout, self._router.definitions)

    async def delete(self, name: str, *, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> None:
        """Deletes a leaderboard with all its boards and history. The name is free at once."""
        request = DeleteLeaderboardRequest(leaderboard=checked_text(name, "a leaderboard's name"))
        await self._router.perform(v1.DELETE_LEADERBOARD, request, timeout)

    async def set_profile(
        self,
        player: str,
        *,
        name: str | None = None,
        data: bytes | None = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> None:
        """Replaces what a player shows on every leaderboard. With neither part, it clears it."""
        encode_text(player, "a player id")
        await self.set_profiles({player: Profile(name, data)}, timeout=timeout)

    async def set_profiles(
        self, profiles: Mapping[str, Profile | None], *, timeout: float = DEFAULT_TIMEOUT_SECONDS
    ) -> None:
        """As `set_profile`, for any number of players. `timeout` is for each 2,000."""
        await write_profiles(self._router, _by_player(profiles), timeout, with_data=True)

    async def set_names(
        self, names: Mapping[str, str | None], *, timeout: float = DEFAULT_TIMEOUT_SECONDS
    ) -> None:
        """As `set_profiles`, but each player keeps the `data` that they have."""
        profiles = {player: Profile(name) for player, name in _by_player(names).items()}
        await write_profiles(self._router, profiles, timeout, with_data=False)

    async def profile(
        self, player: str, *, min_cut: str | None = None, timeout: float = DEFAULT_TIMEOUT_SECONDS
    ) -> Profile | None:
        """The player's profile, or None."""
        return (await self.profiles([player], min_cut=min_cut, timeout=timeout))[0]

    async def profiles(
        self,
        players: Iterable[str],
        *,
        min_cut: str | None = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> list[Profile | None]:
        """A profile or None for each player, in order."""
        router, encoded = self._router, encode_players(players)
        cut = None if min_cut is None else Cut.parse(min_cut)
        stored = await router.retrying(timeout, lambda: fetch_profiles(router, encoded, cut))
        return list(map(decode_profile, stored))

    async def erase(
        self,
        player: str,
        *,
        reason: str = "",
        wait: bool = False,
        timeout: float = LONG_TIMEOUT_SECONDS,
    ) -> None:
        """Hides a player on every board of every leaderboard, final ones too, and then returns.

        An hour later the cluster removes the player's id and data from its files, and until then it
        rejects their submits. With `wait` it starts on that at once, and this returns when it ends.
        """
        request = EraseRequest(
            player=checked_text(player, "a player id"), reason=check_reason(reason), wait=bool(wait)
        )
        await self._router.perform(v1.ERASE, request, timeout)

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


def _by_player(values: Mapping[str, Value]) -> Mapping[str, Value]:
    if not isinstance(values, Mapping):
        raise InvalidArgument(f"the argument must map player ids to values, not {quoted(values)}")
    return values


def session_of(client: Client) -> Session:
    """For the node and the command, which make calls that the library has no method for."""
    return client._session
