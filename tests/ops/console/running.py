"""The console as a real process, and a real browser to open it in."""

import contextlib
import http.client
import json
import shutil
from urllib.parse import urlencode

from playwright.sync_api import sync_playwright

from tests.ops.cli.running import Command

CHROMIUM = shutil.which("chromium")

_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
]


class Console:
    def __init__(self, url, tls=None):
        self.url, self.authority, self._tls = url, url.partition("://")[2], tls

    def link(self, **route):
        return f"{self.url}/#{urlencode(route)}"

    def request(self, method, path, body=None, headers=None):
        """The response, with its `body`. A header that is None is not sent."""
        connection = (
            http.client.HTTPSConnection(self.authority, context=self._tls)
            if self._tls
            else http.client.HTTPConnection(self.authority)
        )
        with contextlib.closing(connection):
            sent = {name: value for name, value in (headers or {}).items() if value is not None}
            connection.request(method, path, body, sent)
            response = connection.getresponse()
            response.body = response.read()
            return response

    def call(self, call, token="", /, *, headers=None, body=None, **arguments):
        """The status and the answer, for a call as the page makes it."""
        usual = {"Origin": self.url, "Content-Type": "application/json"}
        usual["Authorization"] = f"Bearer {token}" if token else None
        body = json.dumps(arguments) if body is None else body
        response = self.request("POST", f"/api/{call}", body, usual | (headers or {}))
        return response.status, json.loads(response.body)


@contextlib.contextmanager
def running_console(address, *flags, tls=None, log="", **variables):
    """It must stop in good order, having written only `log` to standard error."""
    command = Command(RANKBAND_ADDRESS=address, **variables)
    with command.started("console", "--listen=127.0.0.1:0", *flags) as process:
        line = process.stdout.readline()
        assert line.startswith("ready "), process.stderr.read()
        yield Console(line.split()[1], tls)
        process.terminate()
        assert (*process.communicate(), process.returncode) == ("", log, 0)


@contextlib.contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=_OFFLINE)
