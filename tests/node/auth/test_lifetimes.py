"""Tokens that expire, are replaced in their file, or have a rate; and their share of the load."""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import grpc
import pytest

import rankband
from rankband import Submit
from rankband.model.times import to_us
from rankband.transport import grpc_network
from rankband_ops.local.cluster import temporary_node
from rankband_ops.testing.clock import FileClock
from rankband_protos.v1 import leaderboard_pb2 as pb
from tests.node.auth.files import Files
from tests.ops.cli.running import InlineCommand, wait_until

START = datetime(2030, 1, 7, tzinfo=UTC)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A node with tokens, whose clock the tests move."""
    files = Files(folder := tmp_path_factory.mktemp("lifetimes"))
    files.clock = FileClock(folder / "clock")
    files.clock.set(to_us(START))
    with (
        temporary_node([*files.flags, f"--clock-file={folder / 'clock'}"]) as node,
        files.connect(node.address) as root,
    ):
        files.address, files.cluster, files.arena = (
            node.address,
            root.cluster(),
            root.create("arena"),
        )
        files.command = InlineCommand(
            RANKBAND_ADDRESS=node.address, RANKBAND_CA=files.ca, RANKBAND_TOKEN=files.root
        )
        yield files


def rpc(channel, name, request, streams=False):
    make = channel.unary_stream if streams else channel.unary_unary
    return make(f"/rankband.v1.LeaderboardService/{name}")(request.SerializeToString(), timeout=60)


def test_a_token_expires_with_its_streams(site):
    secret = site.command.text("tokens", "create", "brief", "--role=read", "--expires=90d").strip()
    (info,) = [each for each in site.cluster.tokens() if each.name == "brief"]
    assert info.expires == info.created + timedelta(days=90)
    with (
        site.connect(site.address, secret) as client,
        site.channel(site.address, secret) as channel,
    ):
        watch = rpc(channel, "WatchTop", pb.WatchTopRequest(board={"leaderboard": "arena"}), True)
        next(watch)
        site.clock.set(to_us(info.expires) - 1)
        assert client.leaderboard("arena").board().count() >= 0
        site.clock.set(to_us(info.expires))
        with pytest.raises(grpc.RpcError, match="'brief' expired at 2030-04-07"):
            list(watch)
        with pytest.raises(rankband.Unauthenticated, match="expired"):  # noqa: PT012
            while True:
                client.leaderboard("arena").board().count()


@pytest.mark.parametrize("flag", ["--expires=0s", "--expires=90", "--expires=9999d", "--rate=0"])
def test_a_wrong_lifetime_or_rate_makes_no_token(site, flag):
    assert flag[2:6] in site.command.failure("tokens", "create", "wrong", "--role=read", flag)
    assert "wrong" not in [each.name for each in site.cluster.tokens()]


def calls_of(site, name):
    found = site.cluster.usage("token")
    return sum(each["calls"] * found["seconds"] for each in found["groups"] if each["name"] == name)


def test_a_client_goes_on_with_the_token_that_its_file_holds_now(site, tmp_path, monkeypatch):
    file = tmp_path / "game.token"
    first, second, third = (site.cluster.create_token(f"game-{n}", "submit") for n in range(3))
    file.write_text(first.secret)
    with rankband.connect(site.address, tls=site.ca, token_file=file) as client:
        arena = client.leaderboard("arena")
        arena.submit("ana", 1)
        file.write_text(second.secret)
        site.cluster.revoke_token(first.name)
        wait_until(lambda: arena.submit("ana", 2) and calls_of(site, second.name))

        monkeypatch.setattr(grpc_network, "_RENEW_SECONDS", 0)
        file.write_text("")  # Half written.
        arena.submit("ana", 3)
        file.write_text(third.secret)
        arena.submit("ana", 4)
        assert calls_of(site, third.name)
        site.cluster.revoke_token(third.name)
        with pytest.raises(rankband.Unauthenticated):  # noqa: PT012
            while True:
                arena.submit("ana", 5)


def test_a_token_over_its_rate_is_refused_at_both_doors_and_holds_up_no_other(site):
    token = site.cluster.create_token("bot", "submit", rate=1)
    board = pb.Board(leaderboard="arena")
    with (
        site.connect(site.address, token.secret) as bot,
        site.channel(site.address, token.secret) as channel,
    ):
        arena = bot.leaderboard("arena")
        assert not any(r.error for r in arena.submit_many([Submit("bot", 0)] * 100))
        with pytest.raises(rankband.Unavailable, match="'bot' is over its rate of 1 row"):
            arena.board().top(timeout=1)
        with pytest.raises(grpc.RpcError) as raised:
            rpc(channel, "Top", pb.TopRequest(board=board))
        assert raised.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
        assert site.arena.board().rank("bot")
        (group,) = [g for g in site.command.json("usage", "--by=token") if g["name"] == "bot"]
        assert group["errors"] > 0
        assert (
            site.command.text("tokens", "limit", "bot", "none")
            == "bot may ask for any number of rows\n"
        )
        assert arena.board().top()
        assert rpc(channel, "Top", pb.TopRequest(board=board))
        with pytest.raises(rankband.PermissionDenied):
            bot.cluster().usage("token")


def test_public_calls_and_the_pages_of_a_scan_count_under_their_token(site):
    site.arena.submit_many(Submit(f"p{n}", n) for n in range(30))
    token, board = site.cluster.create_token("web", "read"), pb.Board(leaderboard="arena")
    with site.channel(site.address, token.secret) as channel:
        rpc(channel, "Top", pb.TopRequest(board=board, size=7))
        pages = len(list(rpc(channel, "Scan", pb.ScanRequest(board=board, size=10), True)))
    found = site.cluster.usage("token", leaderboard="arena")
    (group,) = [each for each in found["groups"] if each["name"] == "web"]
    assert round(group["rows"] * found["seconds"]) == 7 + 10 * pages
    assert "web" in site.command.text("usage", "--by=token", "--leaderboard=arena", "--last=10m")


def test_the_commands_of_the_page_on_usage_run(site):
    page = (Path(__file__).parents[3] / "docs/operating/usage.md").read_text()
    site.cluster.create_token("website", "read")
    site.arena.board().top()
    examples = re.findall(r"^(?:\$ )?rankband (.*)\n(?=(?:([A-Z].*))?)", page, re.MULTILINE)
    assert len(examples) == 4
    for line, heading in examples:
        printed = site.command.text(*line.split()).split()
        assert printed[: len(heading.split())] == heading.split()
