"""When calls are made and how they are timed, in simulated time."""

import asyncio
import pickle
import random
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from rankband import InvalidArgument, Unavailable
from rankband_ops.loadtest.checks import Verdict
from rankband_ops.loadtest.generator import Generator
from rankband_ops.loadtest.population import Population
from rankband_ops.loadtest.report import render
from rankband_ops.loadtest.results import Results, remarks
from rankband_ops.loadtest.tally import NOT_SENT
from rankband_ops.loadtest.workloads import WORKLOADS, Plan
from tests.simulation.loop import simulate

PLAN = Plan(WORKLOADS["steady"].with_mix({"rank": "1"}), rate=500, seconds=4, processes=1)


def results_of(call, **changes):
    plan = replace(PLAN, **changes)
    results = Results(plan, datetime.now(UTC))

    def report(tally):
        results.add_second(pickle.loads(pickle.dumps(tally)))

    async def scenario():
        await Generator(plan, 0, [{"rank": call}]).run(0, report)

    simulate(scenario)
    return results.to_json(1, Verdict())


def taking(seconds):
    return lambda: asyncio.sleep(seconds, True)


def test_slow_answers_do_not_slow_the_calls():
    quick, slow = results_of(taking(0.001))["total"], results_of(taking(3))["total"]
    assert quick["answered"] == slow["answered"] == pytest.approx(2_000, rel=0.1)
    assert (quick["p99_ms"], slow["p50_ms"]) == pytest.approx((1, 3_000), rel=0.01)


def test_a_stall_of_the_generator_counts_against_every_call_that_was_due_in_it():
    stalls = [1.0]

    async def call():
        if stalls:
            asyncio.get_running_loop().select(stalls.pop())
        return True

    results = results_of(call)
    curve = dict(results["operations"]["rank"]["curve"])
    assert curve[50] < 1
    assert curve[90] == pytest.approx(600, rel=0.2)  # A quarter of the calls waited for 0 to 1 s.
    assert "fell behind" in remarks(results)[-1]
    assert "fell behind" not in remarks(results_of(call))[-1]


def test_calls_beyond_those_in_flight_are_counted_and_not_sent():
    due = results_of(taking(0))["total"]["answered"]
    results = results_of(taking(5), in_flight=10)
    assert (results["total"]["answered"], results["failures"]) == (10, {NOT_SENT: due - 10})


def test_a_phase_has_its_multiple_of_the_rate():
    results = results_of(taking(0), workload=WORKLOADS["read-storm"].with_mix({"rank": "1"}))
    answered = [second["answered"] for second in results["timeline"][:4]]
    assert answered == pytest.approx([500, 5_000, 5_000, 500], rel=0.15)


def test_failures_are_counted_by_kind_and_stay_text_in_the_report():
    async def call():
        raise Unavailable(f"<script>{random.random():.3f} s")

    results = results_of(call)
    assert results["failures"] == {"Unavailable: <script>N s": results["total"]["failed"]}
    assert results["total"]["p99_ms"] is None
    assert "failed: Unavailable: &lt;script&gt;N s" in render(results)


def test_a_hundredth_of_the_players_make_over_a_fifth_of_the_calls():
    population, draw = Population(10_000, seed=1), random.Random(1)
    picks = Counter(population.pick(draw, 1, 4) for _ in range(20_000))
    assert sum(picks[number] for number in range(100)) / 20_000 == pytest.approx(0.22, abs=0.015)
    assert {number % 4 for number in picks} == {1}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"rate": 0}, "the rate"),
        ({"rate": 20_001, "workload": WORKLOADS["read-storm"]}, "from 1 to 20,000"),
        ({"seconds": 3_601}, "the seconds"),
        ({"processes": 0}, "the processes"),
        ({"clients": 257}, "the clients"),
        ({"in_flight": 100_001}, "in flight"),
        ({"timeout": float("nan")}, "the timeout"),
        ({"seed": -1}, "the seed"),
    ],
)
def test_a_plan_past_a_limit_is_refused(change, words):
    with pytest.raises(InvalidArgument, match=words):
        replace(PLAN, **change)


@pytest.mark.parametrize("mix", [{"dance": "1"}, {"rank": "0"}, {"rank": "-1"}, {"rank": "1e9"}])
def test_a_bad_mix_is_refused(mix):
    with pytest.raises(InvalidArgument, match=r"an operation is one of|a weight is from"):
        PLAN.workload.with_mix(mix)
