import grpc
import pytest

from rankband import errors
from rankband_node.api.public.admission import status_of
from rankband_protos.v1 import leaderboard_pb2 as pb
from tests.node.api.stub import METHODS, path_of, refusal

NAMING = [
    rpc
    for rpc, method in METHODS.items()
    if {"leaderboard", "board", "definition"} & set(method.input_type.fields_by_name)
]


def send_bytes(api, rpc, body):
    return api.channel.unary_stream(path_of(rpc))(body)


@pytest.mark.parametrize("rpc", NAMING)
def test_an_empty_request_lacks_a_name(api, rpc):
    assert refusal(getattr(api, rpc)).startswith("INVALID_ARGUMENT: a leaderboard's name")


@pytest.mark.parametrize("rpc", METHODS)
def test_bytes_that_are_no_request_are_refused(api, rpc):
    failure = refusal(send_bytes, api, rpc, b"\x0a\x7f")
    assert failure == f"INVALID_ARGUMENT: the request is not a valid {rpc}Request"


def test_text_that_is_not_utf8_is_refused(api):
    assert refusal(send_bytes, api, "Remove", b"\x0a\x01\xff").startswith("INVALID_ARGUMENT")


def test_a_field_from_a_newer_client_is_not_ignored(api, ten):
    field_15 = b"\x78\x01"
    board = pb.Board.FromString(pb.Board(**ten).SerializeToString() + field_15)
    assert "INVALID_ARGUMENT: the request sets a field" in refusal(api.Top, board=board)


def test_an_unknown_leaderboard_is_not_found(api, name):
    board, submission = {"leaderboard": name}, {"player": "ana", "score": "1", "match_id": "m"}
    failures = {
        refusal(api.GetLeaderboard, leaderboard=name),
        refusal(api.UpdateLeaderboard, leaderboard=name, history="1d"),
        refusal(api.DeleteLeaderboard, leaderboard=name),
        refusal(api.submit, name, "ana", "1"),
        refusal(api.Submit, leaderboard=name, submission=submission),
        refusal(api.SubmitMany, leaderboard=name, submissions=[submission]),
        refusal(api.Remove, leaderboard=name, player="ana"),
        refusal(api.Top, board=board),
        refusal(api.Rank, board=board, player="ana"),
        refusal(api.Scan, board=board),
        refusal(api.GetPeriod, board=board),
        refusal(api.ListPeriods, leaderboard=name),
        refusal(api.ListBoards, leaderboard=name),
        refusal(api.EndSeason, leaderboard=name, period="1"),
        refusal(api.Standings, leaderboard=name, player="ana"),
        refusal(api.ScoreAt, board=board, percentile=50),
        refusal(api.WatchTop, board=board),
        refusal(api.WatchRank, board=board, player="ana"),
        refusal(api.WatchFinals, leaderboard=name),
        refusal(api.Ban, leaderboard=name, player="ana"),
        refusal(api.History, leaderboard=name, player="ana"),
        refusal(api.ListHeld, leaderboard=name),
        refusal(api.ListRollbacks, leaderboard=name),
        refusal(api.ListSigningKeys, leaderboard=name),
    }
    assert failures == {f"NOT_FOUND: there is no leaderboard named '{name}'"}


def test_every_error_has_a_code_that_a_row_can_carry():
    kinds = [kind for kind in vars(errors).values() if isinstance(kind, type)]
    for kind in kinds:
        code, details = status_of(kind("the cause"))
        assert pb.ErrorCode.Value(f"ERROR_CODE_{code.name}") == code.value[0]
        assert details == "the cause"


def test_long_details_are_cut_between_characters():
    _, details = status_of(errors.Conflict("€" * 10_000))
    assert details == "€" * 666


def test_an_unforeseen_error_goes_to_the_log_and_not_to_the_caller(caplog):
    code, details = status_of(KeyError("private"))
    assert code == grpc.StatusCode.INTERNAL
    assert "private" not in details
    assert "private" in caplog.text
