"""A handle on the cluster itself, for operators."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from rankband.access import NewToken, Role, TokenInfo
from rankband.calls import access
from rankband.calls.operating import ask, first_map, fulfil, wait_for, wait_for_successors
from rankband.calls.router import Router
from rankband.checks import check_whole
from rankband.errors import Busy, Conflict, Unavailable, quoted
from rankband.limits import DEFAULT_TIMEOUT_SECONDS, LONG_TIMEOUT_SECONDS, REPLICAS
from rankband.text import encode_text
from rankband.times import from_us
from rankband.wire import methods

_MOST_ID = 2**62


class Cluster:
    """A node is named by its id or its address. What outlasts its `timeout` goes on regardless."""

    def __init__(self, router: Router) -> None:
        self._router = router

    async def status(self, *, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> dict[str, Any]:
        """The nodes, partitions, bands, steps and `problems`, as plain JSON values."""
        return dict(await ask(self._router, timeout, methods.STATUS))

    async def create_token(
        self,
        name: str,
        role: Role,
        *,
        leaderboards: Sequence[str] | None = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> NewToken:
        """Makes a token, for all leaderboards or those named. Its `secret` cannot be read again."""
        return await access.create_token(self._router, name, role, leaderboards, timeout)

    async def tokens(self, *, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> list[TokenInfo]:
        """Every token, in order of name."""
        return await access.list_tokens(self._router, timeout)

    async def revoke_token(self, name: str, *, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> None:
        """Ends a token, and the streams that were opened with it. The name is free at once."""
        await access.revoke_token(self._router, name, timeout)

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
        arguments = {"partitions": partitions, "replicas": replicas, "wait_for": wait_for}

        async def attempt() -> dict[str, Any]:
            await self._router.ask(methods.INIT, arguments)
            status: dict[str, Any] = await self._router.ask(methods.STATUS, {})
            if status["problems"]:
                raise Busy(status["problems"][0])
            return status

        return await self._router.retrying(timeout, attempt)

    async def set_replicas(self, count: int, *, timeout: float = LONG_TIMEOUT_SECONDS) -> None:
        """Changes the number of copies of everything, and returns when it is so. Calls go on.

        From then on the number no longer grows by itself.
        """
        check_whole("replicas", count, 1, REPLICAS)
        revision = await ask(self._router, timeout, methods.REPLICAS, count=count)

        def lacking(status: dict[str, Any]) -> list[str]:
            if (wanted := status["wanted_replicas"]) != count:
                raise Conflict(f"the number of replicas was set to {wanted} meanwhile")
            return list(status["replicas_pending"])

        await wait_for(self._router, timeout, lacking, revision)

    async def force(
        self, partition: int, *, accept_loss: bool = False, timeout: float = DEFAULT_TIMEOUT_SECONDS
    ) -> str:
        """Resumes a partition that has no in-sync replica left, from the best of what remains.

        Returns a statement of what may be lost. Without `accept_loss`, that is all it does.
        """
        check_whole("the partition", partition, 0, _MOST_ID)
        return str(
            await ask(
                self._router,
                timeout,
                methods.FORCE,
                number=partition,
                accept_loss=bool(accept_loss),
            )
        )

    async def verify(
        self, *, repair: bool = False, timeout: float = LONG_TIMEOUT_SECONDS
    ) -> dict[str, Any]:
        """Compares every copy with the ledger at one cut, and names the `differences`.

        Copies that are down or catching up are `unchecked`. With `repair`, those that differ are
        rebuilt, and this returns when they have been.
        """
        found = dict(await ask(self._router, timeout, methods.VERIFY, repair=bool(repair)))

        async def rebuilt() -> None:
            try:
                again = await self._router.ask(methods.VERIFY, {"repair": False})
            except Unavailable as error:  # A primary that differed is being replaced.
                raise Busy(str(error)) from None
            if left := [
                *again["differences"],
                *(set(again["unchecked"]) - set(found["unchecked"])),
            ]:
                raise Busy(left[0])

        if repair and found["differences"]:
            await self._router.retrying(timeout, rebuilt)
        return found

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
        arguments = {"band": band, "target": _node(to), "source": source and _node(source)}
        await fulfil(self._router, timeout, methods.MOVE, arguments)

    async def rebalance(
        self, *, dry_run: bool = False, timeout: float = LONG_TIMEOUT_SECONDS
    ) -> list[str]:
        """Runs one round of the planner now, even while paused, and returns each step's reason.

        Raises `Conflict` if one of the steps is cancelled, or undone because a node has failed.
        """
        begun = await ask(self._router, timeout, methods.REBALANCE, dry_run=bool(dry_run))

        def running(status: dict[str, Any]) -> list[str]:
            for step in set(begun["steps"]) & set(status["cancelled"]):
                raise Conflict(f"step {step} was cancelled")
            for step in set(begun["steps"]) & set(status["undone"]):
                cause = f" ({status['problems'][0]})" if status["problems"] else ""
                raise Conflict(f"step {step} was undone{cause}; see `rankband bands log`")
            return [step["reason"] for step in status["steps"] if step["id"] in begun["steps"]]

        if begun["steps"]:
            await wait_for(self._router, timeout, running, begun["revision"])
        return list(begun["reasons"])

    async def cancel(self, step: int, *, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> None:
        """Undoes a step that is running. Unless it is paused, the planner may propose it again."""
        check_whole("the step", step, 1, _MOST_ID)
        await ask(self._router, timeout, methods.CANCEL, step=step)

    async def settings(
        self, /, *, timeout: float = DEFAULT_TIMEOUT_SECONDS, **changes: float
    ) -> dict[str, float]:
        """Changes the planner's settings, such as `paused=True`, and returns them all."""
        checked = {
            name: value if isinstance(value, int | float) else repr(value)
            for name, value in changes.items()
        }
        return dict(await ask(self._router, timeout, methods.TUNE, changes=checked))

    async def log(self, *, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> list[tuple[datetime, str]]:
        """The last 200 things that the coordinator and operators did, and why. The oldest first."""
        lines = await ask(self._router, timeout, methods.JOURNAL)
        return [(from_us(time_us), line) for time_us, line in lines]

    async def drain(self, node: str, *, timeout: float = LONG_TIMEOUT_SECONDS) -> None:
        """Moves everything off a node, and keeps it empty until `undrain`."""
        arguments = {"node": _node(node), "again": False}
        before = await first_map(self._router, timeout)

        async def attempt() -> None:
            done = await self._router.ask(methods.DRAIN, arguments)
            arguments["again"] = True
            if not done:
                raise Busy("the node is still being drained")

        await self._router.retrying(timeout, attempt)
        await wait_for_successors(self._router, timeout, before, node)

    async def undrain(self, node: str, *, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> None:
        await ask(self._router, timeout, methods.UNDRAIN, node=_node(node))

    async def remove_node(self, node: str, *, timeout: float = LONG_TIMEOUT_SECONDS) -> None:
        """Stops and forgets a drained node. For one that is down, first rebuilds its copies."""
        before = await first_map(self._router, timeout)  # The node may be the one we call.
        gone = await ask(self._router, timeout, methods.REMOVE_NODE, node=_node(node))
        await wait_for(
            self._router,
            timeout,
            lambda status: [
                f"node {gone} is still there" for n in status["nodes"] if n["id"] == gone
            ],
        )
        await wait_for_successors(self._router, timeout, before, node)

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
        encode_text(name, "a leaderboard's name")
        encode_text(label, "a label")
        revision = await ask(
            self._router, timeout, methods.PIN, name=name, label=label, exclusive=bool(exclusive)
        )

        def pending(status: dict[str, Any]) -> list[str]:
            for pin in status["pins"]:
                if (pin["leaderboard"], pin["label"]) == (name, label):
                    return list(pin["pending"])
            raise Conflict(f"{quoted(name)} was unpinned meanwhile")

        await wait_for(self._router, timeout, pending, revision)

    async def unpin(self, name: str, *, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> None:
        encode_text(name, "a leaderboard's name")
        await ask(self._router, timeout, methods.PIN, name=name, label=None, exclusive=False)

    async def release(self, name: str, *, timeout: float = LONG_TIMEOUT_SECONDS) -> None:
        """Lets the planner undo the boundaries that were set by hand in a leaderboard."""
        encode_text(name, "a leaderboard's name")

        async def attempt() -> None:
            if not await self._router.ask(methods.RELEASE, {"name": name}):
                raise Busy("some boundaries are still held")

        await self._router.retrying(timeout, attempt)


def _node(node: str) -> str:
    return encode_text(node, "a node's id or address").decode()
