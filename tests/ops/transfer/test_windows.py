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
