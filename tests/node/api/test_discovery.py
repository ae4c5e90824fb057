"""Health, reflection and grpcurl: what a caller can do without the .proto file."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import grpc
import pytest
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest
from grpc_reflection.v1alpha.reflection_pb2_grpc import ServerReflectionStub

from rankband_ops.local.processes import NodeProcess
from tests.node.api.programs import program
from tests.node.api.stub import SERVICE, SERVICES

PAGE = Path(__file__).parents[3] / "docs/guides/grpc.md"


@pytest.fixture
def grpcurl():
    path = program("grpcurl")

    def run(*arguments):
        done = subprocess.run([path, *arguments], capture_output=True, text=True, timeout=60)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def test_a_node_that_is_ready_is_healthy(api):
    for name in ("", *(service.full_name for service in SERVICES)):
        response = HealthStub(api.channel).Check(HealthCheckRequest(service=name))
        assert response.status == HealthCheckResponse.SERVING


def test_reflection_offers_every_rpc_and_no_internal_service(api):
    database = ProtoReflectionDescriptorDatabase(api.channel)
    assert set(database.get_services()) == {
        *(service.full_name for service in SERVICES),
        "grpc.health.v1.Health",
        "grpc.reflection.v1alpha.ServerReflection",
    }
    for service in SERVICES:
        reflected = DescriptorPool(database).FindServiceByName(service.full_name)
        assert list(reflected.methods_by_name) == list(service.methods_by_name)


def test_reflection_does_not_find_an_unknown_rpc(api):
    request = ServerReflectionRequest(file_containing_symbol=f"{SERVICE.full_name}.Missing")
    (response,) = ServerReflectionStub(api.channel).ServerReflectionInfo(iter([request]))
    assert response.error_response.error_code == grpc.StatusCode.NOT_FOUND.value[0]


def test_grpcurl_lists_and_describes_the_api(grpcurl, node):
    def ask(*words):
        return grpcurl("-plaintext", node.address, *words)

    assert SERVICE.full_name in ask("list").split()
    assert set(ask("list", SERVICE.full_name).split()) == {m.full_name for m in SERVICE.methods}
    assert "rpc Scan" in ask("describe")
    assert "rpc Rank" in ask("describe", f"{SERVICE.full_name}.Rank")
    assert "string score" in ask("describe", "rankband.v1.Submission")


def test_grpcurl_submits_and_reads_a_rank_with_exact_scores(grpcurl, node, name):
    def call(rpc, **fields):
        method = f"{SERVICE.full_name}/{rpc}"
        return json.loads(grpcurl("-plaintext", "-d", json.dumps(fields), node.address, method))

    call("CreateLeaderboard", definition={"name": name})
    for player, score in (("a", "9007199254740992"), ("b", "9007199254740993")):
        call("Submit", leaderboard=name, submission={"player": player, "score": score})
    entry = call("Rank", board={"leaderboard": name}, player="b")["standing"]["entry"]
    assert (entry["rank"], entry["score"]) == ("1", "9007199254740993")
    assert call("Rank", board={"leaderboard": name}, player="nobody") == {}


def test_the_examples_in_the_docs_run_and_print_what_is_shown(grpcurl, tmp_path):
    blocks = re.findall(r"```(sh|json)\n(.*?)```", PAGE.read_text(), re.DOTALL)
    assert {language for language, _ in blocks} == {"sh", "json"}
    with NodeProcess(tmp_path / "data").wait_ready() as node:
        for language, text in blocks:
            if language == "sh":
                script = text.replace("\\\n", " ").replace("127.0.0.1:7400", node.address)
                for command in re.split(r"^grpcurl ", script, flags=re.MULTILINE)[1:]:
                    output = grpcurl(*shlex.split(command))
            else:
                assert {**json.loads(output), "cut": "..."} == json.loads(text)
