"""A backup that is not as it was written is refused before the cluster changes."""

import hashlib
import json

import pytest

import rankband
from rankband_ops.backups.folder import BackupFolder
from tests.ops.backups.simulated import SIZES, new_cluster, place, restore, save
from tests.support.timed_scene import fill, scene


async def saved(s):
    await fill(await s.client.create("arena", windows=["all", "daily"]), 3)
    await s.advance(days=1)
    return await save(s)


async def refusal(s, target):
    before = target.cluster.etcd.read("").items
    with pytest.raises(rankband.Error) as raised:
        await restore(target, place(s))
    assert target.cluster.etcd.read("").items == before
    assert not any(path.is_file() for path in target.archive.glob("[!.]*/**/*"))
    return str(raised.value)


@scene(nodes=1, **SIZES)
async def test_every_file_that_is_changed_cut_or_missing_is_named(s):
    contents = await saved(s)
    files = [path for path in place(s).rglob("*") if path.is_file()]
    assert len(files) == len(contents.files) + 2 > 8
    async with new_cluster(s) as target:
        for path in files:
            data = path.read_bytes()
            middle = len(data) // 2
            for damaged in (data[:middle], data.replace(data[1:4], b"???", 1), b"", data + b"\0"):
                path.write_bytes(damaged)
                assert f"{path} is damaged" in await refusal(s, target)
            path.unlink()
            assert path.name in await refusal(s, target)
            path.write_bytes(data)
        await restore(target, place(s))


@scene(nodes=1, **SIZES)
async def test_contents_that_this_release_did_not_write_are_refused(s):
    contents = await saved(s)
    manifest, listing = place(s) / "manifest.json", place(s) / contents.id / "contents.json"
    good, sealed = json.loads(listing.read_text()), json.loads(manifest.read_text())
    (definition,), file = good["definitions"], good["files"][0]
    async with new_cluster(s) as target:
        manifest.write_text(json.dumps({"format": 3, "all else": "is new"}))
        assert "has format 3; this release reads up to 2" in await refusal(s, target)
        for change, why in [
            ({"files": [file | {"name": "archives/../../x/manifest.json"}]}, "is not the name"),
            ({"files": [file | {"name": "ledger/0/medals-00000.parquet"}]}, "no table 'medals'"),
            ({"definitions": [definition | {"medals": 3}]}, "unknown option 'medals'"),
            ({"next_id": "2"}, "next_id"),
            ({"time_us": None}, "time_us"),
        ]:
            listing.write_text(json.dumps(good | change))
            sha256 = hashlib.sha256(listing.read_bytes()).hexdigest()
            manifest.write_text(json.dumps(sealed | {"sha256": sha256}))
            assert why in await refusal(s, target)


@pytest.mark.parametrize(
    ("name", "holds", "is_no_backup"),
    [("notes", "other files", "there is no backup"), ("0" * 16, "an unfinished", "is incomplete")],
)
def test_a_place_with_something_else_is_neither_written_nor_read(
    tmp_path, name, holds, is_no_backup
):
    (tmp_path / name).mkdir()
    with pytest.raises(rankband.Conflict, match=f"is not empty: it holds {holds}"):
        BackupFolder(str(tmp_path)).check_empty()
    with pytest.raises(rankband.Error, match=is_no_backup):
        BackupFolder(str(tmp_path)).contents()


def test_a_file_is_no_place_for_a_backup(tmp_path):
    (path := tmp_path / "monday.tar").touch()
    with pytest.raises(rankband.InvalidArgument, match="is a file, but a backup is a folder"):
        BackupFolder(str(path))
