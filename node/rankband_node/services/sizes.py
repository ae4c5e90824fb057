"""Bounds on those parts of a request that a handler copies, keeps or repeats for each row."""

from google.protobuf.message import Message

from rankband import limits
from rankband.errors import InvalidArgument
from rankband_protos.internal import client_pb2 as pb


def check_sizes(request: Message) -> None:
    """The columns themselves are checked as they are split."""
    if isinstance(request, pb.LookupRequest):
        _check_keys(len(request.board), len(request.period))
    elif isinstance(request, pb.HistogramRequest):
        _check_keys(len(request.board))
    elif isinstance(request, pb.CountRequest):
        if max(len(request.cut), len(request.fixed)) > limits.PARTITIONS:
            raise InvalidArgument(f"a cut has at most {limits.PARTITIONS:,} positions")
        if len(request.walks) > limits.WALKS:
            raise InvalidArgument(f"a read takes at most {limits.WALKS:,} ranges of a band")
        if len(request.pin) > limits.TEXT_BYTES:
            raise InvalidArgument(f"a scan's name is at most {limits.TEXT_BYTES} characters")
        bounds = (len(bound) for walk in request.walks for bound in (walk.start, walk.end))
        _check_keys(request.probes.width, len(request.period), *bounds)


def _check_keys(*lengths: int) -> None:
    if max(lengths) > limits.KEY_BYTES:
        raise InvalidArgument(f"a key is at most {limits.KEY_BYTES:,} bytes")
