"""A handle on the cluster itself, for operators."""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal, cast

from google.protobuf.empty_pb2 import Empty

from rankband import limits
from rankband.admin.messages import numbers, setting_message, settings_of, token_of
from rankband.errors import InvalidArgument
from rankband.limits import DEFAULT_TIMEOUT_SECONDS, LONG_TIMEOUT_SECONDS
from rankband.model.checks import check_choice, check_whole, checked_text
from rankband.model.times import from_us, parse_duration
from rankband.results import ROLES, NewToken, Role, TokenInfo
from rankband.transport.messages import from_message, unpack_map
from rankband.transport.router import Router
from rankband_protos.internal import methods
from rankband_protos.internal import operators_pb2 as pb
from rankband_protos.internal.usage_pb2 import UsageRequest
from rankband_protos.v1 import methods as v1
from rankband_protos.v1 import tokens_pb2

_MOST_ID = 2**62


class Cluster:
    """A node is named by its id or its address. What outlasts its `timeout` goes on regardless."""

    def __init__(self, router: Router) -> None:
        self._router = router

    async def status(self, *, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> dict[str, Any]:
        """The nodes, partitions, bands, steps and `problems`, as plain JSON values."""
        return dict(json.loads((await self._router.perform(methods.STATUS, Empty(), timeout)).json))

    async def usage(
        self,
        by: Literal["leaderboard", "token"] = "leaderboard",
        *,
        leaderboard: str | None = None,
        seconds: int = 300,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> dict[str, Any]:
        """What clients have asked of the cluster in the last `seconds`, as plain JSON values.

        `groups` has an item for each leaderboard or token, the heaviest first, with its `name`.
        `series` has one for every 5 seconds, with its `time`. Each item gives `calls`, `submits`,
        `reads`, `rows` and `errors` a second, and `mean_ms` and `p99_ms`. `silent` lists the nodes
        that did not answer.
        """
        check_choice("by", by, ("leaderboard", "token"))
        check_whole("the seconds to look back", seconds, 5, limits.USAGE_SECONDS)
        name = "" if leaderboard is None else _leaderboard(leaderboard)
        request = UsageRequest(seconds=seconds, by_token=by == "token", about=name)
        return dict(json.loads((await self._router.perform(methods.USAGE, request, timeout)).json))

    async def create_token(
        self,
        name: str,
        role: Role,
        *,
        leaderboards: Sequence[str] | None = None,
        expires: str | None = None,
        rate: int | None = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> NewToken:
        """Makes a token, for all leaderboards or those named. Its `secret` cannot be read again.

        It stops working after `expires`, such as "90d". `limit_token` explains `rate`.
        """
        if expires is not None:
            parse_duration(expires, "expires")
        if leaderboards is not None and not (
            isinstance(leaderboards, list | tuple) and leaderboards
        ):
            raise InvalidArgument(
                "leaderboards must be a list of one or more names, or None for all"
            )
        check_choice("role", role, ROLES)
        request = tokens_pb2.CreateTokenRequest(
            name=checked_text(name, "a token's name"),
            role=numbers(tokens_pb2.Role)[role],
            leaderboards=map(_leaderboard, leaderboards or ()),
            expires=expires or "",
            rate=_rate(rate),
        )
        reply = await self._router.perform(v1.CREATE_TOKEN, request, timeout)
        return cast(NewToken, token_of(reply.token, reply.secret))

    async def tokens(self, *, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> list[TokenInfo]:
        """Every token, in order of name."""
        reply = await self._router.perform(v1.LIST_TOKENS, tokens_pb2.ListTokensRequest(), timeout)
        return list(map(token_of, reply.tokens))

    async def limit_token(
        self, name: str, rate: int | None, *, timeout: float = DEFAULT_TIMEOUT_SECONDS
    ) -> TokenInfo:
        """Holds a token to `rate` rows a second on each node, or with None lifts its limit.

        A call that is over the rate waits, and raises `Unavailable` if its timeout passes.
        """
        request = tokens_pb2.LimitTokenRequest(
            name=checked_text(name, "a token's name"), rate=_rate(rate)
        )
        return token_of((await self._router.perform(v1.LIMIT_TOKEN, request, timeout)).token)

    async def revoke_token(self, name: str, *, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> None:
        """Ends a token, and the streams that were opened with it. The name is free at once."""
        request = tokens_pb2.RevokeTokenRequest(name=checked_text(name, "a token's name"))
        await self._router.perform(v1.REVOKE_TOKEN, request, timeout)

    async def init(
        self,
        *,
        partitions: int | None = None,
        replicas: int | None = None,
        wait_for: int = 1,
        timeout: float = 60.0,
    ) -> dict[str, Any]:
        """Makes a cluster of the nodes that share an etcd, once `wait_for` of them are up.

        Returns its status when it serves. Doing so again is fine, but with other numbers is a
        `Conflict`. Without `replicas`, it has one for each node, and grows to 3 as nodes join.
        """
        check_whole("partitions", 1 if partitions is None else partitions, 1, limits.PARTITIONS)
        check_whole("replicas", 1 if replicas is None else replicas, 1, limits.REPLICAS)
        check_whole("the number of nodes to wait for", wait_for, 1, 10_000)
        request = pb.InitRequest(partitions=partitions, replicas=replicas, wait_for=wait_for)
        return dict(json.loads((await self._router.perform(methods.INIT, request, timeout)).json))

    async def set_replicas(self, count: int, *, timeout: float = LONG_TIMEOUT_SECONDS) -> None:
        """Changes the number of copies of everything, and returns when it is so. Calls go on.

        From then on the number no longer grows by itself.
        """
        check_whole("replicas", count, 1, limits.REPLICAS)
        await self._router.perform(
            methods.SET_REPLICAS, pb.SetReplicasRequest(count=count), timeout
        )

    async def force(
        self, partition: int, *, accept_loss: bool = False, timeout: float = DEFAULT_TIMEOUT_SECONDS
    ) -> str:
        """Resumes a partition that has no in-sync replica left, from the best of what remains.

        Returns a statement of what may be lost. Without `accept_loss`, that is all it does.
        """
        check_whole("the partition", partition, 0, _MOST_ID)
        request = pb.ForceRequest(partition=partition, accept_loss=bool(accept_loss))
        return (await self._router.perform(methods.FORCE, request, timeout)).reasons[0]

    async def verify(
        self, *, repair: bool = False, timeout: float = LONG_TIMEOUT_SECONDS
    ) -> dict[str, Any]:
        """Compares every copy with the ledger at one cut, and names the `differences`.

        Copies that are down or catching up are `unchecked`. With `repair`, those that differ are
        rebuilt, and this returns when they have been.
        """
        request = pb.VerifyRequest(repair=bool(repair))
        return from_message(dict, await self._router.perform(methods.VERIFY, request, timeout))

    async def move_band(
        self,
        band: int,
        to: str,
        *,
        source: str | None = None,
        timeout: float = LONG_TIMEOUT_SECONDS,
    ) -> None:
        """Moves a replica of a band: the one on `source`, or else the one on the busiest node."""
        check_whole("the band", band, 1, _MOST_ID)
        request = pb.MoveBandRequest(
            band=band, target=_node(to), source=(source and _node(source)) or ""
        )
        self._router.adopt(
            unpack_map(await self._router.perform(methods.MOVE_BAND, request, timeout))
        )

    async def rebalance(
        self, *, dry_run: bool = False, timeout: float = LONG_TIMEOUT_SECONDS
    ) -> list[str]:
        """Runs one round of the planner now, even while paused, and returns each step's reason.

        Raises `Conflict` if one of the steps is cancelled, or undone because a node has failed.
        """
        request = pb.RebalanceRequest(dry_run=bool(dry_run))
        return list((await self._router.perform(methods.REBALANCE, request, timeout)).reasons)

    async def cancel(self, step: int, *, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> None:
        """Undoes a step that is running. Unless it is paused, the planner may propose it again."""
        check_whole("the step", step, 1, _MOST_ID)
        await self._router.perform(methods.CANCEL_STEP, pb.CancelStepRequest(step=step), timeout)

    async def settings(
        self, /, *, timeout: float = DEFAULT_TIMEOUT_SECONDS, **changes: float
    ) -> dict[str, float]:
        """Changes the planner's settings, such as `paused=True`, and returns them all."""
        request = pb.Tuning(settings=map(setting_message, changes, changes.values()))
        return settings_of(await self._router.perform(methods.TUNE, request, timeout))

    async def log(self, *, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> list[tuple[datetime, str]]:
        """The last 200 things that the coordinator and operators did, and why. The oldest first."""
        reply = await self._router.perform(methods.JOURNAL, Empty(), timeout)
        return [(from_us(line.time_us), line.text) for line in reply.lines]

    async def drain(self, node: str, *, timeout: float = LONG_TIMEOUT_SECONDS) -> None:
        """Moves everything off a node, and keeps it empty until `undrain`."""
        await self._router.perform(methods.DRAIN, pb.NodeRequest(node=_node(node)), timeout)

    async def undrain(self, node: str, *, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> None:
        """Lets a node hold copies again."""
        await self._router.perform(methods.UNDRAIN, pb.NodeRequest(node=_node(node)), timeout)

    async def remove_node(self, node: str, *, timeout: float = LONG_TIMEOUT_SECONDS) -> None:
        """Stops and forgets a drained node. For one that is down, first rebuilds its copies."""
        await self._router.perform(methods.REMOVE_NODE, pb.NodeRequest(node=_node(node)), timeout)

    async def pin(
        self,
        name: str,
        label: str,
        *,
        exclusive: bool = False,
        timeout: float = LONG_TIMEOUT_SECONDS,
    ) -> None:
        """Keeps a leaderboard's bands on nodes with a label, and returns when they are there.

        With `exclusive`, bands that are not pinned leave those nodes. The ledger is never pinned.
        """
        request = pb.PinRequest(
            leaderboard=_leaderboard(name),
            label=checked_text(label, "a label"),
            exclusive=bool(exclusive),
        )
        await self._router.perform(methods.PIN, request, timeout)

    async def unpin(self, name: str, *, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> None:
        """Lets a leaderboard's bands be on any node again."""
        await self._router.perform(
            methods.PIN, pb.PinRequest(leaderboard=_leaderboard(name)), timeout
        )

    async def release(self, name: str, *, timeout: float = LONG_TIMEOUT_SECONDS) -> None:
        """Lets the planner undo the boundaries that were set by hand in a leaderboard."""
        request = pb.ReleaseRequest(leaderboard=_leaderboard(name))
        await self._router.perform(methods.RELEASE, request, timeout)


def _rate(rate: int | None) -> int:
    check_whole("rate", 1 if rate is None else rate, 1, limits.TOKEN_RATE)
    return rate or 0


def _node(node: str) -> str:
    return checked_text(node, "a node's id or address")


def _leaderboard(name: str) -> str:
    return checked_text(name, "a leaderboard's name")
