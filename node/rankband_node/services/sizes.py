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
    elif isinstance(request, pb.ReadRequest):
        _check_keys(len(request.board), len(request.start), len(request.anchor), len(request.end))
    elif isinstance(request, pb.CountRequest):
        _check_count(request)


def _check_count(request: pb.CountRequest) -> None:
    probes, walks, shares = request.probes, request.walks, request.shares
    if len(request.cut) > limits.PARTITIONS or len(request.fixed) > limits.PARTITIONS:
        raise InvalidArgument(f"a cut has at most {limits.PARTITIONS:,} positions")
    if not 0 < len(request.bands) == len(shares) <= 2 * limits.BANDS or sum(shares) != len(probes):
        raise InvalidArgument("the request's probes are not shared out among its bands")
    if len(walks) > limits.WALKS:
        raise InvalidArgument(f"a read takes at most {limits.WALKS:,} ranges of a band")
    if len(request.pin) > limits.TEXT_BYTES:
        raise InvalidArgument(f"a scan's name is at most {limits.TEXT_BYTES} characters")
    taken = sum([walk.take for walk in walks])
    if len(probes) > 2 * limits.READ_PLAYERS or taken > limits.PAGE_ENTRIES:
        raise InvalidArgument("the request asks for too many keys")
    bounds = [len(bound) for walk in walks for bound in (walk.start, walk.end)]
    _check_keys(len(request.period), *map(len, probes), *bounds)


def _check_keys(*lengths: int) -> None:
    if max(lengths) > limits.KEY_BYTES:
        raise InvalidArgument(f"a key is at most {limits.KEY_BYTES:,} bytes")
