"""The console's server, as HTTP sees it."""

import asyncio
import random
import socket
import ssl
from decimal import Decimal

import pytest

import rankband
from rankband import InvalidArgument, Submit
from rankband_coordinator.catalog.tokens import new_secret
from rankband_ops.console import clients
from rankband_ops.console.calls import CALLS
from rankband_ops.console.calls.moderation import LISTED_EVENTS
from rankband_ops.console.guard import Guard
from rankband_ops.local.processes import NodeProcess
from tests.node.auth.files import Files
from tests.ops.cli.running import Command
from tests.ops.console.running import running_console

FOR_READERS = {
    "leaderboards",
    "choices",
    "top",
    "around",
    "bands",
    "caller",
    "status",
    "usage",
    "log",
}
FOR_OPERATORS = {
    "preview",
    "rebalance",
    "pause",
    "resume",
    "drain",
    "undrain",
    "remove",
    "cancel-step",
}
FOR_THE_CLUSTER = {"status", "usage", "log", *FOR_OPERATORS}


@pytest.fixture
def target(admin, name):
    """Arguments that suit every call."""
    admin.create(name).submit("ana", 5, match_id="m")
    return {
        "name": name,
        "player": "ana",
        "match_id": "m",
        "reason": "a test",
        "window": "all",
        "period": "all",
        "node": "absent",
        "step": 9,
        "rollback": "absent",
    }


def refused(console, token, target, status):
    return {call for call in CALLS if console.call(call, token, **target)[0] == status}


def test_every_call_needs_the_user_s_own_token(console, target, admin, token_for):
    revoked = token_for("admin")
    assert console.call("top", revoked.secret, **target)[0] == 200
    admin.cluster().revoke_token(revoked.name)
    for token in ("", new_secret(), revoked.secret):
        assert refused(console, token, target, 401) == set(CALLS)


def test_a_token_may_do_here_what_it_may_do_anywhere(console, target, admin, token_for):
    admin.leaderboard(target["name"]).update(rules={"big": "hold score > 99"})
    for role in ("read", "submit"):
        assert refused(console, token_for(role).secret, target, 403) == set(CALLS) - FOR_READERS
    elsewhere = token_for("admin", "another").secret
    assert refused(console, elsewhere, target, 403) == set(CALLS) - {
        "leaderboards",
        "caller",
        "waiting",
    }
    assert console.call("leaderboards", elsewhere) == (200, [])
    assert admin.leaderboard(target["name"]).board().count() == 1
    assert (
        refused(console, token_for("admin", target["name"]).secret, target, 403) == FOR_THE_CLUSTER
    )
    assert refused(console, token_for("moderate").secret, target, 403) == {
        *FOR_OPERATORS,
        "cancel-rollback",
    }


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": None},
        {"Origin": "null"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Origin": "http://other.example", "Sec-Fetch-Dest": "document"},
        {"Host": "other.example", "Origin": "http://other.example"},
        {"Host": "127.0.0.1.other.example:80", "Origin": "http://127.0.0.1.other.example:80"},
        {"Host": "", "Origin": "http://"},
    ],
    ids=str,
)
def test_a_call_from_another_site_changes_nothing(console, root_token, admin, target, headers):
    assert console.call("ban", root_token, headers=headers, **target)[0] == 403
    assert admin.leaderboard(target["name"]).board().count() == 1


@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [
        ("/", {}, 200),
        ("/", {"Host": "localhost:9"}, 200),
        ("/", {"Host": "[::1]"}, 200),
        ("/", {"Host": "other.example"}, 403),
        ("/", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 200),
        ("/", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "iframe"}, 403),
        ("/main.js", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"}, 403),
        ("/api/ban", {}, 405),
        ("/../server.py", {}, 404),
        ("/..%2Fserver.py", {}, 404),
    ],
    ids=str,
)
def test_every_answer_to_a_get_carries_the_policy(console, path, headers, status):
    response = console.request("GET", path, headers=headers)
    policy = response.headers["Content-Security-Policy"]
    assert response.status == status
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy


@pytest.mark.parametrize(
    ("call", "changes", "status", "cause"),
    [
        ("top", {"body": "{"}, 400, "JSON object"),
        ("top", {"body": "[" * 10_000}, 400, "JSON object"),
        ("top", {"body": b"\xff"}, 400, "JSON object"),
        ("top", {"body": " " * 20_000}, 413, "16384"),
        ("top", {"headers": {"Content-Type": "text/plain"}}, 400, "application/json"),
        ("top", {"headers": {"Authorization": "Bearer a b"}}, 400, "a token is"),
        ("top", {"n": 5}, 400, "unknown field `n`"),
        ("top", {"size": 101}, 400, "size"),
        ("top", {"start": "5"}, 400, "got `str` - at `$.start`"),
        ("top", {"start": 10**30}, 400, "start"),
        ("top", {"scope": {"region": []}}, 400, "$.scope"),
        ("top", {"window": "\ud800"}, 400, "window"),
        ("top", {"name": "absent"}, 404, "absent"),
        ("history", {"after": "?"}, 400, "is not a"),
        ("ban", {"reason": " "}, 400, "give a reason"),
        ("retract", {"reason": ""}, 400, "give a reason"),
        ("retract", {"match_id": "absent"}, 404, "absent"),
        ("erase", {}, 404, "no such call"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_wrong_call_is_told_why(console, root_token, target, call, changes, status, cause):
    got, answer = console.call(call, root_token, **target | changes)
    assert (got, cause in answer["error"]) == (status, True), answer


def test_a_malformed_header_is_refused_and_not_logged(console, root_token):
    """The fixture checks the log when the console ends."""
    with socket.create_connection(console.authority.split(":")) as connection:
        connection.sendall(f"GET / HTTP/1.1\r\nAuthorization: {root_token}\x01\r\n\r\n".encode())
        assert b" 400 " in connection.recv(100)


@pytest.mark.parametrize("order", ["high", "low"])
@pytest.mark.parametrize("reach", [0, 3, 50, 2**63 - 1])
def test_each_bar_counts_the_scores_between_its_ends(
    console, root_token, admin, name, order, reach
):
    chance = random.Random(reach)
    steps = [-reach, reach, *(chance.randint(-reach, reach) for _ in range(300))]
    scores = [Decimal(each) / 100 for each in steps]
    arena = admin.create(name, order=order, decimals=2)
    arena.submit_many(Submit(f"p{index}", score) for index, score in enumerate(scores))
    _, (band,) = console.call("bands", root_token, name=name)
    bars = [(Decimal(bar["low"]), Decimal(bar["high"]), bar["entries"]) for bar in band["bars"]]
    assert (bars[0][0], bars[-1][1]) == (min(scores), max(scores))
    assert sum(entries for *_, entries in bars) == len(scores)
    assert bars == [(low, high, sum(low <= s <= high for s in scores)) for low, high, _ in bars]


def test_bars_of_floats_reach_from_the_least_to_the_greatest(console, root_token, admin, name):
    scores = [-1.7e308, -0.1, 0.0, 5e-324, 0.3, 1e19, 1.7e308]
    arena = admin.create(name, decimals="float")
    arena.submit_many(Submit(f"p{index}", score) for index, score in enumerate(scores))
    _, (band,) = console.call("bands", root_token, name=name)
    bars = [(float(bar["low"]), float(bar["high"]), bar["entries"]) for bar in band["bars"]]
    assert (bars[0][0], bars[-1][1]) == (scores[0], scores[-1])
    assert bars == [(low, high, sum(low <= s <= high for s in scores)) for low, high, _ in bars]
    _, history = console.call("history", root_token, name=name, player="p4")
    assert history["events"][0]["score"] == "0.3"


@pytest.mark.parametrize("call", ["held", "history"])
def test_long_lists_come_whole_in_pages(console, root_token, admin, name, call):
    matches = [f"m{number:02}" for number in range(2 * LISTED_EVENTS)]
    arena = admin.create(name, rules={"big": "hold score > 0"})
    arena.submit_many(Submit("ana", 5, match_id=match) for match in matches)
    _, first = console.call(call, root_token, name=name, player="ana")
    _, last = console.call(call, root_token, name=name, player="ana", after=first["next"])
    assert sorted(event["match_id"] for event in first["events"] + last["events"]) == matches
    assert last["next"] is None


def test_clients_are_shared_bounded_and_forgotten(guarded_node, token_for, monkeypatch):
    monkeypatch.setattr(clients, "MOST_CLIENTS", 2)
    monkeypatch.setattr(clients, "IDLE_SECONDS", 0.01)
    first, second, third = (token_for("read").secret for _ in range(3))

    async def run():
        kept = clients.Clients(
            lambda token, _: rankband.aio.connect(guarded_node.address, token=token),
            needs_tokens=False,
        )

        async def use(token):
            async with kept.using(token) as client:
                await client.leaderboards()
                return client

        (one,) = set(await asyncio.gather(use(first), use(first)))
        two = await use(second)
        with pytest.raises(rankband.Unauthenticated):
            await use(new_secret())
        assert await use(first) is one
        await use(third)
        assert await use(first) is one
        with pytest.raises(rankband.Unavailable, match="closed"):
            await two.leaderboards()
        forgetting = asyncio.create_task(kept.forget_idle())
        with pytest.raises(rankband.Unavailable, match="closed"):  # noqa: PT012
            while True:
                await one.leaderboards()
        forgetting.cancel()
        await kept.close()

    asyncio.run(run())


def test_beyond_loopback_it_needs_tls_or_insecure():
    """Nothing is bound here."""
    for listen in ("0.0.0.0:7480", "[::]:7480", "192.0.2.1:7480", "console.example:7480"):
        with pytest.raises(InvalidArgument, match="needs TLS"):
            Guard.of(listen, [], tls=False, insecure=False)
        assert Guard.of(listen, [], tls=True, insecure=False).exposed
        assert Guard.of(listen, [], tls=False, insecure=True).exposed
    assert Guard.of("0.0.0.0:1", ["A.example"], tls=True, insecure=False).hosts == {"a.example"}
    assert not Guard.of("[::1]:1", ["localhost"], tls=False, insecure=False).exposed
    with pytest.raises(InvalidArgument, match="without a port"):
        Guard.of("[::1]:1", ["a.example:80"], tls=False, insecure=False)


def test_a_port_in_use_is_one_line(console):
    line = Command().failure("console", f"--listen={console.authority}")
    assert line == f"rankband: cannot listen on {console.authority}: address already in use"


def test_it_serves_https_under_a_name_and_calls_nodes_with_tls(tmp_path):
    files = Files(tmp_path / "certs")
    flags = [*files.tls_flags[:2], f"--ca={files.ca}", "--host=console.example"]
    named = {"Host": "console.example", "Origin": "https://console.example"}
    tls = ssl.create_default_context(cafile=files.ca)
    with (
        NodeProcess(tmp_path / "data", options=files.flags).wait_ready() as node,
        running_console(node.address, *flags, tls=tls) as console,
    ):
        assert console.call("leaderboards", files.root, headers=named) == (200, [])
        assert console.call("leaderboards", headers=named)[0] == 401


def test_it_opens_a_cluster_without_tokens_to_others_only_if_insecure(node):
    with running_console(node.address, "--host=console.example") as console:
        for token in ("", "any"):
            status, answer = console.call("leaderboards", token)
            assert (status, "asks for no tokens" in answer["error"]) == (403, True)
    log = "rankband: --insecure: serving beyond loopback without asking for TLS or tokens\n"
    with running_console(node.address, "--host=console.example", "--insecure", log=log) as console:
        assert console.call("leaderboards")[0] == 200
