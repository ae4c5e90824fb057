"""Names and scope values stay text: none chooses where a file goes."""

import re
from random import Random

import rankband
from tests.fuzz.mutations import seeded
from tests.support.timed_scene import rows, scene

ODD = [
    "../x",
    "..",
    ".",
    "a/b",
    "a_b",
    "/x",
    "a\\b",
    "CON",
    "con",
    "x" * 128,
    "é" * 64,
    "-r",
    "%2e",
]
LETTERS = "./\\:*?<>|\"'%~$ -_aA0é\u202e\uff0f\U0001f3c6"
# The cluster, the leaderboard, a window and its period or a dump and its window, and a file.
ARCHIVED = re.compile(
    r"[0-9a-f]{16}/[0-9]+-[\w-]{1,40}/"
    r"((daily|cron-2)/[0-9][\w+-]{1,30}|dumps/[0-9TZ]{16}(/daily|/cron-2)?)/[a-z][\w.-]{1,40}",
    re.ASCII,
)


@seeded
def test_odd_names_and_scope_values_are_archived_in_plain_folders_and_read_back(seed):
    @scene(nodes=1, partitions=1, seed=seed, head_keys=512, run_file_bytes=10**6)
    async def run(scene):
        random, everything = (
            Random(seed),
            {"windows": ["daily", "0 */24 * * *"], "dump_every": "1d"},
        )
        made_up = ("".join(random.choices(LETTERS, k=random.randint(1, 32))) for _ in range(3))
        texts = list(dict.fromkeys([*ODD, *made_up]))
        values = {name: [name] for name in texts} | {texts[0]: texts}
        for name in texts:
            options = everything if name == texts[0] else {"windows": ["daily"]}
            arena = await scene.client.create(name, scopes=["../k"], **options)
            await arena.submit_many(
                rankband.Submit(name, 1, scope={"../k": v}) for v in values[name]
            )
        await scene.advance(days=1)

        for name, value in ((text, each) for text in texts for each in values[text]):
            board = scene.client.leaderboard(name).board(scope={"../k": value}, periods_ago=1)
            assert (await board.period()).archived
            assert await rows(board) == [(name, 1)]
        files = [p.relative_to(scene.archive) for p in scene.archive.rglob("*") if p.is_file()]
        assert [path for path in files if not ARCHIVED.fullmatch(str(path))] == []
        assert len({path.parts[1].lower() for path in files}) == len(texts)
        own = r"/data/(identity|clock|(partitions|bands)/[0-9]+/[a-z0-9-]+(\.wal|\.run|\.tmp)?)"
        assert [
            p for p in scene.cluster.machines[0].disk.files() if not re.fullmatch(own, str(p))
        ] == []

        await scene.client.delete("..")
        await scene.advance(seconds=1)
        assert await rows(scene.client.leaderboard("../x").board(periods_ago=1)) == [("../x", 1)]

    run()
