"""The manifests, as kustomize builds them, with the secrets that the manual makes."""

import contextlib
import json
import re
import shlex
import subprocess
from fnmatch import fnmatch
from importlib.metadata import version

import pytest
import yaml

import rankband
from rankband_ops.local.certificates import write_trial_files
from tests.deploy.containers import DEPLOY, ROOT, Container, new_host, output, stage, wait_for_probe
from tests.node.api.programs import program
from tests.node.monitoring.asking import get

STAGES = {"rankband": "rankband", "rankband-etcd": "etcd"}
PAGE = (ROOT / "docs/operating/deploy.md").read_text().replace("\\\n", "")


@pytest.fixture(scope="module")
def built():
    return output(program("kustomize"), "build", DEPLOY / "kubernetes")


@pytest.fixture(scope="module")
def objects(built):
    """By kind, and then by name."""
    kinds = {}
    for each in yaml.safe_load_all(built):
        kinds.setdefault(each["kind"], {})[each["metadata"]["name"]] = each
    return kinds


def test_they_fit_the_schemas_of_the_oldest_version_that_the_manual_names(built, tmp_path):
    (oldest,) = re.findall(r"Kubernetes (1\.\d+) or later", PAGE)
    planted = built.split("---\n")[-1].replace("\nspec:", "\nspec:\n  mistake: 1")
    (tmp_path / "all.yaml").write_text(f"{built}---\n{planted}")
    command = [program("kubernetes-validate"), "--strict", "-k", oldest, tmp_path / "all.yaml"]
    *sound, last = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
    assert [line.split()[0] for line in sound] == ["INFO"] * len(built.split("---\n")), sound
    assert re.match("ERROR.*mistake", last)


def test_selectors_ports_and_images_agree(objects):
    sets = objects["StatefulSet"]
    templates = [each["spec"]["template"] for each in sets.values()]
    for service in objects["Service"].values():
        (pod,) = (t for t in templates if t["metadata"]["labels"] == service["spec"]["selector"])
        ports = {p["name"]: p["containerPort"] for p in pod["spec"]["containers"][0]["ports"]}
        assert all(ports[p["targetPort"]] == p["port"] for p in service["spec"]["ports"])
    for name, each in sets.items():
        budget = objects["PodDisruptionBudget"][name]["spec"]
        assert budget == {"maxUnavailable": 1, "selector": each["spec"]["selector"]}
        # No pod becomes ready alone, so all must start, and find each other, before any is.
        assert each["spec"]["podManagementPolicy"] == "Parallel"
        assert objects["Service"][each["spec"]["serviceName"]]["spec"]["publishNotReadyAddresses"]
    tags = re.findall(r"docker build .* -t (\S+) ", PAGE)
    assert {t["spec"]["containers"][0]["image"] for t in templates} <= set(tags)
    assert f"rankband:{version('rankband')}" in tags


class Cluster:
    """Does the part of Kubernetes that command lines depend on: names, volumes and variables."""

    def __init__(self, objects, folder, stack):
        self._objects, self._folder, self._stack = objects, folder, stack
        self.pods = {name: job["spec"] for name, job in objects["Job"].items()}
        self.addresses, self._hosts = {}, {}
        for name, each in objects["StatefulSet"].items():
            spec, namespace = each["spec"], each["metadata"]["namespace"]
            for pod in (f"{name}-{number}" for number in range(spec["replicas"])):
                self.pods[pod], self.addresses[pod] = spec, new_host()
                self._hosts[f"{pod}.{spec['serviceName']}.{namespace}.svc"] = self.addresses[pod]
        self._make_secrets()

    def _make_secrets(self):
        (line,) = re.findall(r"^rankband certs (.*)", PAGE, re.M)
        folder, *flags = shlex.split(line)
        named = [flag.removeprefix("--host=") for flag in flags]
        hosts = [ip for host, ip in self._hosts.items() if any(fnmatch(host, n) for n in named)]
        write_trial_files(self._folder / folder, hosts)
        self._secrets = {
            name: {
                key: (self._folder / path).read_text()
                for key, path in re.findall(r"--from-file=(\S+)=(\S+)", flags)
            }
            for name, flags in re.findall(r"create secret generic (\S+)(.*)", PAGE)
        }

    def start(self, pod):
        spec = self.pods[pod]["template"]["spec"]
        (container,) = spec["containers"]
        folders = {m["name"]: self._folder / pod / m["name"] for m in container["volumeMounts"]}
        mounts = {m["mountPath"]: folders[m["name"]] for m in container["volumeMounts"]}
        box = Container(self._hosts | {"0.0.0.0": self.addresses.get(pod)}, mounts)
        for folder in folders.values():
            folder.mkdir(parents=True, exist_ok=True)
        for volume in spec["volumes"]:
            for name, text in self._files(volume, box).items():
                (folders[volume["name"]] / name).write_text(text)
        variables = {e["name"]: _value(e, pod, container) for e in container.get("env", ())}
        arguments = [
            re.sub(r"\$\((\w+)\)", lambda m: variables[m[1]], a) for a in container["args"]
        ]
        (entrypoint,) = stage(STAGES[container["image"].partition(":")[0]])["ENTRYPOINT"]
        child = box.start(self._folder / f"{pod}.log", [*entrypoint, *arguments], variables)
        self._stack.callback(child.kill)
        return child

    def _files(self, volume, box):
        if settings := volume.get("configMap"):
            data = self._objects["ConfigMap"][settings["name"]]["data"]
            return {name: box.translate(text) for name, text in data.items()}
        files = self._secrets[volume["secret"]["secretName"]]
        return {i["path"]: files[i["key"]] for i in volume["secret"].get("items", ())} or files

    def probe(self, pod, kind):
        """Its address and path."""
        (container,) = self.pods[pod]["template"]["spec"]["containers"]
        request = container[f"{kind}Probe"]["httpGet"]
        (port,) = (p["containerPort"] for p in container["ports"] if p["name"] == request["port"])
        return f"{self.addresses[pod]}:{port}", request["path"]


def _value(variable, pod, container):
    if variable["valueFrom"] == {"fieldRef": {"fieldPath": "metadata.name"}}:
        return pod
    assert variable["valueFrom"] == {"resourceFieldRef": {"resource": "limits.memory"}}
    return str(int(container["resources"]["limits"]["memory"].removesuffix("Gi")) * 2**30)


def test_their_command_lines_make_a_locked_cluster_that_survives_a_restart(objects, tmp_path):
    with contextlib.ExitStack() as stack:
        cluster = Cluster(objects, tmp_path, stack)
        running = {pod: cluster.start(pod) for pod in cluster.addresses}
        nodes = [pod for pod in running if pod.startswith("rankband")]
        for pod, child in running.items():
            wait_for_probe(child, *cluster.probe(pod, "startup" if pod in nodes else "readiness"))
        for pod in nodes:
            assert running[pod].process.stdout.readline().startswith(b"ready ")
            assert get(*cluster.probe(pod, "liveness"))[0] == 200
            status, reason = get(*cluster.probe(pod, "readiness"))
            assert (status, "run `rankband cluster init`" in reason) == (503, True)

        job = cluster.start("rankband-init")
        assert job.process.wait() == 0, job.log.read_text()
        for pod in nodes:
            wait_for_probe(running[pod], *cluster.probe(pod, "readiness"))
        address, ca = f"{cluster.addresses[nodes[0]]}:7400", tmp_path / "certs" / "ca.pem"
        with rankband.connect(address, tls=ca) as stranger, pytest.raises(rankband.Unauthenticated):
            stranger.leaderboards()
        token = ca.with_name("root.token").read_text().strip()
        client = stack.enter_context(rankband.connect(address, tls=ca, token=token))
        arena = client.create("arena")
        arena.submit("ana", 5)

        last = nodes[-1]
        assert running[last].stop() == 0
        arena.submit("bo", 9)
        wait_for_probe(cluster.start(last), *cluster.probe(last, "readiness"))
        # It is ready only once it is in sync, so an update may go on to the next. A new client
        # asks this very node; the others may not have heard from etcd yet.
        restarted = f"{cluster.addresses[last]}:7400"
        with rankband.connect(restarted, tls=ca, token=token) as direct:
            status = direct.cluster().status()
        (own,) = (n["id"] for n in status["nodes"] if n["address"] == restarted)
        assert [own in partition["in_sync"] for partition in status["partitions"]] == [True] * 16
        assert {node["memory_bytes"] for node in status["nodes"]} == {4 * 2**30}
        assert arena.board().rank("ana").rank == 2
        lines = map(json.loads, running[last].log.read_text().splitlines())
        assert "stopping" in [line["message"] for line in lines]
