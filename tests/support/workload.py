"""Game servers that submit to a `sum` leaderboard and read it, and note all that they see."""

import asyncio

import rankband
from rankband import Submit
from tests.support.checker import Observed, require

REGIONS = ("eu", "us")


def region_of(player):
    return REGIONS[int(player[1:]) % len(REGIONS)]


class GameServer:
    def __init__(self, name, client, random, players, batch=4):
        self.observed = Observed()
        self.failed = self.inexact = self.calls = 0
        self._name, self._random, self._batch = name, random, batch
        self._arena = client.leaderboard("arena")
        self._players = [f"p{number}" for number in range(players)]
        self._unknown = []

    def _new_submit(self, player):
        match_id = f"{self._name}-{len(self.observed.sent)}"
        score = self._random.choice([-1, 1]) * self._random.randint(1, 1000)
        submit = Submit(player, score, match_id=match_id, scope={"region": region_of(player)})
        self.observed.sending([submit])
        return submit

    async def enrol(self):
        await self._send(list(map(self._new_submit, self._players)))

    async def submit(self):
        """Now and then it sends one again that was acknowledged, as a nervous server would."""
        players = self._random.choices(self._players, k=self._random.randint(1, self._batch))
        submits, self._unknown = self._unknown or list(map(self._new_submit, players)), []
        if self.observed.acknowledged and self._random.random() < 0.1:
            player, match_id, score, _ = self._random.choice(self.observed.acknowledged)
            submits.append(
                Submit(player, score, match_id=match_id, scope={"region": region_of(player)})
            )
        await self._send(submits)

    async def _send(self, submits):
        receipts = await self._arena.submit_many(submits)
        self.observed.receipts(submits, receipts)
        errors = [(s, r.error) for s, r in zip(submits, receipts, strict=True) if r.error]
        self._unknown = [submit for submit, _ in errors]
        for _, error in errors:
            raise error

    async def read(self, everything=None):
        player, floor = self._random.choice(self._players), self.observed.floor
        scope = self._random.choice(["", region_of(player)]) if everything is None else everything
        board = self._arena.board(scope={"region": scope} if scope else None)
        kind = self._random.choice(["rank", "around", "page"])
        if everything is not None:
            result = entries = await board.top(len(self._players))
            require(result.exact, "recovery", "the last read was inexact")
        elif kind == "page":
            result = entries = await board.page(start=self._random.randint(1, 5), size=5)
        elif kind == "around":
            result = entries = await board.around(player, 2)
        else:
            result = await board.rank(player)
            seen = any(submit.player == player for submit in self.observed.acknowledged)
            require(result or not seen, "P4", f"{player} has no entry after a submit")
            entries = [result]
        if result is not None:
            self.inexact += not result.exact
            self.observed.answer(scope, result, entries, floor)

    async def play(self, pause_seconds):
        while True:
            self.calls += 1
            try:
                await self._random.choice([self.submit, self.read])()
            except rankband.Unavailable:
                self.failed += 1
            await asyncio.sleep(self._random.uniform(0, 2 * pause_seconds))

    async def finish(self):
        """Writes to every partition, so that its last reads come after all that was committed."""
        await self.enrol()
        for scope in ("", *REGIONS):
            await self.read(everything=scope)
