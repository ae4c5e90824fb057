"""Two nodes with mutual TLS, and a real etcd that wants a certificate and a password."""

import asyncio
import contextlib
import hashlib
import socket
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import grpc
import pytest
from aetcd import rpc
from google.protobuf.empty_pb2 import Empty

import rankband
from rankband.errors import Unreachable
from rankband.transport.credentials import Credentials
from rankband_coordinator.metadata.etcd_login import EtcdUser
from rankband_coordinator.metadata.etcd_store import EtcdStore
from rankband_coordinator.metadata.store import StoreUnavailable, Transaction
from rankband_node.auth.security import Security
from rankband_node.peers.link import CallingEnd
from rankband_node.peers.tcp import Tcp
from rankband_ops.local.processes import EtcdProcess, NodeProcess, free_ports
from rankband_protos.internal import methods
from rankband_protos.internal.methods import REPORT
from tests.node.api.stub import Stub
from tests.ops.cli.running import wait_until

PASSWORD = "correct horse"


class LockedEtcd:
    def __init__(self, files, folder, cleanup):
        port, peer_port = free_ports(2)
        url, certs = f"https://127.0.0.1:{port}", files.folder
        flags = {
            "listen-client-urls": url,
            "advertise-client-urls": url,
            "cert-file": certs / "etcd.pem",
            "key-file": certs / "etcd.key",
            "trusted-ca-file": files.ca,
            "client-cert-auth": "true",
            "bcrypt-cost": 4,
        }
        self._start = lambda: cleanup.enter_context(
            EtcdProcess(folder / "etcd", port, peer_port, flags=flags)
        )
        self.child = self._start()
        self.address, self.password_file = self.child.address, folder / "password"
        self.password_file.write_text(PASSWORD + "\n")
        self.flags = [
            f"--etcd-ca={files.ca}",
            f"--etcd-cert={certs}/node.pem",
            f"--etcd-key={certs}/node.key",
            "--etcd-user=rankband",
            f"--etcd-password-file={self.password_file}",
        ]
        channel = cleanup.enter_context(files.channel(self.address, own=files.pair("etcd")))
        self._keys = rpc.KVStub(channel)
        self._auth = auth = rpc.AuthStub(channel)
        for name in ("root", "rankband"):
            user = rpc.AuthUserAddRequest(name=name, password=PASSWORD)
            auth.UserAdd(user, wait_for_ready=True, timeout=30)
            auth.RoleAdd(rpc.AuthRoleAddRequest(name=name))
            auth.UserGrantRole(rpc.AuthUserGrantRoleRequest(user=name, role=name))
        keys = {"permType": "READWRITE", "key": b"/rankband/", "range_end": b"/rankband0"}
        auth.RoleGrantPermission(rpc.AuthRoleGrantPermissionRequest(name="rankband", perm=keys))
        auth.AuthEnable(rpc.AuthEnableRequest())

    def start_again(self):
        self.child = self._start()

    def _as_root(self):
        token = self._auth.Authenticate(rpc.AuthenticateRequest(name="root", password=PASSWORD))
        return [("token", token.token)]

    def lapse_tokens(self):
        """etcd drops a user's tokens when her password is set, even to the same."""
        change = rpc.AuthUserChangePasswordRequest(name="rankband", password=PASSWORD)
        self._auth.UserChangePassword(change, metadata=self._as_root())

    def contents(self):
        everything = rpc.RangeRequest(key=b"\0", range_end=b"\0")
        return (
            self._keys.Range(everything, metadata=self._as_root())
            .SerializeToString()
            .decode(errors="replace")
        )


@pytest.fixture(scope="module")
def cluster(files, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    with contextlib.ExitStack() as cleanup:
        etcd = LockedEtcd(files, folder, cleanup)
        nodes = [
            NodeProcess(folder / name, etcd=[etcd.address], options=[*files.flags, *etcd.flags])
            for name in "ab"
        ]
        for node in nodes:
            cleanup.callback(node.kill)
        addresses = [node.wait_ready().address for node in nodes]
        root = cleanup.enter_context(files.connect(addresses[0]))
        root.cluster().init(partitions=4, wait_for=2)
        yield SimpleNamespace(etcd=etcd, addresses=addresses, root=root)
    for node in nodes:
        assert not any(each in node.log.read_text() for each in ("Traceback", "rb_", PASSWORD))


def test_nodes_replicate_and_relay_over_mutual_tls(cluster, files, name):
    cluster.root.create(name)
    token = cluster.root.cluster().create_token(name, "submit", leaderboards=[name])
    with files.channel(cluster.addresses[1], token.secret) as channel:
        rows = [{"player": f"p{n}", "score": str(n)} for n in range(20)]
        Stub(channel).SubmitMany(leaderboard=name, submissions=rows)
        assert Stub(channel).Count(board={"leaderboard": name}).count == 20
        watch = Stub(channel).WatchTop(board={"leaderboard": name}, timeout=20)
        next(watch)
        cluster.root.cluster().revoke_token(name)
        with pytest.raises(grpc.RpcError, match="revoked"):
            next(watch)
    assert cluster.root.cluster().verify()["differences"] == []


def test_history_names_the_token_of_a_call_that_any_node_relays(cluster, files, name):
    arena, now = cluster.root.create(name), datetime.now(UTC)
    hours = {"since": now - timedelta(hours=1), "until": now + timedelta(hours=1)}

    def moderate(number):
        """Each token's players are in the partitions of both nodes, and two call each node."""
        token = cluster.root.cluster().create_token(
            f"{name}-{number}", "admin", leaderboards=[name]
        )
        players = [f"{number}-{n}" for n in range(8)]
        with files.channel(cluster.addresses[number % 2], token.secret) as channel:
            api = Stub(channel)
            for player in players:
                api.submit(name, player, "1")
                api.Ban(leaderboard=name, player=player)
            api.Rollback(leaderboard=name, players={"players": players}, **hours, timeout=60)
        return token.name, players

    with ThreadPoolExecutor(4) as pool:
        for by, players in pool.map(moderate, range(4)):
            for player in players:
                notes = [(event.kind, event.by) for event in arena.history(player, size=2)]
                assert notes == [("retract", by), ("ban", by)]


def test_etcd_holds_the_hash_of_a_token_and_no_secret(cluster, files, name):
    secret = cluster.root.cluster().create_token(name, "read").secret
    stored = cluster.etcd.contents()
    assert hashlib.sha256(secret.encode()).hexdigest() in stored
    assert not any(each.removeprefix("rb_") in stored for each in (secret, files.root))


def test_only_a_nodes_certificate_opens_the_peer_service(cluster, files, strangers):
    empty, address = Empty(), cluster.addresses[0]
    (shown,) = files.calls(address, files.root, (methods.MAP, empty))
    node = shown.nodes[0]

    async def on_link(own, ca=files.ca, method=REPORT):
        end = CallingEnd(node.address, node.id, None)
        try:
            await Tcp(Security(own, ca.read_bytes())).connect(node.peer_address, end)
            return await end.line.call("", method, empty)
        finally:
            end.close()
            await asyncio.sleep(0)

    assert asyncio.run(on_link(files.pair("node"))).HasField("report")
    for own in (None, files.pair("etcd"), strangers.pair("node")):
        for method in (REPORT, methods.LIST):
            with pytest.raises(Unreachable):
                asyncio.run(on_link(own, method=method))
    with pytest.raises(Unreachable, match="its certificate is refused"):
        asyncio.run(on_link(files.pair("node"), strangers.ca))
    for own in (None, files.pair("node")):
        (outcome,) = files.calls(address, files.root, (REPORT, empty), own=own)
        assert "only a node may call this" in str(outcome)


def test_a_lapsed_etcd_token_is_renewed_for_every_kind_of_call(cluster, files):
    etcd = cluster.etcd

    async def run():
        credentials = Credentials(True, files.ca.read_bytes(), files.pair("node"))
        store = EtcdStore([etcd.address], credentials, EtcdUser("rankband", PASSWORD))

        async def lapsed(call):
            etcd.lapse_tokens()
            return await call

        lease = await store.grant_lease(30)
        assert await lapsed(store.renew_lease(lease))
        await lapsed(store.revoke_lease(lease))
        await lapsed(store.grant_lease(2))
        assert await lapsed(store.commit(Transaction(delete=("nothing",))))
        await lapsed(store.read("cluster"))
        etcd.lapse_tokens()
        watch = store.watch((await store.read("cluster")).revision)
        # The nodes' tokens have lapsed too, and the second learns of this through its watch.
        token = await asyncio.to_thread(cluster.root.cluster().create_token, "later", "read")
        await anext(watch)
        await watch.aclose()
        await store.close()
        return token

    with files.connect(cluster.addresses[1], asyncio.run(run()).secret) as client:
        client.leaderboards()


async def failures(address, credentials=None, user=None, calls=1):
    store = EtcdStore([address], credentials, user)
    try:
        reads = [store.read("cluster") for _ in range(calls)]
        return await asyncio.gather(*reads, return_exceptions=True)
    finally:
        await store.close()


def test_calls_that_wait_for_a_login_that_fails_can_be_tried_again():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address, user = f"127.0.0.1:{deaf.getsockname()[1]}", EtcdUser("rankband", PASSWORD)
        outcomes = asyncio.run(failures(address, user=user, calls=5))
    assert {type(outcome) for outcome in outcomes} == {StoreUnavailable}


def test_a_flag_that_etcd_wants_is_named(cluster, files, strangers):
    for credentials, hint in (
        (Credentials(), "--etcd-ca"),
        (Credentials(True, files.ca.read_bytes()), "--etcd-cert"),
        (Credentials(True, strangers.ca.read_bytes()), "not from a CA that the caller trusts"),
    ):
        (outcome,) = asyncio.run(failures(cluster.etcd.address, credentials))
        assert hint in str(outcome)


def test_a_wrong_etcd_password_stops_the_node_at_its_start(cluster, files, tmp_path):
    (tmp_path / "wrong").write_text("wrong")
    flags = [*files.flags, *cluster.etcd.flags, f"--etcd-password-file={tmp_path / 'wrong'}"]
    with pytest.raises(rankband.Error, match=r"refuses this node: .*invalid user ID or password"):
        NodeProcess(tmp_path / "c", etcd=[cluster.etcd.address], options=flags).wait_ready()


def test_known_tokens_work_while_etcd_is_away_and_nodes_log_in_again(cluster, files, name):
    cluster.root.create(name).submit("ana", 1)
    token = cluster.root.cluster().create_token(name, "submit")
    with files.channel(cluster.addresses[1], token.secret) as channel:
        Stub(channel).submit(name, "bo", "2")
    cluster.etcd.child.kill()
    with files.connect(cluster.addresses, token.secret) as client:
        client.leaderboard(name).submit("cy", 3)
        assert client.leaderboard(name).board().count() == 3
        cluster.etcd.start_again()
        cluster.root.cluster().revoke_token(name, timeout=30)
        with pytest.raises(rankband.Unauthenticated):
            wait_until(lambda: client.leaderboards() is None, seconds=20)
