"""compose.yaml, as Compose reads it, and the metrics of the cluster that it makes."""

import contextlib
import json

import pytest

import rankband
from tests.deploy.containers import (
    DEPLOY,
    Container,
    new_host,
    output,
    owned_folders,
    stage,
    wait_for_probe,
)
from tests.node.api.programs import program
from tests.node.monitoring.asking import Scrape
from tests.ops.cli.running import wait_until
from tests.ops.console.running import Console

NODES = ("node-1", "node-2", "node-3")


@pytest.fixture(scope="module")
def services():
    command = [program("docker-compose"), "-f", DEPLOY / "compose.yaml", "config", "--format=json"]
    return json.loads(output(*command))["services"]  # A warning would not parse.


@pytest.fixture(scope="module")
def images(services):
    return {s["image"]: stage(s["build"]["target"]) for s in services.values() if "build" in s}


def test_the_host_reaches_every_node_at_its_own_address_and_nobody_else_does(services):
    ports = services["network"]["ports"]
    assert {(port["host_ip"], int(port["published"]) - port["target"]) for port in ports} == {
        ("127.0.0.1", 0)
    }
    others = [service for name, service in services.items() if name != "network"]
    assert {service["network_mode"] for service in others} == {"service:network"}
    words = [word for service in others for word in service["command"]]
    listening = {int(word.rpartition(":")[2]) for word in words if "=0.0.0.0:" in word}
    assert listening == {port["target"] for port in ports}


def test_what_loopback_would_hide(services, images):
    for name in NODES:
        assert services[name]["environment"]["RANKBAND_SERVE_INSECURE"] == "true"
    assert "--insecure" in services["console"]["command"]
    for service in services.values():
        targets = {volume["target"] for volume in service.get("volumes", ())}
        assert targets <= owned_folders(images[service["image"]])


def test_its_command_lines_make_a_cluster_whose_metrics_show_lost_nodes(services, images, tmp_path):
    host = new_host()
    hosts = {"0.0.0.0": host, "127.0.0.1": host}

    def start(name):
        service, image = services[name], images[services[name]["image"]]
        mounts = {each["target"]: tmp_path / each["source"] for each in service.get("volumes", ())}
        for folder in mounts.values():
            folder.mkdir(exist_ok=True)
        (folder,), (entrypoint,) = image["WORKDIR"], image["ENTRYPOINT"]
        child = Container(hosts, {folder: tmp_path} | mounts).start(
            tmp_path / f"{name}.log",
            [*entrypoint, *service["command"]],
            service.get("environment", ()),
            folder,
        )
        stack.callback(child.kill)
        return child

    with contextlib.ExitStack() as stack:
        running = {name: start(name) for name in services if name != "network"}
        assert running["init"].process.wait() == 0, running["init"].log.read_text()
        ports = {name: f"{host}:{7490 + number}" for number, name in enumerate(NODES)}
        for name in NODES:
            wait_for_probe(running[name], ports[name], "/readyz")
            kind, *check = services[name]["healthcheck"]["test"]
            assert (kind, output(*Container(hosts, {}).command(check))) == ("CMD", "")
            assert ports[name] in Container(hosts, {}).translate(check[-1])

        with rankband.connect(f"{host}:7400") as client:
            client.create("arena").submit("ana", 5)
        wait_for_probe(running["console"], f"{host}:7480", "/")
        status, top = Console(f"http://{host}:7480").call("top", name="arena")
        assert (status, top["total"]) == (200, 1)

        assert Scrape(ports["node-1"])("calls_total", api="peer", method="append")
        wait_until(lambda: states(ports) == [(0, [16, 0, 0], [1, 0, 0], False)])
        del ports["node-3"]
        assert running["node-3"].stop() == 0
        wait_until(lambda: states(ports) == [(1, [0, 16, 0], [0, 1, 0], True)])
        del ports["node-2"]
        running["node-2"].kill()
        wait_until(lambda: states(ports) == [(2, [0, 0, 16], [0, 1, 0], True)])
        assert Scrape(ports["node-1"])("ready") == 1


def states(ports):
    """From each node that speaks for the cluster: nodes down, partitions, bands, any problem."""
    conditions = ("whole", "degraded", "unavailable")
    return [
        (
            scrape("cluster_nodes", state="down"),
            [scrape("cluster_partitions", state=each) for each in conditions],
            [scrape("cluster_bands", state=each) for each in conditions],
            scrape("cluster_problems") > 0,
        )
        for scrape in map(Scrape, ports.values())
        if scrape("cluster_nodes")
    ]
