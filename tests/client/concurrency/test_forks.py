"""A process that has made calls forks, as under `gunicorn --preload` or `multiprocessing`."""

import textwrap

from tests.client.test_sharing import run_program

PRELUDE = """
    import asyncio, gc, multiprocessing, os, sys, threading, rankband

    address, name = sys.argv[1:]

    def fork(work):
        if not (child := os.fork()):
            work()
            sys.exit()
        return child

    def wait(*children):
        assert [os.waitpid(child, 0)[1] for child in children] == [0] * len(children)
"""


def run(program, node, name):
    return run_program(textwrap.dedent(PRELUDE) + textwrap.dedent(program), node.address, name)


def test_old_and_new_clients_work_in_children_and_every_submit_counts(node, client, name):
    arena = client.create(name, keep="sum")
    program = """
        arena = rankband.connect(address).leaderboard(name)

        def work():
            arena.submit("ana", 1)
            rankband.connect(address).leaderboard(name).submit("ana", 1)

        arena.submit("ana", 1)
        gc.freeze()
        wait(fork(work), fork(work), fork(lambda: (work(), wait(fork(work)))))
        arena.submit("ana", 1)
        print(os.environ.get("GRPC_ENABLE_FORK_SUPPORT"))
    """
    assert run(program, node, name) == (0, "None\n", "")
    assert arena.board().rank("ana").score == 10


def test_a_pool_forks_while_other_threads_are_in_the_middle_of_calls(node, client, name):
    arena = client.create(name, keep="sum", windows=["all", "season"])
    program = """
        arena, done, sent = rankband.connect(address).leaderboard(name), threading.Event(), []

        def play(player):
            status = arena.submit(player, 1).status
            arena.board().top(max_age=0.001)
            return status

        def keep_playing():
            while not done.is_set():
                sent.append(play("parent"))

        play("ana")
        threading.Thread(target=lambda: next(arena.finals()), daemon=True).start()
        threads = [threading.Thread(target=keep_playing) for _ in range(4)]
        for thread in threads:
            thread.start()
        try:
            with multiprocessing.get_context("fork").Pool(3) as pool:
                assert pool.map(play, ["ana"] * 30, 1) == ["applied"] * 30
        finally:
            done.set()
        for thread in threads:
            thread.join()
        assert set(sent) <= {"applied"}
        print(len(sent))
    """
    status, sent, errors = run(program, node, name)
    assert (status, errors) == (0, "")
    assert {e.player: e.score for e in arena.board().top()} == {"ana": 31, "parent": int(sent)}


def test_an_asyncio_client_whose_loop_has_ended_works_in_a_child(node, client, name):
    arena = client.create(name, keep="sum")
    program = """
        arena = rankband.aio.connect(address).leaderboard(name)

        async def work():
            await arena.submit("ana", 1)

        asyncio.run(work())
        wait(fork(lambda: asyncio.run(work())), fork(lambda: asyncio.run(work())))
        asyncio.run(work())
    """
    assert run(program, node, name) == (0, "", "")
    assert arena.board().rank("ana").score == 4


def test_children_of_a_connected_event_loop_name_the_fork_and_none_aborts(node, client, name):
    arena = client.create(name, keep="sum")
    program = """
        from concurrent.futures import ProcessPoolExecutor

        def work():
            try:
                rankband.connect(address).leaderboard(name).submit("ana", 1, timeout=200)
            except rankband.Error as error:
                return str(error)

        async def in_child():
            with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
                return await asyncio.wrap_future(pool.submit(work))

        async def main():
            async with rankband.aio.connect(address) as client:
                for _ in range(5):
                    await client.leaderboard(name).submit("ana", 1)
                    print(await in_child())
            assert await in_child() is None

        asyncio.run(main())
    """
    status, printed, errors = run(program, node, name)
    assert (status, errors) == (0, "")
    (message,) = set(printed.splitlines())
    assert "fork() at which an asyncio client was connected" in message
    assert "'spawn'" in message
    assert arena.board().rank("ana").score == 6
