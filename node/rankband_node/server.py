"""A node as a process sees it: a locked directory, a port, and a clean stop."""

import asyncio
import contextlib
import logging
import os
import socket
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

import grpc

from rankband import limits
from rankband.errors import Error, InvalidArgument
from rankband.model.map import split_address
from rankband_coordinator.metadata.bootstrap import NOT_CREATED
from rankband_coordinator.metadata.etcd_store import EtcdStore
from rankband_coordinator.metadata.sqlite_store import SqliteStore
from rankband_coordinator.tasks import first_cause
from rankband_node import identity as names
from rankband_node.api.public import PublicApi
from rankband_node.api.streams import add_streams
from rankband_node.auth.keyring import Gate, Keyring
from rankband_node.auth.security import Security
from rankband_node.capacity import keep_trimming_heap, share_heap
from rankband_node.concurrency.threads import stop_preempting
from rankband_node.identity import Identity
from rankband_node.ledger.primary import Clock
from rankband_node.node import RankNode, system_clock
from rankband_node.peers.tcp import Tcp
from rankband_node.settings import Settings
from rankband_node.storage.disk import LocalDisk, Reserve, locked, make_private
from rankband_node.storage.run_store import Storage

log = logging.getLogger(__name__)
_WORKER_THREADS = 64  # Most of them wait for the disk.
_STOP_GRACE_SECONDS = 2.0  # For calls of the public API that are in progress.
_EVERY_ADDRESS = ("0.0.0.0", "[::]")
_SERVER_OPTIONS = (
    ("grpc.so_reuseport", 0),  # Otherwise a second server would silently share the port.
    ("grpc.enable_channelz", 0),
    ("grpc.max_send_message_length", limits.MESSAGE_BYTES),
    ("grpc.max_receive_message_length", limits.MESSAGE_BYTES),
    # gRPC cancels calls past these without saying why. The public API's own limit comes first.
    ("grpc.server.max_pending_requests", 50_000),
    ("grpc.server.max_pending_requests_hard_limit", 50_000),
    ("grpc.http2.min_ping_interval_without_data_ms", 5_000),  # How often a caller may ping.
)


class Readiness:
    """What the health check and /readyz say: ready from catching up until being told to stop.

    Trouble in between, such as the loss of etcd, tends to strike all nodes at once, and they still
    answer most calls. To take them all out of a load balancer would make it an outage.
    """

    def __init__(self, node: RankNode, public: PublicApi) -> None:
        self._node = node
        self._public = public
        self._caught_up = False
        self._stopping = False

    async def reach(self) -> None:
        await self._node.serving()
        self._caught_up = True
        await self._public.set_serving(True)

    async def end(self) -> None:
        self._stopping = True
        await self._public.set_serving(False)

    def why_not(self) -> str:
        """Empty if it is ready. Anyone may read this, so it names no path or address."""
        if self._stopping:
            return "the node is stopping"
        if self._caught_up:
            return ""
        if not self._node.metadata.loaded:
            return "the node has not read the map yet; is etcd up?"
        return "the node is catching up" if self._node.metadata.state.cluster else NOT_CREATED


@dataclass(frozen=True)
class ServerOptions:
    data: Path
    listen: str
    etcd: Sequence[str] = ()
    advertise: str | None = None
    settings: Settings = field(default_factory=Settings)
    clock: Clock = system_clock
    security: Security = field(default_factory=Security)
    peer_listen: str | None = None
    peer_advertise: str | None = None
    metrics: str | None = None  # The address for metrics and probes.


@dataclass(frozen=True)
class Running:
    address: str
    removed: asyncio.Future[None]  # Done when an operator has removed the node from its cluster.


@contextlib.asynccontextmanager
async def running_server(options: ServerOptions) -> AsyncIterator[Running]:
    """Serves for as long as the block runs, which it enters once calls are accepted.

    If the node cannot start or go on, the block is cancelled and an `Error` names the cause.
    """
    share_heap()
    workers = ThreadPoolExecutor(_WORKER_THREADS, initializer=stop_preempting)
    asyncio.get_running_loop().set_default_executor(workers)
    try:
        _check_addresses(options)
        with locked(options.data / names.LOCK), contextlib.ExitStack() as ports:
            async with _running(options, ports) as running:
                yield running
    except (OSError, ExceptionGroup) as failure:
        raise _cause_of(failure) from None


@contextlib.asynccontextmanager
async def _running(options: ServerOptions, ports: contextlib.ExitStack) -> AsyncIterator[Running]:
    disk, standalone = LocalDisk(), not options.etcd
    server = grpc.aio.server(options=[*_SERVER_OPTIONS, *_keepalive(options.settings)])
    security = options.security
    address = _listen(server, options.listen, security.for_clients())
    for_peers = ports.enter_context(_bind_for_peers(options)) if options.etcd else None
    peer_address = _peer_address(options, for_peers) if for_peers else ""
    reserve = Reserve(options.data / names.RESERVE)
    reserve.release_if_full()
    identity = Identity.load(disk, options.data, standalone=standalone)
    make_private(options.data, names.ALL)
    store = (
        SqliteStore(options.data / names.MAP)
        if standalone
        else EtcdStore(options.etcd, security.etcd, security.etcd_user)
    )
    advertised = "" if standalone else options.advertise or address
    settings = options.settings
    if standalone and not settings.archive:
        settings = replace(settings, archive=str(options.data / names.ARCHIVE))
    storage = Storage(disk, settings, reserve)
    tcp = Tcp(security)
    node = RankNode(
        identity, advertised, options.data, storage, store, tcp.connect, options.clock, peer_address
    )
    roots = security.root_tokens
    keyring = Keyring(node.metadata, roots, node.time.clock) if roots else None
    gate = Gate(keyring)
    stopping = asyncio.Event()
    add_streams(server, node.dispatcher, gate, stopping)
    public = PublicApi(server, node.client(), gate, node.dispatcher)
    readiness = Readiness(node, public)
    await public.set_serving(False)
    await server.start()
    try:
        async with _monitored(options, node, readiness):
            async with contextlib.AsyncExitStack() as links, asyncio.TaskGroup() as tasks:
                if for_peers:
                    await links.enter_async_context(
                        tcp.listening(for_peers, node.id, node.dispatcher)
                    )
                running, ready = tasks.create_task(node.run()), tasks.create_task(readiness.reach())
                chores = [tasks.create_task(keep_trimming_heap())]
                chores += [tasks.create_task(keyring.run())] if keyring else []
                await (ready if standalone else node.recovered())
                log.info("node %s accepts calls at %s", node.id, address)
                if peer_address:
                    log.info("other nodes reach it at %s", peer_address)
                removal = tasks.create_task(node.removed())
                yield Running(address, removal)
                log.info("stopping")
                removal.cancel()
                ready.cancel()
                await readiness.end()
                await node.hand_over()
                stopping.set()
                await server.stop(_STOP_GRACE_SECONDS)
                for task in (running, *chores):
                    task.cancel()
            await node.save()
    finally:
        await server.stop(None)
        await node.close()


@contextlib.asynccontextmanager
async def _monitored(
    options: ServerOptions, node: RankNode, readiness: Readiness
) -> AsyncIterator[None]:
    """Probes are answered throughout a long recovery, and until the last snapshot is saved."""
    if not options.metrics:
        yield
        return
    from rankband_node.monitoring.port import serving  # These two are slow to import.
    from rankband_node.monitoring.scrape import Scraper

    scraper = Scraper(node, options.data, options.security.own)
    with _bind(options.metrics) as listener:
        host, port = split_address(options.metrics)[0], listener.getsockname()[1]
        async with serving(listener, readiness.why_not, scraper.scrape):
            log.info("metrics are at http://%s:%d/metrics", host, port)
            yield


def _keepalive(settings: Settings) -> list[tuple[str, int]]:
    """Frees the streams of a caller that has vanished. Any gRPC client answers pings by itself."""
    timeout_ms = round(1000 * settings.ping_timeout_seconds)
    return [
        ("grpc.keepalive_time_ms", round(1000 * settings.ping_after_seconds)),
        ("grpc.keepalive_timeout_ms", timeout_ms),
        ("grpc.http2.ping_timeout_ms", timeout_ms),
        ("grpc.keepalive_permit_without_calls", 1),
        ("grpc.http2.max_pings_without_data", 0),
    ]


def _check_addresses(options: ServerOptions) -> None:
    host, _ = split_address(options.listen)
    for_peers = list(filter(None, [options.peer_listen, options.peer_advertise]))
    _check_peer_flag("--peer-listen", options.peer_listen)
    if _check_peer_flag("--peer-advertise", options.peer_advertise) == 0:
        raise InvalidArgument("--peer-advertise needs the real port, not 0")
    own = [options.listen, *filter(None, [options.advertise]), *for_peers]
    for address in (*options.etcd, *own, *filter(None, [options.metrics])):
        split_address(address)
    if options.advertise and not options.etcd:
        raise InvalidArgument("--advertise is only for a node of a cluster; add --etcd")
    if options.etcd and not options.advertise and host in _EVERY_ADDRESS:
        raise InvalidArgument(f"others cannot reach a node at {host}; add --advertise HOST:PORT")
    if for_peers and not options.etcd:
        raise InvalidArgument("only a node of a cluster has a port for its peers; add --etcd")
    if (options.security.etcd.tls or options.security.etcd_user) and not options.etcd:
        raise InvalidArgument("--etcd-ca and --etcd-user are for a node of a cluster; add --etcd")
    options.security.check(own, options.etcd)
    if options.etcd:
        options.security.check_for_cluster()


def _check_peer_flag(flag: str, address: str | None) -> int | None:
    """Returns the port, if the flag is given."""
    try:
        return split_address(address)[1] if address else None
    except InvalidArgument as error:
        raise InvalidArgument(f"{flag}: {error}") from None


def _peer_port(options: ServerOptions) -> str:
    """By default the next port with TLS, where firewalls must know it, and a free one without."""
    host, port = split_address(options.listen)
    return options.peer_listen or f"{host}:{port + 1 if port and options.security.own else 0}"


def _bind_for_peers(options: ServerOptions) -> socket.socket:
    try:
        return _bind(_peer_port(options))
    except Error as error:
        raise Error(
            f"{error}; that is the port for other nodes, which --peer-listen sets"
        ) from None


def _peer_address(options: ServerOptions, listener: socket.socket) -> str:
    """Where other nodes reach that port."""
    host, _ = split_address(_peer_port(options))
    if not options.peer_listen or host in _EVERY_ADDRESS:
        host, _ = split_address(options.advertise or options.listen)
    return options.peer_advertise or f"{host}:{listener.getsockname()[1]}"


def _listen(server: grpc.aio.Server, address: str, tls: grpc.ServerCredentials | None) -> str:
    """Returns the address with its real port."""
    _bind(address).close()  # gRPC does not say why it cannot bind, so a plain socket asks first.
    try:
        port = server.add_secure_port(address, tls) if tls else server.add_insecure_port(address)
    except RuntimeError:
        raise Error(f"cannot listen on {address}: gRPC cannot bind to it") from None
    return f"{split_address(address)[0]}:{port}"


def _bind(address: str) -> socket.socket:
    host, port = split_address(address)
    try:
        family, *_, target = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)[0]
        return socket.create_server(target, family=family)
    except socket.gaierror as error:
        reason = error.strerror
    except OSError as error:
        reason = os.strerror(error.errno or 0)
    except UnicodeError:
        reason = "that is not a host's name"
    raise Error(f"cannot listen on {address}: {reason}")


def _cause_of(failure: BaseException) -> BaseException:
    failure = first_cause(failure)
    if isinstance(failure, OSError):
        return Error(f"cannot use {failure.filename or 'the data directory'}: {failure.strerror}")
    return failure
