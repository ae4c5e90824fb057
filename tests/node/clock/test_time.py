"""Wrong clocks, on real nodes in simulated time. Each scene begins at noon on 2030-01-01."""

import asyncio
from datetime import timedelta

import pytest

import rankband
from rankband import Submit
from tests.simulation.cluster import SimulatedCluster, now
from tests.simulation.loop import simulate
from tests.support.timed_scene import Scene, rows, scene

DAY = 86_400
PLAYERS = [f"p{number}" for number in range(6)]


class Game:
    """A daily `sum` leaderboard on which every player gains 1 in each round."""

    def __init__(self, s):
        self.s, self.rounds = s, 0
        self.arena = s.client.leaderboard("arena")

    @classmethod
    async def begin(cls, s):
        await s.client.create("arena", keep="sum", windows=["daily"], retain="7d")
        await (game := cls(s)).play()
        return game

    async def _send(self, number, **options):
        submits = [Submit(player, 1, match_id=f"m{number}", **options) for player in PLAYERS]
        return {receipt.status for receipt in await self.arena.submit_many(submits)}

    async def play(self, seconds=0):
        """A round with the true time as `at`, a repeat of the first, and a round without `at`."""
        # One that a failover made the client send twice is a duplicate. `check` counts them.
        assert await self._send(self.rounds, at=self.s.now) <= {"applied", "duplicate"}
        assert await self._send(0) == {"duplicate"}
        await asyncio.sleep(seconds)
        before = self.s.now
        assert await self._send(self.rounds + 1) == {"applied"}
        self.rounds += 2
        slack = timedelta(seconds=1)
        for entry in await self.arena.board().top():
            assert before - slack <= entry.at <= self.s.now + slack
        await self.check()

    async def check(self):
        for client in (self.s.client, self.s.cluster.client()):
            board = client.leaderboard("arena").board()
            assert (await board.period()).id == "2030-01-01"
            assert sorted(await rows(board)) == [(player, self.rounds) for player in PLAYERS]


async def problems(s):
    return "; ".join((await s.operator.status())["problems"])


def coordinator(s):
    elected = s.cluster.state().coordinator.node
    return next(machine for machine in s.cluster.machines if machine.node.id == elected)


def set_walls(machines, seconds):
    for machine in machines:
        machine.wall_error_seconds = seconds


async def until_idle():
    """Long enough for every node to have compared its clocks, and to have stored its time."""
    await asyncio.sleep(5)


@pytest.mark.parametrize(
    ("seconds", "told"),
    [(10 * DAY, "10 days ahead"), (-DAY, "24 hours behind"), (5, "5 seconds ahead")],
)
@pytest.mark.parametrize("nodes", [2, 3])
def test_a_wrong_clock_on_the_coordinator_changes_nothing_however_long(nodes, seconds, told):
    @scene(nodes, partitions=3, replicas=nodes)
    async def run(s):
        game, wrong = await Game.begin(s), coordinator(s)
        wrong.wall_error_seconds = seconds
        await game.play(seconds=3)
        s.jump(hours=1)
        await game.play(seconds=3)
        assert await problems(s) == f"node {wrong.name}: its clock is {told}, and is ignored"
        wrong.wall_error_seconds = 0
        await game.play()
        assert await problems(s) == ""

    run()


@scene(nodes=3, partitions=3, replicas=3)
async def test_a_wrong_clock_changes_nothing_while_another_node_is_down(s):
    game, wrong = await Game.begin(s), coordinator(s)
    next(machine for machine in s.cluster.machines if machine is not wrong).kill()
    wrong.wall_error_seconds = 10 * DAY
    await game.play(seconds=3)
    s.jump(hours=1)
    await game.play(seconds=3)
    wrong.lose_power()
    wrong.wall_error_seconds = 20 * DAY
    wrong.start()
    await game.play(seconds=3)


@pytest.mark.parametrize("both", [False, True], ids=["wall", "both clocks"])
@pytest.mark.parametrize("rate", [0.004, -0.08])
def test_a_clock_that_creeps_does_not_take_the_time_along(both, rate):
    @scene(nodes=3, partitions=3)
    async def run(s):
        game, wrong = await Game.begin(s), coordinator(s)
        for _ in range(30):
            s.jump(seconds=(passed := 0.3 / abs(rate)))
            wrong.wall_error_seconds += rate * passed
            wrong.steady_error_seconds += rate * passed * both
            await asyncio.sleep(2.1)
        await game.play()
        assert f"node {wrong.name}: its clock is 9 seconds" in await problems(s)

    run()


@pytest.mark.parametrize("end", ["kill", "lose_power", "wipe"])
@pytest.mark.parametrize("seconds", [10 * DAY, -DAY, 30])
def test_a_node_that_starts_with_a_wrong_clock_takes_the_time_of_its_peers(end, seconds):
    @scene(nodes=3, partitions=3, replicas=3)
    async def run(s):
        game, wrong = await Game.begin(s), coordinator(s)
        getattr(wrong, end)()
        wrong.wall_error_seconds = seconds
        wrong.start()
        await game.play(seconds=10)

    run()


def test_the_first_node_of_a_new_cluster_does_not_impose_its_clock():
    async def scenario():
        cluster = SimulatedCluster(3, 3)
        first = cluster.machines[0]
        first.wall_error_seconds = 10 * DAY
        first.start()
        await asyncio.sleep(5)
        cluster.start()
        with pytest.raises(rankband.Unavailable, match="n1: its clock is 10 days ahead"):
            await cluster.healthy(5)
        await Game.begin(Scene(cluster, None))

    simulate(scenario)


@scene(nodes=3, partitions=3)
async def test_after_a_blackout_a_lone_survivor_serves_reads_and_waits_with_writes(s):
    game = await Game.begin(s)
    await until_idle()
    state = s.cluster.state()
    first = next(m for m in s.cluster.machines if m.node.id in state.bands[0].nodes)
    mine = next(p.number for p in state.partitions.values() if p.primary == first.node.id)
    player = next(p for p in PLAYERS if mine in state.map.by_partition([p.encode()]))
    for machine in s.cluster.machines:
        machine.lose_power()
    s.jump(hours=1)
    first.wall_error_seconds = 10 * DAY
    first.start()
    await asyncio.sleep(10)
    s.jump(hours=1)
    assert len(await rows(s.cluster.client().leaderboard("arena").board())) == len(PLAYERS)
    with pytest.raises(rankband.Unavailable, match="until other nodes have confirmed its clock"):
        await game.arena.submit(player, 1)
    assert f"node {first.name}: it refuses writes" in await problems(s)
    await until_idle()  # The last attempt of that submit has been refused too.
    s.cluster.start()
    await game.play(seconds=3)


@scene(nodes=2, partitions=2)
async def test_two_nodes_that_boot_days_apart_wait_and_seconds_apart_take_the_earlier(s):
    game, (_, wrong) = await Game.begin(s), s.cluster.machines
    for machine in s.cluster.machines:
        machine.lose_power()
    s.jump(hours=1)
    wrong.wall_error_seconds = 10 * DAY
    s.cluster.start()
    await until_idle()
    assert (await problems(s)).count("it refuses writes") == 2
    await game.check()
    wrong.wall_error_seconds = 30
    await game.play(seconds=3)
    assert "n2: its clock is 30 seconds ahead" in await problems(s)
    wrong.wall_error_seconds = 0
    await s.cluster.healthy()


@pytest.mark.parametrize("seconds", [10 * DAY, -DAY])
@pytest.mark.parametrize("nodes", [1, 3])
def test_a_jump_everywhere_that_is_corrected_in_time_leaves_no_trace(nodes, seconds):
    @scene(nodes, partitions=3)
    async def run(s):
        game, machines = await Game.begin(s), s.cluster.machines
        for _ in range(2):  # The second jump gets ten minutes of its own.
            set_walls(machines, seconds)
            await game.play(seconds=3)
            s.jump(minutes=9, seconds=40)
            await game.play(seconds=3)
            assert (await problems(s)).count("unless the jump is corrected, it is") == nodes
            set_walls(machines, 0)
            await game.play(seconds=3)
            assert await problems(s) == ""

    run()


@pytest.mark.parametrize("end", ["kill", "lose_power"])
@pytest.mark.parametrize("seconds", [10 * DAY, -DAY])
@pytest.mark.parametrize("nodes", [1, 3])
def test_a_restart_of_every_node_during_a_jump_leaves_no_trace(nodes, seconds, end):
    @scene(nodes, partitions=3)
    async def run(s):
        game = await Game.begin(s)
        set_walls(s.cluster.machines, seconds)
        await until_idle()
        for machine in s.cluster.machines:
            getattr(machine, end)()
        await asyncio.sleep(30)
        s.cluster.start()
        await game.play(seconds=3)

    run()


@pytest.mark.parametrize("end", ["kill", "lose_power"])
@pytest.mark.parametrize("nodes", [1, 3])
def test_nodes_that_were_off_for_a_week_know_it_at_once(nodes, end):
    @scene(nodes, partitions=3)
    async def run(s):
        game = await Game.begin(s)
        for machine in s.cluster.machines:
            getattr(machine, end)()
        s.jump(days=7)
        s.cluster.start()
        await game.arena.submit("ana", 1)
        assert await rows(game.arena.board(period="2030-01-08")) == [("ana", 1)]
        await s.cluster.healthy()

    run()


@scene(nodes=1)
async def test_a_clock_that_a_reboot_has_reset_is_ignored_until_it_is_set(s):
    game, (machine,) = await Game.begin(s), s.cluster.machines
    await until_idle()
    machine.lose_power()
    s.jump(hours=1)
    machine.wall_error_seconds = -50 * 365 * DAY
    machine.start()
    await game.check()
    machine.wall_error_seconds = 0
    await asyncio.sleep(1.5)
    await game.play()


@pytest.mark.parametrize("nodes", [1, 2, 3])
def test_a_jump_of_most_clocks_that_lasts_is_believed(nodes):
    @scene(nodes, partitions=3)
    async def run(s):
        game = await Game.begin(s)
        set_walls(s.cluster.machines[:2], DAY)
        await until_idle()
        s.jump(minutes=10)
        await until_idle()
        await game.arena.submit_many(Submit(player, 1) for player in PLAYERS)
        assert await game.arena.board(period="2030-01-02").count() == len(PLAYERS)
        left = "node n3: its clock is 24 hours behind, and is ignored" if nodes == 3 else ""
        assert await problems(s) == left

    run()


@scene(nodes=1, partitions=1)
async def test_after_a_believed_jump_back_a_partition_s_time_stands_still(s):
    arena = await s.client.create("arena")
    await arena.submit("zed", 1)
    set_walls(s.cluster.machines, -3 * 3_600)
    await until_idle()
    s.jump(minutes=10)
    await until_idle()
    await arena.submit("ana", 1)
    assert await rows(arena.board()) == [("zed", 1), ("ana", 1)]
    assert "a partition has assigned times 3 hours ahead of the clocks" in await problems(s)
    s.jump(hours=3)
    assert await problems(s) == ""


@scene(nodes=1, partitions=1)
async def test_a_small_correction_is_followed_gradually(s):
    arena, (machine,) = await s.client.create("arena", keep="latest"), s.cluster.machines

    async def lead_seconds():
        await arena.submit("ana", 1)
        return ((await arena.board().rank("ana")).at - s.now).total_seconds()

    await until_idle()
    machine.wall_error_seconds = 1
    await asyncio.sleep(20)
    assert await lead_seconds() == pytest.approx(0.1, abs=0.03)
    s.jump(minutes=4)
    await until_idle()
    assert await lead_seconds() == pytest.approx(1, abs=0.03)


@scene(nodes=2, partitions=2)
async def test_a_machine_that_was_frozen_catches_up_once_its_wall_clock_does(s):
    game = await Game.begin(s)
    s.cluster.machines[1].steady_error_seconds = -4  # It did not count the time that it lost.
    await until_idle()
    await game.play()
    assert await problems(s) == ""


@pytest.mark.parametrize("seconds", [10 * DAY, -DAY])
def test_a_leap_of_both_clocks_changes_nothing_even_while_another_node_is_down(seconds):
    async def scenario():
        async with SimulatedCluster(3, 3, 3) as cluster:
            s = Scene(cluster, None, at_noon=False)  # After a jump, nodes take any leap as real.
            await asyncio.sleep(2)
            game, wrong = await Game.begin(s), coordinator(s)
            next(machine for machine in cluster.machines if machine is not wrong).kill()
            await game.play(seconds=5)
            for error in (seconds, 0):
                wrong.wall_error_seconds = wrong.steady_error_seconds = error
                await game.play()
                await game.play(seconds=3)

    simulate(scenario)


def test_a_restart_does_not_wait_for_a_silent_peer():
    async def scenario():
        async with SimulatedCluster(3) as cluster:
            restarted, silent, _ = cluster.machines
            silent.process.paused = True
            restarted.lose_power()
            restarted.start()
            began = now()
            await restarted.node.time.until_known()
            assert now() - began < timedelta(seconds=0.1)

    simulate(scenario)
