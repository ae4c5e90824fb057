"""Putting all that a restore has loaded into the audit stream, so that it can be replayed."""

import json
from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from rankband.calls.router import Router
from rankband.keys import Marks
from rankband.map import Map
from rankband.text import SEPARATOR
from rankband_node.archive import names
from rankband_node.archive.columns import DATA, KEY
from rankband_node.backups import methods
from rankband_node.backups.telling import MOST_ROWS, TABLES
from rankband_node.offload import offload
from rankband_ops.backups.folder import BackupFolder, Contents, File
from rankband_ops.backups.turns import CALL_SECONDS, in_turns
from rankband_ops.files.progress import Progress
from rankband_protos.internal import backup_pb2 as pb
from rankband_protos.internal.record_pb2 import Told

_STAGE = "writing the event stream"
_DEFINITIONS_AT_ONCE = 100


class Telling:
    """It runs between the rows and the definitions, while nothing else can change the ledger."""

    def __init__(
        self,
        router: Router,
        folder: BackupFolder,
        contents: Contents,
        revision: int,
        progress: Progress,
    ) -> None:
        self._router = router
        self._folder = folder
        self._contents = contents
        self._revision = revision
        self._progress = progress
        definitions = contents.catalog.definitions
        # The old cluster's revisions would outrank those that this one is about to give.
        self._defined = [json.dumps(replace(each, revision=0).to_json()) for each in definitions]
        self._mark_bytes = {each.id: Marks(each).mark_bytes for each in definitions}

    async def run(self) -> None:
        partitions = range(len((await self._router.map()).partitions))
        await in_turns(partitions, self._tell_definitions)
        await in_turns(filter(_is_index, self._contents.archive_files), self._tell_archived)
        await in_turns(partitions, self._tell_tables)

    async def _tell_definitions(self, partition: int) -> None:
        for start in range(0, len(self._defined), _DEFINITIONS_AT_ONCE):
            told = Told(defined=self._defined[start : start + _DEFINITIONS_AT_ONCE])
            await self._send(pb.TellRequest(partition=partition, given=told))

    async def _tell_archived(self, file: File) -> None:
        data = await offload(partial(self._folder.read, self._contents.id, file))
        batches = pq.ParquetFile(pa.BufferReader(data)).iter_batches(
            MOST_ROWS, columns=[KEY, DATA], use_threads=False
        )
        for batch in batches:
            for partition, told in _by_partition(await self._router.map(), batch).items():
                await self._send(pb.TellRequest(partition=partition, given=told))

    async def _tell_tables(self, partition: int) -> None:
        for table in TABLES:
            request = pb.TellRequest(partition=partition, table=table, mark_bytes=self._mark_bytes)
            while following := await self._send(request):
                request.start = following

    async def _send(self, request: pb.TellRequest) -> bytes:
        router, request.revision = self._router, self._revision

        async def attempt() -> pb.TellReply:
            map = await router.map()
            return await router.call_primary(map, request.partition, methods.TELL_RESTORED, request)

        self._progress(_STAGE, self._contents.rows, None)
        return (await router.retrying(CALL_SECONDS, attempt)).next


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
