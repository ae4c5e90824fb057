"""What the examples of docs/reference/command.md leave out."""

from datetime import UTC, datetime, timedelta

import rankband
from rankband_ops.cli.cluster import _print_status
from rankband_ops.testing import Server
from tests.ops.cli.running import InlineCommand

SECRET = "sixteen characters or more"


def test_keys_come_from_a_file_or_the_environment_and_sign_submits(node, command, name, tmp_path):
    assert command.json("create", name, "--signed")["signed"] is True
    assert "--secret-file or RANKBAND_SIGNING_SECRET" in command.failure(
        "signing-keys", "add", name, "a"
    )
    (tmp_path / "secret").write_text(f"{SECRET}\n")
    other = InlineCommand(RANKBAND_ADDRESS=node.address, RANKBAND_SIGNING_SECRET=SECRET * 2)
    other.text("signing-keys", "add", name, "a", "--secret-file", tmp_path / "secret")
    assert other.json("signing-keys", "add", name, "b") == ["a", "b"]
    assert command.text("signing-keys", "remove", name, "b") == "signing keys: a\n"

    signed = rankband.sign(name, rankband.Submit("ana", 7, match_id="m"), "a", SECRET)
    submit = ("submit", name, "ana", "7", "--match-id=m", f"--signature={signed.signature}")
    assert "give --match-id and --at" in command.failure(*submit)
    assert command.json(*submit, f"--at={signed.at.isoformat()}")["status"] == "applied"


def test_a_file_and_an_update_set_and_clear_rules(command, client, name, tmp_path):
    arena, file = client.create(name), tmp_path / "leaderboards.toml"
    file.write_text(f'[{name}]\nsigned = true\nrules = {{ leap = "hold jump > 5" }}\n')
    assert command.json("apply", file)[0]["changes"] == ["rules", "signed"]
    assert arena.definition().rules == (("leap", "hold jump > 5"),)
    updated = command.json("update", name, "--clear=rules", "--no-signed")
    assert (updated["rules"], updated["signed"]) == ({}, False)


def test_lists_go_on_where_their_last_line_says(command, client, name):
    arena = client.create(name, rules={"all": "hold score > 0"})
    for match_id in "ab":
        arena.submit("-5", 2**60, match_id=match_id)
    for words, rest in ((("held", "list", name), "b"), (("history", name, "-5"), "a")):
        flag = command.text(*words, "-n", "1").split()[-1]
        (event,) = command.json(*words, flag)
        assert (event["match_id"], event["score"], event["status"]) == (rest, str(2**60), "held")


def test_every_condition_narrows_a_rollback(command, client, name):
    arena, now = client.create(name, scopes=["region"]), datetime.now(UTC)
    for player, score, match_id, region in (
        ("taken", -5, "m", "eu"),
        ("low", -7, "m", "eu"),
        ("high", 1, "m", "eu"),
        ("match", -5, "n", "eu"),
        ("region", -5, "m", "us"),
        ("unnamed", -5, "m", "eu"),
    ):
        arena.submit(player, score, match_id=match_id, scope={"region": region})
    dry = command.json(
        *("rollback", name, "--dry-run", "--min-score", "-6", "--max-score", "0"),
        *("--match-id=m", "--scope=region=eu"),
        *(f"--player={player}" for player in ("taken", "low", "high", "match", "region")),
        f"--since={now - timedelta(hours=1)}",
        f"--until={now + timedelta(hours=1)}",
    )
    moves = {(move["player"], move["old_score"], move["new_score"]) for move in dry["moves"]}
    assert (dry["submits"], moves) == (1, {("taken", "-5", None)})


def test_status_names_what_is_unfinished_and_only_amend_changes_a_final_period(capsys):
    with Server(datetime(2026, 3, 8, tzinfo=UTC)) as server:
        command, since = InlineCommand(RANKBAND_ADDRESS=server.address), server.now
        arena = server.client.create("arena", windows=["daily"], rules={"r": "hold score > 9"})
        arena.submit("ana", 1)
        arena.submit("bo", 10, match_id="m")
        server.advance("2d")
        command.text("erase", "cy")
        status = command.text("cluster", "status")
        assert "blocked: daily period 2026-03-08 of 'arena' is not final: it has held" in status
        assert "; its files are due at 2026-03-10 01:00:00Z\n" in status
        assert command.text("erase", "cy", "--wait") == "erased cy\n"
        report = server.client.cluster().status()
        assert report["erasures"] == []
        _print_status(report | {"rollbacks": ["abc"]}, server.address, as_json=False)
        assert "rollback abc is going on\n" in capsys.readouterr().out

        assert command.json("held", "reject", "arena", "bo", "--match-id=m")["changed"]
        server.advance("1s")
        board = arena.board(period="2026-03-08")
        rollback = ("rollback", "arena", f"--since={since}", f"--until={server.now}")
        assert "only --amend changes: daily/2026-03-08" in command.text(*rollback)
        assert board.count() == 1
        assert "amended: daily/2026-03-08" in command.text(*rollback, "--amend")
        assert board.count(min_cut=arena.submit("di", 1).cut) == 0
        undo = ("rollbacks", "undo", "arena", arena.rollbacks()[-1].id, "--amend")
        assert "amended: daily/2026-03-08" in command.text(*undo)
        assert board.count(min_cut=arena.submit("di", 2).cut) == 1


def test_disqualify_names_the_period_and_says_if_the_player_was_not_in_it(command, client, name):
    cup = client.create(name, windows=["season"], grace="0s")
    cup.submit("eve", 999)
    cup.end_season(1)
    missed = command.run("disqualify", name, "eve")
    assert missed.stdout == "disqualified eve from period 2 of window season\n"
    assert "eve had no entry in that period" in missed.stderr
    assert command.json("disqualify", name, "eve", "--period=1")["period"] == "1"
    assert cup.board(period=1).count() == 0


def test_a_ban_or_retraction_that_leaves_the_player_ranked_says_so(command, client, name):
    cup = client.create(name, windows=["season", "all"], grace="0s")
    cup.submit("p21", 999, match_id="m")
    cup.end_season(1)
    next(cup.finals())
    retracted = command.run("retract", name, "p21", "--match-id=m")
    assert retracted.stderr.endswith("`rankband disqualify --window=season --period=1`\n")
    assert "did you mean 'p21'?" in command.run("ban", name, "p21 ").stderr
    assert "check the id" in command.run("ban", name, "nobody").stderr
    assert command.run("ban", name, "p21").stderr == ""


def test_a_shortened_retain_says_until_when_it_can_be_set_back(command, client, name, tmp_path):
    client.create(name, windows=["daily"])
    (note,) = command.run("update", name, "--retain=1m").stderr.splitlines()
    until = datetime.fromisoformat(note.partition("destroyed at ")[2].partition(" unless")[0])
    assert abs(until - datetime.now(UTC) - timedelta(days=1)) < timedelta(minutes=5)
    command.text("update", name, "--retain=30d")
    (file := tmp_path / "boards.toml").write_text(f'[{name}]\nwindows = ["daily"]\nhistory = "1h"')
    assert "unless history is set back" in command.run("apply", file).stderr
