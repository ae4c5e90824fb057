"""rankband as a user gets it: installed into a new environment, and run away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]
ENVIRONMENT = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "RANKBAND_"))}

pytestmark = pytest.mark.timeout(600)


def run(*command, cwd):
    result = subprocess.run(command, cwd=cwd, env=ENVIRONMENT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """The `bin` folder of one new environment, so that the dependencies are installed once."""
    folder = tmp_path_factory.mktemp("venv")
    run(sys.executable, "-m", "venv", folder, cwd=folder)
    return folder / "bin"


def install(programs, source):
    run(programs / "pip", "uninstall", "--yes", "rankband", "rankband-client", cwd=programs)
    constraints = CHECKOUT / "constraints.txt"
    run(programs / "pip", "install", "--no-compile", "-c", constraints, source, cwd=programs)


def assert_serves_and_ranks(programs, folder):
    rankband = programs / "rankband"
    where = run(programs / "python", "-c", "import rankband; print(rankband.__file__)", cwd=folder)
    assert Path(where).resolve().is_relative_to(programs.parent.resolve())
    serve = [rankband, "serve", "--data", "data", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(serve, cwd=folder, env=ENVIRONMENT, stdout=subprocess.PIPE) as node:
        try:
            word, address = node.stdout.readline().decode().split()
            assert word == "ready"
            command = (rankband, "--address", address)
            run(*command, "create", "arena", cwd=folder)
            run(*command, "submit", "arena", "ana", "900", cwd=folder)
            run(*command, "submit", "arena", "bo", "1200", cwd=folder)
            (ana,) = json.loads(run(*command, "rank", "arena", "ana", "--json", cwd=folder))
        finally:
            node.terminate()
    assert (ana["rank"], ana["score"], node.returncode) == (2, "900", 0)


def head():
    if not ((CHECKOUT / ".git").exists() and shutil.which("git")):
        pytest.skip("the checkout is not a git repository, or git is not installed")
    return f"git+{CHECKOUT.as_uri()}@{run('git', 'rev-parse', 'HEAD', cwd=CHECKOUT).strip()}"


def assert_only_a_client(programs, folder, node, name):
    """It runs as on Windows, which has no fork."""
    program = f"""
import importlib.util, os, sys
del os.fork, os.register_at_fork
import rankband
assert rankband.__file__.startswith(sys.prefix)
assert not any(map(importlib.util.find_spec, ["rankband_node", "rankband_ops"]))
with rankband.connect("{node.address}") as client:
    daily = client.create("{name}", windows=["0 18 * * *"], timezone="Europe/Berlin")
    daily.submit("ana", 900)
    print(daily.board().rank("ana").rank)
"""
    assert run(programs / "python", "-c", program, cwd=folder) == "1\n"


def test_the_client_s_wheel_ranks_with_few_packages(programs, tmp_path, node, name):
    """It comes first, while the environment has nothing else."""
    run(sys.executable, "-m", "build", "--outdir", "dist", CHECKOUT / "client", cwd=tmp_path)
    (wheel,) = tmp_path.glob("dist/rankband_client-*-py3-none-any.whl")
    install(programs, wheel)
    assert_only_a_client(programs, tmp_path, node, name)


def test_the_client_from_a_git_url_ranks(programs, tmp_path, node, name):
    install(programs, f"{head()}#subdirectory=client")
    assert_only_a_client(programs, tmp_path, node, name)


def test_both_distributions_have_the_same_version_and_requirements():
    whole, client = (
        tomllib.loads((folder / "pyproject.toml").read_text())
        for folder in (CHECKOUT, CHECKOUT / "client")
    )
    assert whole["build-system"] == client["build-system"]
    for key in ("version", "requires-python"):
        assert whole["project"][key] == client["project"][key]
    assert set(client["project"]["dependencies"]) < set(whole["project"]["dependencies"])


def test_built_wheel_serves_and_ranks(programs, tmp_path):
    # By way of a source distribution, so that building writes nothing into the checkout.
    run(sys.executable, "-m", "build", "--outdir", "dist", CHECKOUT, cwd=tmp_path)
    (wheel,) = tmp_path.glob("dist/*.whl")
    install(programs, wheel)
    assert_serves_and_ranks(programs, tmp_path)


def test_install_from_a_git_url_serves_and_ranks(programs, tmp_path):
    install(programs, head())
    assert_serves_and_ranks(programs, tmp_path)


def test_importing_the_client_loads_nothing_of_the_operator_or_the_node(tmp_path):
    modules = run(sys.executable, "-c", "import sys, rankband; print(*sys.modules)", cwd=tmp_path)
    packages = {module.partition(".")[0] for module in modules.split()}
    assert {name for name in packages if name.startswith("rankband_")} == {"rankband_protos"}
    assert not packages & {"aetcd", "cryptography", "pyarrow", "rich", "typer", "uvloop"}
