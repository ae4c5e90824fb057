"""A node's certificates and secrets, and the addresses that are safe with them."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import grpc

from rankband.errors import InvalidArgument
from rankband.transport import Credentials, KeyPair, is_loopback, read_tokens
from rankband_coordinator.metadata.etcd_login import EtcdUser

log = logging.getLogger(__name__)

# What makes a certificate a node's. The same CA may have issued others, to clients or to etcd.
NODE_NAME = "node.rankband.internal"

_ROOT_TOKEN_CHARACTERS = 32
_MOST_ROOT_TOKENS = 8


@dataclass(frozen=True)
class Security:
    own: KeyPair | None = None  # With it, the node uses TLS.
    ca: bytes | None = field(default=None, repr=False)  # The issuer of nodes' certificates.
    # With any, every client needs a token.
    root_tokens: Sequence[str] = field(default=(), repr=False)
    etcd: Credentials = field(default_factory=Credentials)
    etcd_user: EtcdUser | None = None
    insecure: bool = False

    def check(self, addresses: Iterable[str], etcd: Iterable[str]) -> None:
        """`addresses` are those that the node listens on or advertises."""
        lacks = [] if self.own else ["TLS (--tls-cert, --tls-key)"]
        lacks += [] if self.root_tokens else ["tokens (--root-token-file)"]
        exposed = next((address for address in addresses if not is_loopback(address)), None)
        if exposed and lacks:
            if not self.insecure:
                raise InvalidArgument(
                    f"{exposed} is not loopback, so the node needs {' and '.join(lacks)}; "
                    "see `rankband certs`, or give --insecure"
                )
            log.warning("--insecure: serving at %s without %s", exposed, " and ".join(lacks))
        for member in etcd:
            if self.etcd_user and not (self.etcd.tls or self.insecure or is_loopback(member)):
                raise InvalidArgument(
                    f"etcd's password would reach {member} in plaintext; "
                    "give --etcd-ca, or --insecure"
                )

    def check_for_cluster(self) -> None:
        if self.root_tokens and not self.own:
            raise InvalidArgument(
                "a cluster with tokens needs TLS, as nodes know each other by their certificates"
            )
        if not self.own:
            return
        if not self.ca:
            raise InvalidArgument("a cluster with TLS needs --tls-ca, to check the other nodes")
        from rankband_node.auth.certificate import check_for_peers  # Slow to import.

        check_for_peers(self.own.certificate, self.ca, NODE_NAME)

    def for_clients(self) -> grpc.ServerCredentials | None:
        own = self.own
        return grpc.ssl_server_credentials([(own.key, own.certificate)]) if own else None


def read_root_tokens(path: Path) -> list[str]:
    tokens = read_tokens(path, "the root token")
    if len(tokens) > _MOST_ROOT_TOKENS:
        raise InvalidArgument(f"{path} may hold at most {_MOST_ROOT_TOKENS} root tokens")
    if min(map(len, tokens)) < _ROOT_TOKEN_CHARACTERS:
        raise InvalidArgument(
            f"each root token in {path} needs at least {_ROOT_TOKEN_CHARACTERS} random characters"
        )
    return tokens
