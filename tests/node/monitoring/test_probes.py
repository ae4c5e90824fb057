"""Alive and ready, where they differ. tests/deploy has a cluster's start and a restart."""

import resource
import socket

from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from rankband_ops.local.processes import Child, free_ports
from tests.node.api.stub import connect
from tests.node.monitoring.asking import Scrape, get, metrics_address
from tests.ops.cli.running import COMMAND


def test_a_node_without_etcd_is_alive_not_ready_and_can_be_stopped(tmp_path):
    with socket.socket() as etcd:
        etcd.bind(("127.0.0.1", 0))  # It refuses connections, and nobody else can take the port.
        address = f"127.0.0.1:{free_ports(1)[0]}"
        flags = [f"--data={tmp_path}/data", f"--listen={address}", "--metrics=0"]
        flags += [f"--etcd=127.0.0.1:{etcd.getsockname()[1]}"]
        with_few_files = ["sh", "-c", 'ulimit -S -n 256; exec "$@"', "sh"]
        with Child([*with_few_files, *COMMAND, "serve", *flags], tmp_path / "log") as node:
            port = metrics_address(node)
            assert get(port, "/livez") == (200, "alive\n")
            assert get(port, "/readyz") == (503, "the node has not read the map yet; is etcd up?\n")
            with connect(address) as channel:
                alive, ready = (
                    HealthStub(channel).Check(HealthCheckRequest(service=service)).status
                    for service in ("liveness", "")
                )
            assert (alive, ready) == (HealthCheckResponse.SERVING, HealthCheckResponse.NOT_SERVING)
            scrape = Scrape(port)
            assert [scrape(name) for name in ("ready", "map_current", "problems")] == [0, 0, 1]
            soft, hard = resource.prlimit(node.process.pid, resource.RLIMIT_NOFILE)
            assert soft == hard > 256
            assert node.stop() == 0
    assert "Traceback" not in node.log.read_text()
