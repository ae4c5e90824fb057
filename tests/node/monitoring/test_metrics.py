"""What a real node counts, and how its port treats callers."""

import contextlib
import socket

import pytest
from cryptography import x509

from rankband import Submit, limits
from tests.node.api.stub import Stub, refusal
from tests.node.monitoring.asking import Scrape, get


@pytest.fixture
def admin(watched, files):
    with files.connect(watched.address) as client:
        yield client


def test_rows_are_counted_once_by_what_became_of_them(admin, port, name):
    arena = admin.create(name, rules={"big": "hold score > 100", "huge": "reject score > 1000"})
    before = Scrape(port)
    scores = {"ana": 1, "bo": 2, "cy": 3, "di": 500, "ed": 5000}
    arena.submit_many(Submit(player, score, match_id="m") for player, score in scores.items())
    arena.submit_many(Submit(player, scores[player], match_id="m") for player in ("ana", "bo"))
    arena.board().ranks(["ana", "bo", "cy", "nobody"])
    after = Scrape(port)

    def rise(metric, **labels):
        return after(metric, **labels) - before(metric, **labels)

    outcomes = ("applied", "duplicate", "held", "rejected")
    assert [rise("submits_total", outcome=outcome) for outcome in outcomes] == [3, 2, 1, 1]
    assert rise("lookups_total") == 4
    assert (rise("entries"), rise("cluster_entries")) == (3, 3)
    assert rise("calls_total", method="submit", outcome="ok") == 2
    assert rise("call_duration_seconds_bucket", method="submit", le="+Inf") == 2
    assert rise("call_duration_seconds_sum", method="submit") > 0


def test_public_calls_are_counted_by_outcome(watched, files, port, name):
    with files.channel(watched.address, files.root) as own, files.channel(watched.address) as other:
        Stub(own).create(name)
        Stub(own).Count(board={"leaderboard": name})
        assert refusal(Stub(own).Count, board={"leaderboard": "absent"}).startswith("NOT_FOUND")
        assert refusal(Stub(other).Count, board={"leaderboard": name}).startswith("UNAUTH")
    scrape, outcomes = Scrape(port), ("ok", "invalid", "denied", "failed")
    counts = [scrape("calls_total", api="public", method="Count", outcome=o) for o in outcomes]
    assert counts == [1, 1, 1, 0]


def test_data_adds_no_series_but_those_of_its_leaderboard(admin, port, name):
    def play(leaderboard):
        arena = admin.create(leaderboard, scopes=["region"], windows=["all", "daily"])
        arena.submit_many(
            Submit(f"{leaderboard}{n}", n, scope={"region": f"r{n}"}) for n in range(50)
        )
        arena.board().rank(f"{leaderboard}1")

    play(name)
    before = Scrape(port)
    for number in range(5):
        play(f"{name}-{number}")
    after = Scrape(port)
    labels = {label for _, *labels in after.series - before.series for label in labels}
    assert {value for key, value in labels if key != "kind"} <= {f"{name}-{n}" for n in range(5)}
    assert after("cluster_leaderboards") == before("cluster_leaderboards") + 5
    assert f"{name}1" not in after.text


def test_a_right_clock_has_no_error(port):
    assert Scrape(port)("clock_checked") == 1
    assert Scrape(port)("clock_error_seconds") == pytest.approx(0, abs=2)


def test_it_says_when_its_certificate_expires(files, port):
    expiry = x509.load_pem_x509_certificate(files.pair("node").certificate).not_valid_after_utc
    assert Scrape(port)("certificate_expiry_timestamp_seconds") == expiry.timestamp()


@pytest.mark.parametrize(
    ("method", "path", "status", "text"),
    [
        ("GET", "/livez", 200, "alive\n"),
        ("GET", "/readyz?verbose", 200, "ready\n"),
        ("HEAD", "/readyz", 200, ""),
        ("POST", "/metrics", 405, "use GET\n"),
        ("GET", "/", 404, "the paths are /metrics, /livez and /readyz\n"),
        (
            "GET",
            "/" + "x" * 9000,
            400,
            "expected a well-formed HTTP request of at most 8,192 bytes\n",
        ),
    ],
    ids=lambda value: str(value)[:10],
)
def test_the_port_answers(port, method, path, status, text):
    assert get(port, path, method) == (status, text)


@pytest.mark.parametrize("line_bytes", [100, 5_000])
def test_many_short_headers_count_towards_the_limit(port, line_bytes):
    headers = b"".join(
        b"X-%d: %b\r\n" % (n, b"x" * line_bytes) for n in range(10_000 // line_bytes)
    )
    with socket.create_connection(port.split(":"), timeout=30) as connection:
        connection.sendall(b"GET /livez HTTP/1.1\r\nHost: a\r\n" + headers + b"\r\n")
        assert b" 400 " in connection.recv(100)


def test_idle_connections_give_way_to_a_probe(port):
    assert port.startswith("127.0.0.1:")  # It was given a port alone.
    with contextlib.ExitStack() as stack:
        oldest, *_, newest = (
            stack.enter_context(socket.create_connection(port.split(":"), timeout=30))
            for _ in range(limits.MONITORING_CONNECTIONS)
        )
        assert get(port, "/livez")[0] == 200
        newest.sendall(b"nonsense\r\n\r\n")
        assert newest.recv(100).startswith(b"HTTP/1.0 400")
        with contextlib.suppress(ConnectionResetError):
            oldest.sendall(b"GET /livez HTTP/1.1\r\n\r\n")
            assert oldest.recv(100) == b""
