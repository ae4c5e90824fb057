"""The calls that nodes have served, by their own metrics."""

import contextlib
import http.client
import re
from collections import Counter
from collections.abc import Iterable

from prometheus_client.parser import text_string_to_metric_families

from rankband_ops.local.processes import NodeProcess


def calls_served(nodes: Iterable[NodeProcess], outcome: str = "ok") -> Counter[str]:
    """By method, since the nodes started. They must have a port for metrics."""
    calls: Counter[str] = Counter()
    for node in nodes:
        address = re.findall(r"metrics are at http://([^/]+)", node.log.read_text())[-1]
        with contextlib.closing(http.client.HTTPConnection(address, timeout=60)) as connection:
            connection.request("GET", "/metrics")
            families = text_string_to_metric_families(connection.getresponse().read().decode())
        for sample in (sample for family in families for sample in family.samples):
            if sample.name == "rankband_calls_total" and sample.labels["outcome"] == outcome:
                calls[sample.labels["method"]] += int(sample.value)
    return calls
