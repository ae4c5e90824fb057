"""`rankband loadtest` as a real process, against real nodes."""

import json
import os
import re
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

from rankband_ops.loadtest.population import player_id
from rankband_ops.loadtest.workloads import OPERATIONS, WORKLOADS, Plan
from tests.ops.cli.running import COMMAND, Command, assert_nothing_left_in, wait_until

PAGE = (Path(__file__).parents[3] / "docs/operating/loadtest.md").read_text()
SMALL = "--players=300", "--seconds=2"
EXAMPLES = [[*shlex.split(line), *SMALL] for line in re.findall(r"^rankband (.*)", PAGE, re.M)]


def names(client):
    return [definition.name for definition in client.leaderboards()]


def own_names(client):
    return [name for name in names(client) if name.startswith("loadtest-")]


def test_a_run_on_a_given_node_reports_and_leaves_it_as_it_was(
    node, client, name, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    client.create(name).submit("ana", 5)
    before = names(client)
    done = Command().run(*(each.replace("127.0.0.1:7400", node.address) for each in EXAMPLES[0]))
    assert done.returncode == 0, done.stderr
    assert re.match(r" +1 s  play +[\d,]+ answered +0 failed", done.stderr)
    assert re.search(r"^play +submit-rank +[1-9]\d* +0 +0 ", done.stdout, re.M)
    assert re.search(r"^[1-9][\d,]+ checks of answers, 0 wrong$", done.stdout, re.M)
    report = Path("steady.html").read_text()
    assert report.count("<svg") == 3
    assert not re.search("<script|src=|href=|url\\(", report)
    assert names(client) == before
    assert client.leaderboard(name).board().count() == 1


def test_game_servers_are_shared_out_among_the_processes(node):
    flags = "--game-servers=5", "--players=500", "--rate=100", "--seconds=1", "--json"
    done = Command(RANKBAND_ADDRESS=node.address).run("loadtest", *flags)
    assert done.returncode == 0, done.stderr
    results = json.loads(done.stdout)
    assert (results["settings"]["game_servers"], results["failures"]) == (5, {})
    assert results["checks"]["wrong"] == 0 < results["total"]["answered"]
    plan = Plan(WORKLOADS["steady"], 100, 1, 2, game_servers=5)
    assert [list(plan.servers_in(process)) for process in range(2)] == [[0, 2, 4], [1, 3]]


def test_a_run_on_its_own_cluster_gives_the_json_of_the_page_and_leaves_nothing(tmp_path):
    done = Command(TMPDIR=tmp_path, RANKBAND_CA=tmp_path / "for-another.pem").run(*EXAMPLES[1])
    assert done.returncode == 0, done.stderr
    results = json.loads(done.stdout)
    assert list(results) == re.findall(r"^\| `(\w+)` ", PAGE.partition("| Key |")[2], re.M)
    assert [phase["name"] for phase in results["phases"]] == ["play", "last matches", "results"]
    answered = results["total"]["answered"]
    assert answered == sum(second["answered"] for second in results["timeline"])
    assert answered == sum(each["answered"] for each in results["operations"].values())
    assert answered == pytest.approx(100 * 2 * (0.4 + 0.2 * 3 + 0.4 * 2), rel=0.2)
    assert (results["failures"], results["checks"]["wrong"]) == ({}, 0)
    assert_nothing_left_in(tmp_path)


def test_a_planted_wrong_answer_fails_the_run(node, client):
    """The busiest player gets a score that the test never sent."""
    with Command(RANKBAND_ADDRESS=node.address).started("loadtest", *SMALL, "--processes=1") as run:
        wait_until(lambda: own_names(client))
        client.leaderboard(*own_names(client)).submit(player_id(0), 10**9)
        output, errors = run.communicate()
    assert run.returncode == 1
    assert errors.splitlines()[-1].startswith("rankband: the cluster gave a wrong answer: ")
    assert f"wrong: {player_id(0)} has the score 1000000000, not " in output
    assert own_names(client) == []


def has_members(group):
    listing = subprocess.run(["ps", "-A", "-o", "pgid=,stat="], capture_output=True, text=True)
    return re.search(rf"^ *{group} +[^Z ]", listing.stdout, re.M)


@pytest.mark.parametrize("stage", ["adding players", "after the reset"])
def test_ctrl_c_removes_the_leaderboard_and_the_processes(node, client, stage):
    flags = ["--seconds=7", "--players=100000" if stage == "adding players" else "--players=300"]
    with subprocess.Popen(
        [*COMMAND, "loadtest", "midnight", "--rate=50", *flags],
        env=Command(RANKBAND_ADDRESS=node.address).environment,
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
    ) as run:
        try:
            wait_until(lambda: own_names(client))
            if stage == "after the reset":
                season = client.leaderboard(*own_names(client)).board("season")
                wait_until(lambda: season.period().id == "2" and season.count())
        finally:
            os.killpg(run.pid, signal.SIGINT)  # As a terminal does.
        errors = [line for line in run.stderr if "answered" not in line]
    assert (run.returncode, errors) == (130, ["rankband: interrupted\n"])
    assert own_names(client) == []
    wait_until(lambda: not has_members(run.pid))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--players=3", "--clients=2"], "4 clients need at least as many players, not 3"),
        (["--players=30", "--game-servers=31"], "31 clients need at least as many players, not 30"),
        (["--game-servers=4001"], "from 1 to 4,000"),
        (["--report=missing/report.html"], "missing/report.html: No such file"),
    ],
)
def test_bad_input_is_refused_before_any_load(node, flags, cause):
    assert cause in Command(RANKBAND_ADDRESS=node.address).failure("loadtest", *flags)


def test_the_page_has_every_workload_and_the_weights_of_every_phase():
    assert all(f"| `{name}` |" in PAGE for name in WORKLOADS)
    rows = [re.search(rf"^\| `{name}` \|.*?\|(.*)\|$", PAGE, re.M)[1] for name in OPERATIONS]
    weights = [[float(cell.strip(" %") or 0) for cell in row.split("|")] for row in rows]
    mixes = (phase.mix for workload in WORKLOADS.values() for phase in workload.phases)
    assert set(zip(*weights, strict=True)) == {
        tuple(mix.get(name, 0) for name in OPERATIONS) for mix in mixes
    }
