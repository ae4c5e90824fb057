"""The public gRPC API, `rankband.v1`: plain rows, answered by running the client library."""

from rankband_node.public.admission import Capacity
from rankband_node.public.api import PublicApi

__all__ = ["Capacity", "PublicApi"]
