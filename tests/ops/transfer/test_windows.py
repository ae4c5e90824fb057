import pytest

import rankband

WINDOWS = ["all", "season", "0 0 1 1 *"]
OLD = "player,score,at\nana,1,2020-03-08T12:00Z\n"


def totals(arena):
    return [sum(entry.score for entry in arena.board(window).top()) for window in WINDOWS]


@pytest.mark.parametrize("options", [{}, {"match_id": "match"}])
def test_row_counts_once_in_each_window(client, name, save, load, options):
    arena = client.create(name, keep="sum", windows=WINDOWS)
    path = save(f"player,score,match\nana,1,m\nana,2,{'m' * 128}\n")
    for windows, applied, expected in [
        (WINDOWS[:1], 2, [3, 0, 0]),
        (WINDOWS[1:2], 2, [3, 3, 0]),
        (WINDOWS[:2], 0, [3, 3, 0]),
        (WINDOWS, 2, [3, 3, 3]),
        (WINDOWS[2:], 0, [3, 3, 3]),
    ]:
        summary, _ = load(path, window=windows, **options)
        assert (summary["applied"], summary["duplicates"]) == (applied, 2 - applied)
        assert (totals(arena), summary["missed"]) == (expected, 0)


def test_late_row_counts_where_it_can_and_is_refused_where_it_cannot(client, name, save, load):
    arena, path = client.create(name, keep="sum", windows=WINDOWS), save(OLD)
    for outcome in ("applied", "duplicates"):
        with pytest.raises(rankband.Rejected, match=r"^row 2: .*too late.*refused 1 of 1"):
            load(path, at="at", window=WINDOWS[2:])
        summary, _ = load(path, at="at")
        assert (summary[outcome], summary["missed"], totals(arena)) == (1, 1, [1, 1, 0])


@pytest.mark.parametrize("wait", ["1s", "8d"])
def test_removed_window_changes_nothing_for_the_others(server, name, save, load, wait):
    arena = server.client.create(name, keep="sum", windows=["0 0 1 1 *", "all", "season"])

    def totals_after(*windows):
        load(save("player,score\nana,1\n"), window=windows, address=server.address)
        return [arena.board(window).count(min_score=1, max_score=1) for window in ("all", "season")]

    assert totals_after("all") == [1, 0]
    arena.update(remove_windows=["0 0 1 1 *"])
    server.advance(wait)
    assert totals_after("all") == [1, 0]
    assert totals_after("season") == [1, 1]
    arena.update(remove_windows=["season"])
    arena.update(windows=["season"])
    assert totals_after("all") == [1, 0]
    assert totals_after("all", "season") == [1, 1]
    assert totals_after("all", "season") == [1, 1]


def test_row_counts_once_in_a_rolling_window(server, name, save, load):
    arena = server.client.create(name, keep="sum", windows=["all", "last 4d"])
    path = save("player,score\nana,1\n")
    for windows, expected in [(["all"], []), (["last 4d"], [1]), (["all", "last 4d"], [1])]:
        load(path, window=windows, address=server.address)
        server.advance("1d")
        assert [entry.score for entry in arena.board("last 4d").top()] == expected
    server.advance("1d")
    assert (arena.board("last 4d").count(), arena.board("all").rank("ana").score) == (0, 1)
