"""Runs a scenario twice: on one node with one band, and on a cluster with a band for each entry."""

import pytest

from tests.support.timed_scene import scene


class Case:
    def __init__(self, s, is_shattered):
        self.s, self.client, self._is_shattered = s, s.client, is_shattered

    async def shatter(self, board):
        if self._is_shattered and (total := await board.count()):
            assert [band.entries for band in await board.split(into=total)] == [1] * total

    async def rows(self, board, field="score", **options):
        """As text, such as "b 20, a 10"."""
        await self.shatter(board)
        return ", ".join(f"{e.player} {getattr(e, field)}" for e in await board.top(99, **options))


def case(scenario):
    @pytest.mark.parametrize("shattered", [False, True], ids=["one band", "a band for each entry"])
    def test(shattered):
        sizes = {"nodes": 2, "partitions": 4} if shattered else {"nodes": 1, "partitions": 1}
        scene(**sizes)(lambda s: scenario(Case(s, shattered)))()

    return test


async def refused(kind, text, call):
    with pytest.raises(kind, match=text):
        await call
