"""The test of P3: thousands leap between the bands above a player, and her rank must not move."""

import asyncio
import random

from rankband import Submit
from rankband_protos.internal import methods

LEAPERS = 2_000
HER_RANK = LEAPERS + 1


class WithoutCut:
    """A network that lets every band answer Count from wherever its node happens to be."""

    def __init__(self, network):
        self._network = network
        self.close = network.close

    async def call(self, address, cluster, method, request):
        if method is methods.COUNT:
            del request.fixed[:]
            request.rest = request.REST_NEWEST
        return await self._network.call(address, cluster, method, request)


async def ranks_seen(writer, reader, name, reads):
    """Her rank and the total in `reads` reads or more, across a split. Stops at a wrong one."""
    arena = await writer.create(name, keep="latest")
    pick = random.Random(0)

    def leaps(numbers):
        return [Submit(f"leaper-{number}", pick.randrange(1, 3_000)) for number in numbers]

    async def keep_leaping():
        while True:
            receipts = await arena.submit_many(leaps(pick.sample(range(LEAPERS), 100)))
            assert {receipt.status for receipt in receipts} == {"applied"}

    await arena.submit_many([*leaps(range(LEAPERS)), Submit("her", 0), Submit("below", -1)])
    await arena.board().split(into=3)
    cut = (await arena.board().top(1)).cut
    board, seen = reader.leaderboard(name).board(), set()
    async with asyncio.TaskGroup() as tasks:
        leaping = [tasks.create_task(keep_leaping()) for _ in range(2)]
        splitting = tasks.create_task(arena.board().split(into=4))
        while (reads > 0 or not splitting.done()) and seen <= {(HER_RANK, LEAPERS + 2)}:
            standing = await board.rank("her", min_cut=cut)
            around = await board.around("her", 1)
            assert standing.exact
            assert around.exact
            seen |= {(standing.rank, standing.total), (around[1].rank, around.total)}
            reads -= 1
        for task in leaping:
            task.cancel()
    return seen
