import re
import shlex
from pathlib import Path

from rankband_ops.local_cluster import temporary_node
from tests.command.running import Command

PAGE = Path(__file__).parents[2] / "docs" / "command.md"


def test_examples_print_what_the_page_shows(tmp_path, monkeypatch):
    (definitions,) = re.findall(r"^```toml\n(.*?)^```", PAGE.read_text(), re.MULTILINE | re.DOTALL)
    (tmp_path / "leaderboards.toml").write_text(definitions)
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"^```console\n(.*?)^```", PAGE.read_text(), re.MULTILINE | re.DOTALL)
    examples = re.findall(r"^\$ rankband (.*)\n((?:[^$].*\n)*)", "".join(blocks), re.MULTILINE)
    assert len(examples) == PAGE.read_text().count("\n$ ") > 0
    with temporary_node() as node:
        command = Command(RANKBAND_ADDRESS=node.address)
        for line, shown in examples:
            result = command.run(*shlex.split(line))
            printed = (result.stdout + result.stderr).replace(node.address, "127.0.0.1:7400")
            assert printed == shown, line
            assert (result.returncode != 0) == shown.startswith("rankband: "), line
