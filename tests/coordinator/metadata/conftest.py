import contextlib

import grpc
import pytest
from aetcd import rpc

from rankband.transport.grpc_network import CHANNEL_OPTIONS
from rankband_ops.local.cluster import wait_for_etcd
from rankband_ops.local.processes import EtcdProcess, NodeProcess, free_ports

PASSWORD = "correct horse"


class RealEtcd:
    """One member, and what its administrator can do to it."""

    def __init__(self, folder, cleanup, flags):
        self._folder, self._cleanup = folder, cleanup
        child = EtcdProcess(folder / "etcd", *free_ports(2), flags={"bcrypt-cost": 4, **flags})
        cleanup.callback(child.kill)
        wait_for_etcd(child)
        self.address, self._user_flags, self._is_locked = child.address, [], False
        channel = cleanup.enter_context(grpc.insecure_channel(self.address, CHANNEL_OPTIONS))
        self.keys, self._auth = rpc.KVStub(channel), rpc.AuthStub(channel)
        self._maintenance = rpc.MaintenanceStub(channel)

    def node(self, name):
        node = NodeProcess(self._folder / name, etcd=[self.address], options=self._user_flags)
        self._cleanup.callback(node.kill)
        return node

    def lock(self, permission):
        """Nodes get the user that docs/operating/security.md describes, with this permission."""
        for name in ("root", "rankband"):
            self._auth.UserAdd(rpc.AuthUserAddRequest(name=name, password=PASSWORD))
            self._auth.RoleAdd(rpc.AuthRoleAddRequest(name=name))
            self._auth.UserGrantRole(rpc.AuthUserGrantRoleRequest(user=name, role=name))
        self.permit(permission)
        self._auth.AuthEnable(rpc.AuthEnableRequest())
        (password := self._folder / "password").write_text(PASSWORD)
        self._user_flags = ["--etcd-user=rankband", f"--etcd-password-file={password}"]
        self._is_locked = True

    def as_root(self):
        if not self._is_locked:
            return []
        reply = self._auth.Authenticate(rpc.AuthenticateRequest(name="root", password=PASSWORD))
        return [("token", reply.token)]

    def permit(self, permission):
        keys = {"permType": permission, "key": b"/rankband/", "range_end": b"/rankband0"}
        grant = rpc.AuthRoleGrantPermissionRequest(name="rankband", perm=keys)
        self._auth.RoleGrantPermission(grant, metadata=self.as_root())

    def alarm(self, action):
        request = rpc.AlarmRequest(action=action, memberID=1, alarm="NOSPACE")
        self._maintenance.Alarm(request, metadata=self.as_root())


@pytest.fixture
def start_etcd(tmp_path):
    with contextlib.ExitStack() as cleanup:
        yield lambda flags=None: RealEtcd(tmp_path, cleanup, flags or {})
