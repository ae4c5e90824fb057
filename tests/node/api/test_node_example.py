"""examples/node, in a folder that has nothing else but the public .proto files."""

import json
import os
import re
import shlex
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path

import pytest

from rankband_ops.local.cluster import LocalCluster
from rankband_ops.local.processes import NodeProcess
from tests.node.api.programs import program
from tests.node.auth.files import Files

ROOT = Path(__file__).parents[3]
SESSIONS = re.findall(
    r"```console\n(.*?)```", (ROOT / "docs/guides/grpc.md").read_text(), re.DOTALL
)
INSTALL, START, *REQUESTS = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", "".join(SESSIONS), re.M)


def words(line):
    name, *arguments = shlex.split(line)
    return [program(name), *arguments]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    program("node")
    folder = tmp_path_factory.mktemp("node-example")
    for part in ("examples/node", "protos/rankband_protos/v1"):
        left_out = shutil.ignore_patterns("node_modules", "*.py*")
        shutil.copytree(ROOT / part, folder / part, ignore=left_out)
    quickly = ["--prefer-offline", "--no-audit", "--no-fund", "--no-update-notifier"]
    subprocess.run([*words(INSTALL[0]), *quickly, "--ignore-scripts"], cwd=folder, check=True)
    return folder


@contextmanager
def game_server(folder, **variables):
    environment = {"PATH": os.environ["PATH"], "PORT": "0", **variables}
    with subprocess.Popen(
        words(START[0]), cwd=folder, env=environment, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            ready, address = process.stdout.readline().split()
            assert ready == "ready"
            yield address
        finally:
            process.terminate()


@pytest.fixture
def game(folder, node, client):
    with game_server(folder, RANKBAND_ADDRESS=node.address) as address:
        yield address
    client.delete("node-kills")


def ask(address, path, body=None):
    connection = HTTPConnection(address)
    try:
        connection.request("GET" if body is None else "POST", path, body)
        response = connection.getresponse()
        return response.status, json.load(response)
    finally:
        connection.close()


def result(player, kills, match_id="m"):
    return json.dumps({"player": player, "kills": kills, "matchId": match_id})


def test_requests_get_the_answers_that_the_page_shows(game, folder):
    assert REQUESTS
    for line, shown in REQUESTS:
        command = [*words(line.replace("127.0.0.1:8080", game)), "--silent", "--noproxy", "*"]
        assert subprocess.check_output(command, text=True) == shown
    assert not (folder / "examples" / "node" / "package-lock.json").exists()


def test_scores_stay_exact_and_refusals_are_passed_on(game, client):
    for player, kills in [("bo", 2**53), ("Zoë", 2**53 + 1)]:
        _, answer = ask(game, "/results", result(player, str(kills)))
        assert answer["entry"] == {"rank": 1, "player": player, "kills": str(kills)}
    for path, body, status, message in [
        ("/results", result("bo", "1"), 409, "match id"),
        ("/results", result("cy", "1.5"), 400, "too many digits"),
        ("/results", result("cy", 1), 400, "the strings"),
        ("/results", "{", 400, "JSON object"),
        ("/results", " " * 4097, 413, "4096"),
        ("/rank?player=cy", None, 404, "no entry"),
    ]:
        got, answer = ask(game, path, body)
        assert (got, message in answer["error"]) == (status, True), answer
    top = client.leaderboard("node-kills").board().top()
    assert [(entry.player, entry.score) for entry in top] == [("Zoë", 2**53 + 1), ("bo", 2**53)]


def test_token_and_tls_reach_a_locked_node(folder, tmp_path):
    files = Files(tmp_path)
    secrets = {"RANKBAND_CA": str(files.ca), "RANKBAND_TOKEN": files.root}
    with (
        NodeProcess(tmp_path / "data", options=files.flags).wait_ready() as node,
        game_server(folder, RANKBAND_ADDRESS=node.address, **secrets) as game,
    ):
        assert ask(game, "/results", result("ana", "1"))[1]["status"] == "SUBMIT_STATUS_APPLIED"


def test_no_call_fails_or_counts_twice_through_a_failover(folder):
    with (
        LocalCluster(3, partitions=4) as cluster,
        game_server(folder, RANKBAND_ADDRESS=",".join(cluster.addresses)) as game,
        ThreadPoolExecutor(4) as pool,
    ):

        def play(number):
            if number == 40:
                cluster.nodes[0].kill()
            return ask(game, "/results", result(f"p{number % 8}", "1", f"m{number}"))

        assert [answer for answer in pool.map(play, range(160)) if answer[0] != 200] == []
        assert [entry["kills"] for entry in ask(game, "/top")[1]] == ["20"] * 8
