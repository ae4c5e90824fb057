"""Game servers whose players move, merge, form teams and play in leagues, and the check of that."""

import asyncio
import collections
import contextlib

import rankband
from rankband import Leagues, Submit, Teams
from tests.support.checker import require

SEATS = 3
_VALUES = {"country": ["ro", "de", "fr"], "clan": ["wolves", "owls", "p1"]}
_PAGE = 10_000


class Clubs:
    """Every score is positive, so a board that has less than was acknowledged has lost some."""

    def __init__(self, clients, random, players, name="xp"):
        self._clients, self._random, self._name = clients, random, name
        self._players = [f"p{number}" for number in range(players)]
        self._unknown = {}  # By match id: the leaderboard and the submit.
        self._unmerged = {}  # By guest: the leaderboard and the player.
        self._points = self._sent = 0
        self._cuts = {}  # Of each client's last receipt.
        self.done = collections.Counter()

    async def create(self, **calendar):
        client, keys = self._clients[0], list(_VALUES)
        await client.create(self._name, keep="sum", scopes=keys, follow=keys)
        await client.create("clans", teams=Teams(self._name, "clan"))
        await client.create("stars", teams=Teams(self._name, "clan", "best 2"))
        leagues = Leagues(SEATS, ["low", "high"], promote=1, relegate=1)
        await client.create("cup", keep="sum", leagues=leagues, **calendar)

    async def play(self, pause_seconds):
        async def on(client):
            steps = [self._submit, self._submit, self._enter, self._move, self._merge, self._look]
            while True:
                with contextlib.suppress(rankband.Unavailable):
                    await (step := self._random.choice(steps))(client)
                    self.done[step.__name__.lstrip("_")] += 1
                await asyncio.sleep(self._random.uniform(0, 2 * pause_seconds))

        async with asyncio.TaskGroup() as tasks:
            for client in self._clients:
                tasks.create_task(on(client))

    def _scope(self):
        return {key: self._random.choice(values) for key, values in _VALUES.items()}

    async def _send(self, client, name, players, **options):
        for player in players:
            self._sent += 1
            submit = Submit(
                player, self._random.randint(1, 99), match_id=f"m{self._sent}", **options
            )
            self._unknown[submit.match_id] = name, submit
        last = list(self._unknown.values())[-len(players) :]
        await self._deliver(client, name, [submit for _, submit in last])

    async def _deliver(self, client, name, submits, timeout=10):
        receipts = await client.leaderboard(name).submit_many(submits, timeout=timeout)
        for submit, receipt in zip(submits, receipts, strict=True):
            if receipt.error:
                raise receipt.error
            del self._unknown[submit.match_id]
            self._points += submit.score * (name == self._name)
            self._cuts[client] = receipt.cut

    async def _submit(self, client):
        scope = self._random.choice([None, self._scope()])
        await self._send(client, self._name, self._random.choices(self._players, k=2), scope=scope)

    async def _enter(self, client):
        newcomer = f"n{self._sent}"
        await self._send(client, "cup", [*self._random.choices(self._players, k=2), newcomer])

    async def _move(self, client):
        player = self._random.choice(self._players)
        await client.leaderboard(self._name).move(player, scope=self._scope())

    async def _merge(self, client):
        guest, into = f"g{self._sent}", self._random.choice(self._players)
        name, scope = self._random.choice([(self._name, self._scope())] * 2 + [("cup", None)])
        await self._send(client, name, [guest] * 2, scope=scope)
        self._unmerged[guest] = name, into
        await client.leaderboard(name).merge_players(guest, into=into)
        del self._unmerged[guest]

    async def _look(self, client):
        """During a merge both may be ranked, but never neither."""
        if client is self._clients[0] and self._points:
            points, board = self._points, client.leaderboard(self._name).board()
            for cut in list(self._cuts.values()):
                await board.top(1, min_cut=cut)
            page = await board.top(_PAGE)
            require(
                not page.exact or sum(e.score for e in page) >= points,
                "merges",
                "points are missing",
            )

    async def check(self):
        """After the faults, and once nobody plays any more."""
        client = self._clients[0]
        xp = client.leaderboard(self._name)
        for name, submit in list(self._unknown.values()):
            await self._deliver(client, name, [submit], timeout=60)
        for guest, (name, into) in self._unmerged.items():
            await client.leaderboard(name).merge_players(guest, into=into, timeout=60)
        for name in ("clans", "stars"):
            await client.leaderboard(name).catch_up(timeout=120)
        boards = await _all_boards(xp)
        total = sum(entry.score for entry in boards[()])
        require(total == self._points, "merges", f"{total} points of {self._points}")
        _check_homes(boards)
        for name, counted in (("clans", None), ("stars", 2)):
            _check_teams(boards, await client.leaderboard(name).board().top(_PAGE), counted)
        cup = client.leaderboard("cup")
        for period in await cup.periods(size=3):
            await _check_leagues(cup, period.id)


async def _all_boards(leaderboard, **period):
    found, after = collections.defaultdict(list), None
    while listed := await leaderboard.boards(after=after, **period):
        for scope in (each.scope for each in listed):
            page = await leaderboard.board(scope=scope, **period).top(_PAGE)
            require(page.exact, "recovery", "the last read was inexact")
            found[tuple(scope.items())] = page
        if not (after := listed.next):
            break
    return found


def _under(boards, key):
    return {scope[0][1]: page for scope, page in boards.items() if scope and scope[0][0] == key}


def _check_homes(boards):
    scores = {entry.player: entry.score for entry in boards[()]}
    for key in _VALUES:
        found = [(e.player, e.score) for page in _under(boards, key).values() for e in page]
        require(len(found) == len(dict(found)), "moves", f"a player has two values of {key}")
        require(dict(found).items() <= scores.items(), "moves", "points were left behind")


def _check_teams(boards, teams, counted):
    members = {clan: page[:counted] for clan, page in _under(boards, "clan").items()}
    wanted = {c: (sum(e.score for e in own), max(e.at for e in own)) for c, own in members.items()}
    found = {entry.player: (entry.score, entry.at) for entry in teams}
    require(found == wanted, "teams", f"{found} is not {wanted}")


async def _check_leagues(cup, period):
    boards = await _all_boards(cup, period=period)
    leagues = _under(boards, "league")
    seated = sorted((entry.player, entry.score) for page in leagues.values() for entry in page)
    require(
        seated == sorted((e.player, e.score) for e in boards[()]),
        "leagues",
        "a player has no one league",
    )
    require(all(len(page) <= SEATS for page in leagues.values()), "leagues", "a league is overfull")
