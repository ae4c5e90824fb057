"""Flags, variables and the file of `rankband serve`. tests/deploy starts nodes with each."""

import re
import shlex
from pathlib import Path

import pytest
import typer

from rankband import InvalidArgument
from rankband_ops.cli.app import app
from tests.ops.cli.running import Command

PAGE = (Path(__file__).parents[3] / "docs/reference/settings.md").read_text()
SERVE = typer.main.get_command(app).commands["serve"]


@pytest.fixture
def settings(tmp_path, monkeypatch):
    """What `serve` is called with."""
    monkeypatch.chdir(tmp_path)

    def read(content, *flags, **variables):
        Path("node.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
        for name, value in ({"CONFIG": "node.toml"} | variables).items():
            monkeypatch.setenv(f"RANKBAND_SERVE_{name}", value)
        return SERVE.make_context("serve", list(flags)).params

    return read


def test_a_flag_beats_a_variable_which_beats_the_file(settings):
    file = 'zone = "file"\nmemory = "file"\narchive = "file"\ninsecure = true\nlabel = ["file"]'
    got = settings(file, "--zone=flag", "--no-insecure", ZONE="env", MEMORY="env", ARCHIVE="")
    names = ("zone", "memory", "archive", "fsync", "insecure")
    assert [got[name] for name in names] == ["flag", "env", "file", "always", False]
    assert list(settings(file, LABEL="a,b")["label"]) == ["a", "b"]
    assert list(settings(file, "--label=c")["label"]) == ["c"]


def test_a_client_s_variables_are_no_settings(settings, monkeypatch):
    monkeypatch.setenv("RANKBAND_INSECURE", "1")
    monkeypatch.setenv("RANKBAND_SERVICE_HOST", "set by Kubernetes")
    assert settings("")["insecure"] is False
    assert settings("", INSECURE="True")["insecure"] is True


def test_a_file_from_windows_is_read(settings):
    assert settings('\ufeffzone = "a"\r\n')["zone"] == "a"


@pytest.mark.parametrize(
    ("file", "variables", "cause"),
    [
        ('tls-cert = "a"', {}, "node.toml: 'tls-cert' is not a setting; did you mean tls_cert?"),
        ('[serve]\nzone = "a"', {}, "'serve' is not a setting"),
        ('config = "other.toml"', {}, "'config' is not a setting"),
        ('clock_file = "a"', {}, "'clock_file' is not a setting"),
        ("metrics = 7490", {}, "node.toml: metrics must be a printable string, in quotes"),
        ('data = "a\\u0000"', {}, "data must be a printable string"),
        ('etcd = "a:1"', {}, "etcd must be a list"),
        ('insecure = "false"', {}, "insecure must be true or false"),
        ('fsync = "never"', {}, "'never' is not one of 'always', 'everysec'"),
        ("zone = a", {}, "node.toml is not TOML: Invalid value (at line 1"),
        (b"\xff", {}, "node.toml is not TOML"),
        ("a = " + "[" * 5000, {}, "node.toml is not TOML"),
        ("#" * 65_537, {}, "at most 65,536 bytes"),
        ("", {"LISTN": "a"}, "did you mean RANKBAND_SERVE_LISTEN?"),
        ("", {"INSECURE": "no"}, "RANKBAND_SERVE_INSECURE must be true or false"),
        ("", {"LOG_FORMAT": "xml"}, "RANKBAND_SERVE_LOG_FORMAT: "),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_a_wrong_setting_is_refused_with_its_place(settings, file, variables, cause):
    with pytest.raises(InvalidArgument, match=re.escape(cause)):
        settings(file, **variables)


def test_a_missing_file_is_one_line_and_starts_nothing(tmp_path):
    line = Command().failure("serve", f"--data={tmp_path}/data", f"--config={tmp_path}/absent")
    assert line == f"rankband: cannot use {tmp_path}/absent: No such file or directory"
    assert list(tmp_path.iterdir()) == []


def test_the_manual_lists_every_setting():
    listed = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\| (`.*?) \|", PAGE, re.M)))
    assert sorted(listed) == sorted(p.name for p in SERVE.params if not (p.hidden or p.is_eager))


def test_the_manual_s_example_means_what_it_says(settings):
    (file,), (line,) = (re.findall(rf"```{k}\n(.*?)```", PAGE, re.S) for k in ("toml", "sh"))
    variable, _, _, *flags = shlex.split(line)
    name, value = variable.removeprefix("RANKBAND_SERVE_").split("=")
    got = settings(file, *flags, **{name: value})
    assert (got["zone"], got["log_format"], len(got["etcd"])) == ("b", "text", 3)
