"""Dispatchers for tests of what lies around the handlers."""

import contextlib
import tempfile
from pathlib import Path

from rankband_coordinator.metadata.cache import MetadataCache
from rankband_coordinator.metadata.sqlite_store import SqliteStore
from rankband_node.identity import Identity
from rankband_node.node import RankNode
from rankband_node.rpc.dispatch import Dispatcher
from rankband_node.rpc.routes import rpc
from rankband_node.rpc.usage import Usage
from rankband_node.settings import Settings
from rankband_node.storage.disk import LocalDisk
from rankband_node.storage.run_store import Storage
from rankband_protos import Method
from rankband_protos.internal import methods
from rankband_protos.internal.backup_pb2 import ArchiveFile

# Each answers with `revision` bytes of data.
PEER_ECHO = Method(methods.APPEND.service, "PeerEcho", "peer_echo", ArchiveFile, ArchiveFile)
ECHO = Method(methods.SUBMIT.service, "Echo", "echo", ArchiveFile, ArchiveFile)


def echo_request(size, padding=0):
    return ArchiveFile(revision=size, data=b"x" * padding)


def echo_dispatcher(before_answering):
    class Echo:
        @rpc(ECHO, "read")
        async def echo(self, request):
            await before_answering()
            return ArchiveFile(data=b"x" * request.revision)

        @rpc(PEER_ECHO, "node")
        async def peer_echo(self, request):
            return await self.echo(request)

    (dispatcher := Dispatcher(MetadataCache(None))).add(Echo())
    dispatcher.calls.usage = Usage(lambda: 0, slow_seconds=0)
    return dispatcher


@contextlib.asynccontextmanager
async def idle_node():
    """A node that has all its routes, and has not been started."""
    with tempfile.TemporaryDirectory() as name:
        disk, folder = LocalDisk(), Path(name)
        store, identity = SqliteStore(folder / "map"), Identity.load(disk, folder, standalone=True)
        yield RankNode(identity, "", folder, Storage(disk, Settings()), store, None)
        await store.close()
