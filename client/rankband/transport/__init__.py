"""How calls travel between the client library and nodes: the stream, routing and credentials.

The node and the command use only the names that are imported here.
"""
# ruff: noqa: F401

from rankband.transport.credentials import (
    Credentials,
    KeyPair,
    is_loopback,
    read_ca,
    read_secret,
    read_tokens,
    tls_named,
)
from rankband.transport.grpc_network import CHANNEL_OPTIONS, reason_of
from rankband.transport.handshake import NEEDS_CERTIFICATE, NEEDS_TLS, tls_trouble
from rankband.transport.line import Line
from rankband.transport.messages import (
    Counts,
    Keys,
    from_message,
    pack_definition,
    pack_keys,
    pack_map,
    reference,
    split_packed,
    to_failure,
    to_keys,
    to_message,
    unpack_keys,
)
from rankband.transport.outbox import MOST_BODY_BYTES, Outbox, StreamOutbox
from rankband.transport.protocol import HEADER, SERVICE, VERSION, Network, check_version
from rankband.transport.router import Router
