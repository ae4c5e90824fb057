"""Windows, seasons and archives, on a node whose clock the tests move."""

from datetime import UTC, datetime, timedelta

import pytest

from rankband_ops.testing import Server
from tests.node.api.stub import Stub, connect, refusal, rows

DAY = timedelta(days=1)


@pytest.fixture(scope="module")
def server():
    """Its clock is at noon between tests."""
    with Server(datetime(2026, 3, 8, 12, tzinfo=UTC)) as running:
        yield running


@pytest.fixture
def api(server):
    with connect(server.address) as channel:
        api = Stub(channel)
        yield api
        for definition in api.ListLeaderboards().definitions:
            api.DeleteLeaderboard(leaderboard=definition.name)


def day(server, days_ago=0):
    return (server.now - days_ago * DAY).date().isoformat()


def test_yesterday_is_read_by_count_time_or_id(api, server, name):
    today = api.create(name, windows=["daily", "all"])
    api.submit(name, "ana", "5")
    server.advance(DAY)
    api.submit(name, "bo", "7")
    assert rows(api.Top(board=today).page) == [(1, "bo", "7")]
    for choice in (
        {"periods_ago": 1},
        {"at": server.now - DAY},
        {"period": day(server, 1)},
        {"period": day(server), "periods_ago": 1},
    ):
        assert rows(api.Top(board=today | choice).page) == [(1, "ana", "5")]
        period = api.GetPeriod(board=today | choice).period
        assert (period.id, period.final, period.archived) == (day(server, 1), True, True)
        assert period.end.ToDatetime(UTC) == server.now.replace(hour=0)
        assert period.end.seconds - period.start.seconds == 86400
    always = api.GetPeriod(board=today | {"window": "all"}).period
    assert (always.id, always.HasField("start"), always.HasField("end")) == ("all", False, False)


def test_a_period_that_never_was_or_has_expired_is_not_found(api, server, name):
    board = api.create(name, windows=["daily"], retain="1d")
    api.submit(name, "ana", "5")
    server.advance(2 * DAY)
    for period in ("", "someday", day(server, 2)):
        assert refusal(api.Top, board=board | {"period": period}).startswith("NOT_FOUND")
    assert refusal(api.Top, board=board | {"periods_ago": -1}).startswith("INVALID_ARGUMENT")
    assert api.GetPeriod(board=board | {"periods_ago": 2}).period.id == day(server, 2)


def test_a_receipt_names_the_periods_that_it_changed_and_the_windows_that_it_missed(
    api, server, name
):
    api.create(name, windows=["daily", "all"])
    server.advance(DAY)

    def periods(receipt):
        return {change.window: change.period for change in receipt.changes}, receipt.missed

    assert periods(api.submit(name, "ana", "1")) == ({"daily": day(server), "all": "all"}, [])
    assert periods(api.submit(name, "bo", "1", windows=["all"])) == ({"all": "all"}, [])
    assert periods(api.submit(name, "cy", "1", at=server.now - DAY)) == ({"all": "all"}, ["daily"])
    failure = refusal(api.submit, name, "di", "1", at=server.now - DAY, windows=["daily"])
    assert failure.startswith("FAILED_PRECONDITION")


def test_periods_are_listed_newest_first(api, server, name):
    api.create(name, windows=["all", "daily"])
    server.advance(2 * DAY)

    def ids(**fields):
        return [period.id for period in api.ListPeriods(leaderboard=name, **fields).periods]

    assert ids() == ["all"]
    assert ids(window="daily", size=2) == [day(server), day(server, 1)]
    assert ids(window="daily", before=day(server, 1)) == [day(server, 2)]


def test_boards_are_listed_in_pages(api, server, name):
    api.create(name, windows=["daily"], scopes=["region"])
    api.submit(name, "ana", "5", scope={"region": "eu"})
    api.submit(name, "bo", "7", scope={"region": "us"})
    server.advance(DAY)
    first = api.ListBoards(leaderboard=name, periods_ago=1, size=2)
    last = api.ListBoards(leaderboard=name, period=day(server, 1), after=first.next)
    boards = [*first.boards, *last.boards]
    assert [(dict(b.scope), b.total) for b in boards] == [
        ({}, 2),
        ({"region": "eu"}, 1),
        ({"region": "us"}, 1),
    ]
    assert {(b.window, b.period) for b in boards} == {("daily", day(server, 1))}
    assert not last.next
    assert refusal(api.ListBoards, leaderboard=name, after="").startswith("INVALID_ARGUMENT")


def test_standings_cover_every_board_of_a_player(api, server, name):
    api.create(name, windows=["daily", "all"], scopes=["region"])
    api.submit(name, "ana", "5", scope={"region": "eu"}, data=b"replay")
    api.submit(name, "bo", "7")
    answer = api.Standings(leaderboard=name, player="ana", options={"with_data": True})
    assert [(b.window, b.period, dict(b.scope), b.standing.entry.rank) for b in answer.boards] == [
        ("daily", day(server), {}, 2),
        ("daily", day(server), {"region": "eu"}, 1),
        ("all", "all", {}, 2),
        ("all", "all", {"region": "eu"}, 1),
    ]
    assert answer.cut
    assert {b.standing.entry.data for b in answer.boards} == {b"replay"}
    assert len(api.Standings(leaderboard=name, player="ana", window="all").boards) == 2
    assert not api.Standings(leaderboard=name, player="cy").boards


def test_a_season_ends_once_now_or_at_a_later_time(api, server, name):
    board = api.create(name, windows=["season"])
    api.submit(name, "ana", "5")
    server.advance(DAY)
    ended = api.EndSeason(leaderboard=name, period="1").period
    assert ended.end.ToDatetime(UTC) == server.now
    assert api.EndSeason(leaderboard=name, period="1").period == ended
    assert api.GetPeriod(board=board).period.id == "2"
    assert rows(api.Top(board=board | {"periods_ago": 1}).page) == [(1, "ana", "5")]
    planned = api.EndSeason(leaderboard=name, period="2", at=server.now + DAY).period
    assert planned.end.ToDatetime(UTC) == server.now + DAY
    assert api.GetPeriod(board=board).period == planned
    assert refusal(api.EndSeason, leaderboard=name).startswith("INVALID_ARGUMENT: period is")
    assert refusal(api.EndSeason, leaderboard=name, period="9").startswith("NOT_FOUND")


def test_finals_arrive_as_they_happen_and_resume_after_any_event(api, server, name):
    board = api.create(name, windows=["daily"])
    api.submit(name, "ana", "5")
    stream = api.WatchFinals(leaderboard=name, timeout=60)
    events = []
    for _ in range(2):
        server.advance(DAY)
        events.append(next(stream))
        assert (events[-1].period.id, events[-1].period.final) == (day(server, 1), True)
    first, second = events
    page = api.Top(board=board | {"period": first.period.id}, options={"min_cut": first.cut}).page
    assert rows(page) == [(1, "ana", "5")]
    for after, rest in (("", [first.id, second.id]), (first.id, [second.id]), (second.id, [])):
        assert [e.id for e in api.WatchFinals(leaderboard=name, after=after, follow=False)] == rest
    assert refusal(api.WatchFinals, leaderboard=name, after="x").startswith("INVALID_ARGUMENT")
    api.DeleteLeaderboard(leaderboard=name)
    assert refusal(list, stream).startswith("NOT_FOUND")


def test_a_watch_follows_a_rollover(api, server, name):
    board = api.create(name, windows=["daily"])
    api.submit(name, "ana", "5")
    stream = api.WatchTop(board=board, timeout=60)
    assert rows(next(stream).page) == [(1, "ana", "5")]
    server.advance(DAY)
    assert rows(next(stream).page) == []
    stream.cancel()
