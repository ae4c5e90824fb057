"""The clients in threads, beside event loops, across a fork, and with no node to talk to."""

import asyncio
import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest

import rankband
from rankband_ops.local.processes import NodeProcess, free_ports


def run_program(program, *arguments):
    command = [sys.executable, "-c", textwrap.dedent(program), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    return done.returncode, done.stdout, done.stderr


def test_threads_share_one_client(client, name):
    arena = client.create(name, keep="sum")

    def play(thread):
        for turn in range(1, 51):
            arena.submit(f"p{thread}", 1)
            assert arena.board().rank(f"p{thread}").score == turn

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(play, range(8)))
    assert [entry.score for entry in arena.board().top()] == [50] * 8


def test_tasks_that_share_a_top_see_their_own_writes_on_pages_of_their_own(node, client, name):
    client.create(name, keep="sum", tiers={"gold": "top 1"})

    async def play(arena, player):
        for turn in range(1, 6):
            await arena.submit(player, 1)
            page = await arena.board().top(50)
            assert {entry.player: entry.score for entry in page}[player] == turn
            assert [entry.tier for entry in page] == ["gold", *[None] * (len(page) - 1)]
            for entry in page:
                entry.score = entry.tier = "spoilt"

    async def main():
        async with rankband.aio.connect(node.address) as shared:
            await asyncio.gather(*(play(shared.leaderboard(name), f"p{n}") for n in range(40)))

    asyncio.run(main())


def test_both_clients_run_side_by_side_and_log_nothing(node, name):
    program = """
        import asyncio, sys, rankband

        address, name = sys.argv[1:]
        blocking = rankband.connect(address).create(name, keep="sum")

        async def main():
            async with rankband.aio.connect(address) as client:
                others = asyncio.to_thread(lambda: [blocking.submit("ana", 1) for _ in range(300)])
                others = asyncio.ensure_future(others)
                for _ in range(300):
                    await client.leaderboard(name).submit("ana", 1)
                await others

        asyncio.run(main())
        asyncio.run(main())
        print(blocking.board().rank("ana").score)
    """
    assert run_program(program, node.address, name) == (0, "1200\n", "")


def test_a_client_made_before_a_fork_works_in_each_child(node, client, name):
    arena = client.create(name, keep="sum")
    program = """
        import os, sys, rankband

        arena = rankband.connect(sys.argv[1]).leaderboard(sys.argv[2])
        for _ in range(3):
            if not os.fork():
                arena.submit("ana", 1)
                os._exit(0)
            assert os.wait()[1] == 0
        arena.submit("ana", 1)
    """
    assert run_program(program, node.address, name) == (0, "", "")
    assert arena.board().rank("ana").score == 4


def test_with_no_node_a_call_names_the_address_and_a_submit_is_unknown():
    address = f"127.0.0.1:{free_ports(1)[0]}"
    with rankband.connect(address) as client:
        with pytest.raises(rankband.Unavailable, match=f"cannot reach {address}.*refused"):
            client.leaderboards(timeout=1)
        (receipt,) = client.leaderboard("a").submit_many([rankband.Submit("a", 1)], timeout=0.1)
    assert (receipt.status, type(receipt.error)) == ("unknown", rankband.Unavailable)


def test_a_client_goes_round_a_frozen_node(node, tmp_path, name):
    with NodeProcess(tmp_path / "frozen").wait_ready() as frozen:
        frozen.process.send_signal(signal.SIGSTOP)
        with rankband.connect([frozen.address, node.address]) as client:
            assert client.create(name, timeout=60).submit("ana", 1).status == "applied"


def test_a_closed_client_says_so(node):
    async def scenario():
        async with rankband.aio.connect(node.address) as client:
            await client.leaderboards()
        await client.leaderboards()

    with pytest.raises(rankband.Unavailable, match="closed"):
        asyncio.run(scenario())


@pytest.mark.parametrize("address", ["", "localhost", "host:port", "http://host:1", [], 7400])
def test_a_malformed_address_is_refused_at_once(address):
    with pytest.raises(rankband.InvalidArgument, match="address"):
        rankband.connect(address)
