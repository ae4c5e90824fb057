"""The Dockerfile's lines that need neither root nor its base images."""

import os
import re
import shutil
import sys
import sysconfig
import tomllib
from pathlib import Path

import pytest

import rankband
from tests.deploy.containers import DEPLOY, ROOT, Container, new_host, output, stage, wait_for_probe

CONTEXT = re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.M)


def test_no_image_names_a_registry():
    text = "".join(path.read_text() for path in DEPLOY.rglob("*") if path.is_file())
    images = re.findall(r"(?:^FROM|image:|newName:) ([^\s,]+)", text, re.M)
    assert "rankband" in images
    assert [image for image in images if "/" in image] == []


def test_the_context_holds_what_the_build_reads():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    files = {"pyproject.toml", "constraints.txt", "LICENSE", project["project"]["readme"]}
    assert set(CONTEXT) == files | {Path(package).parts[0] for package in packages}


def install(source, prefix):
    """The stage `build`. Its dependencies are borrowed, as test_install.py installs them."""
    source.mkdir()
    for name in CONTEXT:
        if (ROOT / name).is_dir():
            made = shutil.ignore_patterns("__pycache__", "*_pb2.py*")  # A fresh clone has none.
            shutil.copytree(ROOT / name, source / name, ignore=made)
        else:
            shutil.copy(ROOT / name, source)
    packages = Path(sysconfig.get_path("purelib", vars={"base": prefix}))
    path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    for line in stage("build")["RUN"]:
        line = line.replace("/opt/rankband", str(prefix))
        output("sh", "-c", line, cwd=source, env=os.environ | {"PATH": path})
        (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    shutil.rmtree(source)
    assert (packages / "rankband_ops" / "console" / "static" / "index.html").exists()


@pytest.mark.parametrize("built", [False, True], ids=["checkout", "built"])
def test_its_default_command_serves(tmp_path, built):
    prefix = tmp_path / "opt" if built else Path(sys.prefix)
    if built:
        if not os.environ.get("TEST_IMAGE_BUILD"):
            pytest.skip("installing takes half a minute; set TEST_IMAGE_BUILD=1")
        install(tmp_path / "src", prefix)
    host, image = new_host(), stage("rankband")
    (folder,), (entrypoint,), (command,) = image["WORKDIR"], image["ENTRYPOINT"], image["CMD"]
    container = Container({"0.0.0.0": host}, {folder: tmp_path}, prefix / "bin")
    with container.start(tmp_path / "log", [*entrypoint, *command], folder=folder) as node:
        wait_for_probe(node, f"{host}:7490", "/readyz")
        with rankband.connect(f"{host}:7400") as client:
            assert client.create("arena").submit("ana", 5).status == "applied"
        assert node.stop() == 0
    assert (tmp_path / "data" / "identity").exists()
