"""Putting all that a restore has loaded into the audit stream, so that it can be replayed."""

import json
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from rankband.model.checks import SEPARATOR
from rankband.model.keys import Marks
from rankband.model.map import Map
from rankband.transport import Router
from rankband_node.archives import names
from rankband_node.archives.columns import DATA, KEY
from rankband_node.backups.telling import MOST_ROWS, TABLES
from rankband_node.concurrency.threads import offload
from rankband_ops.backups.bounded_map import CALL_SECONDS, bounded_map
from rankband_ops.backups.folder import BackupFolder, Contents, File
from rankband_ops.transfer.progress import Progress
from rankband_protos import Method, Reply, Request
from rankband_protos.internal import backup_pb2 as pb
from rankband_protos.internal import methods
from rankband_protos.internal.record_pb2 import Told

_STAGE = "writing the event stream"
_DEFINITIONS_AT_ONCE = 100


@dataclass
class RestoreStage:
    router: Router
    folder: BackupFolder
    contents: Contents
    revision: int  # Of the metadata that has the restore.
    progress: Progress

    async def call(self, partition: int, method: Method[Request, Reply], request: Request) -> Reply:
        async def attempt() -> Reply:
            return await self.router.call_primary(
                await self.router.map(), partition, method, request
            )

        return await self.router.retrying(CALL_SECONDS, attempt)


class Telling(RestoreStage):
    """Runs between the rows and the definitions, while nothing else can change the ledger."""

    async def run(self) -> None:
        partitions = range(len((await self.router.map()).partitions))
        # The old cluster's revisions would outrank those that this one is about to give.
        defined = [
            json.dumps(replace(d, revision=0).to_json()) for d in self.contents.catalog.definitions
        ]
        await bounded_map(partitions, partial(self._tell_definitions, defined))
        await bounded_map(filter(_is_index, self.contents.archive_files), self._tell_archived)
        await bounded_map(partitions, self._tell_tables)

    async def _tell_definitions(self, defined: list[str], partition: int) -> None:
        for start in range(0, len(defined), _DEFINITIONS_AT_ONCE):
            told = Told(defined=defined[start : start + _DEFINITIONS_AT_ONCE])
            await self._send(pb.TellRequest(partition=partition, given=told))

    async def _tell_archived(self, file: File) -> None:
        data = await offload(partial(self.folder.read, self.contents.id, file))
        batches = pq.ParquetFile(pa.BufferReader(data)).iter_batches(
            MOST_ROWS, columns=[KEY, DATA], use_threads=False
        )
        for batch in batches:
            for partition, told in _by_partition(await self.router.map(), batch).items():
                await self._send(pb.TellRequest(partition=partition, given=told))

    async def _tell_tables(self, partition: int) -> None:
        widths = {each.id: Marks(each).mark_bytes for each in self.contents.catalog.definitions}
        for table in TABLES:
            request = pb.TellRequest(partition=partition, table=table, mark_bytes=widths)
            while following := await self._send(request):
                request.start = following

    async def _send(self, request: pb.TellRequest) -> bytes:
        request.revision = self.revision
        self.progress(_STAGE, self.contents.rows, None)
        return (await self.call(request.partition, methods.TELL_RESTORED, request)).next


def _is_index(file: File) -> bool:
    return file.name.rpartition("/")[2].startswith(names.INDEX)


def _by_partition(map: Map, batch: pa.RecordBatch) -> dict[int, Told]:
    rows = [row or b"" for row in batch[KEY].to_pylist()]
    data = [each or b"" for each in batch[DATA].to_pylist()]
    groups = map.by_partition([row.partition(SEPARATOR)[0] for row in rows])
    return {
        number: Told(entries=[rows[n] for n in places], data=[data[n] for n in places])
        for number, places in groups.items()
    }
