"""Moves, merges, inactivity, rolling windows, teams and leagues agree with a plain model.

The model keeps a list of submits, and sorts them anew for every board. At the end, a replay and a
restored backup must have the same boards, and go on in the same way.
"""

import math
import random
from dataclasses import dataclass, replace
from datetime import timedelta

import pytest

from rankband import Conflict, Leagues, Rejected, Submit, Teams
from tests.ops.audit.streams import WHOLE_LOG, every_board, stream, through_json
from tests.ops.backups.simulated import new_cluster, place, restore, save
from tests.support.model import Model, ranked
from tests.support.timed_scene import DAY, scene

PLAYERS = list("abcdefg")
CLANS, MODES = ["w", "v", "a"], ["duel", "solo"]
LEAGUES = Leagues(3, ["low", "mid", "top"], promote=1, relegate=1)
INACTIVE = timedelta(hours=30)


@dataclass(eq=False)
class Kept:
    submit: Submit
    day: int
    mode: str | None
    league: str | None
    counts: bool = True


class Game:
    def __init__(self, s, seed):
        self.s, self.pick = s, random.Random(seed)
        keep = ["sum", "best 2", "best", "latest"][seed % 4]
        self.points = {
            "keep": keep,
            "order": self.pick.choice(["high", "low"]),
            "subscores": ["low"],
        }
        self.has_leagues, self.hides = seed % 3 == 0, seed % 2 == 0
        self.windows = ["daily"] if self.has_leagues else ["all", "daily", "last 3d"]
        self.combine = self.pick.choice(["sum", "best", "best 2"])
        self.scopes = ["clan", "clan+mode", "mode"]
        self.day, self.sent = 0, 0
        self.kept, self.homes, self.banned, self.active = [], {}, set(), {}
        self.seats, self.divisions, self.final = {}, {}, {}
        self.seated = set()  # Those who have a division of their own.
        self.taken = []  # The league of each seat that has been given out today.
        self.use(s.client)

    def use(self, client):
        self.xp, self.clans = map(client.leaderboard, ("xp", "clans"))

    async def create(self):
        await self.s.client.create(
            "xp",
            **self.points,
            windows=self.windows,
            scopes=self.scopes,
            follow=["clan"],
            history="2d",
            inactive_after="30h" if self.hides else None,
            leagues=LEAGUES if self.has_leagues else None,
        )
        await self.s.client.create("clans", teams=Teams("xp", "clan", self.combine))

    def board(self, window, scope, ties="ordinal"):
        """Of the current period."""
        days = {"all": math.inf, "daily": 1, "last 3d": 3}[window]
        model = Model(**self.points)
        for number, kept in enumerate(self.kept):
            player = kept.submit.player
            own = {"clan": self.homes.get(player), "mode": kept.mode, "league": kept.league}
            is_hidden = player in self.banned or (
                self.hides and self.active[player] < self.s.now - INACTIVE
            )
            if (
                kept.counts
                and self.day - kept.day < days
                and not is_hidden
                and scope.items() <= own.items()
            ):
                model.submit(replace(kept.submit, match_id=number))
        return model.board(None, ties)

    def teams(self, window):
        found, signs = [], Model(**self.points).signs
        for clan in CLANS:
            rows = [row for _, row in self.board(window, {"clan": clan})]
            rows = rows[: {"sum": None, "best": 1, "best 2": 2}[self.combine]]
            if len(rows) >= (2 if self.combine == "best 2" and signs[0] > 0 else 1):
                points = sum(r.score for r in rows), sum(r.subscores[0] for r in rows)
                found.append((clan, points[0], points[1:], max(r.at for r in rows)))
        return sorted(found, key=lambda t: (signs[0] * t[1], signs[1] * t[2][0], t[3], t[0]))

    def seat(self, player):
        if self.has_leagues and player not in self.seats:
            division = LEAGUES.divisions[self.divisions.get(player, 0)]
            taken = sum(league.startswith(division) for league in self.taken)
            self.seats[player] = f"{division}-{taken // LEAGUES.size + 1}"
            self.taken.append(self.seats[player])
            self.seated.add(player)
        return self.seats.get(player)

    async def submit(self):
        pick, submits = self.pick, []
        players = pick.choices(PLAYERS, k=pick.choice([1, 1, 6]))
        if self.has_leagues:  # Newcomers who come together take their seats in any order.
            players = [players[0], *(p for p in players[1:] if p in self.seats)]
        for player in players:
            self.sent += 1
            scope = {"clan": pick.choice([None, None, *CLANS]), "mode": pick.choice([None, *MODES])}
            submits.append(
                Submit(
                    player,
                    pick.randint(-2, 5),
                    match_id=f"m{self.sent}",
                    at=self.s.now - timedelta(minutes=pick.randrange(3), microseconds=self.sent),
                    scope={
                        k: v
                        for k, v in scope.items()
                        if v and (k == "clan" or "mode" in self.scopes)
                    },
                    subscores=[pick.randint(0, 1)],
                    data=pick.choice([None, b"\x05", pick.randbytes(200)]),
                )
            )
        for submit, receipt in zip(submits, await self.xp.submit_many(submits), strict=True):
            assert receipt.status == ("rejected" if submit.player in self.banned else "applied")
            if not receipt.error:
                player = submit.player
                self.homes[player] = submit.scope.get("clan", self.homes.get(player))
                self.kept.append(
                    Kept(submit, self.day, submit.scope.get("mode"), self.seat(player))
                )
                self.active[player] = self.s.now

    async def move(self):
        player, clan = self.pick.choice(PLAYERS), self.pick.choice([None, *CLANS])
        if player in self.banned:
            with pytest.raises(Rejected):
                await self.xp.move(player, scope={"clan": clan})
        else:
            await self.xp.move(player, scope={"clan": clan})
            self.homes[player] = clan

    async def merge(self):
        old, into = self.pick.sample(PLAYERS, 2)
        days = 1 if self.has_leagues else math.inf
        moved = [k for k in self.kept if k.submit.player == old and self.day - k.day < days]
        if (
            self.banned.isdisjoint([old, into])
            and into not in self.seated
            and self.divisions.get(old)
        ):
            self.divisions[into] = self.divisions[old]
            self.seated.add(into)
        if old in self.banned or into in self.banned:
            if any(kept.counts for kept in moved) or old in self.banned:
                with pytest.raises(Conflict):
                    await self.xp.merge_players(old, into=into)
        elif await self.xp.merge_players(old, into=into):
            self.homes.setdefault(into, self.homes.get(old))
            self.active[into] = max(self.active.get(into, self.active[old]), self.active[old])
            league = self.seats.pop(old, None)
            if league and self.divisions.get(into, 0) == self.divisions.get(old, 0):
                self.seats.setdefault(into, league)
                self.seated.add(into)
            for kept in moved:
                kept.submit, kept.league = replace(kept.submit, player=into), self.seat(into)
        else:
            assert not any(kept.counts for kept in moved)

    async def retract(self):
        if recent := [k for k in self.kept if k.counts and self.day - k.day < 2 - self.has_leagues]:
            kept = self.pick.choice(recent)
            assert await self.xp.retract(kept.submit.player, kept.submit.match_id)
            kept.counts = False

    async def ban(self):
        player = self.pick.choice([*sorted(self.banned) * 2, self.pick.choice(PLAYERS)])
        await (self.xp.unban if player in self.banned else self.xp.ban)(player)
        self.banned ^= {player}

    async def remove(self):
        await self.xp.remove(player := self.pick.choice(PLAYERS))
        self.kept = [kept for kept in self.kept if kept.submit.player != player]

    async def drop_or_add_a_scope(self):
        if "mode" in self.scopes:
            await self.xp.update(remove_scopes=self.scopes[1:])
            self.scopes = ["clan"]
            for kept in self.kept:
                kept.mode = None
        else:
            self.scopes = ["clan", "clan+mode", "mode"]
            await self.xp.update(scopes=self.scopes)

    async def next_day(self):
        await self.s.advance(hours=10)
        for window in set(self.windows) - {"all"}:
            self.final[window, self.day] = self.board(window, {}), self.teams(window)
        for league in set(self.taken):
            rows = self.board("daily", {"league": league})
            for rank, row in rows:
                division = LEAGUES.divisions.index(league.partition("-")[0])
                step = (rank == 1) - (rank == LEAGUES.size)
                self.divisions[row.player] = min(max(division + step, 0), 2)
        self.day, self.seats, self.taken = self.day + 1, {}, []
        await self.s.advance(hours=14)

    async def restart(self):
        machine = self.pick.choice(self.s.cluster.machines)
        machine.lose_power()
        machine.start()
        await self.s.cluster.healthy()

    async def read(self):
        pick, window = self.pick, self.pick.choice(self.windows)
        scopes = [{}, {"clan": pick.choice(CLANS)}]
        if "mode" in self.scopes:
            scopes += [{"mode": pick.choice(MODES)}, scopes[1] | {"mode": pick.choice(MODES)}]
        if self.has_leagues:
            league = await self.xp.league(player := pick.choice(PLAYERS))
            assert (league and league.id) == self.seats.get(player)
            scopes += [{"league": league.id}] if league else []
        for scope in scopes:
            ties = pick.choice(["ordinal", "shared", "dense"])
            page = await self.xp.board(window, scope=scope).top(99, ties=ties, with_data=True)
            assert ranked(page) == self.board(window, scope, ties), (window, scope)
        await self.clans.catch_up()
        assert as_teams(await self.clans.board(window).top()) == self.teams(window)

    async def play(self, count, *more):
        steps = {self.submit: 10, self.read: 6, self.move: 3, self.merge: 2, self.retract: 2}
        steps |= {self.ban: 1, self.remove: 0.5} | dict(more)
        for step in self.pick.choices(list(steps), list(steps.values()), k=count):
            await step()
        await self.read()
        for (window, day), (entries, teams) in self.final.items():
            at = self.s.now - (self.day - day) * DAY
            assert ranked(await self.xp.board(window, at=at).top(99, with_data=True)) == entries
            assert as_teams(await self.clans.board(window, at=at).top()) == teams


def as_teams(page):
    return [(entry.player, entry.score, entry.subscores, entry.at) for entry in page]


async def play_and_copy(s, seed):
    game = Game(s, seed)
    await game.create()
    await s.client.set_profile("a", name="Ana")
    await game.play(70, (game.next_day, 2), (game.restart, 0.5), (game.drop_or_add_a_scope, 0.4))
    await s.settled()
    boards, events = await every_board(s.client), through_json(await stream(s.client))
    await save(s)
    async with new_cluster(s, partitions=3, **WHOLE_LOG) as restored, new_cluster(s) as replayed:
        await restore(restored, place(s))
        await replayed.client.replay(await stream(restored.client) if seed % 2 else events)
        for copy in (restored, replayed):
            await copy.settled()
            assert await every_board(copy.client) == boards
            assert (await copy.client.profile("a")).name == "Ana"
        game.s = [restored, replayed][seed // 2 % 2]
        game.use(game.s.client)
        if game.s is replayed:  # It has no submits, and no entries that a ban hides.
            game.retract = game.read
            game.kept = [kept for kept in game.kept if kept.submit.player not in game.banned]
        await game.play(20, (game.next_day, 2))


@pytest.mark.parametrize("seed", range(8))
def test_random_features_agree_with_the_model(seed):
    sizes = {"nodes": 2, "partitions": 3} if seed % 5 else {"nodes": 1, "partitions": 1}
    scene(seed=seed, **sizes, **WHOLE_LOG)(lambda s: play_and_copy(s, seed))()
