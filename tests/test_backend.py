"""examples/backend under gunicorn with two workers, against a node that asks for tokens."""

import contextlib
import http.client
import json
import os
import runpy
import secrets
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote

import pytest

import rankband
from rankband.model.times import to_us
from rankband_ops.local.cluster import temporary_node
from rankband_ops.local.lifeline import Lifeline
from rankband_ops.testing.clock import FileClock

BACKEND = Path(__file__).parent.parent / "examples" / "backend"
WEEK_US = 7 * 86_400 * 10**6
WORKER_HEADER = """
def post_worker_init(worker):
    @worker.wsgi.after_request
    def name_the_worker(response):
        response.headers["Worker"] = worker.pid
        return response
"""
DIE_AT_COMMIT = """
import os, signal, sqlite3, sys, rankband, rewards
database = sqlite3.connect(sys.argv[1])
database.set_trace_callback(lambda sql: sql == "COMMIT" and os.kill(os.getpid(), signal.SIGKILL))
rewards.pay(rankband.connect(os.environ["RANKBAND_ADDRESS"]).leaderboard("xp"), database)
"""


class Backend:
    def __init__(self, admin, clock, environment, port):
        self.xp, self.environment = admin.leaderboard("xp"), environment
        self._clock, self._port = clock, port

    def connect(self):
        return socket.create_connection(("127.0.0.1", self._port), timeout=60)

    def call(self, method, path, body=None):
        text = "" if body is None else json.dumps(body)
        with self.connect() as connection:
            connection.sendall(f"{method} ".encode())
            return self.finish(connection, path, text)

    def finish(self, connection, path, text=""):
        """Sends all of a request but its method."""
        headers = f"Host: game\r\nContent-Type: application/json\r\nContent-Length: {len(text)}"
        connection.sendall(f"{path} HTTP/1.1\r\n{headers}\r\n\r\n{text}".encode())
        with http.client.HTTPResponse(connection) as response:
            response.begin()
            body, headers = response.read().decode(), response.headers
        body = json.loads(body) if headers["Content-Type"] == "application/json" else body
        return SimpleNamespace(status=response.status, body=body, worker=headers["Worker"])

    def put(self, path, **body):
        reply = self.call("PUT", f"/players/{path}", body)
        assert reply.status == 200, reply.body
        return reply.body["cut"]

    def play(self, **points):
        for player, score in points.items():
            self.put(f"{player}/matches/{secrets.token_hex(8)}", points=score)

    def get(self, path):
        reply = self.call("GET", path)
        assert reply.status == 200, reply.body
        return reply.body

    def end_the_week(self):
        week = self.xp.board(period=self.xp.board().period().id)
        self._clock.set(self._clock() + WEEK_US)
        deadline = time.monotonic() + 60
        while not week.period().final:
            assert time.monotonic() < deadline
            time.sleep(0.02)


@pytest.fixture(scope="module")
def backend(tmp_path_factory):
    folder, root = tmp_path_factory.mktemp("backend"), secrets.token_urlsafe(32)
    (folder / "root.token").write_text(root)
    (folder / "hooks.py").write_text(WORKER_HEADER)
    clock = FileClock(folder / "clock")
    clock.set(to_us(datetime(2030, 1, 7, 12, tzinfo=UTC)))
    options = [f"--clock-file={folder / 'clock'}", f"--root-token-file={folder / 'root.token'}"]
    with contextlib.ExitStack() as stack:
        address = stack.enter_context(temporary_node(options)).address
        admin = stack.enter_context(rankband.connect(address, token=root, tls=False))
        token = runpy.run_path(str(BACKEND / "define.py"))["define"](admin)
        assert [each.role for each in admin.cluster().tokens()] == ["submit"]
        environment = {k: v for k, v in os.environ.items() if not k.startswith("RANKBAND_")}
        environment |= {"RANKBAND_ADDRESS": address, "RANKBAND_TOKEN": token, "HOME": str(folder)}

        # Requests wait in the socket's queue until the workers have started.
        with socket.create_server(("127.0.0.1", 0)) as listener:
            lifeline = Lifeline.killing_its_group()
            stack.callback(lifeline.release)
            flags = [f"--bind=fd://{listener.fileno()}", f"--config={folder / 'hooks.py'}"]
            gunicorn = subprocess.Popen(
                [sys.executable, "-m", "gunicorn", "--workers=2", "--preload", *flags, "app:app"],
                cwd=BACKEND,
                env=environment,
                pass_fds=[listener.fileno()],
                process_group=lifeline.group,
            )
            stack.callback(gunicorn.wait)
            stack.callback(os.killpg, lifeline.group, signal.SIGKILL)
            port = listener.getsockname()[1]
        yield Backend(admin, clock, environment, port)


@pytest.fixture
def game(backend):
    """The backend, in a week in which nobody has played."""
    if backend.xp.board().count():
        backend.end_the_week()
    return backend


def table(rows):
    return ", ".join(f"{row['rank']} {row['name']} {row['score']}" for row in rows)


def test_the_screen_has_the_top_the_player_neighbours_and_friends_by_name(game):
    game.play(**{f"p{number}": 100 - number for number in range(1, 15)})
    game.put("p1/name", name="First")
    cut = game.put("p12/name", name="Me")
    screen = game.get(f"/players/p12/screen?friend=p1&friend=p14&friend=nobody&cut={cut}")
    assert (len(screen["top"]), table(screen["top"][:2])) == (10, "1 First 99, 2 p2 98")
    assert screen["me"] == {"rank": 12, "id": "p12", "name": "Me", "score": "88"}
    assert table(screen["neighbours"]) == "10 p10 90, 11 p11 89, 12 Me 88, 13 p13 87, 14 p14 86"
    assert table(screen["friends"]) == "1 First 99, 2 Me 88, 3 p14 86"
    assert game.get("/players/nobody/screen")["me"] is None


def test_a_match_that_is_sent_many_times_at_once_counts_once(game):
    with ThreadPoolExecutor(6) as pool:
        cuts = list(pool.map(lambda _: game.put("ana/matches/once", points=7), range(6)))
    assert {game.get(f"/players/ana/screen?cut={cut}")["me"]["score"] for cut in cuts} == {"7"}


def test_another_worker_shows_a_write_by_its_cut(game):
    steps = [
        ("matches/m-1", {"points": 5}, "", "1 bo 5"),
        ("name", {"name": "Bo"}, "", "1 Bo 5"),
        ("country", {"country": "FR"}, "&country=FR", "1 Bo 5"),
        ("country", {"country": "DE"}, "&country=FR", ""),
        ("matches/m-2", {"points": 1}, "&country=DE", "1 Bo 6"),
        ("country", {"country": None}, "&country=DE", ""),
    ]
    for path, body, query, expected in steps:
        with game.connect() as reader:
            reader.sendall(b"GET ")  # This occupies one worker, so the other takes the write.
            write = game.call("PUT", f"/players/bo/{path}", body)
            read = game.finish(reader, f"/players/bo/screen?cut={write.body['cut']}{query}")
        assert write.worker != read.worker
        assert table(read.body["top"]) == expected


def test_points_go_with_a_player_who_changes_clan(game):
    game.play(cy=10, di=20, ed=25)
    game.put("wolves/name", name="A player, not the clan")
    for player, clan in (("cy", "wolves"), ("di", "wolves"), ("ed", "owls")):
        cut = game.put(f"{player}/clan", clan=clan)
    assert table(game.get(f"/clans?cut={cut}")["top"]) == "1 wolves 30, 2 owls 25"
    cut = game.put("di/clan", clan="owls")
    assert table(game.get(f"/clans?cut={cut}")["top"]) == "1 owls 45, 2 wolves 10"
    assert table(game.get(f"/players/di/screen?clan=owls&cut={cut}")["top"]) == "1 ed 25, 2 di 20"


def test_a_name_stays_text(game):
    name, player = "<b>{{ 7 * 7 }}</b> & 'zoë' 🎮", quote("<i>007")
    game.put(f"{player}/matches/m-1", points=1)
    cut = game.put(f"{player}/name", name=name)
    me = game.get(f"/players/{player}/screen?cut={cut}")["me"]
    assert (me["id"], me["name"]) == ("<i>007", name)
    page = game.get(f"/players/{player}/screen.html?cut={cut}")
    assert page.count("&lt;b&gt;{{ 7 * 7 }}&lt;/b&gt; &amp; &#39;zoë&#39; 🎮") == 4
    assert "<b>" not in page


def test_each_refusal_has_its_status(game):
    game.put("flo/matches/m-1", points=1)
    game.xp.ban("eve")
    cases = [
        ("flo/matches/m-1", {"points": 2}, 409),
        ("flo/matches/m-2", {"points": -1}, 422),
        ("flo/matches/m-2", {"points": 1.5}, 400),
        ("flo/matches/m-2", {"points": [1]}, 400),
        ("flo/matches/m-2", ["points"], 400),
        ("flo/name", {"name": "two\nlines"}, 400),
        ("flo/name", {"name": 7}, 400),
        ("flo/country", {"country": "France"}, 400),
        ("flo/clan", {"clan": ""}, 400),
        ("eve/clan", {"clan": "owls"}, 422),
        ("flo/screen?cut=nonsense", None, 400),
        ("flo/screen?week=never", None, 404),
    ]
    for path, body, status in cases:
        reply = game.call("PUT" if body else "GET", f"/players/{path}", body)
        assert (path, reply.status, list(reply.body)) == (path, status, ["error"])
    assert game.call("PUT", "/players/flo/matches/big", {"points": 99_999}).status == 202
    game.xp.reject("flo", "big")  # Or the week would never be final.


@pytest.mark.parametrize(
    ("error", "status"), [(rankband.Unavailable, 503), (rankband.Unauthenticated, 500)]
)
def test_the_backend_s_own_trouble_is_neither_blamed_on_nor_shown_to_the_user(error, status):
    module = runpy.run_path(str(BACKEND / "app.py"))

    @module["app"].get("/fail")
    def fail():
        raise error("a node's address")

    with module["client"]:
        reply = module["app"].test_client().get("/fail")
    assert (reply.status_code, "Retry-After" in reply.headers) == (status, status == 503)
    assert "address" not in reply.text


def test_rewards_are_paid_once_after_a_crash_and_by_two_payers_at_once(game, tmp_path):
    path = tmp_path / "wallets.sqlite"

    def start(*arguments):
        command = [sys.executable, *arguments, path]
        return subprocess.Popen(command, cwd=BACKEND, env=game.environment)

    def wallets():
        with contextlib.closing(sqlite3.connect(path)) as database:
            return dict(database.execute("SELECT * FROM wallets WHERE player LIKE 'w_'"))

    for points in ({"w1": 4, "w2": 3, "w3": 2, "w4": 1}, {"w2": 9, "w1": 8}):
        game.play(**points)
        game.end_the_week()
    game.play(w4=9)  # This week is not over.

    assert start("-c", DIE_AT_COMMIT).wait() == -signal.SIGKILL
    with contextlib.closing(sqlite3.connect(path)) as database:
        assert database.execute("SELECT * FROM paid UNION SELECT * FROM wallets").fetchall() == []

    # A second payer does all the work just after this one has looked where to resume.
    def finals(**options):
        assert start("rewards.py").wait() == 0
        assert wallets() == {"w1": 150, "w2": 150, "w3": 25}
        return game.xp.finals(**options)

    pay = runpy.run_path(str(BACKEND / "rewards.py"))["pay"]
    with contextlib.closing(sqlite3.connect(path)) as database:
        pay(SimpleNamespace(finals=finals, board=game.xp.board), database)
        assert wallets() == {"w1": 150, "w2": 150, "w3": 25}
        game.end_the_week()
        for _ in range(2):
            pay(game.xp, database)
            assert wallets() == {"w1": 150, "w2": 150, "w3": 25, "w4": 100}
