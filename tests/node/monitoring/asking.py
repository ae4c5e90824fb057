"""A node's port for metrics and probes, as its callers see it."""

import contextlib
import http.client
import re

from prometheus_client.parser import text_string_to_metric_families

from tests.ops.cli.running import wait_until


def get(address, path, method="GET"):
    """The status and the text. Status 0 if nothing listens."""
    with contextlib.closing(http.client.HTTPConnection(address, timeout=30)) as connection:
        try:
            connection.request(method, path)
            response = connection.getresponse()
        except ConnectionError:
            return 0, ""
        return response.status, response.read().decode()


def metrics_address(node):
    """From the log of a node that picked its own port."""
    announced = re.compile(r"metrics are at http://(.*)/metrics")
    wait_until(lambda: announced.search(node.log.read_text()) or node.process.poll())
    return announced.search(node.log.read_text())[1]


class Scrape:
    def __init__(self, address):
        status, self.text = get(address, "/metrics")
        assert status == 200
        families = text_string_to_metric_families(self.text)
        self.samples = [sample for family in families for sample in family.samples]

    def __call__(self, name, **labels):
        """The sum of the series `rankband_NAME` that have these labels."""
        named = (each for each in self.samples if each.name == f"rankband_{name}")
        return sum(each.value for each in named if labels.items() <= each.labels.items())

    @property
    def series(self):
        """Without `api` and `method`, as a node's chores may call one at any time."""
        return {
            (each.name, *(item for item in each.labels.items() if item[0] not in ("api", "method")))
            for each in self.samples
        }
