"""Game servers that submit to a `sum` leaderboard and read it, and note all that they see."""

import asyncio

import rankband
from rankband import Submit
from tests.support.checker import Around, Observed, Ranks, require

REGIONS = ("eu", "us")


def region_of(player):
    return REGIONS[int(player[1:]) % len(REGIONS)]


class GameServer:
    def __init__(self, name, client, random, players, batch=4, now=None):
        """With `now`, which tells the true time, it notes when it sends each submit."""
        self._now = now
        self.observed = Observed()
        self.failed = self.inexact = self.calls = 0
        self.neighbour = self  # Now and then its last cut is passed on as `min_cut`.
        self._name, self._random, self._batch = name, random, batch
        self._arena = client.leaderboard("arena")
        self._players = [f"p{number}" for number in range(players)]
        self._unknown = []

    def _new_submit(self, player):
        match_id = f"{self._name}-{len(self.observed.sent)}"
        score = self._random.choice([-1, 1]) * self._random.randint(1, 1000)
        submit = Submit(player, score, match_id=match_id, scope={"region": region_of(player)})
        self.observed.sending([submit])
        if self._now:
            self.observed.sent_at[player, match_id] = self._now()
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
        player = self._random.choice(self._players)
        min_cut = self.neighbour.observed.last_cut if self._random.random() < 0.3 else None
        floor = self.observed.floor_with(min_cut)
        scope = self._random.choice(["", region_of(player)]) if everything is None else everything
        board = self._arena.board(scope={"region": scope} if scope else None)
        kind = self._random.choice(["rank", "around", "page"])
        if everything is not None:
            asked = Ranks(1, len(self._players))
            result = entries = await board.top(asked.size, min_cut=min_cut)
            require(result.exact, "recovery", "the last read was inexact")
        elif kind == "page":
            asked = Ranks(self._random.randint(1, 5), 5)
            result = entries = await board.page(start=asked.start, size=asked.size, min_cut=min_cut)
        elif kind == "around":
            asked = Around(player, 2)
            result = entries = await board.around(*asked, min_cut=min_cut)
        else:
            asked = Around(player, 0)
            result = await board.rank(player, min_cut=min_cut)
            seen = any(submit.player == player for submit in self.observed.acknowledged)
            require(result or not seen, "P4", f"{player} has no entry after a submit")
            entries = [result]
        if result is not None:
            self.inexact += not result.exact
            self.observed.answer(scope, asked, result, entries, floor)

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

    async def today(self):
        return await self._arena.board("daily").period()

    async def scores_on(self, day):
        """Of the daily board that holds this time, and the latest positions seen by then."""
        entries = await self._arena.board("daily", at=day).top(len(self._players))
        self.observed.saw(entries.cut)
        return {entry.player: entry.score for entry in entries}, self.observed.floor


def introduce(servers):
    for server, neighbour in zip(servers, [*servers[1:], servers[0]], strict=True):
        server.neighbour = neighbour
