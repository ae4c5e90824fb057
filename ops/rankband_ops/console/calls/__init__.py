"""What the page may ask for. Each call is made with its user's client, and answers plain JSON.

Scores are text in their leaderboard's unit, as JavaScript rounds numbers above 2^53.
"""

from collections.abc import Awaitable, Callable

from rankband.aio import Client
from rankband_ops.console.calls import boards, cluster, distribution, moderation
from rankband_ops.console.calls.arguments import Arguments

CALLS: dict[str, Callable[[Client, Arguments], Awaitable[object]]] = {
    "leaderboards": boards.leaderboards,
    "choices": boards.choices,
    "top": boards.top,
    "around": boards.around,
    "bands": distribution.bands,
    "history": moderation.history,
    "held": moderation.held,
    "waiting": moderation.waiting,
    "approve": moderation.approve,
    "reject": moderation.reject,
    "retract": moderation.retract,
    "ban": moderation.ban,
    "unban": moderation.unban,
    "disqualify": moderation.disqualify,
    "reinstate": moderation.reinstate,
    "caller": cluster.caller,
    "status": cluster.status,
    "usage": cluster.usage,
    "log": cluster.log,
    "preview": cluster.preview,
    "rebalance": cluster.rebalance,
    "pause": cluster.pause,
    "resume": cluster.resume,
    "drain": cluster.drain,
    "undrain": cluster.undrain,
    "remove": cluster.remove,
    "cancel-step": cluster.cancel_step,
    "cancel-rollback": cluster.cancel_rollback,
}
