"""What each internal method and each public RPC needs of its caller. One not listed is refused."""

from collections.abc import Awaitable, Callable
from operator import attrgetter
from typing import Any

from google.protobuf.message import Message

from rankband.access import Role
from rankband.errors import PermissionDenied
from rankband.wire import methods
from rankband.wire.methods import Method
from rankband_coordinator.mirror import Mirror
from rankband_node.access import bounds
from rankband_node.access.caller import Caller
from rankband_node.backups import methods as backups
from rankband_node.peers.methods import PEERS

Check = Callable[[Caller, Any, Mirror], Awaitable[None]]

# The least role, and the check for a token that is limited to some leaderboards.
# The methods of the Peers service are not listed: every one needs a node.
INTERNAL: dict[Method[Any, Any], tuple[Role, Check]] = {
    methods.MAP: ("read", bounds.anywhere),
    methods.LIST: ("read", bounds.anywhere),
    methods.DESCRIBE: ("read", bounds.by_name),
    methods.LOOKUP: ("read", bounds.by_board),
    methods.COUNT: ("read", bounds.by_keys),
    methods.RANKS: ("read", bounds.by_board),
    methods.PAGE: ("read", bounds.by_board),
    methods.ARCHIVE_LOOKUP: ("read", bounds.by_board),
    methods.ARCHIVE_COUNT: ("read", bounds.by_keys),
    methods.HISTOGRAM: ("read", bounds.by_board),
    methods.STATUS: ("read", bounds.whole_cluster),
    methods.JOURNAL: ("read", bounds.whole_cluster),
    methods.SUBMIT: ("submit", bounds.by_reference),
    methods.MODERATE: ("admin", bounds.by_target),
    methods.HELD: ("admin", bounds.by_target),
    methods.HISTORY: ("admin", bounds.by_target),
    methods.SWEEP: ("admin", bounds.by_target),
    methods.ROLLBACK: ("admin", bounds.by_name),
    methods.UNDO_ROLLBACK: ("admin", bounds.by_name),
    methods.CANCEL_ROLLBACK: ("admin", bounds.by_name),
    methods.ROLLBACKS: ("admin", bounds.by_name),
    methods.SIGNING_KEYS: ("admin", bounds.by_name),
    methods.IMPORTS: ("admin", bounds.by_name),
    methods.ERASE: ("admin", bounds.whole_cluster),
    methods.ERASURE: ("admin", bounds.whole_cluster),
    methods.LOGS: ("admin", bounds.whole_cluster),
    methods.REPLAY: ("admin", bounds.whole_cluster),
    methods.PUT: ("admin", bounds.whole_cluster),
    methods.CREATE: ("admin", bounds.by_name),
    methods.UPDATE: ("admin", bounds.by_name),
    methods.END_SEASON: ("admin", bounds.by_name),
    methods.DELETE: ("admin", bounds.by_name_and_id),
    methods.BARRIER: ("admin", bounds.anywhere),
    methods.INIT: ("admin", bounds.whole_cluster),
    methods.RESHAPE: ("admin", bounds.whole_cluster),
    methods.MOVE: ("admin", bounds.whole_cluster),
    methods.RELEASE: ("admin", bounds.whole_cluster),
    methods.PIN: ("admin", bounds.whole_cluster),
    methods.REBALANCE: ("admin", bounds.whole_cluster),
    methods.CANCEL: ("admin", bounds.whole_cluster),
    methods.TUNE: ("admin", bounds.whole_cluster),
    methods.DRAIN: ("admin", bounds.whole_cluster),
    methods.UNDRAIN: ("admin", bounds.whole_cluster),
    methods.REMOVE_NODE: ("admin", bounds.whole_cluster),
    methods.VERIFY: ("admin", bounds.whole_cluster),
    methods.FORCE: ("admin", bounds.whole_cluster),
    methods.REPLICAS: ("admin", bounds.whole_cluster),
    methods.CREATE_TOKEN: ("admin", bounds.whole_cluster),
    methods.LIST_TOKENS: ("admin", bounds.whole_cluster),
    methods.REVOKE_TOKEN: ("admin", bounds.whole_cluster),
    **dict.fromkeys(backups.ALL, ("admin", bounds.whole_cluster)),
}

ANYWHERE, WHOLE_CLUSTER = "(anywhere)", "(whole cluster)"

# The least role, and the field of the request that names the leaderboard.
PUBLIC: dict[str, tuple[Role, str]] = {
    "ListLeaderboards": ("read", ANYWHERE),
    "GetLeaderboard": ("read", "leaderboard"),
    "GetPeriod": ("read", "board.leaderboard"),
    "ListPeriods": ("read", "leaderboard"),
    "ListBoards": ("read", "leaderboard"),
    "Top": ("read", "board.leaderboard"),
    "Page": ("read", "board.leaderboard"),
    "Rank": ("read", "board.leaderboard"),
    "Ranks": ("read", "board.leaderboard"),
    "Standings": ("read", "leaderboard"),
    "Around": ("read", "board.leaderboard"),
    "Friends": ("read", "board.leaderboard"),
    "Count": ("read", "board.leaderboard"),
    "RankOfScore": ("read", "board.leaderboard"),
    "ScoreAt": ("read", "board.leaderboard"),
    "Scan": ("read", "board.leaderboard"),
    "WatchTop": ("read", "board.leaderboard"),
    "WatchRank": ("read", "board.leaderboard"),
    "WatchFinals": ("read", "leaderboard"),
    "Submit": ("submit", "leaderboard"),
    "SubmitMany": ("submit", "leaderboard"),
    "Remove": ("admin", "leaderboard"),
    "CreateLeaderboard": ("admin", "definition.name"),
    "UpdateLeaderboard": ("admin", "leaderboard"),
    "DeleteLeaderboard": ("admin", "leaderboard"),
    "EndSeason": ("admin", "leaderboard"),
    "Retract": ("admin", "leaderboard"),
    "Ban": ("admin", "leaderboard"),
    "Unban": ("admin", "leaderboard"),
    "Disqualify": ("admin", "leaderboard"),
    "Reinstate": ("admin", "leaderboard"),
    "ListHeld": ("admin", "leaderboard"),
    "ApproveHeld": ("admin", "leaderboard"),
    "RejectHeld": ("admin", "leaderboard"),
    "History": ("admin", "leaderboard"),
    "Rollback": ("admin", "leaderboard"),
    "UndoRollback": ("admin", "leaderboard"),
    "CancelRollback": ("admin", "leaderboard"),
    "ListRollbacks": ("admin", "leaderboard"),
    "AddSigningKey": ("admin", "leaderboard"),
    "RemoveSigningKey": ("admin", "leaderboard"),
    "ListSigningKeys": ("admin", "leaderboard"),
    "Erase": ("admin", WHOLE_CLUSTER),
    "WatchEvents": ("admin", WHOLE_CLUSTER),
    "CreateToken": ("admin", WHOLE_CLUSTER),
    "ListTokens": ("admin", WHOLE_CLUSTER),
    "RevokeToken": ("admin", WHOLE_CLUSTER),
}


async def check_internal(
    caller: Caller, method: Method[Any, Any], request: Message, mirror: Mirror
) -> None:
    if method.service == PEERS:
        caller.require("node")
        return
    if not (need := INTERNAL.get(method)):
        raise _unlisted(method.name)
    role, check = need
    caller.require(role)
    if caller.leaderboards:
        await check(caller, request, mirror)


def check_public(caller: Caller, rpc: str, request: Message) -> None:
    if rpc not in PUBLIC:
        raise _unlisted(rpc)
    role, field = PUBLIC[rpc]
    caller.require(role)
    if caller.leaderboards and field != ANYWHERE:
        caller.require_leaderboard(None if field == WHOLE_CLUSTER else attrgetter(field)(request))


def _unlisted(name: str) -> PermissionDenied:
    return PermissionDenied(f"nobody may call {name}: it is not listed in {__name__}")
