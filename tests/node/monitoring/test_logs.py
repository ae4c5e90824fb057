import json
import logging
import sys

from rankband_ops.cli.logs import JsonLines, TextLines
from rankband_ops.local.processes import NodeProcess

FORGERY = "ana\n2025-03-08T20:00:00.000Z ERROR \x1b[2J"


def record():
    try:
        raise ValueError(FORGERY)
    except ValueError:
        fields = {"name": "node", "levelname": "ERROR", "created": 1.5, "exc_info": sys.exc_info()}
        return logging.makeLogRecord({"msg": "lost %s", "args": (FORGERY,), **fields})


def test_a_message_cannot_forge_a_line_of_text():
    first, *rest = TextLines().format(record()).split("\n")
    assert first == f"1970-01-01T00:00:01.500Z ERROR lost {ascii(FORGERY)[1:-1]}"
    assert {line[:2] for line in rest} == {"  "}
    assert "".join(rest).isprintable()


def test_a_record_is_one_line_of_json():
    line = JsonLines().format(record())
    fields = json.loads(line)
    assert line.isprintable()
    assert fields.pop("exception").endswith(f"ValueError: {FORGERY}")
    assert fields == {
        "time": "1970-01-01T00:00:01.500Z",
        "level": "error",
        "logger": "node",
        "message": f"lost {FORGERY}",
    }


def test_a_failure_to_start_is_json_too(port, tmp_path):
    with NodeProcess(tmp_path / "data", options=["--log-format=json", f"--metrics={port}"]) as node:
        assert node.process.wait() == 1
    (line,) = map(json.loads, node.log.read_text().splitlines())
    assert line["message"] == f"cannot listen on {port}: Address already in use"
