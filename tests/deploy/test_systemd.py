import re
import shlex
import sys
from pathlib import Path

import pytest

import rankband
from tests.deploy.containers import DEPLOY, Container, new_host, output, wait_for_probe
from tests.node.api.programs import program

UNIT = (DEPLOY / "systemd" / "rankband.service").read_text()


def setting(name):
    (value,) = re.findall(f"^{name}=(.*)", UNIT, re.M)
    return value


def test_systemd_finds_nothing_to_say(tmp_path):
    """It looks for the program, so the unit is pointed at this installation."""
    unit = tmp_path / "rankband.service"
    verify = (program("systemd-analyze"), "verify", "--recursive-errors=no", unit)
    unit.write_text(UNIT.replace("/opt/rankband", sys.prefix))
    assert output(*verify) == ""
    unit.write_text(unit.read_text().replace("Restart=", "Restrat="))
    with pytest.raises(AssertionError, match="Restrat"):
        output(*verify)


def test_its_command_line_serves_and_stops_in_good_order(tmp_path):
    host, state = new_host(), f"/var/lib/{setting('StateDirectory')}"
    mounts = {
        "/opt/rankband": Path(sys.prefix),
        "/etc/rankband": tmp_path,
        state: tmp_path / "data",
    }
    machine = Container({"127.0.0.1": host}, mounts)
    settings = machine.translate((DEPLOY / "systemd" / "rankband.toml").read_text())
    (tmp_path / "rankband.toml").write_text(settings)
    with machine.start(tmp_path / "log", shlex.split(setting("ExecStart"))) as node:
        wait_for_probe(node, f"{host}:7490", "/readyz")
        with rankband.connect(f"{host}:7400") as client:
            assert client.create("arena").submit("ana", 5).status == "applied"
        assert node.stop() == 0
    assert (tmp_path / "data" / "identity").exists()
