"""The .proto files keep to the rules in protos/buf.yaml."""

import shutil
import subprocess
from pathlib import Path

from tests.node.api.programs import program

PROTOS = Path(__file__).parents[3] / "protos"


def lint(folder):
    done = subprocess.run([program("buf"), "lint"], cwd=folder, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def test_buf_accepts_the_public_api():
    assert lint(PROTOS) == (0, "")


def test_buf_would_notice_a_flaw(tmp_path):
    copy = shutil.copytree(PROTOS, tmp_path / "protos")
    with (copy / "rankband_protos" / "v1" / "signing.proto").open("a") as file:
        file.write("message not_pascal_case {}\n")
    status, output = lint(copy)
    assert status != 0
    assert "not_pascal_case" in output
