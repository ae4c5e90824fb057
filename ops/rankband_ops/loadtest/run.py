"""A load test from start to end: its leaderboard, its processes, and the check after them."""

import contextlib
import multiprocessing
import random
import secrets
import signal
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from typing import Any

import rankband
from rankband import Error, InvalidArgument, NotFound, Submit, limits
from rankband.model.checks import check_whole
from rankband_ops.loadtest.checks import RankBounds, Verdict, fault_in_standing
from rankband_ops.loadtest.game_server import Findings
from rankband_ops.loadtest.generator import Arena, generate
from rankband_ops.loadtest.population import Population, player_id, region_of
from rankband_ops.loadtest.results import Results
from rankband_ops.loadtest.tally import Tally
from rankband_ops.loadtest.workloads import MOST_PLAYERS, Plan
from rankband_ops.local.processes import STOP_SIGNALS, uninterrupted
from rankband_ops.transfer.progress import progress_bar

_LEAD_SECONDS = 0.2  # From telling the generators when to start, to that start.
_PATIENT_SECONDS = 60.0  # For the calls around a run.
_BACKLOG_SECONDS = 300.0  # For the cluster to work off what a run has left waiting.
_FINAL_PLAYERS = 2_000


@contextlib.contextmanager
def filled_arena(
    connect: Mapping[str, Any], players: int, seed: int = 1, more_windows: Sequence[str] = ()
) -> Iterator[Arena]:
    """A new leaderboard with four boards for each player, which is deleted however the block ends.

    A season stands for the day, as it can end at any moment of a run. Its grace outlasts the run,
    so that nothing is written to the cluster's archive.
    """
    name, windows = f"loadtest-{secrets.token_hex(6)}", ["all", "season", *more_windows]
    with rankband.connect(**connect) as client:
        client.leaderboards()  # If no node answers, there will be nothing to remove.
        population = Population(players, seed)
        try:
            with uninterrupted():
                client.create(name, windows=windows, scopes=["region"], grace="1d")
            yield Arena(connect, name, population, _fill(client.leaderboard(name), population))
        finally:
            with uninterrupted():
                _remove(client, name)


def _fill(leaderboard: rankband.Leaderboard, population: Population) -> str | None:
    with progress_bar() as progress:
        for first in range(0, population.size, limits.SUBMIT_ROWS):
            progress("Adding players", first, population.size)
            scores = enumerate(population.first[first : first + limits.SUBMIT_ROWS], first)
            rows = [Submit(player_id(n), s, scope={"region": region_of(n)}) for n, s in scores]
            for receipt in leaderboard.submit_many(rows, timeout=_PATIENT_SECONDS):
                if receipt.error:
                    raise receipt.error
    return leaderboard.board().top(1, timeout=_PATIENT_SECONDS).cut


def _remove(client: rankband.Client, name: str) -> None:
    try:
        client.delete(name, timeout=_PATIENT_SECONDS)
    except NotFound:
        pass
    except Error as error:
        left = f"could not remove the test's leaderboard, so run `rankband delete {name}`: {error}"
        raise type(error)(left) from None


def drive(
    arena: Arena, plan: Plan, on_second: Callable[[dict[str, Any]], None] = lambda second: None
) -> dict[str, Any]:
    """Runs the plan, checks the board that it leaves, and returns the results as JSON."""
    check_players(arena.population.size, plan)
    with rankband.connect(**arena.connect) as client:
        leaderboard = client.leaderboard(arena.name)
        with _generators(arena, plan) as pipes:
            for pipe in pipes:
                _receive(pipe)
            start = time.monotonic() + _LEAD_SECONDS
            results = Results(plan, datetime.now(UTC) + timedelta(seconds=_LEAD_SECONDS))
            for pipe in pipes:
                pipe.send(start)
            for phase, offset, _ in plan.spans():
                if phase.ends_season:
                    leaderboard.end_season(1, at=results.started + timedelta(seconds=offset))
            findings = _collect(pipes, results, on_second)
        verdict = check_at_end(leaderboard, arena.population, findings)
    return results.to_json(arena.population.size, verdict)


def require_right(results: dict[str, Any]) -> None:
    if wrong := results["checks"]["examples"]:
        raise Error(f"the cluster gave a wrong answer: {wrong[0]}")


def check_players(players: int, plan: Plan) -> None:
    check_whole("the players", players, 1, MOST_PLAYERS)
    if players < (clients := plan.servers):
        raise InvalidArgument(f"{clients:,} clients need at least as many players, not {players:,}")


@contextlib.contextmanager
def _generators(arena: Arena, plan: Plan) -> Iterator[list[Connection]]:
    context = multiprocessing.get_context("spawn")  # gRPC does not survive a fork.
    resource_tracker.ensure_running()  # Starting it later would unblock the signals.
    pipes: list[Connection] = []
    with contextlib.ExitStack() as cleanup:
        for number in range(plan.processes):
            near, far = context.Pipe()
            process = context.Process(target=generate, args=(arena, plan, number, far))
            with uninterrupted(), far:
                # The child keeps this mask, so Ctrl-C reaches only the parent, which ends it.
                mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
                try:
                    process.start()
                finally:
                    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
                pipes.append(cleanup.enter_context(near))
                cleanup.callback(process.join)
                cleanup.callback(process.kill)
        yield pipes


def _receive(pipe: Connection) -> Any:
    try:
        message = pipe.recv()
    except (EOFError, ConnectionError):
        raise Error("a process of the load test ended before its time") from None
    if isinstance(message, Error):
        raise message
    return message


def _collect(
    pipes: list[Connection], results: Results, on_second: Callable[[dict[str, Any]], None]
) -> list[Findings]:
    findings, running = [], list(pipes)
    while running:
        second = Tally()
        for pipe in list(running):
            if isinstance(message := _receive(pipe), Tally):
                second.add(message)
            else:
                findings.append(message[0])
                results.cpu_seconds += message[1]
                running.remove(pipe)
        if running:
            on_second(results.add_second(second))
    return findings


def check_at_end(
    leaderboard: rankband.Leaderboard, population: Population, findings: list[Findings]
) -> Verdict:
    """Judges the ranks that were seen in the run, and then a sample of the board as it is now."""
    verdict, bounds = Verdict(), RankBounds(population, at_end=False)
    for each in findings:
        verdict.add(each.verdict)
        for score, rank in each.ranks:
            verdict.note(bounds.fault(score, rank))
    draw, bounds = random.Random(0), RankBounds(population, at_end=True)
    numbers = list({population.pick(draw, 0, 1) for _ in range(_FINAL_PLAYERS)})
    # Any change of a definition returns only once this client has heard from every partition.
    leaderboard.update(timeout=_BACKLOG_SECONDS)
    board = leaderboard.board("all")
    board.count(timeout=_BACKLOG_SECONDS)
    standings = board.ranks(map(player_id, numbers), ties="shared", timeout=_PATIENT_SECONDS)
    for number, standing in zip(numbers, standings, strict=True):
        if standing is None or standing.exact:
            fault = fault_in_standing(standing, number, population.acknowledged[number], population)
            if standing and not fault:
                fault = bounds.fault(int(standing.score), standing.rank, shared=True)
            verdict.note(fault)
    return verdict
