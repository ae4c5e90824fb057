"""`import-redis` and docs/guides/redis.md, against a real Valkey."""

import itertools
import json
import math
import re
import select
import shlex
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pytest
import redis

import rankband
from rankband.model.map import split_address
from rankband_ops.cli.command import Cli
from rankband_ops.cli.files import import_redis
from rankband_ops.local.processes import Child, free_ports
from rankband_ops.transfer import progress, redis_server
from tests.node.api.programs import program
from tests.ops.cli.running import Command, wait_until

PAGE = (Path(__file__).parents[3] / "docs/guides/redis.md").read_text()
EQUIVALENTS = re.findall(r"^\| `(Z[^`]*)` \| `([^`]*)` \|(?: `(.*)`)? \|$", PAGE, re.MULTILINE)
SECRET = "hunter2"


def answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running_valkey(folder, port):
    flags = ["--bind", "127.0.0.1", "--port", str(port), "--dir", str(folder), "--save", ""]
    flags += ["--logfile", str(folder / "log")]
    with Child([program("valkey-server"), *flags], folder / "log"):
        wait_until(lambda: answers(port))
        yield f"127.0.0.1:{port}"


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    with running_valkey(tmp_path_factory.mktemp("valkey"), *free_ports(1)) as address:
        yield address


@pytest.fixture
def valkey(host):
    with redis.Redis.from_url(f"redis://{host}", protocol=2) as connection:
        connection.flushall()
        yield connection


@pytest.fixture
def bring(node, name, host, capsys):
    def bring(key="set", url=f"redis://{host}", **options):
        import_redis(Cli(options.pop("address", node.address), True), name, url, key, **options)
        printed = capsys.readouterr()
        return json.loads(printed.out), printed.err.splitlines()

    return bring


def scores(board):
    return {entry.player: entry.score for page in board.scan() for entry in page}


def test_every_member_arrives_once_with_its_score(client, name, valkey, bring):
    board = client.create(name, keep="sum").board()
    members = {f"p{number}": number - 2_000 for number in range(5_000)}
    members |= {"007": 2**53 - 1, "NA": 1 - 2**53, " José ": 0, "'=1": 1}
    valkey.zadd("set", members)
    assert bring()[0]["applied"] == len(members)
    assert bring()[0]["duplicates"] == len(members)
    assert scores(board) == members


def test_member_that_a_scan_repeats_counts_once(client, name, valkey, bring, monkeypatch):
    board = client.create(name, keep="sum").board()
    seen = [(b"ana", 1.0), (b"bo", 6.0), (b"ana", 4.0), (b"total", 10.0)]
    monkeypatch.setattr(redis_server.RedisServer, "scan", lambda *_: iter(seen))
    assert bring()[0]["rows"] == 3
    assert scores(board) == {"ana": 4, "bo": 6, "total": 10}


def test_key_that_goes_during_the_scan_is_no_short_set(host, valkey):
    valkey.zadd("set", {f"p{number}": 1 for number in range(5_000)})
    server = redis_server.RedisServer(f"redis://{host}")
    with pytest.raises(rankband.NotFound):
        list(server.scan("set", lambda *_: valkey.delete("set")))


MANY = {f"p{number}": number for number in range(12_000)}


def while_reading(monkeypatch, action):
    """Calls `action` with the members read so far, after each ZSCAN."""

    def report(stage, done, total):
        if stage == "Reading":
            action(done)

    monkeypatch.setattr(progress, "progress_bar", lambda: nullcontext(report))


def test_restart_between_two_calls_fails_by_name(client, name, bring, tmp_path, monkeypatch):
    board, (port,) = client.create(name, keep="sum").board(), free_ports(1)
    with ExitStack() as running:
        url = f"redis://{running.enter_context(running_valkey(tmp_path, port))}"
        with redis.Redis.from_url(url, protocol=2) as connection:
            connection.zadd("set", MANY)
            connection.save()

        def restart(done):
            if 6_000 <= done < 8_000:
                running.close()
                running.enter_context(running_valkey(tmp_path, port))
                with redis.Redis.from_url(url, protocol=2) as restarted:
                    wait_until(lambda: not restarted.info()["loading"])

        while_reading(monkeypatch, restart)
        with pytest.raises(
            rankband.Error, match=f"connection to Redis at 127.0.0.1:{port} was lost"
        ):
            bring(url=url)
        assert board.count() == 0
        monkeypatch.undo()
        bring(url=url)
    assert scores(board) == MANY


@contextmanager
def proxy(target):
    """Keeps its client's connection, and sends each request to the server that is `target()`."""

    def serve(listener):
        with ExitStack() as sockets, suppress(OSError):
            while front := sockets.enter_context(listener.accept()[0]):
                backs = {}
                while ready := select.select([front, *backs.values()], [], [])[0]:
                    if not (data := ready[0].recv(2**16)):
                        break
                    if (address := target()) not in backs:
                        back = socket.create_connection(split_address(address))
                        backs[address] = sockets.enter_context(back)
                    (backs[address] if ready[0] is front else front).sendall(data)

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        pool.submit(serve, listener)
        try:
            yield f"127.0.0.1:{listener.getsockname()[1]}"
        finally:
            listener.shutdown(socket.SHUT_RDWR)


def test_failover_behind_a_proxy_loses_no_member(
    client, name, host, valkey, bring, tmp_path, monkeypatch
):
    board, servers = client.create(name, keep="sum").board(), [host]
    use = servers.append
    with running_valkey(tmp_path, *free_ports(1)) as other, proxy(lambda: servers[-1]) as front:
        for server in (host, other):
            with redis.Redis.from_url(f"redis://{server}", protocol=2) as connection:
                connection.zadd("set", MANY)
        while_reading(monkeypatch, lambda done: done >= 6_000 and use(other))
        bring(url=f"redis://{front}")
        assert scores(board) == MANY

        while_reading(monkeypatch, lambda done: use(other if done >= 6_000 else host))
        with pytest.raises(
            rankband.Error, match=r"3 scans of key 'set' found only .* of its 12,000"
        ):
            bring(url=f"redis://{front}")


def test_set_that_changes_during_the_scan_is_imported(client, name, valkey, bring, monkeypatch):
    board = client.create(name).board()
    valkey.zadd("set", MANY)

    def replace_the_lowest(done):
        valkey.zpopmin("set", 100)
        valkey.zadd("set", {f"new{done}-{number}": 10**6 for number in range(100)})

    while_reading(monkeypatch, replace_the_lowest)
    bring()
    assert scores(board).keys() >= MANY.keys() & map(bytes.decode, valkey.zrange("set", 0, -1))


def test_sum_takes_a_key_once_even_after_history(server, name, valkey, bring):
    board = server.client.create(name, keep="sum").board()
    members = {f"p{number}": number for number in range(50)}
    valkey.zadd("set", members)
    bring(address=server.address)
    server.advance("8d")
    assert bring(address=server.address)[0]["duplicates"] == 50
    valkey.copy("set", "copy")
    valkey.zincrby("set", 1, "p0")
    for key in ("set", "copy"):
        with pytest.raises(rankband.Conflict, match=r"import of 'set' on .*--again"):
            bring(key, address=server.address)
    assert scores(board) == members
    bring("copy", address=server.address, again=True)
    assert scores(board) == {player: 2 * score for player, score in members.items()}


@pytest.mark.parametrize(
    ("member", "score", "message"),
    [
        ("bo", math.inf, r"'bo': its score is \+inf"),
        ("bo", -math.inf, "'bo': its score is -inf"),
        ("bo", 2**53 + 1, "'bo': Redis may have rounded .*--round"),
        ("bo", 1.5, "'bo': .*too many digits.*--round"),
        (b"Jos\xe9", 1, r"'Jos\\xe9': it is not utf-8 text.*--encoding"),
        ("b\x1b[2J", 1, r"'b\\x1b\[2J': .*control character"),
        ("", 1, "'': the cell is empty"),
    ],
)
def test_bad_member_stops_the_import_unless_skipped(
    client, name, valkey, bring, member, score, message
):
    board = client.create(name).board()
    valkey.zadd("set", {"ana": 1, member: score, "cy": 2})
    with pytest.raises(rankband.InvalidArgument, match=f"^member {message}.*--skip-bad-rows"):
        bring()
    assert board.count() == 0
    summary, (complaint,) = bring(skip_bad_rows=True)
    assert re.search(f"skipped member {message}", complaint)
    assert (summary["skipped"], scores(board)) == (1, {"ana": 1, "cy": 2})


def test_drift_of_doubles_is_no_digit(client, name, valkey, bring):
    board = client.create(name, decimals=1).board()
    valkey.zincrby("set", 0.1, "ana")
    assert valkey.zincrby("set", 0.2, "ana") != 0.3
    bring()
    assert scores(board) == {"ana": Decimal("0.3")}


def test_flags_settle_rounding_and_encoding(client, name, valkey, bring):
    board = client.create(name, decimals=1).board()
    valkey.zadd("set", {b"Jos\xe9": 0.25, "bo": 2**53 + 1, "cy": -0.26, "di": 1e300, "ed": "inf"})
    _, complaints = bring(rounding=True, encoding="cp1252", skip_bad_rows=True)
    assert scores(board) == {"José": Decimal("0.2"), "bo": 2**53, "cy": Decimal("-0.3")}
    assert ["outside the range" in line for line in complaints] == [True, False]


def test_float_leaderboard_takes_every_finite_double(client, name, valkey, bring):
    board = client.create(name, decimals="float").board()
    members = {"ana": 0.1 + 0.2, "bo": 1e300, "cy": -5e-324, "di": 2.0**53 + 2}
    valkey.zadd("set", {**members, "ed": "inf"})
    assert bring(rounding=True, skip_bad_rows=True)[0]["skipped"] == 1
    assert scores(board) == members


@pytest.mark.parametrize("keep", ["sum", "best 3"])
def test_changed_set_is_refused_by_a_sum(client, name, valkey, bring, keep):
    board = client.create(name, keep=keep).board()
    valkey.zadd("set", {"bo": 1, "cy": 2})
    bring()
    valkey.zadd("set", {"ana": 7, "bo": 5})
    with pytest.raises(rankband.Rejected, match=r"^member 'bo': this key was imported before"):
        bring()
    assert scores(board) == {"ana": 7, "bo": 1, "cy": 2}


def test_latest_takes_a_changed_set_but_keeps_later_submits(client, name, valkey, bring):
    arena = client.create(name, keep="latest")
    for score in (1, 2, 1):
        valkey.zadd("set", {"ana": score})
        bring()
        assert scores(arena.board()) == {"ana": score}
    before = datetime.now(UTC)
    arena.submit("ana", 9, at=before + timedelta(microseconds=1))
    bring(as_of=before)
    assert scores(arena.board()) == {"ana": 9}


def test_set_goes_to_its_scope_and_window(client, name, valkey, bring):
    arena = client.create(name, scopes=["region"], windows=["all", "season"])
    valkey.zadd("set", {"ana": 1})
    bring(scope=["region=eu"], window=["all"])
    assert scores(arena.board("all", scope={"region": "eu"})) == {"ana": 1}
    assert (arena.board("all").count(), arena.board("season").count()) == (1, 0)


@pytest.mark.parametrize(
    ("definition", "options", "message"),
    [
        ({}, {"key": "missing"}, "has no key 'missing'"),
        ({}, {"key": "text"}, "holds a string, not a sorted set"),
        ({}, {"encoding": "morse"}, "unknown --encoding"),
        ({}, {"as_of": datetime(2999, 1, 1, tzinfo=UTC)}, "--as-of .* in the future"),
        ({"windows": ["all", "daily"]}, {}, "pass --window for each that the rows count in$"),
        ({"scopes": ["region"], "everyone": False}, {}, "pass --scope KEY=VALUE"),
        ({"subscores": ["low"]}, {}, "a sorted set has none"),
    ],
)
def test_wrong_option_is_named(client, name, valkey, bring, definition, options, message):
    client.create(name, **definition)
    valkey.zadd("set", {"ana": 1})
    valkey.set("text", "1")
    with pytest.raises(rankband.Error, match=message):
        bring(**options)


@pytest.fixture
def reader(valkey):
    """A user who may run only what the page lists."""
    commands = ["+type", "+zcard", "+zscan", "+select"]
    valkey.execute_command("ACL", "SETUSER", "reader", "on", f">{SECRET}/@", "~set", *commands)


def test_password_comes_from_the_url_or_the_environment(
    client, name, host, valkey, reader, bring, monkeypatch
):
    client.create(name)
    valkey.zadd("set", {"ana": 1})
    valkey.move("set", 3)
    assert bring(url=f"redis://reader:{SECRET}%2F%40@{host}/3")[0]["applied"] == 1
    monkeypatch.setenv("REDISCLI_AUTH", f"{SECRET}/@")
    assert bring(url=f"redis://reader@{host}/3")[0]["applied"] == 1
    with pytest.raises(rankband.Error, match=r"cannot read from Redis at .*permission"):
        bring("other", url=f"redis://reader@{host}/3")


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("redis://reader:{secret}@{host}", "wants another user or password"),
        ("redis://reader:{secret}%2F%40@{host}/99", "the database's number"),
        ("redis://reader:{secret}/x@{host}", "percent-encoded"),
        ("redis://{host}#{secret}@{host}", "percent-encoded"),
        ("redis://:{secret}@{host}/zero", "must look like"),
        ("redis://{host}?password={secret}", "must look like"),
        ("rediss://:{secret}@{host}?ssl_keyfile=a", "ssl_certfile with"),
        ("redis://:{secret}", "must look like"),
        (":{secret}@{host}", "must look like"),
    ],
)
def test_no_failure_shows_the_password(client, name, host, reader, bring, url, message):
    client.create(name)
    with pytest.raises(rankband.Error, match=message) as failure:
        bring(url=url.format(secret=SECRET, host=host))
    assert SECRET not in str(failure.value)


def test_server_that_does_not_answer_is_named(client, name, bring, monkeypatch):
    client.create(name)
    monkeypatch.setattr(redis_server, "TIMEOUT_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        place = f"127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(rankband.Error, match=f"from Redis at {place}: Timeout") as failure:
            bring(url=f"redis://:{SECRET}@{place}")
    assert SECRET not in str(failure.value)


def test_url_in_the_place_of_a_file_is_not_shown(load, host):
    with pytest.raises(rankband.InvalidArgument, match="import-redis") as failure:
        load(Path(f"redis://:{SECRET}@{host}"))
    assert SECRET not in str(failure.value)


def test_every_equivalent_on_the_page_is_tried():
    assert len(EQUIVALENTS) == PAGE.split("## Commands")[1].split("`rank` gives")[0].count("\n| `Z")
    assert EQUIVALENTS


@pytest.mark.parametrize(("redis_command", "call", "options"), EQUIVALENTS)
def test_equivalents_agree(client, name, valkey, redis_command, call, options):
    arena = client.create(name, **eval(f"dict({options})"))
    members = {f"p{number}": 10 * number for number in range(30)} | {"ana": 125, "bo": 7}
    valkey.zadd("arena", members)
    arena.submit_many(itertools.starmap(rankband.Submit, members.items()))
    valkey.response_callbacks.clear()
    theirs = valkey.execute_command(*redis_command.split())
    ours = eval(call, {"arena": arena, "board": arena.board(), "Submit": rankband.Submit})
    if call.startswith("arena."):
        flat = valkey.execute_command("ZRANGE", "arena", 0, -1, "WITHSCORES")
        pairs = zip(flat[::2], flat[1::2], strict=True)
        assert scores(arena.board()) == {member.decode(): int(score) for member, score in pairs}
    elif isinstance(ours, rankband.Page):
        assert [entry.player.encode() for entry in ours] == theirs != []
    else:
        assert ours == (list(map(int, theirs)) if isinstance(theirs, list) else int(theirs))


def test_ties_are_ordered_as_the_page_says(client, name, valkey, bring):
    imported, submitted = client.create(name), client.create(f"{name}-submitted")
    for player in ("bo", "cy", "ana"):
        valkey.zadd("set", {player: 100})
        submitted.submit(player, 100)
    bring()
    for label, players in {
        "`ZREVRANGE`": map(bytes.decode, valkey.zrevrange("set", 0, -1)),
        "`ZRANGE`": map(bytes.decode, valkey.zrange("set", 0, -1)),
        "Submitted to rankband": [entry.player for entry in submitted.board().top()],
        "Imported": [entry.player for entry in imported.board().top()],
    }.items():
        assert f"| {label} | {', '.join(players)} |" in PAGE


def test_examples_run_and_the_cutover_misses_no_write(node, host, valkey):
    page = PAGE.replace("127.0.0.1:6379", host).replace("127.0.0.1:7400", node.address)
    *steps, comparison = re.findall(r"^```(console|py)\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    command, names, stop = Command(RANKBAND_ADDRESS=node.address), {}, threading.Event()
    cli = [
        Path(program("valkey-server")).resolve().with_name("valkey-cli"),
        "-u",
        f"redis://{host}",
    ]

    def play():
        for number in itertools.takewhile(lambda _: not stop.wait(0.002), itertools.count()):
            names["record"](f"p{number % 20}", 1, f"m{number}")
        return number + 1

    with ThreadPoolExecutor() as pool:
        try:
            for language, text in steps:
                if language == "py":
                    exec(text, names)
                    played = pool.submit(play)
                    wait_until(lambda: valkey.zcard("kills") == 20)
                for line, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", text, re.MULTILINE):
                    tool, *words = shlex.split(line)
                    if tool == "rankband":
                        printed = command.text(*words)
                    else:
                        printed = subprocess.check_output([*cli, *words], text=True)
                    assert printed == shown or not shown
            wait_until(lambda: len(names["kills"].history("p0")) > 1)
        finally:
            stop.set()
    assert sum(scores(names["kills"].board()).values()) == played.result()
    exec(comparison[1], names)
    names["client"].close()
    names["old"].close()
