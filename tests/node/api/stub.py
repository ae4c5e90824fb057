"""A caller that knows only the .proto files."""

import grpc
from google.protobuf.message_factory import GetMessageClass

from rankband_protos.v1 import (
    events_pb2,
    leaderboard_pb2,
    moderation_pb2,
    players_pb2,
    signing_pb2,
    tokens_pb2,
)

SERVICE = leaderboard_pb2.DESCRIPTOR.services_by_name["LeaderboardService"]
SERVICES = [
    service
    for module in (
        leaderboard_pb2,
        players_pb2,
        moderation_pb2,
        events_pb2,
        signing_pb2,
        tokens_pb2,
    )
    for service in module.DESCRIPTOR.services_by_name.values()
]
METHODS = {method.name: method for service in SERVICES for method in service.methods}
CHANNEL_OPTIONS = [("grpc.enable_http_proxy", 0)]


class Stub:
    """Has a method for each RPC, which takes the fields of its request."""

    def __init__(self, channel):
        self.channel = channel

    def __getattr__(self, name):
        method = METHODS[name]
        request, response = map(GetMessageClass, (method.input_type, method.output_type))
        kind = self.channel.unary_stream if method.server_streaming else self.channel.unary_unary
        call = kind(path_of(name), request.SerializeToString, response.FromString)
        return lambda timeout=None, **fields: call(request(**fields), timeout=timeout)

    def create(self, name, **options):
        """Returns the selector of its board for everyone."""
        self.CreateLeaderboard(definition={"name": name, **options})
        return {"leaderboard": name}

    def submit(self, name, player, score, **fields):
        submission = {"player": player, "score": score, **fields}
        return self.Submit(leaderboard=name, submission=submission).receipt


def path_of(rpc):
    return f"/{METHODS[rpc].containing_service.full_name}/{rpc}"


def connect(address):
    return grpc.insecure_channel(address, CHANNEL_OPTIONS)


def refusal(call, *args, **fields):
    """The name of the code that the call fails with, and its details, as one line."""
    try:
        response = call(*args, **fields)
        if isinstance(response, grpc.Call):
            list(response)
    except grpc.RpcError as error:
        return f"{error.code().name}: {error.details()}"
    raise AssertionError("the call succeeded")


def rows(page):
    return [(entry.rank, entry.player, entry.score) for entry in page.entries]
