import re
import shlex
import subprocess
from pathlib import Path

PAGE = Path(__file__).parents[3] / "docs/guides/import-export.md"


def test_examples_print_what_the_page_shows(command, tmp_path):
    sessions = "".join(re.findall(r"```console\n(.*?)```", PAGE.read_text(), re.DOTALL))
    steps = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", sessions, re.MULTILINE)
    assert steps
    for line, shown in steps:
        program, *arguments = shlex.split(line)
        if program == "rankband":
            printed = subprocess.check_output([*command, *arguments], cwd=tmp_path, text=True)
            assert printed == shown or not shown
        elif (file := tmp_path / arguments[0]).exists():
            assert file.read_text() == shown
        else:
            file.write_text(shown)
