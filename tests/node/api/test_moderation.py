import dataclasses
import hmac
from datetime import UTC, datetime, timedelta

import grpc
import pytest

import rankband
from rankband_ops.testing import Server
from rankband_protos.v1 import events_pb2, moderation_pb2
from rankband_protos.v1 import leaderboard_pb2 as pb
from tests.node.api.stub import Stub, connect, refusal, rows

RULES = [
    {"name": "unmöglich", "rule": "reject score > 1000"},
    {"name": "leap", "rule": "hold score > 100"},
]
SECRET = "sixteen characters or more"


def around_now():
    now = datetime.now(UTC)
    return {"since": now - timedelta(hours=1), "until": now + timedelta(hours=1)}


def kinds(events):
    return [events_pb2.EventKind.Name(e.kind).removeprefix("EVENT_KIND_").lower() for e in events]


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (rankband.Event, events_pb2.Event),
        (rankband.Rollback, moderation_pb2.Rollback),
        (rankband.Move, moderation_pb2.Move),
    ],
)
def test_a_message_has_every_field_of_the_client_librarys_result(result, message):
    fields = {name.removeprefix("decimal_") for name in message.DESCRIPTOR.fields_by_name}
    assert {f.name for f in dataclasses.fields(result)} == fields


def test_a_definition_has_every_option():
    assert {"name", "best_count", "float_scores", *rankband.Definition("any").options()} == set(
        pb.Definition.DESCRIPTOR.fields_by_name
    )


def test_rules_and_signed_change_only_when_present(api, name):
    def update(**fields):
        definition = api.UpdateLeaderboard(leaderboard=name, **fields).definition
        return [rule.name for rule in definition.rules], definition.signed

    api.create(name, rules=RULES, signed=True)
    assert update(history="1d") == (["unmöglich", "leap"], True)
    assert update(rules={"rules": RULES[1:]}) == (["leap"], True)
    assert update(signed=False) == (["leap"], False)
    assert update(rules={}) == ([], False)
    assert "two rules are named 'leap'" in refusal(update, rules={"rules": RULES[1:] * 2})
    assert "INVALID_ARGUMENT: rule 'x'" in refusal(update, rules={"rules": [{"name": "x"}]})


def test_a_rule_names_itself_in_a_receipt_or_a_trailer(api, name):
    api.create(name, rules=RULES)
    submissions = [{"player": "ana", "score": score} for score in ("1", "101", "1001")]
    receipts = api.SubmitMany(leaderboard=name, submissions=submissions).receipts
    assert [(each.status, each.rule) for each in receipts] == [
        (pb.SUBMIT_STATUS_APPLIED, ""),
        (pb.SUBMIT_STATUS_HELD, "leap"),
        (pb.SUBMIT_STATUS_REJECTED, "unmöglich"),
    ]
    with pytest.raises(grpc.RpcError) as refused:
        api.submit(name, "ana", "1001")
    assert refused.value.code() == grpc.StatusCode.FAILED_PRECONDITION
    assert dict(refused.value.trailing_metadata())["rankband-rule-bin"].decode() == "unmöglich"


def test_a_submit_signed_without_the_library_counts_until_its_key_goes(api, name):
    api.create(name, signed=True)
    key = {"leaderboard": name, "key_id": "k1"}
    assert api.AddSigningKey(**key, secret=SECRET).key_ids == ["k1"]
    assert refusal(api.AddSigningKey, **key, secret=SECRET * 2).startswith("ALREADY_EXISTS")
    assert api.ListSigningKeys(leaderboard=name).key_ids == ["k1"]

    def signed(match_id):
        seconds = int(datetime.now(UTC).timestamp())
        text = f"rankband-submit-1\n{name}\nana\n{match_id}\n7\n\n{seconds}000000\n\n\n"
        digest = hmac.new(SECRET.encode(), text.encode(), "sha256").hexdigest()
        return {"match_id": match_id, "at": {"seconds": seconds}, "signature": f"k1:{digest}"}

    assert "takes only signed submits" in refusal(api.submit, name, "ana", "7")
    assert "does not match" in refusal(api.submit, name, "ana", "8", **signed("a"))
    assert api.submit(name, "ana", "7", **signed("a")).status == pb.SUBMIT_STATUS_APPLIED
    batch = [{"player": "ana", "score": score, **signed(f"b{score}")} for score in "78"]
    receipts = api.SubmitMany(leaderboard=name, submissions=batch).receipts
    assert [each.rule for each in receipts] == ["", "signature"]
    assert api.RemoveSigningKey(**key).key_ids == []
    assert "no signing key 'k1'" in refusal(api.submit, name, "ana", "7", **signed("c"))


def test_held_submits_are_listed_in_pages_and_decided_once(api, name):
    board = api.create(name, rules=RULES)
    for player in ("ana", "bo"):
        receipt = api.submit(name, player, "500", match_id="m", at={"seconds": 1000})
        assert (receipt.status, receipt.rule) == (pb.SUBMIT_STATUS_HELD, "leap")
    (first,) = api.ListHeld(leaderboard=name, size=1).submits
    (second,) = api.ListHeld(leaderboard=name, after=first.id).submits
    assert (first.player, second.player, second.rule) == ("ana", "bo", "leap")
    assert second.status == events_pb2.SUBMIT_STATE_HELD

    ana, bo = ({"leaderboard": name, "player": p, "match_id": "m"} for p in ("ana", "bo"))
    assert [api.ApproveHeld(**ana, reason="fine").changed for _ in range(2)] == [True, False]
    assert [api.RejectHeld(**bo, reason="forged").changed for _ in range(2)] == [True, False]
    assert refusal(api.ApproveHeld, **bo) == "ALREADY_EXISTS: submit 'm' was already rejected"
    assert [(e.player, e.at.seconds) for e in api.Top(board=board).page.entries] == [("ana", 1000)]
    assert not api.ListHeld(leaderboard=name).submits
    for player, reason, state in (("ana", "fine", "APPLIED"), ("bo", "forged", "REJECTED")):
        decision, submit = api.History(leaderboard=name, player=player).events
        assert decision.reason == reason
        assert submit.status == events_pb2.SubmitState.Value(f"SUBMIT_STATE_{state}")


def test_history_tells_what_was_submitted_and_moderated(api, name):
    board = api.create(name, decimals=1, subscores=["ORDER_LOW"], scopes=["region"])
    ana = {"leaderboard": name, "player": "ana"}
    more = {"subscores": [3], "scope": {"region": "eu"}, "data": b"\x00x", "at": {"seconds": 9}}
    api.submit(name, "ana", "0", match_id="a", **more)
    api.submit(name, "ana", "9.5", match_id="b", **more)
    assert [api.Retract(**ana, match_id="b", reason="1").changed for _ in "12"] == [True, False]
    assert refusal(api.Retract, **ana, match_id="c").startswith("NOT_FOUND")
    assert [api.Ban(**ana, reason="2").changed for _ in "12"] == [True, False]
    assert rows(api.Top(board=board).page) == []
    assert "FAILED_PRECONDITION: ban" in refusal(api.submit, name, "ana", "1", **more)
    assert [api.Unban(**ana, reason="3").changed for _ in "12"] == [True, False]
    assert rows(api.Top(board=board).page) == [(1, "ana", "0.0")]
    api.Remove(**ana, reason="4")

    notes = api.History(**ana, size=4).events
    assert kinds(notes) == ["remove", "unban", "ban", "retract"]
    assert [(e.by, e.reason, e.HasField("score")) for e in notes] == [
        ("anonymous", reason, False) for reason in "4321"
    ]
    retracted, first = api.History(**ana, before=notes[-1].id).events
    assert retracted.status == events_pb2.SUBMIT_STATE_RETRACTED
    assert first == events_pb2.Event(
        id=first.id,
        kind="EVENT_KIND_SUBMIT",
        time=first.time,
        leaderboard_id=first.leaderboard_id,
        match_id="a",
        score="0.0",
        periods={"all": "all"},
        status="SUBMIT_STATE_APPLIED",
        improved=True,
        **ana,
        **more,
    )
    assert abs(first.time.ToDatetime(UTC) - datetime.now(UTC)) < timedelta(hours=1)


def test_a_rollback_is_tried_made_listed_and_undone(api, ten, name):
    api.submit(name, "p10", "95")
    wanted = {"leaderboard": name, **around_now(), "min_score": "90", "max_score": "95"}
    before = rows(api.Top(board=ten).page)
    dry = api.Rollback(**wanted, dry_run=True).rollback
    assert (dry.id, dry.state, dry.submits) == ("", moderation_pb2.ROLLBACK_STATE_DRY_RUN, 2)
    where = {"window": "all", "period": "all"}
    assert list(dry.moves) == [
        moderation_pb2.Move(player="p10", rank=2, old_score="95", new_score="10", **where),
        moderation_pb2.Move(player="p2", rank=3, old_score="90", **where),
    ]
    assert rows(api.Top(board=ten).page) == before

    done = api.Rollback(**wanted, reason="glitch").rollback
    assert (done.state, done.reason) == (moderation_pb2.ROLLBACK_STATE_DONE, "glitch")
    assert rows(api.Top(board=ten, size=2).page) == [(1, "p1", "100"), (2, "p3", "80")]
    assert list(api.ListRollbacks(leaderboard=name).rollbacks) == [done]
    undone = api.UndoRollback(leaderboard=name, id=done.id, reason="sorry").rollback
    assert (undone.state, undone.reason) == (moderation_pb2.ROLLBACK_STATE_UNDONE, "sorry")
    assert rows(api.Top(board=ten).page) == before
    notes = api.History(leaderboard=name, player="p2", size=2).events
    assert (kinds(notes), {e.rollback for e in notes}) == (["restore", "retract"], {done.id})
    assert refusal(api.UndoRollback, leaderboard=name, id="none").startswith("NOT_FOUND")


def test_each_condition_narrows_a_rollback_and_an_empty_one_never_widens_it(api, name):
    def taken(**conditions):
        return api.Rollback(leaderboard=name, **around_now(), **conditions).rollback.submits

    api.create(name, scopes=["region"])
    for player, region in (("ana", "eu"), ("bo", "eu"), ("cy", "us")):
        api.submit(name, player, "1", match_id=f"m-{player}", scope={"region": region})
    assert taken(dry_run=True) == 3
    assert taken(dry_run=True, scope={"region": "eu"}) == 2
    assert taken(dry_run=True, match_id="m-bo") == 1
    assert taken(dry_run=True, players={"players": ["ana", "di"]}) == 1
    assert taken(players={}) == 0
    for field in ("match_id", "min_score", "max_score"):
        assert refusal(taken, **{field: ""}).startswith("INVALID_ARGUMENT")
    assert refusal(taken, scope={"region": ""}).startswith("INVALID_ARGUMENT")
    assert "at most 1,000 players" in refusal(taken, players={"players": ["p"] * 1001})
    assert "since and until are required" in refusal(api.Rollback, leaderboard=name)


@pytest.mark.parametrize(
    ("rpc", "fields", "cause"),
    [
        ("Retract", {"player": "p1"}, "a match id"),
        ("Ban", {"player": "p1", "reason": "a\nb"}, "one line"),
        ("Ban", {"player": "p1", "reason": "a" * 513}, "512 bytes"),
        ("History", {"player": "p1", "size": 1001}, "size"),
        ("History", {"player": "p1", "before": "x"}, "'x'"),
        ("ListHeld", {"size": 0}, "size"),
        ("AddSigningKey", {"key_id": "k", "secret": "short"}, "16 to 256"),
    ],
)
def test_bad_input_names_its_fault(api, ten, rpc, fields, cause):
    failure = refusal(getattr(api, rpc), **ten, **fields)
    assert failure.startswith("INVALID_ARGUMENT")
    assert cause in failure


def test_only_an_amendment_or_an_erasure_changes_a_final_period():
    with Server(datetime(2026, 3, 8, tzinfo=UTC)) as server, connect(server.address) as channel:
        api, since = Stub(channel), server.now
        board = api.create("arena", windows=["daily"]) | {"period": "2026-03-08"}
        for player, score in (("ana", "2"), ("bo", "1")):
            api.submit("arena", player, score)
        server.advance("2d")
        wanted = {"leaderboard": "arena", "since": since, "until": server.now, "min_score": "2"}
        spared = api.Rollback(**wanted).rollback
        assert spared.final_periods == ["daily/2026-03-08"]
        assert api.Count(board=board).count == 2
        assert api.Rollback(**wanted, amend=True, timeout=60).rollback.amend
        assert rows(api.Top(board=board).page) == [(1, "bo", "1")]
        api.UndoRollback(leaderboard="arena", id=spared.id, amend=True, timeout=60)
        assert api.Count(board=board).count == 2

        api.Erase(player="bo", reason="asked", timeout=60)
        assert rows(api.Top(board=board).page) == [(1, "ana", "2")]
        events = [e for each in api.WatchEvents(follow=False) for e in each.events]
        assert [e.reason for e in events if e.kind == events_pb2.EVENT_KIND_ERASE] == ["asked"]
        assert "erase" in refusal(api.submit, "arena", "bo", "1")
        api.Erase(player="bo", wait=True, timeout=60)
        assert api.submit("arena", "bo", "1").improved
        assert "gap" in kinds(next(api.WatchEvents(follow=False)).events)


def test_a_player_is_disqualified_and_reinstated_and_an_ended_rollback_is_not_cancelled(api, name):
    board = api.create(name, windows=["all", "season"])
    api.submit(name, "eve", "999")
    which = {"leaderboard": name, "player": "eve", "window": "season", "period": "1"}
    season = board | {"window": "season"}
    assert [api.Disqualify(**which, reason="aim bot").changed for _ in "ab"] == [True, False]
    assert (api.Top(board=season).page.total, api.Top(board=board).page.total) == (0, 1)
    assert api.Reinstate(**which).changed
    assert api.Top(board=season).page.total == 1
    history = api.History(leaderboard=name, player="eve").events
    assert kinds(history) == ["reinstate", "disqualify", "submit"]
    assert (dict(history[1].periods), history[1].reason) == ({"season": "1"}, "aim bot")
    assert "NOT_FOUND" in refusal(api.Disqualify, **which | {"period": "7"})
    done = api.Rollback(leaderboard=name, **around_now()).rollback
    assert "already ended" in refusal(api.CancelRollback, leaderboard=name, id=done.id)
