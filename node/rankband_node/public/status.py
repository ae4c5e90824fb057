"""rankband's errors as gRPC statuses."""

import logging

import grpc

from rankband import errors
from rankband_node.public.admission import Overloaded

log = logging.getLogger(__name__)

# Clients drop trailers above 8 KiB, and escaping can triple a byte.
_DETAILS_BYTES = 2_000


class Stalled(errors.Error):
    """The caller of a stream has stopped reading it."""


_CODES: dict[type, grpc.StatusCode] = {
    errors.InvalidArgument: grpc.StatusCode.INVALID_ARGUMENT,
    errors.NotFound: grpc.StatusCode.NOT_FOUND,
    errors.Conflict: grpc.StatusCode.ALREADY_EXISTS,
    errors.Rejected: grpc.StatusCode.FAILED_PRECONDITION,
    errors.Unauthenticated: grpc.StatusCode.UNAUTHENTICATED,
    errors.PermissionDenied: grpc.StatusCode.PERMISSION_DENIED,
    errors.Unavailable: grpc.StatusCode.UNAVAILABLE,
    Overloaded: grpc.StatusCode.RESOURCE_EXHAUSTED,
    Stalled: grpc.StatusCode.DEADLINE_EXCEEDED,
    errors.Error: grpc.StatusCode.INTERNAL,
}


def trailers_of(error: Exception) -> tuple[tuple[str, bytes], ...]:
    """A rule's name is any text, and only a binary header can carry that."""
    rule = error.rule if isinstance(error, errors.Rejected) else None
    return (("rankband-rule-bin", rule.encode()),) if rule else ()


def status_of(error: Exception) -> tuple[grpc.StatusCode, str]:
    """The code and the details. An error that is not rankband's goes to the log instead."""
    if not isinstance(error, errors.Error):
        log.error("a public call failed", exc_info=error)
        return grpc.StatusCode.INTERNAL, "the node could not handle the request; its log says why"
    code = next(_CODES[kind] for kind in type(error).__mro__ if kind in _CODES)
    return code, str(error).encode(errors="replace")[:_DETAILS_BYTES].decode(errors="ignore")
