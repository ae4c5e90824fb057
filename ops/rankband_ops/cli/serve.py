"""`rankband serve`."""

import contextlib
import gc
import logging
import re
import resource
import signal
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from rankband_ops.cli import node_settings
from rankband_ops.cli.command import command
from rankband_ops.cli.logs import LogFormat, start_logging
from rankband_ops.cli.options import DEFAULT_ADDRESS, option

if TYPE_CHECKING:
    from rankband_node.server import ServerOptions

log = logging.getLogger(__name__)

_THREAD_TURN_SECONDS = 0.001  # How long a merge may keep the interpreter from the event loop.


@command("serve")
def serve(
    config: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            envvar=node_settings.CONFIG_VARIABLE,
            callback=node_settings.load_defaults,
            is_eager=True,
            help="Settings in TOML.",
        ),
    ] = None,
    data: Annotated[Path, option("DIR", "Where the node keeps its files.")] = Path("data"),
    listen: Annotated[str, option("HOST:PORT", "Port 0 picks one.")] = DEFAULT_ADDRESS,
    etcd: Annotated[
        list[str] | None, option("HOST:PORT[,...]", "Be a node of the cluster in this etcd.")
    ] = None,
    advertise: Annotated[
        str | None, option("HOST:PORT", "Where others reach this node, if not --listen.")
    ] = None,
    fsync: Annotated[
        Literal["always", "everysec"],
        typer.Option(help="With everysec, a power loss can lose the last second of submits."),
    ] = "always",
    zone: Annotated[str, option("NAME", "Copies go to different zones where there are any.")] = "",
    rebuild_after: Annotated[
        str, option("DURATION", "Rebuild the copies of a node that is away for this long.")
    ] = "5m",
    slow_call_ms: Annotated[
        int,
        typer.Option(metavar="MS", min=0, max=3_600_000, help="Log slower calls. 0 logs none."),
    ] = 500,
    label: Annotated[list[str] | None, option("NAME", "For `bands pin`. Repeatable.")] = None,
    memory: Annotated[
        str | None, option("SIZE", "Such as 16GiB. By default, the machine's.")
    ] = None,
    archive: Annotated[
        str,
        option(
            "DIR|s3://BUCKET/PREFIX",
            "Where final periods go; the same for all nodes. Without --etcd, DATA/archive.",
        ),
    ] = "",
    metrics: Annotated[
        str | None,
        option(
            "[HOST:]PORT",
            "Serve /metrics, /livez and /readyz over HTTP. A port alone is on loopback.",
        ),
    ] = None,
    log_format: Annotated[LogFormat, typer.Option(help="Of the log on standard error.")] = "text",
    tls_cert: Annotated[Path | None, option("FILE", "Use TLS, with this certificate.")] = None,
    tls_key: Annotated[Path | None, option("FILE", "The certificate's key.")] = None,
    tls_ca: Annotated[
        Path | None, option("FILE", "The CA of the other nodes' certificates.")
    ] = None,
    root_token_file: Annotated[
        Path | None, option("FILE", "Ask every client for a token. Each line is an admin's.")
    ] = None,
    peer_listen: Annotated[
        str | None,
        option(
            "HOST:PORT",
            "The port for other nodes. By default the next with TLS, and a free one without.",
        ),
    ] = None,
    peer_advertise: Annotated[
        str | None, option("HOST:PORT", "Where other nodes reach that port.")
    ] = None,
    etcd_ca: Annotated[
        Path | None, option("FILE", "Use TLS towards etcd, and trust this CA.")
    ] = None,
    etcd_cert: Annotated[Path | None, option("FILE", "A client certificate for etcd.")] = None,
    etcd_key: Annotated[Path | None, option("FILE", "That certificate's key.")] = None,
    etcd_user: Annotated[str | None, option("NAME", "Log in to etcd as this user.")] = None,
    etcd_password_file: Annotated[
        Path | None, option("FILE", "Holds that user's password.")
    ] = None,
    insecure: Annotated[
        bool, typer.Option(help="Serve beyond loopback even without TLS and tokens.")
    ] = False,
    clock_file: Annotated[Path | None, typer.Option(hidden=True)] = None,
) -> None:
    """Run a node until Ctrl-C or SIGTERM.

    A setting comes from its flag, or else from a variable such as RANKBAND_SERVE_TLS_CERT, or else
    from a key such as tls_cert in --config.
    """
    import uvloop

    from rankband.errors import Error
    from rankband.model.checks import encode_text
    from rankband.model.times import parse_duration
    from rankband.transport import read_ca
    from rankband_node.auth.security import Security, read_root_tokens
    from rankband_node.server import ServerOptions
    from rankband_node.settings import Settings
    from rankband_ops.testing.clock import FileClock

    endpoints = [member for members in etcd or () for member in members.split(",")]
    for name in (*filter(None, [zone]), *(label or ())):
        encode_text(name, "a zone or label")
    settings = Settings(
        fsync=fsync,
        zone=zone,
        rebuild_after_seconds=parse_duration(rebuild_after, "--rebuild-after"),
        slow_call_seconds=slow_call_ms / 1000,
        labels=tuple(label or ()),
        archive=archive,
    )
    if memory is not None:
        settings = replace(settings, memory_bytes=_parse_size(memory))
    if tls_ca and not tls_cert:
        raise typer.BadParameter("--tls-ca needs --tls-cert and --tls-key")
    security = Security(
        node_settings.key_pair(tls_cert, tls_key, "--tls"),
        read_ca(tls_ca) if tls_ca else None,
        read_root_tokens(root_token_file) if root_token_file else (),
        node_settings.etcd_credentials(etcd_ca, etcd_cert, etcd_key),
        node_settings.etcd_login(etcd_user, etcd_password_file),
        insecure,
    )
    options = ServerOptions(
        data,
        listen,
        endpoints,
        advertise,
        settings,
        security=security,
        peer_listen=peer_listen,
        peer_advertise=peer_advertise,
        metrics=f"127.0.0.1:{metrics}" if metrics and metrics.isdigit() else metrics,
    )
    if clock_file:
        options = replace(options, clock=FileClock(clock_file))
    start_logging(log_format)
    _allow_open_files()
    try:
        uvloop.run(_run(options))
    except Exception as failure:
        if log_format == "text":
            raise
        # The command's usual last line would be the only one that is not JSON.
        log.error("%s", failure, exc_info=not isinstance(failure, Error))
        raise typer.Exit(1) from None


async def _run(options: "ServerOptions") -> None:
    import asyncio

    from rankband_node.server import running_server

    loop, stop = asyncio.get_running_loop(), asyncio.Event()

    def on_signal(action: Callable[[], object]) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, action)

    async def serve_until_stopped() -> None:
        # By default, the short-lived tuples of every batch would set off the collector, and so
        # would the definitions of a large catalog while it is read. The middle generation is
        # collected while it is small, as that holds up every call.
        gc.freeze()
        gc.set_threshold(50_000, 1, 60)
        sys.setswitchinterval(_THREAD_TURN_SECONDS)
        async with running_server(options) as running:
            on_signal(stop.set)
            running.removed.add_done_callback(lambda _: stop.set())
            gc.freeze()
            print(f"ready {running.address}", flush=True)
            await stop.wait()
            if running.removed.done():
                log.info("an operator removed this node, so it stops")

    # A start may wait for etcd for ever, and a container's first process has no default action.
    serving = asyncio.create_task(serve_until_stopped())
    on_signal(serving.cancel)
    with contextlib.suppress(asyncio.CancelledError):
        await serving


def _allow_open_files() -> None:
    """Each client takes one. Supervisors often allow 1,024, and Kubernetes cannot ask for more."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):  # The kernel's own limit may be lower.
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def _parse_size(text: str) -> int:
    size = re.fullmatch(r"([1-9][0-9]{0,14}) ?(?:([KMGT])(I?))?B?", text.upper())
    if not size:
        raise typer.BadParameter(
            f"expected a size such as 512MB or 16GiB, not {text!r}", param_hint="--memory"
        )
    return int(size[1]) * int((1024 if size[3] else 1000) ** " KMGT".index(size[2] or " "))
