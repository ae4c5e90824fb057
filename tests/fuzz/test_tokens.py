"""Strings that callers store and hand back: spoiled as text, and spoiled under a good checksum."""

import asyncio
from random import Random

import pytest

import rankband
from rankband import Submit
from rankband.model import cursors
from rankband.reads import across_boards, pages
from rankband_node.moderation import service
from tests.fuzz.mutations import VALUES, check_clear, seeded, spoil_bytes
from tests.support.timed_scene import scene

EXAMPLES = 40


async def drained(stream):
    return [each async for each in stream]


async def uses(scene, arena):
    """For each string: its kind if it is sealed, a good one, and a call that takes it."""
    live, archived = arena.board(), arena.board("daily", periods_ago=1)
    cut, client = (await live.top()).cut, scene.client
    cursor = (await drained(client.events(follow=False)))[0].cursor
    found = [
        ("cut", cut, lambda t: live.top(min_cut=t)),
        ("cut", cut, lambda t: live.rank("p1", min_cut=t)),
        ("cut", cursor, lambda t: drained(client.events(after=t, follow=False))),
        (service._EVENT_ID, (await arena.held())[0].id, lambda t: arena.held(after=t)),
        (
            service._EVENT_ID,
            (await arena.history("p1"))[0].id,
            lambda t: arena.history("p1", before=t),
        ),
        (across_boards._TOKEN, (await arena.boards(size=1)).next, lambda t: arena.boards(after=t)),
        (
            None,
            (await drained(arena.finals(follow=False)))[0].id,
            lambda t: drained(arena.finals(after=t, follow=False)),
        ),
        (None, (await archived.period()).id, lambda t: arena.periods("daily", before=t)),
        (None, "0123456789ab", arena.undo_rollback),
    ]
    for board in (live, archived):
        token = (await board.page(size=2, min_score=1, max_score=7)).next
        found.append((pages._TOKEN, token, lambda t, b=board: b.page(after=t, ties="shared")))
        found.append((pages._TOKEN, token, lambda t, b=board: b.page(before=t, with_data=True)))
    return found


def spoiled(random, kind, good):
    if (way := random.random()) < 0.15:
        return random.choice(VALUES)
    if kind and way < 0.85:
        return cursors.seal(kind, spoil_bytes(random, cursors.unseal(kind, good)))
    return spoil_bytes(random, good.encode()).decode(errors="surrogateescape")


@seeded
def test_a_spoiled_token_gets_a_clear_error_or_entries_of_its_own_board(seed):
    @scene(seed=seed, kept_log_bytes=10**7)
    async def run(scene):
        options = {"windows": ["all", "daily"], "scopes": ["team"]}
        arena = await scene.client.create("arena", rules={"high": "hold score > 99"}, **options)
        await arena.submit_many(Submit(f"p{n}", n, scope={"team": f"t{n % 3}"}) for n in range(9))
        await scene.advance(days=1)
        await arena.submit("held", 100)
        await (await scene.client.create("other")).submit("stranger", 5)
        random, everyone = Random(seed), {(f"p{n}", n, 9 - n) for n in range(9)}
        for kind, good, use in await uses(scene, arena):
            for token in (spoiled(random, kind, good) for _ in range(EXAMPLES)):
                try:
                    async with asyncio.timeout(30):
                        answer = await use(token)
                except rankband.Error as error:
                    check_clear(error)
                    continue
                if isinstance(answer, rankband.Page):
                    assert {(e.player, e.score, e.rank) for e in answer} <= everyone, token
        await arena.submit("last", 50)
        standing = await arena.board().rank("p8")
        assert (standing.rank, standing.exact) == (2, True)

    run()


@seeded
def test_a_spoiled_seal_is_refused_or_holds_what_it_did(seed):
    random = Random(seed)
    for _ in range(1_000):
        good = cursors.seal("cut", payload := random.randbytes(random.randrange(40)))
        try:
            assert cursors.unseal("cut", spoiled(random, None, good)) == payload
        except rankband.InvalidArgument as error:
            check_clear(error)
        with pytest.raises(rankband.InvalidArgument, match="is not a page token"):
            cursors.unseal("page token", good)
