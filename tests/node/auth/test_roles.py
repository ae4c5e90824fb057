"""What the roles `submit` and `moderate` let a client of the library do."""

from datetime import UTC, datetime, timedelta

import pytest

from rankband import PermissionDenied, Profile, Submit, Teams


def test_a_moderator_deals_with_players_and_is_named_for_it(locked, files, root, issue, name):
    root.create(name, rules={"big": "hold score > 100"})
    token = issue("moderate", name)
    with files.connect(locked.address, token.secret) as client:
        arena = client.leaderboard(name)
        arena.submit_many(Submit("ana", score, match_id=str(score)) for score in (5, 200, 300))
        arena.submit("guest", 7)
        assert len(arena.held()) == 2
        assert arena.approve("ana", "200")
        assert arena.reject("ana", "300")
        assert arena.retract("ana", "200")
        for order in (arena.ban, arena.unban, arena.disqualify, arena.reinstate):
            assert order("ana")
        assert arena.merge_players("guest", into="ana")
        assert arena.board().rank("ana").score == 7
        assert arena.remove("ana")
        notes = [event for event in arena.history("ana") if event.kind != "submit"]
    assert [event.by for event in notes] == [token.name] * 9


def test_a_moderator_changes_nothing_in_bulk_or_for_good(locked, files, root, issue, name):
    root.create(name, windows=["season"])
    now = datetime.now(UTC)
    with files.connect(locked.address, issue("moderate").secret) as client:
        arena, cluster = client.leaderboard(name), client.cluster()
        for call in (
            lambda: client.create(f"{name}-new"),
            lambda: client.delete(name),
            lambda: client.erase("ana"),
            lambda: list(client.events(follow=False)),
            lambda: arena.update(history="1d"),
            lambda: arena.end_season(1),
            lambda: arena.add_signing_key("k", "s" * 20),
            lambda: arena.rollback(since=now - timedelta(hours=1), until=now, dry_run=True),
            arena.rollbacks,
            lambda: arena.board().split(at_score=1),
            lambda: cluster.create_token("mine", "read"),
            cluster.tokens,
            cluster.rebalance,
        ):
            with pytest.raises(PermissionDenied, match="role moderate, and this needs admin"):
                call()
        (receipt,) = arena.submit_many([Submit("ana", 1, skip_rules=True)])
        assert isinstance(receipt.error, PermissionDenied)


def test_a_game_moves_players_and_only_an_unlimited_one_sets_profiles(
    locked, files, root, issue, name
):
    root.create(name, scopes=["clan"], follow=["clan"]).submit(player := f"{name}-ana", 5)
    with (
        files.connect(locked.address, issue("submit").secret) as game,
        files.connect(locked.address, issue("submit", name).secret) as limited,
        files.connect(locked.address, issue("read", name).secret) as reader,
    ):
        game.set_profile(player, name="Ana")
        assert limited.leaderboard(name).move(player, scope={"clan": "wolves"})
        for call, cause in (
            (lambda: limited.set_profile(player), "is limited to"),
            (lambda: reader.set_profile(player), "needs submit"),
            (lambda: reader.leaderboard(name).move(player, scope={"clan": None}), "needs submit"),
            (lambda: game.leaderboard(name).merge_players(player, into="bo"), "needs moderate"),
            (lambda: game.leaderboard(name).history(player), "needs moderate"),
        ):
            with pytest.raises(PermissionDenied, match=cause):
                call()
        wolves = reader.leaderboard(name).board(scope={"clan": "wolves"})
        assert wolves.rank(player, with_profile=True).profile == Profile("Ana")


def test_teams_cannot_show_a_limited_token_another_leaderboard(locked, files, root, issue, name):
    root.create(name, scopes=["clan"])
    teams, own = Teams(name, "clan"), f"{name}-clans"
    with (
        files.connect(locked.address, issue("admin", own).secret) as stranger,
        files.connect(locked.address, issue("admin", own, name).secret) as owner,
    ):
        with pytest.raises(PermissionDenied, match="is limited to"):
            stranger.create(own, teams=teams)
        owner.create(own, teams=teams).catch_up()
