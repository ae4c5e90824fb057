from datetime import UTC, datetime, timedelta

import pytest

from rankband_protos.v1 import leaderboard_pb2 as pb
from tests.node.api.stub import refusal, rows


def score_of(api, board, player):
    return api.Rank(board=board, player=player).standing.entry.score


def test_a_receipt_has_the_change_on_each_board(api, name):
    api.create(name, scopes=["region"], subscores=["ORDER_LOW"])
    api.submit(name, "ana", "5", subscores=[1], at={"seconds": 1000})
    receipt = api.submit(
        name, "ana", "7", match_id="m", subscores=[2], at={"seconds": 2000}, scope={"region": "eu"}
    )
    old = {"score": "5", "subscores": [1], "at": {"seconds": 1000}}
    new = {"score": "7", "subscores": [2], "at": {"seconds": 2000}}
    assert receipt == pb.Receipt(
        status="SUBMIT_STATUS_APPLIED",
        improved=True,
        player="ana",
        match_id="m",
        changes=[
            {"window": "all", "period": "all", "old_entry": old, "new_entry": new},
            {"window": "all", "period": "all", "scope": {"region": "eu"}, "new_entry": new},
        ],
    )


def test_a_submit_without_a_match_id_gets_one_that_makes_a_retry_safe(api, name):
    api.create(name)
    made = api.submit(name, "ana", "5").match_id
    assert api.submit(name, "ana", "5", match_id=made).status == pb.SUBMIT_STATUS_DUPLICATE
    assert refusal(api.submit, name, "ana", "6", match_id=made).startswith("ALREADY_EXISTS")


def test_an_absent_score_is_an_error_and_zero_is_a_score(api, name):
    board = api.create(name, keep="KEEP_LATEST")
    for score in ("5", "0", "7"):
        api.submit(name, "ana", score)
        assert score_of(api, board, "ana") == score
    failure = refusal(api.Submit, leaderboard=name, submission={"player": "ana"})
    assert failure == 'INVALID_ARGUMENT: score is required; zero is "0"'
    assert score_of(api, board, "ana") == "7"


def test_scores_beyond_a_double_stay_exact(api, name):
    board = api.create(name)
    scores = {"a": 2**53, "b": 2**53 + 1, "c": -(2**63), "d": 2**63 - 1}
    for player, score in scores.items():
        api.submit(name, player, str(score))
    expected = [(rank, player, str(scores[player])) for rank, player in enumerate("dbac", 1)]
    assert rows(api.Top(board=board).page) == expected


def test_decimals_come_back_in_full_without_an_exponent(api, name):
    board = api.create(name, decimals=9)
    for player, score in {"a": "1e-9", "b": "0", "c": "-2.5"}.items():
        api.submit(name, player, score)
    scores = [entry.score for entry in api.Top(board=board).page.entries]
    assert scores == ["0.000000001", "0.000000000", "-2.500000000"]


@pytest.mark.parametrize("score", ["1.5", "NaN", "inf", " 1", "1_0", "0x10", str(2**63), "1e9999"])
def test_a_score_is_never_rounded_or_guessed(api, name, score):
    api.create(name)
    assert refusal(api.submit, name, "ana", score).startswith("INVALID_ARGUMENT: score")


def test_a_sum_goes_below_zero_but_never_wraps(api, name):
    board = api.create(name, keep="KEEP_SUM")
    api.submit(name, "ana", "3", match_id="1")
    api.submit(name, "ana", "-5", match_id="2")
    api.submit(name, "bo", str(2**63 - 1), match_id="1")
    assert refusal(api.submit, name, "bo", "1", match_id="2").startswith("INVALID_ARGUMENT")
    assert rows(api.Top(board=board).page) == [(1, "bo", str(2**63 - 1)), (2, "ana", "-2")]


def test_the_need_for_a_match_id_follows_a_leaderboard_that_is_created_again(api, client, name):
    for keep in ("best", "sum", "latest", "sum"):
        arena = client.create(name, keep=keep)
        if keep == "sum":
            assert "INVALID_ARGUMENT: match_id is required" in refusal(api.submit, name, "a", "1")
            assert arena.board().count() == 0
        else:
            assert api.submit(name, "a", "1").improved
        client.delete(name)


def test_a_time_is_kept_to_the_microsecond_even_before_1970(api, name):
    board = api.create(name)
    api.submit(name, "ana", "1", at={"seconds": -5, "nanos": 123_456_789})
    api.submit(name, "bo", "1", at={})
    times = [(e.at.seconds, e.at.nanos) for e in api.Top(board=board).page.entries]
    assert times == [(-5, 123_456_000), (0, 0)]


@pytest.mark.parametrize(
    "at", [{"nanos": -1}, {"nanos": 10**9}, {"seconds": 2**63 - 1}, {"seconds": -62_135_596_801}]
)
def test_an_invalid_timestamp_is_refused(api, name, at):
    api.create(name)
    assert refusal(api.submit, name, "ana", "1", at=at).startswith("INVALID_ARGUMENT: at must")


def test_a_time_in_the_future_is_a_failed_precondition(api, name):
    api.create(name)
    tomorrow = datetime.now(UTC) + timedelta(days=1)
    assert refusal(api.submit, name, "ana", "1", at=tomorrow).startswith("FAILED_PRECONDITION")


def test_bad_rows_never_fail_their_neighbours(api, name):
    board = api.create(name, keep="KEEP_SUM")
    invalid = pb.ERROR_CODE_INVALID_ARGUMENT
    flaws = [
        ({"score": ""}, invalid),
        ({"score": "x"}, invalid),
        ({"match_id": ""}, invalid),
        ({"player": ""}, invalid),
        ({"player": "x" * 5 * 2**20}, invalid),
        ({"at": {"nanos": -1}}, invalid),
        ({"scope": {"region": "eu"}}, invalid),
        ({"subscores": [1]}, invalid),
        ({"data": bytes(1025)}, invalid),
        ({"at": {"seconds": 2**35}}, pb.ERROR_CODE_FAILED_PRECONDITION),
        ({"match_id": "0", "score": "2"}, pb.ERROR_CODE_ALREADY_EXISTS),
    ]
    submissions = []
    for number, (flaw, _) in enumerate(flaws):
        good = {"player": "ana", "score": "1", "match_id": str(number)}
        submissions += [good, {**good, "match_id": f"bad-{number}", **flaw}]
    response = api.SubmitMany(leaderboard=name, submissions=submissions)

    good, bad = response.receipts[::2], response.receipts[1::2]
    assert [(r.status, r.match_id, r.HasField("error")) for r in good] == [
        (pb.SUBMIT_STATUS_APPLIED, str(number), False) for number in range(len(flaws))
    ]
    assert [(r.status, r.error.code) for r in bad] == [
        (pb.SUBMIT_STATUS_REJECTED, code) for _, code in flaws
    ]
    assert all(receipt.error.message for receipt in bad)
    page = api.Top(board=board, options={"min_cut": response.cut}).page
    assert rows(page) == [(1, "ana", str(len(flaws)))]


def test_no_rows_give_no_receipts(api, name):
    api.create(name)
    assert api.SubmitMany(leaderboard=name) == pb.SubmitManyResponse()


def test_remove_says_whether_she_had_entries(api, ten, name):
    assert api.Remove(leaderboard=name, player="p1").had_entries
    assert not api.Remove(leaderboard=name, player="p1").had_entries
    assert rows(api.Top(board=ten, size=1).page) == [(1, "p2", "90")]


def test_a_change_has_ranks_only_if_asked(api, ten, name):
    def change(player, score, **fields):
        submission = {"player": player, "score": score}
        (only,) = api.Submit(leaderboard=name, submission=submission, **fields).receipt.changes
        return only

    moved = change("p9", "95", with_ranks=True)
    assert (moved.old_entry.rank, moved.new_entry.rank) == (9, 2)
    assert not change("p8", "96").new_entry.HasField("rank")
