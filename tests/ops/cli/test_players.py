"""Profiles, moves, merges, teams and leagues: what the command's page of examples leaves out."""

import json
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from rankband import Definition, Entry, Leagues, Profile, Teams, Unavailable
from rankband_ops.cli.display import Display
from rankband_ops.testing import Server
from tests.ops.cli.running import InlineCommand


@pytest.fixture
def ana(name):
    """A profile shows on every leaderboard, so each test has a player of its own."""
    return f"{name}-ana"


def test_a_profile_is_in_every_read_and_stays_text(command, client, name, ana):
    client.create(name).submit(ana, 5)
    command.text("profile", "set", ana, "--name=[bold]\u202eAna", "--data", b"\x1b[2J\xff")
    assert client.profile(ana) == Profile("[bold]\u202eAna", b"\x1b[2J\xff")
    assert r"[bold]\u202eAna  \x1b[2J\xff" in command.text("profile", "show", ana)
    assert r"[bold]\u202eAna" in command.text("around", name, ana)
    profile = {"name": "[bold]\u202eAna", "data": "G1sySv8="}
    assert command.json("profile", "show", ana) == {"player": ana, **profile}
    for words in (("top", name), ("rank", name, ana), ("standings", name, ana)):
        assert command.json(*words)[0]["profile"] == profile

    assert "give --name or --data" in command.failure("profile", "set", ana)
    command.text("profile", "clear", ana)
    assert "has no profile" in command.failure("profile", "show", ana)
    assert "NAME" not in command.text("top", name)


def test_a_board_is_shown_even_if_its_profiles_cannot_be_read(capsys):
    def profiles(players, timeout):
        raise Unavailable("partition 3 is down")

    display = Display(SimpleNamespace(profiles=profiles), Definition("arena"), as_json=False)
    entry = Entry(1, "ana", 5, (), datetime.now(UTC), None)
    display.print_entries([entry], SimpleNamespace(total=1, exact=True))
    printed = capsys.readouterr()
    assert "1  ana" in printed.out
    assert printed.err == "rankband: profiles are left out: partition 3 is down\n"


def test_a_move_and_a_merge_say_whether_they_changed_anything(command, client, name, ana):
    xp = client.create(name, keep="sum", scopes=["country", "clan"], follow=["country", "clan"])
    xp.submit("guest", 5, scope={"country": "DE", "clan": "wolves"})
    move = ("move", name, "guest", "--scope=country=FR", "--leave=clan")
    assert [command.json(*move)["changed"] for _ in range(2)] == [True, False]
    assert [standing.scope for standing in xp.standings("guest")] == [{}, {"country": "FR"}]
    assert "also given a value" in command.failure(*move, "--leave=country")
    assert "give --scope or --leave" in command.failure(*move[:3])
    assert "follow" in command.failure(*move, "--scope=mode=duel")

    merge = ("merge-players", name, "guest", f"--into={ana}", "--reason=signed up")
    assert [command.json(*merge)["changed"] for _ in range(2)] == [True, False]
    header, note, submit = command.text("history", name, ana).splitlines()
    (merge_id,) = {event.merge for event in xp.history(ana)}
    assert ("MERGE" in header, merge_id in submit) == (True, True)
    assert note.split()[2] == "merge"
    assert note.endswith("signed up")


def test_a_team_does_not_take_the_name_of_a_player_with_its_id(command, client, name, ana):
    client.create(name, scopes=["clan"]).submit("bo", 5, scope={"clan": ana})
    client.create(clans := f"{name}-clans", teams=Teams(name, "clan"))
    client.set_profile(ana, name="Ana")
    command.text("catch-up", clans)
    assert [(e["player"], e["profile"]) for e in command.json("top", clans)] == [(ana, None)]
    assert "teams" in command.failure("catch-up", name)
    assert "leagues" in command.failure("league", name, "bo")


def test_a_league_of_an_earlier_period_and_its_replay(tmp_path):
    now, file = datetime(2026, 3, 8, tzinfo=UTC), tmp_path / "events.jsonl"
    with Server(now) as server:
        command, leagues = InlineCommand(RANKBAND_ADDRESS=server.address), Leagues(2, ["b", "a"], 1)
        options = {"scopes": ["clan"], "follow": ["clan"], "inactive_after": "9d"}
        xp = server.client.create("xp", windows=["daily"], leagues=leagues, **options)
        server.client.create("clans", teams=Teams("xp", "clan"))
        server.client.set_profile("ana", name="Ana")
        xp.submit("ana", 5, scope={"clan": "wolves"})
        xp.submit("bo", 3)
        server.advance("1d")
        assert "has no league in this period" in command.failure("league", "xp", "ana")
        league = command.json("league", "xp", "ana", "--periods-ago=1")
        assert (league["id"], league["division"], league["period"]) == ("b-1", "b", "2026-03-08")
        assert [entry["zone"] for entry in league["entries"]] == ["up", "stay"]
        lines, now = command.text("events").splitlines(keepends=True), server.now
    assert {json.loads(line)["kind"] for line in lines} >= {"profile", "move", "seat"}

    # A Kafka topic may give the teams' definition before their source's.
    file.write_text("".join(sorted(lines, key=lambda line: '"leaderboard": "clans"' not in line)))
    with Server(now) as server:
        command = InlineCommand(RANKBAND_ADDRESS=server.address)
        assert command.text("replay", file) == "replayed clans, xp\n"
        assert command.json("league", "xp", "ana", "--period=2026-03-08") == league
