"""Submissions, each accepted or refused by itself."""

from collections.abc import Sequence

from rankband import aio
from rankband.errors import InvalidArgument, quoted
from rankband.results import Receipt, Submit
from rankband_node.public import requests
from rankband_node.public.deadline import Deadline
from rankband_protos.v1 import leaderboard_pb2 as pb


async def submit_rows(
    leaderboard: aio.Leaderboard, rows: Sequence[pb.Submission], deadline: Deadline
) -> list[Receipt]:
    """A receipt for each row, in order."""
    needs_ids = False
    if not all(row.match_id for row in rows):
        # Never from a cache: the name may since have gone to a leaderboard with another `keep`.
        needs_ids = (await leaderboard.definition(timeout=deadline.timeout)).keep == "sum"
    submits: list[Submit] = []
    refused: dict[int, Receipt] = {}
    for index, row in enumerate(rows):
        try:
            submit = requests.submit(row)
            if needs_ids and not row.match_id:
                raise InvalidArgument(
                    f"match_id is required: leaderboard {quoted(leaderboard.name)} keeps sums, "
                    "so a retry without one would count twice"
                )
        except InvalidArgument as error:
            refused[index] = Receipt("rejected", False, row.player, row.match_id, error=error)
        else:
            submits.append(submit)
    judged = iter(await leaderboard.submit_many(submits, timeout=deadline.timeout))
    return [refused.get(index) or next(judged) for index in range(len(rows))]
