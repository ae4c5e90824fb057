"""What the public API gives other languages besides its calls."""

import json
import socket
from importlib import resources

import grpc

from rankband_protos import Method
from rankband_protos.v1 import methods as v1
from rankband_protos.v1.leaderboard_pb2 import ListLeaderboardsRequest

PUBLIC = [each for each in vars(v1).values() if isinstance(each, Method)]
CONFIG = (resources.files("rankband_protos.v1") / "service_config.json").read_text()


def test_only_calls_that_are_safe_to_repeat_are_retried():
    (config,) = json.loads(CONFIG)["methodConfig"]
    retried = {(each["service"], each["method"]) for each in config["name"]}
    assert retried <= {(method.service, method.rpc) for method in PUBLIC}
    assert {m.rpc for m in PUBLIC if (m.service, m.rpc) not in retried} == {
        *("UpdateLeaderboard", "DeleteLeaderboard", "EndSeason", "Remove", "Retract", "Ban"),
        *("Unban", "Disqualify", "Reinstate", "MergePlayers", "Erase", "ApproveHeld", "RejectHeld"),
        *("Rollback", "UndoRollback", "CancelRollback", "AddSigningKey", "RemoveSigningKey"),
        *("CreateToken", "LimitToken", "RevokeToken"),
    }


def test_grpc_takes_the_config_and_goes_round_an_address_that_is_dead(node):
    options = [("grpc.service_config", CONFIG), ("grpc.enable_http_proxy", 0)]
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        target = f"ipv4:127.0.0.1:{unused.getsockname()[1]},{node.address}"
        with grpc.insecure_channel(target, options) as channel:
            call = channel.unary_unary("/rankband.v1.LeaderboardService/ListLeaderboards")
            request = ListLeaderboardsRequest().SerializeToString()
            assert all(
                call.future(request, timeout=30).code() == grpc.StatusCode.OK for _ in range(6)
            )


def test_every_file_names_its_package_for_go_java_and_csharp():
    options = [method.request.DESCRIPTOR.file.GetOptions() for method in PUBLIC]
    assert {(each.go_package, each.java_package, each.csharp_namespace) for each in options} == {
        ("rankband/v1;rankbandv1", "rankband.v1", "Rankband.V1")
    }
