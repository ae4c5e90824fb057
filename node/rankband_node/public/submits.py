"""Submissions, each accepted or refused by itself."""

from collections.abc import Sequence

from rankband import aio
from rankband.errors import InvalidArgument
from rankband.results import Receipt, Submit
from rankband_node.public import requests
from rankband_node.public.deadline import Deadline
from rankband_protos.v1 import leaderboard_pb2 as pb


async def submit_row(
    leaderboard: aio.Leaderboard, row: pb.Submission, with_ranks: bool, deadline: Deadline
) -> Receipt:
    """Raises the error of a row that is refused."""
    submit = requests.submit(row)
    return await leaderboard.submit(
        submit.player,
        submit.score,
        match_id=submit.match_id,
        at=submit.at,
        scope=submit.scope,
        subscores=submit.subscores,
        data=submit.data,
        windows=submit.windows,
        signature=submit.signature,
        ranks=with_ranks,
        timeout=deadline.timeout,
    )


async def submit_rows(
    leaderboard: aio.Leaderboard, rows: Sequence[pb.Submission], deadline: Deadline
) -> list[Receipt]:
    """A receipt for each row, in order."""
    submits: list[Submit] = []
    refused: dict[int, Receipt] = {}
    for index, row in enumerate(rows):
        try:
            submits.append(requests.submit(row))
        except InvalidArgument as error:
            refused[index] = Receipt("rejected", False, row.player, row.match_id, error=error)
    judged = iter(await leaderboard.submit_many(submits, timeout=deadline.timeout))
    return [refused.get(index) or next(judged) for index in range(len(rows))]
