"""Random operations with tiny sizes agree with the model, across splits and restarts."""

import random
from datetime import timedelta
from decimal import Decimal

import pytest

from rankband import Submit
from tests.simulation.cluster import START, SimulatedCluster
from tests.simulation.loop import simulate
from tests.support.model import Model, ranked, row_of

PLAYERS = ["a", "ab", "b", "é", "名前", "x" * 40, "x" * 128, " ", *(f"p{n}" for n in range(25))]
SCOPES = [None, {"region": "eu"}, {"region": "e" * 100}, {"region": "eu", "mode": "duel"}]


class Game:
    def __init__(self, cluster, seed):
        self.cluster = cluster
        self.random = pick = random.Random(seed)
        self.options = {
            "order": pick.choice(["high", "low"]),
            "keep": ["best", "latest", "sum", "best 3", "best"][seed % 5],
            "decimals": "float" if seed % 5 == 4 else pick.choice([0, 2]),
            "subscores": pick.choice([[], [], ["low"], ["high", "low"]]),
            "scopes": ["region", "region+mode"],
        }
        self.options["subscore_decimals"] = [pick.randint(0, 1) for _ in self.options["subscores"]]
        self.names = {}
        self.model = Model(**self.options)
        self.client = cluster.client()
        self.arena = self.client.leaderboard("arena")
        self.sent = []

    def score(self):
        steps = self.random.choice([self.random.randint(-3, 3), 256, -256, 2**40])
        if self.options["decimals"] == "float":
            return steps * self.random.choice([1e-300, 0.1, 1e290])
        return Decimal(steps).scaleb(-2) if self.options["decimals"] else steps

    def new_submit(self):
        pick = self.random
        if self.sent and pick.random() < 0.1:
            return pick.choice(self.sent)
        submit = Submit(
            pick.choice(PLAYERS),
            self.score(),
            match_id=f"m{len(self.sent)}",
            at=START - timedelta(microseconds=pick.randrange(4) * 128),
            scope=pick.choice([*SCOPES, {"mode": "duel"}]),
            subscores=[
                Decimal(pick.randint(-1, 1)).scaleb(-n) for n in self.options["subscore_decimals"]
            ],
            data=pick.choice([None, None, b"\x00", b"\x01\x02", pick.randbytes(300)]),
        )
        self.sent.append(submit)
        return submit

    async def submit(self):
        submits = [self.new_submit() for _ in range(self.random.choice([1, 1, 3, 20]))]
        receipts = await self.arena.submit_many(submits)
        assert [r.status for r in receipts] == [self.model.submit(s) for s in submits]

    async def remove(self):
        player = self.random.choice(PLAYERS)
        assert await self.arena.remove(player) == self.model.remove(player)

    async def rename(self):
        player = self.random.choice(PLAYERS)
        self.names[player] = self.random.choice([None, *PLAYERS])
        await self.client.set_profile(player, name=self.names[player])

    async def split(self):
        board = self.arena.board(scope=self.random.choice(SCOPES))
        if self.random.random() < 0.5:
            await board.split(at_score=self.score())
        elif (total := await board.count()) > 1:
            parts = self.random.randint(1, min(4, total))
            sizes = [band.entries for band in await board.split(into=parts)]
            assert (len(sizes), sum(sizes)) == (parts, total)
            assert max(sizes) - min(sizes) <= 1

    async def restart(self):
        machine = self.random.choice(self.cluster.machines)
        if self.random.random() < 0.3:
            await machine.stop()
        else:
            self.random.choice([machine.kill, machine.lose_power])()
        machine.start()
        await self.cluster.healthy()

    async def read(self):
        pick = self.random
        scope, ties = pick.choice(SCOPES), pick.choice(["ordinal", "shared", "dense"])
        board, expected = self.arena.board(scope=scope), self.model.board(scope, ties)
        options = {"ties": ties, "with_data": True, "with_profile": True}
        places = {row.player: index for index, (_, row) in enumerate(expected)}

        start, size = pick.randint(1, len(expected) + 2), pick.randint(1, 7)
        page = await board.page(start=start, size=size, **options)
        assert (ranked(page), page.total, page.exact) == (
            expected[start - 1 :][:size],
            len(expected),
            True,
        )
        assert [e.profile and e.profile.name for e in page] == [
            self.names.get(e.player) for e in page
        ]
        assert bool(page.next) == (start - 1 + size < len(expected))
        if page.next:
            following = await board.page(after=page.next, size=size, **options)
            assert ranked(following) == expected[start - 1 + size :][:size]
        if page.previous:
            earlier = await board.page(before=page.previous, size=size, **options)
            assert ranked(earlier) == expected[: start - 1][-size:]

        players = pick.sample(PLAYERS, 8)
        standings = await board.ranks(players, **options)
        assert [s and (s.rank, row_of(s)) for s in standings] == [
            expected[places[player]] if player in places else None for player in players
        ]
        friends = await board.friends(players, **options)
        assert [(e.board_rank, row_of(e)) for e in friends] == [
            e for e in expected if e[1].player in players
        ]
        place = places.get(players[0])
        neighbours = [] if place is None else expected[max(0, place - 2) : place + 3]
        assert ranked(await board.around(players[0], 2, **options)) == neighbours

        low, high = self.score(), self.score()
        inside = [entry for entry in expected if low <= entry[1].score <= high]
        assert await board.count(min_score=low, max_score=high) == len(inside)
        assert (
            ranked(await board.page(min_score=low, max_score=high, start=2, **options))
            == inside[1:]
        )
        sign = self.model.signs[0]
        ahead = [
            r
            for _, r in expected
            if sign * r.score < sign * low or (ties == "ordinal" and r.score == low)
        ]
        better = {(r.score, r.subscores) for r in ahead} if ties == "dense" else ahead
        assert await board.rank_of_score(low, ties=ties) == len(better) + 1


@pytest.mark.parametrize("seed", range(10))
def test_random_operations_agree_with_the_model(seed):
    async def scenario():
        async with SimulatedCluster(*[(1, 1), (3, 4)][seed % 2]) as cluster:
            game = Game(cluster, seed)
            await game.client.create("arena", **game.options)
            steps = {game.submit: 50, game.read: 30, game.remove: 5, game.split: 4, game.restart: 4}
            steps[game.rename] = 8
            for step in game.random.choices(list(steps), list(steps.values()), k=120):
                await step()
            for scope in SCOPES:
                page = await game.arena.board(scope=scope).top(100, with_data=True)
                assert ranked(page) == game.model.board(scope)

    simulate(scenario, seed)
