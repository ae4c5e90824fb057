import json
from datetime import UTC, datetime

import pytest

from rankband_ops.cli.command import Cli
from rankband_ops.cli.files import export_file, import_file
from rankband_ops.cli.options import BoardChoice
from rankband_ops.testing import Server
from tests.ops.cli.running import COMMAND


@pytest.fixture(scope="session")
def server():
    """A node whose clock stands years ahead of this machine's, and moves only when told."""
    with Server(datetime(2040, 1, 2, 12, tzinfo=UTC)) as running:
        yield running


@pytest.fixture
def save(tmp_path):
    def save(content, file_name="scores.csv"):
        path = tmp_path / file_name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def load(node, name, capsys):
    """Imports a file in this process, and returns the summary and the lines on standard error."""

    def load(path, into=name, **options):
        options = {"player": "player", "score": "score", **options}
        import_file(Cli(options.pop("address", node.address), as_json=True), into, path, **options)
        printed = capsys.readouterr()
        return json.loads(printed.out), printed.err.splitlines()

    return load


@pytest.fixture
def dump(node, name, tmp_path, capsys):
    def dump(file_name, **options):
        ties, names = options.pop("ties", "ordinal"), options.pop("names", False)
        export_file(
            Cli(node.address), BoardChoice(**options), name, tmp_path / file_name, ties, names
        )
        capsys.readouterr()
        return tmp_path / file_name

    return dump


@pytest.fixture
def command(node):
    return [*COMMAND, "--address", node.address]
