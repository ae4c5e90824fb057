"""TLS towards clients."""

import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

import rankband
from rankband.transport.credentials import Credentials, is_loopback
from rankband_ops.local.processes import NodeProcess
from tests.node.auth.files import ELSEWHERE


def failure(address, **options):
    """It comes long before the timeout, or the test itself would time out."""
    with rankband.connect(address, **options) as client, pytest.raises(rankband.Error) as error:
        client.leaderboards(timeout=20)
    assert "no answer within" not in str(error.value)
    return str(error.value)


def test_each_mistake_of_a_client_is_named_at_once(locked, node, files, strangers):
    assert "it uses TLS; give its CA" in failure(locked.address)
    assert "it does not use TLS" in failure(node.address, tls=files.ca)
    assert "not from a CA that" in failure(locked.address, tls=strangers.ca)
    assert "not from a CA that" in failure(locked.address, tls=True)
    assert "needs a token" in failure(locked.address, tls=files.ca)
    wrong = failure(locked.address, tls=files.ca, token=strangers.root)
    assert "not valid" in wrong
    assert strangers.root not in wrong


def test_a_certificate_for_another_host_is_refused(files, tmp_path):
    with NodeProcess(tmp_path / "data", "127.0.0.2:0", options=files.flags).wait_ready() as node:
        assert "is for another host" in failure(node.address, tls=files.ca)


def test_health_needs_no_token(locked, files):
    with files.channel(locked.address) as channel:
        assert HealthStub(channel).Check(HealthCheckRequest()).status == HealthCheckResponse.SERVING


def test_a_token_leaves_loopback_in_plaintext_only_by_choice(files):
    with pytest.raises(rankband.InvalidArgument, match="in plaintext"):
        rankband.connect(ELSEWHERE, token=files.root)
    for chosen in (Credentials.of(files.root, False, True), Credentials.of(files.root, True, None)):
        chosen.check_safe_for(ELSEWHERE)
        assert files.root not in repr(chosen)
    assert all(map(is_loopback, ["localhost:1", "127.8.0.1:1", "[::1]:1"]))
    assert not any(map(is_loopback, ["0.0.0.0:1", "[::]:1", "127.0.0.1.example:1"]))


def test_bad_files_and_tokens_are_named_before_any_call(files):
    for options, cause in (
        ({"tls": files.folder / "missing"}, "cannot read the CA"),
        ({"tls": files.folder / "node.key"}, "holds no certificate"),
        ({"token": "two\nlines"}, "a token is"),
    ):
        with pytest.raises(rankband.InvalidArgument, match=cause):
            rankband.connect("127.0.0.1:0", **options)
