"""The public gRPC API, `rankband.v1`: plain rows, which a node answers as a client would."""

from rankband_node.api.public.admission import Capacity
from rankband_node.api.public.api import PublicApi

__all__ = ["Capacity", "PublicApi"]
