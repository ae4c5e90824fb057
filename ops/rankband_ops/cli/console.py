"""`rankband console`."""

import signal
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from rankband_ops.cli.command import INHERITED, Address, Ca, Cli, command
from rankband_ops.cli.node_settings import key_pair
from rankband_ops.cli.options import DEFAULT_ADDRESS, flag, option
from rankband_ops.cli.output import complain


@command("console")
def console(
    listen: Annotated[str, option("HOST:PORT", "Port 0 picks one.")] = "127.0.0.1:7480",
    host: Annotated[
        list[str] | None, option("NAME|IP", "Another host in the console's URL. Repeatable.")
    ] = None,
    tls_cert: Annotated[Path | None, option("FILE", "Serve HTTPS, with this certificate.")] = None,
    tls_key: Annotated[Path | None, option("FILE", "The certificate's key.")] = None,
    address: Address = DEFAULT_ADDRESS,
    ca: Ca = None,
    insecure: Annotated[
        bool, flag("--insecure", "Go beyond loopback even without TLS and tokens.", **INHERITED)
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

    arguments = Cli(address, ca=ca, insecure=insecure).arguments()

    def connect(token: str, others: Sequence[str] = ()) -> aio.Client:
        addresses = ",".join(dict.fromkeys([*address.split(","), *others]))
        return aio.connect(**dict[str, Any](arguments, address=addresses, token=token))

    async def run() -> None:
        await connect("").close()  # Calls no node, but finds a bad address or CA.
        clients = Clients(connect, needs_tokens=guard.exposed and not insecure)
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        async with running_console(listen, tls, guard, clients) as url:
            if guard.exposed and insecure:
                complain("--insecure: serving beyond loopback without asking for TLS or tokens")
            print(f"ready {url}", flush=True)
            await stop.wait()

    uvloop.run(run())
