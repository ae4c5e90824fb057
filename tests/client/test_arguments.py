"""Good input comes back as it went in, and bad input gets an error that names the cause."""

import decimal
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pytest

import rankband
from rankband import InvalidArgument, Submit
from rankband.model.scores import from_steps, to_steps


@pytest.mark.parametrize(
    ("score", "decimals", "steps"),
    [
        (5, 2, 500),
        ("-12.50", 1, -125),
        ("1e3", 0, 1000),
        (Decimal("0E-999999999"), 0, 0),
        (0.1 + 0.2, 1, 3),
        (1.00000001, 0, 1),
        (123456789012.34, 2, 12345678901234),
        (2.0**62, 0, 2**62),
        (np.int64(7), 0, 7),
        (np.float64(1.5), 1, 15),
        ("9223372036854775807", 0, 2**63 - 1),
    ],
)
def test_scores_become_exact_steps(score, decimals, steps):
    assert to_steps(score, decimals) == steps


@pytest.mark.parametrize(
    ("score", "cause"),
    [
        (1.25, "too many digits"),
        (1.000001, "too many digits"),
        (12345678.55, "too many digits"),
        (Decimal("1.000000001"), "too many digits"),
        (Decimal("1e-999999999"), "too many digits"),
        (2**63 // 10 + 1, "outside the range"),
        (Decimal("1e999999999"), "outside the range"),
        pytest.param(10**5000, "outside the range", id="5000 digits"),
        *((bad, "finite number") for bad in (float("nan"), float("inf"), Decimal("sNaN"))),
        *((bad, "finite number") for bad in (True, None, "", "1_0", "1,5", b"1", [1])),
    ],
)
def test_scores_are_never_rounded_or_wrapped(score, cause):
    with pytest.raises(InvalidArgument, match=cause):
        to_steps(score, 1)


def test_the_application_s_decimal_precision_does_not_matter():
    with decimal.localcontext(prec=3):
        assert str(from_steps(to_steps("1234567.89", 2), 2)) == "1234567.89"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"player": ""}, "1 to 128 bytes"),
        ({"player": "é" * 65}, "has 130"),
        ({"player": "a\x00"}, "control character"),
        ({"player": "a\x85"}, "control character"),
        ({"player": "\ud800"}, "not Unicode"),
        ({"player": 7}, "must be text"),
        ({"match_id": ""}, "a match id"),
        ({"at": datetime(2020, 1, 1)}, "time zone"),  # noqa: DTZ001
        ({"at": datetime.min.replace(tzinfo=timezone(timedelta(hours=1)))}, "years 1 to 9999"),
        ({"scope": {"realm": "x"}}, "unknown scope key 'realm'"),
        ({"scope": {"region": 5}}, "must be text"),
        ({"scope": "eu"}, "must map keys"),
        ({"subscores": [1]}, "list of 0 subscores"),
        ({"data": "text"}, "must be bytes"),
        ({"data": bytes(1025)}, "at most 1024"),
    ],
)
def test_a_bad_submit_is_rejected_and_does_not_stop_the_rest(client, name, fields, cause):
    arena = client.create(name, scopes=["region"])
    bad = {"player": "bad", "score": 1, **fields}
    receipts = arena.submit_many([Submit("a", 1), Submit(**bad), Submit("b", 1)])
    assert [receipt.status for receipt in receipts] == ["applied", "rejected", "applied"]
    assert cause in str(receipts[1].error)
    with pytest.raises(InvalidArgument, match=cause):
        arena.submit(**bad)
    assert arena.board().count() == 2


def test_ids_are_compared_exactly_and_tie_by_their_bytes(client, name):
    arena, at = client.create(name), datetime(1969, 7, 20, 20, 17, 0, 1, UTC)
    players = ["a", "A", "a ", "007", "7", "é", "e\u0301", "🏆" * 32, "a\u200b", "\uffff"]
    arena.submit_many(
        Submit(player, 1, at=at, data=player.encode() + b"\x00") for player in players
    )
    top = arena.board().top(with_data=True)
    assert [entry.player for entry in top] == sorted(players, key=str.encode)
    assert all((e.at, e.data) == (at, e.player.encode() + b"\x00") for e in top)


def test_a_time_over_five_minutes_ahead_is_rejected(client, name):
    arena = client.create(name)
    arena.submit("ana", 1, at=datetime.now(UTC) + timedelta(minutes=4))
    with pytest.raises(rankband.Rejected, match="5 minutes ahead"):
        arena.submit("ana", 2, at=datetime.now(UTC) + timedelta(minutes=10))


def test_a_receipt_shows_the_old_and_new_entry_of_each_board_that_changed(client, name):
    arena = client.create(name, scopes=["region", "region+mode"], decimals=1)
    arena.submit("ana", 9)
    arena.submit("ana", 1, scope={"region": "eu"})
    receipt = arena.submit("ana", 2.5, scope={"mode": "duel", "region": "eu"}, match_id="m")
    assert [(c.scope, c.old and c.old.score, c.new.score) for c in receipt.changes] == [
        ({"region": "eu"}, 1, Decimal("2.5")),
        ({"region": "eu", "mode": "duel"}, None, Decimal("2.5")),
    ]
    again = arena.submit(
        "ana", "2.50", scope={"region": "eu", "mode": "duel"}, match_id="m", data=b"x"
    )
    assert (again.status, again.improved, again.changes) == ("duplicate", False, [])
    with pytest.raises(rankband.Conflict):
        arena.submit("ana", 2.5, scope={"region": "eu"}, match_id="m")


def test_without_a_board_for_everyone_a_scope_is_needed(client, name):
    arena = client.create(name, scopes=["region"], everyone=False)
    with pytest.raises(InvalidArgument, match="counts on no board"):
        arena.submit("ana", 1)
    with pytest.raises(InvalidArgument, match="no board for everyone"):
        arena.board().top()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"order": "up"}, "order must be"),
        ({"keep": None}, "keep cannot be None"),
        ({"decimals": 19}, "from 0 to 18"),
        ({"subscores": ["high"] * 9}, "at most 8"),
        ({"scopes": "region"}, "must be a list"),
        ({"scopes": ["a+b", "b+a"]}, "twice"),
        ({"scopes": ["a+"]}, "distinct keys"),
        ({"everyone": False}, "needs a scope"),
        ({"history": "week"}, "must look like"),
        ({"colour": "red"}, "unknown option 'colour'"),
    ],
)
def test_a_bad_definition_creates_nothing(client, name, options, cause):
    with pytest.raises(InvalidArgument, match=cause):
        client.create(name, **options)
    with pytest.raises(rankband.NotFound, match=name):
        client.leaderboard(name).submit("ana", 1)


def test_definitions_are_created_updated_listed_and_deleted(node, client, name):
    name = f"../{name}/ é"
    arena = client.create(name, scopes=["a+b"], history="24h")
    client.create(name, scopes=["b+a"], history="1d")
    arena.submit("ana", 1)
    with pytest.raises(rankband.Conflict, match="keep='best'"):
        client.create(name, scopes=["a+b"], history="1d", keep="sum")
    with pytest.raises(rankband.Conflict, match="never change"):
        arena.update(decimals=2)
    with rankband.connect(node.address) as other:
        other.update(name, scopes=["region"])
    client.create(name, scopes=["a+b"], history="24h")
    assert arena.board(scope={"region": "eu"}).count() == 0
    assert len(arena.submit("bo", 1, scope={"region": "eu"}).changes) == 2
    assert [d.scopes for d in client.leaderboards() if d.name == name] == [("a+b", "region")]
    client.delete(name)
    with pytest.raises(rankband.NotFound):
        client.delete(name)


@pytest.mark.parametrize(
    ("read", "cause"),
    [
        (lambda board: board.top(-1), "n must be"),
        (lambda board: board.top(10_001), "10,000"),
        (lambda board: board.page(start=0), "start must be"),
        (lambda board: board.page(start=1, after="x"), "at most one"),
        (lambda board: board.page(after="nonsense"), "not a page token"),
        (lambda board: board.page(after=board.top().cut), "not a page token"),
        (lambda board: board.top(min_cut="é"), "not a cut"),
        (lambda board: board.top(ties="sparse"), "ties must be"),
        (lambda board: board.top(timeout=0), "timeout must be"),
        (lambda board: board.ranks("ana"), "list of player ids"),
        (lambda board: board.friends(map(str, range(10_001))), "at most 10,000"),
        (lambda board: board.count(min_score=0.5), "min_score"),
        (lambda board: board.split(into=2), "0 entries"),
    ],
)
def test_a_bad_read_names_its_cause(client, name, read, cause):
    with pytest.raises(InvalidArgument, match=cause):
        read(client.create(name).board())


def test_a_page_token_is_only_for_its_own_board(client, name):
    arena = client.create(name, scopes=["region"])
    arena.submit_many([Submit("a", 1), Submit("b", 2)])
    with pytest.raises(InvalidArgument, match="another board"):
        arena.board(scope={"region": "eu"}).page(after=arena.board().top(1).next)


def test_any_number_of_submits_and_ranks_keep_their_order(client, name):
    arena = client.create(name, keep="latest")
    receipts = arena.submit_many(Submit(f"p{n % 12_000}", n) for n in range(24_000))
    assert [receipt.player for receipt in receipts] == [f"p{n % 12_000}" for n in range(24_000)]
    standings = arena.board().ranks(f"p{n}" for n in range(12_000))
    assert [(s.rank, s.score) for s in standings] == [
        (12_000 - n, 12_000 + n) for n in range(12_000)
    ]
    assert arena.submit_many([]) == arena.board().ranks([]) == []
