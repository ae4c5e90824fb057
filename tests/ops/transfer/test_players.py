"""Imports that set names, and imports into leaderboards with follow, leagues or teams."""

import pytest

import rankband
from rankband import Profile
from rankband_ops.cli.command import Cli
from rankband_ops.cli.files import import_file
from rankband_ops.local.processes import NodeProcess
from tests.node.auth.files import Files


def scores(board):
    return {entry.player: entry.score for entry in board.top()}


def test_last_name_wins_and_nothing_else_of_a_profile_changes(client, name, save, load):
    arena, players = client.create(name, keep="sum"), [f"{name}-{n}" for n in range(3)]
    ana, bo, eve = players
    client.set_profiles(dict.fromkeys(players, Profile("Old", b"avatar")))
    arena.ban(eve)
    path = save(f"player,score,nick\n{ana},1,A\n{ana},1,Ana\n{ana},1,\n{bo},1,\n{eve},1,Eve\n")
    summary, _ = load(path, name_column="nick", skip_bad_rows=True)
    assert (summary["applied"], summary["named"]) == (4, 2)
    assert client.profiles(players) == [Profile(each, b"avatar") for each in ("Ana", "Old", "Old")]


@pytest.mark.parametrize("options", [{}, {"match_id": "match"}])
def test_names_can_follow_an_import_without_them(client, name, save, load, options):
    arena = client.create(name, keep="sum")
    path = save(f"player,score,nick,match\n{name},1,'=A,m\n")
    load(path, **options)
    assert load(path, name_column="nick", **options)[0]["duplicates"] == 1
    assert (client.profile(name).name, scores(arena.board())) == ("=A", {name: 1})


def test_bad_name_is_found_before_anything_is_written(client, name, save, load):
    arena = client.create(name)
    with pytest.raises(rankband.InvalidArgument, match=r"^row 3, column 'nick': a name must be"):
        load(save(f"player,score,nick\n{name},1,Ana\nbo,2,{'b' * 129}\n"), name_column="nick")
    assert (arena.board().count(), client.profile(name)) == (0, None)


def test_token_that_may_do_only_half_of_it_writes_nothing(save, tmp_path):
    files, path = Files(tmp_path), save("player,score,nick\nana,1,Ana\n")
    with (
        NodeProcess(tmp_path / "data", options=files.flags).wait_ready() as node,
        files.connect(node.address) as root,
    ):
        arena = root.create("arena")
        for role, only, message in [("admin", ["arena"], "--name sets"), ("submit", None, "rules")]:
            token = save(root.cluster().create_token(role, role, leaderboards=only).secret, "token")
            cli = Cli(node.address, token_file=str(token), ca=str(files.ca))
            with pytest.raises(rankband.PermissionDenied, match=message):
                import_file(cli, "arena", path, player="player", score="score", name_column="nick")
            assert (arena.board().count(), root.profile("ana")) == (0, None)


def test_row_without_a_followed_key_stays_where_the_player_is(client, name, save, load):
    arena = client.create(name, keep="sum", scopes=["land"], follow=["land"], everyone=False)
    path = save("player,score,land,m\na,1,ro,1\na,2,de,2\na,4,,3\na,1,fr,1\nb,1,,1\n")
    assert load(path, scope=["land=land"], match_id="m")[0]["duplicates"] == 1
    load(save("player,score\na,8\n"))
    assert scores(arena.board(scope={"land": "de"})) == {"a": 15}


def test_rows_take_seats_in_leagues(server, name, save, load):
    leagues = rankband.Leagues(size=2, divisions=["bronze"])
    arena = server.client.create(name, windows=["weekly"], leagues=leagues, everyone=False)
    path = save("player,score\na,1\nb,2\nc,3\n")
    with pytest.raises(rankband.InvalidArgument, match="cannot choose its league"):
        load(path, scope=["league=player"], address=server.address)
    load(path, address=server.address)
    assert sorted(arena.league(player).board.count() for player in "abc") == [1, 2, 2]


def test_leaderboard_of_teams_names_its_source(client, name, save, load):
    client.create(name, scopes=["clan"])
    clans = client.create(f"{name}-clans", teams=rankband.Teams(of=name, by="clan"))
    with pytest.raises(rankband.InvalidArgument, match=f"takes no submits; import .* '{name}'"):
        load(save("player,score\nwolves,1\n"), into=clans.name)
