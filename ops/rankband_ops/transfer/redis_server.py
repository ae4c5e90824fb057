"""Reads a sorted set from Redis or Valkey. No message shows the URL, which may hold a password."""

import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any
from urllib.parse import parse_qs, urlsplit

from rankband.errors import Error, InvalidArgument, NotFound, PermissionDenied, quoted
from rankband_ops.transfer.progress import Progress

try:
    import redis
    from redis.backoff import NoBackoff
    from redis.retry import Retry
except ImportError:
    raise Error("reading from Redis needs an extra: pip install 'rankband[redis]'") from None

PASSWORD_VARIABLE = "REDISCLI_AUTH"
TIMEOUT_SECONDS = 30.0

_SCAN_MEMBERS = 2_000
_URL_OPTIONS = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")


class RedisServer:
    def __init__(self, url: str) -> None:
        self._place = f"Redis at {_checked_address(url)}"
        self._client: Any = None
        self.size = 0  # The smaller of the set's sizes before and after the last scan.
        self._pool = redis.ConnectionPool.from_url(
            url,
            password=os.environ.get(PASSWORD_VARIABLE),  # One in the URL wins.
            protocol=2,
            retry=Retry(NoBackoff(), 0),
            socket_timeout=TIMEOUT_SECONDS,
            socket_connect_timeout=TIMEOUT_SECONDS,
        )

    def scan(self, key: str, progress: Progress) -> Iterator[tuple[bytes, float]]:
        """Each member that is in the set throughout, at least once, without blocking the server.

        A cursor means nothing to another server, or after a restart. So the scan keeps to one
        connection, which is never made anew.
        """
        name = os.fsencode(key)
        with closing(self._pool), self._explained():
            self._log_in()
            client = self._client
            self._require_sorted_set(key)
            total, done, cursor = client.zcard(name), 0, None
            try:
                while cursor != 0:
                    cursor, members = client.zscan(name, cursor or 0, count=_SCAN_MEMBERS)
                    yield from members
                    progress("Reading", done := done + len(members), total)
                self.size = min(total, client.zcard(name))
                self._require_sorted_set(key)  # A key that expires ends its scan like any other.
            except redis.ConnectionError:
                raise Error(
                    f"the connection to {self._place} was lost after {done:,} of {total:,} "
                    "members. Nothing was imported: run it again"
                ) from None

    def _log_in(self) -> None:
        """The server's own words are left out, as they may repeat the password."""
        try:
            self._client = redis.Redis(connection_pool=self._pool, single_connection_client=True)
            with suppress(redis.exceptions.NoPermissionError):
                self._client.ping()
        except redis.AuthenticationError:
            raise PermissionDenied(
                f"{self._place} wants another user or password; give them in the URL, or the "
                f"password in {PASSWORD_VARIABLE}"
            ) from None
        except redis.ResponseError:
            raise Error(f"{self._place} refused the login or the database's number") from None

    def _require_sorted_set(self, key: str) -> None:
        kind = self._client.type(os.fsencode(key)).decode()
        if kind == "none":
            raise NotFound(f"{self._place} has no key {quoted(key)} in this database")
        if kind != "zset":
            raise InvalidArgument(f"key {quoted(key)} holds a {kind}, not a sorted set")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except redis.exceptions.AskError as error:
            raise Error(f"the key is on another node: use {error.host}:{error.port}") from None
        except redis.InvalidResponse:
            raise Error(f"{self._place} does not answer as Redis does") from None
        except (redis.RedisError, OSError) as error:
            raise Error(f"cannot read from {self._place}: {error}") from None


def _checked_address(url: str) -> str:
    """The client would read a slip as localhost, database 0, or a host named like the password."""
    try:
        parts = urlsplit(url)
        allowed = _URL_OPTIONS if parts.scheme == "rediss" else ()
        options = parse_qs(parts.query, strict_parsing=True)
        if (
            url.startswith(("redis://", "rediss://"))
            and parts.hostname
            and parts.hostname.encode("idna")
            and url.encode().count(b"@") == parts.netloc.count("@")
            and re.fullmatch("(/[0-9]{0,9})?", parts.path)
            and options.keys() <= set(allowed)
            and ("ssl_certfile" in options or "ssl_keyfile" not in options)
        ):
            return f"{parts.hostname}:{6379 if parts.port is None else parts.port}"
    except ValueError:
        pass
    raise InvalidArgument(
        "the URL must look like redis://[USER:PASSWORD@]HOST[:PORT][/DB], with the password "
        "percent-encoded; rediss:// is for TLS, and takes the options ssl_ca_certs, and "
        "ssl_certfile with its ssl_keyfile"
    )
