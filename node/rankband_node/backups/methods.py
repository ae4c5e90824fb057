"""What `rankband backup` and `rankband restore` call on nodes."""

from rankband.wire.methods import CLIENTS, Method
from rankband_protos.internal import backup_pb2 as pb
from rankband_protos.internal.client_pb2 import Document

PIN_LEDGER = Method(CLIENTS, "pin_ledger", Document, Document)
KEEP_PIN = Method(CLIENTS, "keep_pin", Document, Document)
READ_CATALOG = Method(CLIENTS, "read_catalog", Document, Document)
READ_ROWS = Method(CLIENTS, "read_rows", pb.ReadRowsRequest, pb.ReadRowsReply)
READ_MANIFEST = Method(CLIENTS, "read_manifest", Document, Document)
READ_FILE = Method(CLIENTS, "read_file", pb.ArchiveFile, pb.ArchiveFile)

BEGIN_RESTORE = Method(CLIENTS, "begin_restore", Document, Document)
LOAD_ROWS = Method(CLIENTS, "load_rows", pb.LoadRowsRequest, pb.LoadRowsReply)
TELL_RESTORED = Method(CLIENTS, "tell_restored", pb.TellRequest, pb.TellReply)
LOAD_FILE = Method(CLIENTS, "load_file", pb.ArchiveFile, pb.ArchiveFile)
LOAD_CATALOG = Method(CLIENTS, "load_catalog", Document, Document)
FINISH_RESTORE = Method(CLIENTS, "finish_restore", Document, Document)

ALL = (
    *(PIN_LEDGER, KEEP_PIN, READ_CATALOG, READ_ROWS, READ_MANIFEST, READ_FILE),
    *(BEGIN_RESTORE, LOAD_ROWS, TELL_RESTORED, LOAD_FILE, LOAD_CATALOG, FINISH_RESTORE),
)
