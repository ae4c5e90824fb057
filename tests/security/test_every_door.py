"""Walks all that can be called, so that nothing new is left open."""

import asyncio
import importlib
import pkgutil
from operator import attrgetter

import grpc
import pytest
from google.protobuf.message_factory import GetMessageClass

import rankband_protos
from rankband import PermissionDenied, Unauthenticated
from rankband.access import ROLES
from rankband.wire import methods, protocol
from rankband_coordinator.sqlite_store import SqliteStore
from rankband_node.access import bounds, needs
from rankband_node.access.caller import ROOT, current_caller
from rankband_node.identity import Identity
from rankband_node.node import RankNode
from rankband_node.peers.methods import PEERS
from rankband_node.settings import Settings
from rankband_node.storage.disk import LocalDisk
from rankband_node.storage.shelf import Storage
from rankband_protos.internal.client_pb2 import CountRequest, Document

RPCS = [
    rpc
    for module in pkgutil.walk_packages(rankband_protos.__path__, "rankband_protos.")
    if module.name.endswith("_pb2")
    for service in importlib.import_module(module.name).DESCRIPTOR.services_by_name.values()
    for rpc in service.methods
]
PUBLIC = [rpc for rpc in RPCS if not rpc.full_name.startswith("rankband.internal.")]


@pytest.fixture
def dispatcher(tmp_path):
    disk, store = LocalDisk(), SqliteStore(tmp_path / "map")
    identity = Identity.load(disk, tmp_path, standalone=True)
    yield RankNode(identity, "", tmp_path, Storage(disk, Settings()), store, None).dispatcher
    asyncio.run(store.close())


def code_of(channel, rpc, body=b""):
    call = channel.stream_stream(f"/{rpc.containing_service.full_name}/{rpc.name}")
    replies = call(
        iter([] if rpc.client_streaming else [body]), timeout=10, metadata=[protocol.OFFER]
    )
    try:
        list(replies)
    except grpc.RpcError as error:
        return error.code().name
    return "OK"


def below(role):
    return ROLES[: ROLES.index(role)]


def test_the_tables_list_exactly_what_is_served(dispatcher):
    assert {m for m in dispatcher.methods if m.service != PEERS} == set(needs.INTERNAL)
    assert sorted(rpc.name for rpc in PUBLIC) == sorted(needs.PUBLIC)


def test_what_is_not_listed_is_refused_even_to_root(dispatcher):
    unlisted = methods.Method(methods.CLIENTS, "new", Document, Document)
    dispatcher.add_json(unlisted, None)
    with pytest.raises(PermissionDenied, match="not listed"):
        asyncio.run(dispatcher.handle("", unlisted, methods.document({}), ROOT))
    with pytest.raises(PermissionDenied, match="not listed"):
        needs.check_public(ROOT, "New", Document())


def test_a_handler_knows_its_caller_and_nothing_else_has_rights(dispatcher):
    async def name():
        return current_caller().name

    dispatcher.add_json(methods.LIST, name)
    reply = asyncio.run(dispatcher.handle("", methods.LIST, methods.document({}), ROOT))
    assert methods.content(reply) == "root"
    with pytest.raises(PermissionDenied):
        current_caller().require("read")


@pytest.mark.parametrize("token", ["", "wrong", "rb_" + "0" * 64])
def test_no_rpc_answers_without_a_valid_token(locked, files, token):
    with files.channel(locked.address, token) as channel:
        codes = {rpc.full_name: code_of(channel, rpc) for rpc in RPCS}
    assert set(codes.values()) == {"UNAUTHENTICATED"}


def test_each_public_rpc_refuses_lower_roles_and_other_leaderboards(locked, files, issue):
    tokens = {role: issue(role) for role in ROLES} | {"limited": issue("admin", "mine")}
    channels = {who: files.channel(locked.address, token.secret) for who, token in tokens.items()}
    for rpc in PUBLIC:
        role, field = needs.PUBLIC[rpc.name]
        for lower in below(role):
            assert code_of(channels[lower], rpc) == "PERMISSION_DENIED", rpc.name
        request = GetMessageClass(rpc.input_type)()
        if hasattr(request, "follow"):
            request.follow = False
        code = code_of(channels[role], rpc, request.SerializeToString())
        assert code in ("OK", "INVALID_ARGUMENT"), rpc.name
        if field == needs.ANYWHERE:
            assert not request.DESCRIPTOR.fields, rpc.name
            continue
        if field != needs.WHOLE_CLUSTER:
            parent, _, leaf = field.rpartition(".")
            setattr(attrgetter(parent)(request) if parent else request, leaf, "theirs")
        code = code_of(channels["limited"], rpc, request.SerializeToString())
        assert code == "PERMISSION_DENIED", rpc.name
    for channel in channels.values():
        channel.close()


def test_each_internal_method_refuses_strangers_and_lower_roles(locked, files, issue, dispatcher):
    def refusals(token, which):
        return {
            type(e) for e in files.calls(locked.address, token, *((m, m.request()) for m in which))
        }

    assert refusals("", needs.INTERNAL) == {Unauthenticated}
    for role in below("admin"):
        higher = [method for method, (least, _) in needs.INTERNAL.items() if role in below(least)]
        assert refusals(issue(role).secret, higher) == {PermissionDenied}
    peers = [method for method in dispatcher.methods if method.service == PEERS]
    assert refusals(files.root, peers) == {PermissionDenied}


def test_each_internal_method_refuses_another_leaderboard(locked, files, root, issue, name):
    theirs = root.create(name).definition()

    def about_theirs(method):
        if method.request is Document:
            return methods.document({"name": name, "id": theirs.id})
        if "definition" not in method.request.DESCRIPTOR.fields_by_name:
            return method.request()
        bands = {"bands": [1], "shares": [0]} if method.request is CountRequest else {}
        return method.request(definition=methods.reference(theirs), **bands)

    open_to_all = {m for m, (_, check) in needs.INTERNAL.items() if check is bounds.anywhere}
    assert open_to_all == {methods.MAP, methods.LIST, methods.BARRIER}
    calls = [(method, about_theirs(method)) for method in needs.INTERNAL.keys() - open_to_all]
    outcomes = files.calls(locked.address, issue("admin", "mine").secret, *calls)
    assert {type(outcome) for outcome in outcomes} == {PermissionDenied}
