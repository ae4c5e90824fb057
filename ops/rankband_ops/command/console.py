"""`rankband console`."""

import signal
from pathlib import Path
from typing import Annotated

import typer

from rankband_ops.command.credentials import Ca
from rankband_ops.command.node_security import file_option, key_pair
from rankband_ops.command.options import DEFAULT_ADDRESS, Address
from rankband_ops.command.output import complain


def console(
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Port 0 picks one.")
    ] = "127.0.0.1:7480",
    host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME|IP", help="Another host in the console's URL. Repeatable."),
    ] = None,
    tls_cert: Annotated[Path | None, file_option("Serve HTTPS, with this certificate.")] = None,
    tls_key: Annotated[Path | None, file_option("The certificate's key.")] = None,
    # Not named `address`, which would add --token-file: every user brings her own token.
    nodes: Address = DEFAULT_ADDRESS,
    ca: Ca = None,
    insecure: Annotated[
        bool, typer.Option("--insecure", help="Go beyond loopback even without TLS and tokens.")
    ] = False,
) -> None:
    """Serve the web console until Ctrl-C or SIGTERM."""
    import asyncio
    import ssl

    import uvloop

    from rankband import aio
    from rankband_ops.console.clients import Clients
    from rankband_ops.console.guard import Guard
    from rankband_ops.console.server import running_console

    tls = None
    if key_pair(tls_cert, tls_key, "--tls") and tls_cert:
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(tls_cert, tls_key)
    guard = Guard.of(listen, host or (), tls=bool(tls), insecure=insecure)

    def connect(token: str) -> aio.Client:
        return aio.connect(nodes, token=token, insecure=insecure or None)

    async def run() -> None:
        await connect("").close()  # Calls no node, but finds a bad address or CA.
        clients, stop = (
            Clients(connect, needs_tokens=guard.exposed and not insecure),
            asyncio.Event(),
        )
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        async with running_console(listen, tls, guard, clients) as url:
            if guard.exposed and insecure:
                complain("--insecure: serving beyond loopback without asking for TLS or tokens")
            print(f"ready {url}", flush=True)
            await stop.wait()

    uvloop.run(run())
