"""A bucket that keeps versions, on a real S3 server."""

import io

import botocore.session
import pyarrow.parquet as pq
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError

import rankband
from rankband_node.archives.store import ArchiveStore, ArchiveUnavailable
from rankband_ops.local.cluster import temporary_node
from tests.node.archives.test_real_parts import s3  # noqa: F401
from tests.ops.cli.running import wait_until

BUCKET = {"Bucket": "games"}


@pytest.fixture
def api(s3):  # noqa: F811
    """It goes by the variables that `s3` sets: the keys, the region and a loopback endpoint."""
    config = Config(retries={"mode": "standard", "total_max_attempts": 10}, proxies={})
    return botocore.session.get_session().create_client("s3", "us-east-1", config=config)


def keep_versions(api):
    api.put_bucket_versioning(**BUCKET, VersioningConfiguration={"Status": "Enabled"})


def versions(api, part=""):
    found = api.list_object_versions(**BUCKET).get("Versions", [])
    return [each for each in found if part in each["Key"] and each["Size"]]


def players_in(api):
    files = (
        api.get_object(**BUCKET, Key=each["Key"], VersionId=each["VersionId"])["Body"].read()
        for each in versions(api, "ranks")
    )
    return {p for file in files for p in pq.read_table(io.BytesIO(file))["player"].to_pylist()}


def archived(client, name):
    leaderboard = client.create(name, windows=["season"], grace="0s")
    leaderboard.submit_many(rankband.Submit(player, 1) for player in ("ana", "eve"))
    leaderboard.end_season(1)
    wait_until(lambda: leaderboard.board(period=1).period().archived)
    return leaderboard


def test_erasure_retain_and_delete_leave_no_version(api):
    api.create_bucket(**BUCKET)
    keep_versions(api)
    with (
        temporary_node(["--archive=s3://games/a"]) as node,
        rankband.connect(node.address) as client,
    ):
        arena, cup = archived(client, "arena"), archived(client, "cup")
        # As release 0.1.0 left a deleted leaderboard, and a file that is not the cluster's.
        (ranks,) = versions(api, "-cup/season/1/ranks")
        left = ranks["Key"].replace("2-cup", "9-old")
        api.copy_object(**BUCKET, Key=left, CopySource={**BUCKET, "Key": ranks["Key"]})
        api.put_object(**BUCKET, Key="a/notes", Body=b"theirs")
        for key in (left, "a/notes"):
            api.delete_object(**BUCKET, Key=key)

        client.erase("eve", wait=True)
        assert players_in(api) == {"ana"}
        assert arena.board(period=1).rank("ana").rank == 1
        client.delete(cup.name)
        wait_until(lambda: not versions(api, "-cup/"))

        # A shorter `retain` destroys only after a day, so this does what it then would.
        cluster = ranks["Key"].split("/")[1]
        ArchiveStore("s3://games/a").remove(f"{cluster}/1-arena/season/1")
        assert versions(api, "-arena/") == []
        assert len(versions(api, "a/notes")) == 1


def test_a_locked_version_fails_the_erasure_by_name_until_it_is_free(api):
    api.create_bucket(**BUCKET, ObjectLockEnabledForBucket=True)
    with (
        temporary_node(["--archive=s3://games/a"]) as node,
        rankband.connect(node.address) as client,
    ):
        archived(client, "arena")
        (ranks,) = versions(api, "ranks")
        locked = {**BUCKET, "Key": ranks["Key"], "VersionId": ranks["VersionId"]}
        api.put_object_legal_hold(**locked, LegalHold={"Status": "ON"})
        with pytest.raises(rankband.Unavailable):
            client.erase("eve", wait=True, timeout=1)
        wait_until(lambda: "old versions" in str(client.cluster().status()["problems"]))
        assert client.cluster().status()["erasures"]
        api.put_object_legal_hold(**locked, LegalHold={"Status": "OFF"})
        wait_until(lambda: not client.cluster().status()["erasures"])
        assert players_in(api) == {"ana"}


def test_only_a_bucket_with_versions_needs_the_right_to_list_them(api):
    def deny(**_):
        raise ClientError({"Error": {"Code": "AccessDenied"}}, "ListObjectVersions")

    api.create_bucket(**BUCKET)
    store = ArchiveStore("s3://games/a")
    store.remove("nothing")
    # MinIO's root user may do anything, and other users take its own tool to make.
    store._versions._client.meta.events.register("before-call.s3.ListObjectVersions", deny)
    for name in ("one/file", "two/file"):
        store.put(name, b"eve")
    store.remove("one")
    assert store.names("") == ["two"]
    keep_versions(api)
    with pytest.raises(ArchiveUnavailable, match=r"games/a/two: .*s3:ListBucketVersions"):
        store.remove("two")
    assert store.names("two") == ["file"]
