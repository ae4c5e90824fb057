import re
import shlex
from datetime import UTC, datetime
from pathlib import Path

from rankband_ops.testing import Server
from tests.ops.cli.running import InlineCommand

PAGE = Path(__file__).parents[3] / "docs/reference/command.md"
SHOWN_ID = "5f0c2a9be417"  # A rollback's own is random.


def test_examples_print_what_the_page_shows(tmp_path, monkeypatch):
    (definitions,) = re.findall(r"^```toml\n(.*?)^```", PAGE.read_text(), re.MULTILINE | re.DOTALL)
    (tmp_path / "leaderboards.toml").write_text(definitions)
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"^```console\n(.*?)^```", PAGE.read_text(), re.MULTILINE | re.DOTALL)
    examples = re.findall(r"^\$ rankband (.*)\n((?:[^$].*\n)*)", "".join(blocks), re.MULTILINE)
    assert len(examples) == PAGE.read_text().count("\n$ ") > 0
    with Server(datetime(2025, 3, 8, 20, tzinfo=UTC)) as node:
        command, real_id = InlineCommand(RANKBAND_ADDRESS=node.address), SHOWN_ID
        for line, shown in examples:
            result = command.run(*shlex.split(line.replace(SHOWN_ID, real_id)))
            printed = (result.stdout + result.stderr).replace(node.address, "127.0.0.1:7400")
            if made := re.match(r"rollback (\w+) retracted", printed):
                real_id = made[1]
            assert printed.replace(real_id, SHOWN_ID) == shown, line
            assert (result.returncode != 0) == shown.startswith("rankband: "), line
