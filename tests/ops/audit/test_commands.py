"""`rankband events` and `rankband replay`, between real nodes."""

import json
import os
import re
from dataclasses import fields

import pytest

from rankband import Event, InvalidArgument
from rankband_ops.audit.lines import replayable
from tests.ops.audit.processes import PAGE, shown
from tests.ops.cli.running import Command


def events_in(lines):
    values = [json.loads(line) for line in lines]
    return [Event.from_json(value) for value in values if value["kind"] != "cursor"]


def write(path, values):
    path.write_text("".join(json.dumps(value) + "\n" for value in values))
    return path


def test_a_file_goes_on_from_its_last_cursor_and_replays_to_the_same_boards(
    source, node, copy, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    source.play(2)
    text = source.command.text(*shown("events(?= >)"))
    assert events_in(text.splitlines()) == source.events()

    cursor = json.loads(text.splitlines()[-1])["cursor"]
    with source.command.started(*shown("events --follow", after=cursor)) as follower:
        source.play()
        wanted, lines = source.events(cursor), []
        while len(events_in(lines)) < len(wanted) or '"cursor"' not in lines[-1]:
            lines.append(follower.stdout.readline())
        follower.terminate()
        assert (follower.wait(), follower.stderr.read()) == (0, "")
    assert events_in(lines) == wanted

    (tmp_path / "events.jsonl").write_text(text + "".join(lines), "ascii")
    replayed = Command().text(*shown("replay", address=node.address))
    assert replayed == "replayed audited-laps, audited-points\n"
    assert source.boards(copy) == source.boards(source.client)
    assert all(source.boards(copy))


def test_replay_changes_nothing_if_a_name_is_taken_or_the_last_line_is_bad(
    source, node, copy, tmp_path
):
    source.play()
    values = [event.to_json() for event in source.events()]
    command, file = Command(RANKBAND_ADDRESS=node.address), tmp_path / "events.jsonl"
    before = copy.leaderboards()
    failure = command.failure("replay", write(file, [*values, values[-1] | {"score": "much"}]))
    assert f"line {len(values) + 1:,} of 'events.jsonl': an event's score cannot be" in failure
    assert copy.leaderboards() == before

    copy.create(source.NAMES[-1])
    before = copy.leaderboards()
    assert "'audited-points' exists" in command.failure("replay", write(file, values))
    assert copy.leaderboards() == before


def test_a_replay_that_stopped_is_run_again(source, node, copy, tmp_path):
    source.play()
    with pytest.raises(InvalidArgument, match="gap"):
        copy.replay([*source.events()[:-1], Event(id="0-1-gap", kind="gap")])
    file = write(tmp_path / "events.jsonl", (event.to_json() for event in source.events()))
    replayed = Command(RANKBAND_ADDRESS=node.address).json("replay", file)
    assert replayed == {"leaderboards": list(source.NAMES)}
    assert source.boards(copy) == source.boards(source.client)


def test_a_bad_cursor_is_one_line(source):
    assert "'soon' is not a cut" in source.command.failure("events", "--after=soon")


ENTRY = {"format": 1, "id": "0-1-0", "kind": "entry", "leaderboard_id": 1, "player": "ana"}


@pytest.mark.parametrize(
    ("line", "error"),
    [
        (b'{"format": 1, "id": "0-', "line 2 of 'bad': it is not JSON"),
        (b"\xff\x00\xfe", "it is not JSON"),
        (b"[" * 100_000, "it is not JSON"),
        (b"0" * 2**20, "it is too long: the limit is 1,048,576 bytes"),
        ([], "is not an event"),
        (ENTRY | {"format": 2}, "has format 2; this release reads up to 1"),
        (ENTRY, "has no periods"),
        (ENTRY | {"periods": {"all": "all"}}, "replay needs the stream from its start"),
        (ENTRY | {"kind": "erase", "player": "a\nb"}, "a player id"),
        (ENTRY | {"kind": "gap"}, "the events have a gap"),
        (ENTRY | {"kind": "define", "definition": {}}, "malformed definition"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_before_any_event_is_given(line, error, tmp_path):
    content = line if isinstance(line, bytes) else json.dumps(line).encode()
    (tmp_path / "bad").write_bytes(b"\n" + content)
    with pytest.raises(InvalidArgument, match=error):
        replayable(tmp_path / "bad", ())


def test_a_pipe_is_refused_and_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InvalidArgument, match="must be a regular file"):
        replayable(tmp_path / "pipe", ())


def test_the_page_shows_real_lines_and_names_every_field():
    (block,) = re.findall(r"^```json\n(.*?)^```", PAGE.read_text(), re.M | re.S)
    *lines, _ = block.splitlines()
    assert [json.dumps(event.to_json()) for event in events_in(block.splitlines())] == lines
    assert [each.name for each in fields(Event) if f"`{each.name}`" not in PAGE.read_text()] == []
