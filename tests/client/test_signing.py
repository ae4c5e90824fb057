"""The test vectors of docs/guides/signing.md, and what a signature protects."""

import hmac
import json
import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from rankband import InvalidArgument, Submit, sign
from tests.support.timed_scene import rows, scene

PAGE = Path(__file__).parents[2] / "docs/guides/signing.md"
VECTORS = [json.loads(b) for b in re.findall(r"^```json\n(.*?)^```", PAGE.read_text(), re.M | re.S)]
SECRET = "sixteen characters or more"
EVERY_FIELD = {
    "decimals": 3,
    "subscores": ["high", "low"],
    "windows": ["weekly", "daily", "all"],
    "scopes": ["region", "mode+mode2"],
}


def by_the_page(v):
    """The message and the signature, with nothing of rankband's."""
    since_1970 = datetime.fromisoformat(v["at"]) - datetime(1970, 1, 1, tzinfo=UTC)
    score = re.sub(r"\.0*$|(\.\d*[1-9])0+$", r"\1", v["score"])
    lines = [
        *("rankband-submit-1", v["leaderboard"], v["player"], v["match_id"]),
        "0" if score == "-0" else score,
        "\t".join(map(str, v["subscores"])) if any(v.get("subscores", [])) else "",
        str(since_1970 // timedelta(microseconds=1)),
        "\t".join(sorted(map("=".join, v.get("scope", {}).items()), key=str.encode)),
        "\t".join(sorted(set(v.get("windows", [])), key=str.encode)),
        v.get("data", ""),
    ]
    message = "\n".join(lines)
    digest = hmac.new(v["secret"].encode(), message.encode(), "sha256").hexdigest()
    return message, f"{v['key_id']}:{digest}"


def submit_of(vector):
    plain = {key: vector.get(key) for key in ("match_id", "subscores", "scope", "windows")}
    at, data = datetime.fromisoformat(vector["at"]), bytes.fromhex(vector.get("data", ""))
    return Submit(vector["player"], vector["score"], at=at, data=data, **plain)


@pytest.mark.parametrize("vector", VECTORS, ids=lambda vector: vector["score"])
def test_the_page_and_the_library_both_give_the_vector(vector):
    assert by_the_page(vector) == (vector["message"], vector["signature"])
    signed = sign(vector["leaderboard"], submit_of(vector), vector["key_id"], vector["secret"])
    assert signed.signature == vector["signature"]


@scene(nodes=1, partitions=1)
async def test_a_node_takes_each_vector(s):
    assert len(VECTORS) == 4
    for vector in VECTORS:
        # The scene is in 2030, so its history and its grace must reach back to the vectors.
        options = {"history": "3650d", "grace": "3650d", "signed": True}
        options |= EVERY_FIELD if "subscores" in vector else {}
        arena = await s.client.create(vector["leaderboard"], **options)
        await arena.add_signing_key(vector["key_id"], vector["secret"])
        unsigned = submit_of(vector)
        receipts = await arena.submit_many(
            [unsigned, replace(unsigned, signature=vector["signature"])]
        )
        assert [receipt.status for receipt in receipts] == ["rejected", "applied"]


@scene()
async def test_no_field_can_be_changed_and_no_other_leaderboard_takes_it(s):
    arena, other = [await s.client.create(name, signed=True, **EVERY_FIELD) for name in "ab"]
    for each in (arena, other):
        await each.add_signing_key("k", SECRET)
    signed = sign("a", replace(submit_of(VECTORS[1]), at=s.now), "k", SECRET)
    changes = [
        {"player": "cy"},
        {"match_id": "race 8"},
        {"score": "-59.871"},
        {"subscores": [-9007199254740993, 0]},
        {"subscores": [0, 0]},
        {"at": signed.at - timedelta(microseconds=1)},
        {"at": None},
        {"scope": signed.scope | {"region": "us"}},
        {"scope": {"region": "eu"}},
        {"windows": ["all"]},
        {"windows": None},
        {"data": signed.data + b"\x00"},
        {"signature": signed.signature[:-1]},
        {"signature": "k:é"},
        {"signature": None},
    ]
    receipts = await arena.submit_many([replace(signed, **change) for change in changes])
    receipts += await other.submit_many([signed])
    assert [(r.status, r.rule) for r in receipts] == [("rejected", "signature")] * len(receipts)
    assert [r.status for r in await arena.submit_many([signed] * 2)] == ["applied", "duplicate"]


@scene()
async def test_keys_rotate_and_a_forgotten_submit_cannot_count_again(s):
    arena = await s.client.create("a", keep="sum", history="1h")

    async def statuses(match_id):
        submits = [Submit("ana", 1, match_id=match_id + key, at=s.now) for key in ("old", "new")]
        signed = [
            sign("a", each, each.match_id[1:], SECRET + each.match_id[1:]) for each in submits
        ]
        return signed, [receipt.status for receipt in await arena.submit_many(signed)]

    await arena.add_signing_key("old", SECRET + "old")
    assert (await statuses("1"))[1] == ["applied", "rejected"]
    await arena.add_signing_key("new", SECRET + "new")
    assert (await statuses("2"))[1] == ["applied", "applied"]
    await arena.remove_signing_key("old")
    (_, captured), last = await statuses("3")
    assert last == ["rejected", "applied"]
    await s.advance(hours=2)
    (receipt,) = await arena.submit_many([captured])
    assert "could count twice" in str(receipt.error)
    assert await rows(arena.board()) == [("ana", 4)]


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"match_id": None}, "the match id of a signed submit"),
        ({"player": "ana\nm"}, "a player id"),
        ({"scope": {"a=b": "c"}}, "has no '='"),
        ({"scope": {"a": "b\tc=d"}}, "the value of scope a"),
        ({"windows": "all"}, "windows must be a list"),
        ({"score": "1e9999"}, "no leaderboard can hold"),
        ({"data": "text"}, "data must be bytes"),
    ],
)
def test_what_could_pass_for_another_submit_is_not_signed(change, error):
    with pytest.raises(InvalidArgument, match=error):
        sign("a", replace(Submit("ana", 1, match_id="m"), **change), "k", SECRET)
