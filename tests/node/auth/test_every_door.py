"""Walks all that can be called, so that nothing new is left open."""

import asyncio
from operator import attrgetter

import grpc
import pytest
from google.protobuf.empty_pb2 import Empty

from rankband import InvalidArgument, PermissionDenied, Unauthenticated
from rankband.results import ROLES
from rankband.transport import protocol
from rankband.transport.messages import reference
from rankband_node.api.public.api import GROUPS
from rankband_node.auth import token_scope
from rankband_node.auth.caller import ROOT, current_caller
from rankband_node.rpc.routes import routes_of
from rankband_protos import Method
from rankband_protos.internal import methods
from rankband_protos.internal.client_pb2 import CountRequest, DefinitionRef
from rankband_protos.internal.exchange_pb2 import Attempt
from rankband_protos.v1 import methods as v1
from tests.support.dispatchers import ECHO, echo_dispatcher, echo_request, idle_node

PUBLIC = [each for each in vars(v1).values() if isinstance(each, Method)]
INTERNAL = [each for each in vars(methods).values() if isinstance(each, Method)]
# The field that names the leaderboard.
FIELDS = {
    token_scope.by_name: "leaderboard",
    token_scope.by_board_name: "board.leaderboard",
    token_scope.by_definition: "definition.name",
}


@pytest.fixture(scope="module")
def framed():
    """The route of each method that frames can carry."""

    async def routes():
        async with idle_node() as node:
            return {route.method: route for route in node.dispatcher.routes.values()}

    return asyncio.run(routes())


@pytest.fixture(scope="module")
def routes(framed):
    return framed | {route.method: route for each in GROUPS for route, _ in routes_of(each(None))}


def attempt_at(method, request):
    body = request.SerializeToString()
    return methods.PERFORM, Attempt(method=method.name, request=body, call_id="0" * 12)


def code_of(channel, rpc, body=b""):
    call = channel.stream_stream(f"/{rpc.service}/{rpc.rpc}")
    replies = call(
        iter([] if rpc is methods.EXCHANGE else [body]), timeout=10, metadata=[protocol.HEADER]
    )
    try:
        list(replies)
    except grpc.RpcError as error:
        return error.code().name
    return "OK"


def below(role):
    return ROLES[: ROLES.index(role)]


def test_every_method_has_a_handler_and_a_role(routes):
    assert set(routes) == {*PUBLIC, *INTERNAL} - {methods.EXCHANGE}


def test_only_reads_submits_and_moderation_of_one_player_need_less_than_an_admin(routes):
    def needing(role):
        return {method.rpc for method, route in routes.items() if route.role == role}

    assert needing("moderate") == {
        *("History", "ListHeld", "ApproveHeld", "RejectHeld", "Retract", "Ban", "Unban"),
        *("Remove", "Disqualify", "Reinstate", "MergePlayers", "Moderate"),
    }
    assert needing("submit") == {
        *("Submit", "SubmitMany", "MovePlayer", "Move", "SetProfile", "WriteProfiles"),
    }
    assert needing("read") == {
        *("Top", "Page", "Rank", "Ranks", "Standings", "Around", "Friends", "Count", "Scan"),
        *("RankOfScore", "ScoreAt", "WatchTop", "WatchRank", "WatchFinals"),
        *("GetLeaderboard", "ListLeaderboards", "GetPeriod", "ListPeriods", "ListBoards"),
        *("Map", "List", "Describe", "Lookup", "ArchiveLookup", "ArchiveCount", "Histogram"),
        *("GetProfile", "ReadProfiles", "GetLeague", "ReadSeat", "CatchUp"),
        *("Status", "Journal", "Usage", "Caller", "Perform"),
    }
    between_nodes = [
        each.service
        for each in (
            methods.APPEND,
            methods.COPY,
            methods.REPORT,
            methods.HIDE,
            methods.MERGE_FROM,
            methods.PUSH_MEMBERS,
        )
    ]
    assert {r.role for m, r in routes.items() if m.service in between_nodes} == {"node"}


def test_what_has_no_route_is_refused_even_to_root():
    with pytest.raises(InvalidArgument, match="no method"):
        asyncio.run(echo_dispatcher(None).handle("", methods.LIST, Empty(), ROOT))


def test_a_handler_knows_its_caller_and_nothing_else_has_rights():
    names = []

    async def note_caller():
        names.append(current_caller().name)

    asyncio.run(echo_dispatcher(note_caller).handle("", ECHO, echo_request(0), ROOT))
    assert names == ["root"]
    with pytest.raises(PermissionDenied):
        current_caller().require("read")


@pytest.mark.parametrize("token", ["", "wrong", "rb_" + "0" * 64])
def test_no_rpc_answers_without_a_valid_token(locked, files, token):
    with files.channel(locked.address, token) as channel:
        codes = {rpc.rpc: code_of(channel, rpc) for rpc in (*PUBLIC, methods.EXCHANGE)}
    assert set(codes.values()) == {"UNAUTHENTICATED"}


def test_each_public_rpc_refuses_lower_roles_and_other_leaderboards(locked, files, issue, routes):
    tokens = {role: issue(role) for role in ROLES} | {"limited": issue("admin", "mine")}
    channels = {who: files.channel(locked.address, token.secret) for who, token in tokens.items()}
    for rpc in PUBLIC:
        role, scope = routes[rpc].role, routes[rpc].scope
        for lower in below(role):
            assert code_of(channels[lower], rpc) == "PERMISSION_DENIED", rpc.name
        request = rpc.request()
        if hasattr(request, "follow"):
            request.follow = False
        code = code_of(channels[role], rpc, request.SerializeToString())
        assert code in ("OK", "INVALID_ARGUMENT"), rpc.name
        if scope is token_scope.anywhere:
            assert rpc is v1.GET_PROFILE or not request.DESCRIPTOR.fields, rpc.name
            continue
        if scope is not token_scope.whole_cluster:
            parent, _, leaf = FIELDS[scope].rpartition(".")
            setattr(attrgetter(parent)(request) if parent else request, leaf, "theirs")
        code = code_of(channels["limited"], rpc, request.SerializeToString())
        assert code == "PERMISSION_DENIED", rpc.name
    for channel in channels.values():
        channel.close()


def test_each_framed_method_refuses_strangers_and_lower_roles(locked, files, issue, framed):
    def refusals(token, which):
        calls = [(method, method.request()) for method in which]
        calls += [attempt_at(*call) for call in calls]
        return {type(error) for error in files.calls(locked.address, token, *calls)}

    assert refusals("", framed) == {Unauthenticated}
    for role in ROLES:
        higher = [m for m, r in framed.items() if r.role == "node" or role in below(r.role)]
        assert refusals(issue(role).secret, higher) == {PermissionDenied}
    peers = [method for method, route in framed.items() if route.role == "node"]
    assert refusals(files.root, peers) == {PermissionDenied}


def test_each_framed_method_refuses_another_leaderboard(locked, files, root, issue, name, framed):
    theirs = root.create(name).definition()

    def about_theirs(method):
        request = method.request()
        if isinstance(getattr(request, "definition", None), DefinitionRef):
            bands = {"bands": [1], "shares": [0]} if method.request is CountRequest else {}
            return method.request(definition=reference(theirs), **bands)
        if field := FIELDS.get(framed[method].scope):
            parent, _, leaf = field.rpartition(".")
            setattr(attrgetter(parent)(request) if parent else request, leaf, name)
        return request

    open_to_all = {m for m, route in framed.items() if route.scope is token_scope.anywhere}
    assert open_to_all == {
        *(methods.MAP, methods.LIST, methods.BARRIER, methods.PERFORM, methods.READ_PROFILES),
        methods.CALLER,
    }
    calls = [(method, about_theirs(method)) for method in framed.keys() - open_to_all]
    calls += [attempt_at(*call) for call in calls]
    outcomes = files.calls(locked.address, issue("admin", "mine").secret, *calls)
    assert {type(outcome) for outcome in outcomes} == {PermissionDenied}
