"""TCP proxies on loopback whose links can be cut, which takes no root."""

import asyncio
import contextlib
import os
from pathlib import Path

from rankband.concurrency.waiting import Signal
from rankband.model.map import split_address

HOST = "127.0.0.1"
CLIENTS = "clients"
ETCD = "etcd"

_CHUNK_BYTES = 2**16


class Network:
    """A cut link holds back bytes and closes alike, and delivers them when it is mended."""

    def __init__(self, pids):
        """`pids()` gives the process id of each caller by name. All others are `CLIENTS`."""
        self._pids = pids
        self._cuts = []
        self._mended = Signal()
        self._servers = []
        self._connections = set()

    @contextlib.contextmanager
    def cut(self, name, others):
        links = [{name, other} for other in others]
        self._cuts += links
        try:
            yield
        finally:
            for link in links:
                self._cuts.remove(link)
            self._mended.notify()

    async def proxy(self, name, address, caller=None):
        """Returns an address that leads to `name`. Give `caller` if only that one will use it."""

        def accept(reader, writer):
            link = {name, caller or self._caller(writer)}
            connection = asyncio.create_task(self._connect(link, address, reader, writer))
            self._connections.add(connection)
            connection.add_done_callback(self._connections.remove)

        self._servers.append(server := await asyncio.start_server(accept, HOST, 0))
        return f"{HOST}:{server.sockets[0].getsockname()[1]}"

    def _caller(self, writer):
        ports = (writer.get_extra_info(end)[1] for end in ("peername", "sockname"))
        calling = _sockets_between(*ports)
        return next((n for n, pid in self._pids().items() if calling & _open_files(pid)), CLIENTS)

    async def _connect(self, link, address, reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            await self._until_whole(link)
            far_reader, far_writer = await asyncio.open_connection(*split_address(address))
            with contextlib.closing(far_writer):
                await asyncio.gather(
                    self._carry(link, reader, far_writer), self._carry(link, far_reader, writer)
                )

    async def _carry(self, link, reader, writer):
        with contextlib.suppress(OSError):
            while data := await reader.read(_CHUNK_BYTES):
                await self._until_whole(link)
                writer.write(data)
                await writer.drain()
        await self._until_whole(link)
        writer.close()

    async def _until_whole(self, link):
        await self._mended.until(lambda: link not in self._cuts)

    async def close(self):
        for server in self._servers:
            server.close()
        for connection in self._connections:
            connection.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)


def _sockets_between(local_port, remote_port):
    """Their names, as in a process's list of open files. gRPC calls IPv4 from IPv6 sockets."""
    ports = f"{local_port:04X}", f"{remote_port:04X}"
    tables = (path.read_text() for path in Path("/proc/net").glob("tcp*"))
    rows = (line.split() for table in tables for line in table.splitlines()[1:])
    return {f"socket:[{row[9]}]" for row in rows if (row[1][-4:], row[2][-4:]) == ports}


def _open_files(pid):
    names = set()
    with contextlib.suppress(OSError):  # The process may end at any moment, or close the file.
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(OSError):
                names.add(os.readlink(descriptor))
    return names
