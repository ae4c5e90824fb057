"""A follower's end of replication: taking records, or a whole ledger, from the primary."""

import json
from pathlib import Path

from rankband.errors import Busy
from rankband_node.concurrency.threads import offload
from rankband_node.ledger.replica import LedgerReplica, ReplicaState
from rankband_node.ledger.rows import Table
from rankband_node.replication.machine import catch_up, recovery
from rankband_node.replication.machine.catch_up import Fit
from rankband_node.storage.position import START
from rankband_node.storage.run_store import RunStore, Storage
from rankband_node.storage.sorted_set import Level
from rankband_node.storage.wal import Wal
from rankband_protos.internal import peer_pb2 as pb


async def take_records(replica: LedgerReplica, request: pb.AppendRequest) -> pb.AppendReply:
    await replica.promise(request.epoch)
    wal, records = replica.wal, [(record.position, record.payload) for record in request.records]
    positions = [request.previous, *(position for position, _ in records)]
    fit, shared = catch_up.fit(wal, replica.committed, request.previous, positions[1:])
    reply = pb.AppendReply(log=replica.log_id)
    if fit is Fit.DIVERGE:
        reply.result = pb.AppendReply.RESULT_DIVERGED
    elif fit is Fit.DIFFER:
        reply.result = pb.AppendReply.RESULT_DIFFERS
        reply.position = wal.latest_within(request.previous) or START
    else:
        await replica.store(records[shared:], after=positions[shared])
        replica.commit(min(request.committed, positions[-1]))
        reply.position = positions[-1]
        if recovery.has_every_commit(reply.position, request.epoch, request.committed):
            await replica.end_doubt()
    return reply


class Incoming:
    """A ledger that is arriving in pieces, in a folder of its own until it is whole."""

    def __init__(self, storage: Storage, folder: Path, transfer: str) -> None:
        """Blocks."""
        storage.disk.remove(folder)
        self._storage = storage
        self._folder = folder
        self._expected = transfer, 0
        self.run_store = RunStore(storage, folder, Table)

    async def take(self, request: pb.InstallRequest) -> bool:
        """True once the folder holds a whole replica, with a new and empty log."""
        if (request.transfer, request.piece) != self._expected:
            raise Busy("a piece of the ledger came out of turn")
        self._expected = request.transfer, request.piece + 1
        if not await self.run_store.has_room():
            raise Busy(self.run_store.trouble)
        if not request.state:
            self.run_store.apply(request.rows.table, Level.unpack(request.rows.runs))
            return False
        state, disk = json.loads(request.state), self._storage.disk
        if not await self.run_store.snapshot(lambda: state):
            raise Busy(self.run_store.trouble)
        await offload(lambda: Wal.create(disk, self._folder, state["position"]))
        await offload(lambda: ReplicaState(request.epoch).save(disk, self._folder))
        return True
