import os
import pty
import re
import signal

from tests.ops.cli.running import Command, assert_nothing_left_in


def test_demo_prints_plain_tables_into_a_pipe(tmp_path):
    output = Command(TMPDIR=tmp_path).text("demo", "--seconds", "0.5")
    rows = re.findall(r"^ +([\d,]+) +([a-z0-9-]+) +([\d,]+) *$", output, re.MULTILINE)
    assert [rank for rank, _, _ in rows[:10]] == [str(rank) for rank in range(1, 11)]
    assert "you" in [player for _, player, _ in rows]
    assert "\x1b" not in output
    assert_nothing_left_in(tmp_path)


def test_demo_redraws_on_a_terminal_until_ctrl_c(tmp_path):
    screen, terminal = pty.openpty()
    with Command(TMPDIR=tmp_path, TERM="xterm").started("demo", stdout=terminal) as demo:
        os.close(terminal)
        shown = b""
        while b"1,500 submits" not in shown:
            shown += os.read(screen, 65536)
        demo.send_signal(signal.SIGINT)
        assert (demo.wait(), demo.stderr.read()) == (0, "")
    os.close(screen)
    assert b"\x1b[1A" in shown  # The cursor goes up.
    assert_nothing_left_in(tmp_path)


def test_demo_ends_when_its_reader_does(tmp_path):
    with Command(TMPDIR=tmp_path).started("demo") as demo:
        demo.stdout.readline()
        demo.stdout.close()
        assert (demo.wait(), demo.stderr.read()) == (1, "rankband: standard output was closed\n")
    assert_nothing_left_in(tmp_path)
