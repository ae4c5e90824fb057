import pytest

from rankband_protos.v1 import events_pb2 as pb
from tests.node.api.stub import refusal


@pytest.fixture
def start(api, name):
    """A cut after all that other tests have done to the node."""
    api.create(name, windows=["all", "season"])
    return api.SubmitMany(leaderboard=name, submissions=[{"player": "bo", "score": "1"}]).cut


def events_after(api, cursor, name):
    responses = api.WatchEvents(after=cursor, follow=False, timeout=60)
    return [event for each in responses for event in each.events if event.leaderboard == name]


def test_the_stream_follows_and_resumes_after_its_cursor(api, name, start):
    stream = api.WatchEvents(after=start, timeout=60)
    api.submit(name, "ana", "0", windows=["all"])
    first = next(each for each in stream if any(e.leaderboard == name for e in each.events))
    stream.cancel()
    assert [(e.kind, e.player, e.score) for e in first.events if e.leaderboard == name] == [
        (pb.EVENT_KIND_SUBMIT, "ana", "0"),
        (pb.EVENT_KIND_ENTRY, "ana", "0"),
    ]

    api.Ban(leaderboard=name, player="ana", reason="bot")
    updated = api.UpdateLeaderboard(leaderboard=name, history="1d").definition
    ban, gone, define = events_after(api, first.cursor, name)
    assert (ban.kind, ban.reason) == (pb.EVENT_KIND_BAN, "bot")
    assert (gone.kind, gone.HasField("score")) == (pb.EVENT_KIND_ENTRY, False)
    assert (define.kind, define.definition) == (pb.EVENT_KIND_DEFINE, updated)


def test_a_large_commit_fits_a_default_client_and_no_cursor_skips_part_of_it(api, name, start):
    submissions = [{"player": f"p{n}", "score": "1", "data": bytes(1024)} for n in range(1_400)]
    api.SubmitMany(leaderboard=name, submissions=submissions)
    responses = list(api.WatchEvents(after=start, follow=False, timeout=60))
    assert sum(each.ByteSize() for each in responses) > 4 * 2**20
    ids = [event.id for each in responses for event in each.events if event.leaderboard == name]
    assert len(set(ids)) == len(ids) == 3 * len(submissions)
    again = [*responses[0].events, *events_after(api, responses[0].cursor, name)]
    assert {event.id for event in again} >= set(ids)
    assert events_after(api, responses[-1].cursor, name) == []


def test_a_cursor_that_is_none_is_refused(api):
    assert refusal(api.WatchEvents, after="nonsense").startswith("INVALID_ARGUMENT")
