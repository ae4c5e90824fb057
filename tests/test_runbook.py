"""The runbook's command lines parse, and it and the alerts name each other."""

import re
import shlex
from pathlib import Path

import pytest
import typer
import yaml

from rankband_ops.cli.app import app

ROOT = Path(__file__).parent.parent
PAGE = (ROOT / "docs/operating/runbook.md").read_text()
LINES = re.findall(r"(?:^ *|`)rankband ([^`\n]+)", PAGE, re.M)
GROUPS = yaml.safe_load((ROOT / "deploy" / "monitoring" / "alerts.yaml").read_text())["groups"]
ALERTS = {rule["alert"]: rule["annotations"] for group in GROUPS for rule in group["rules"]}


def parse(line):
    """Reads the line as the command does, and runs nothing."""
    command, words = typer.main.get_command(app), shlex.split(line)
    while words and words[0] in getattr(command, "commands", {}):
        command = command.commands[words.pop(0)]
    assert not hasattr(command, "commands"), "no such command"
    command.make_context("rankband", words)


def test_every_command_line_parses(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "node.toml").touch()
    assert len(LINES) == PAGE.count("rankband ") > 0
    for line in LINES:
        parse(line)


@pytest.mark.parametrize("line", ["nodes forget a", "nodes remove", "bands split a --in 4"])
def test_a_wrong_line_is_found(line):
    with pytest.raises((AssertionError, typer.TyperException)):
        parse(line)


def test_every_alert_leads_to_a_heading():
    for annotations in ALERTS.values():
        page, anchor = annotations["runbook"].split("#")
        headings = re.findall(r"^#+ (.*)", (ROOT / page).read_text().lower(), re.M)
        assert anchor.replace("-", " ") in headings


def test_the_alerts_that_it_names_exist():
    named = set(re.findall(r"`([A-Z][a-z]\w+)`", PAGE)) - {"Rankband", "Unavailable"}
    assert named
    assert {f"Rankband{name}" for name in named} <= set(ALERTS)
