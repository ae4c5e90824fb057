"""Gathering a node's metrics when Prometheus asks for them."""

import asyncio
import contextlib
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from cryptography import x509
from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.core import InfoMetricFamily, Metric
from prometheus_client.registry import Collector

from rankband.transport import KeyPair
from rankband_node.monitoring import metrics
from rankband_node.monitoring.metrics import gauge
from rankband_node.node import RankNode


@dataclass
class _Gathered(Collector):
    families: list[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


class Scraper:
    def __init__(self, node: RankNode, folder: Path, own: KeyPair | None) -> None:
        self._node = node
        self._folder = folder
        self._process = ProcessCollector(registry=None)
        self._turn = asyncio.Lock()  # Many scrapers at once must not crowd out the node's work.
        about = {"id": node.id, "version": version("rankband")}
        self._constant: list[Metric] = [InfoMetricFamily("rankband", "Who this node is.", about)]
        if own:
            chain = x509.load_pem_x509_certificates(own.certificate)
            expiry = min(link.not_valid_after_utc for link in chain).timestamp()
            self._constant.append(
                gauge("certificate_expiry_timestamp_seconds", "When --tls-cert expires.", expiry)
            )

    async def scrape(self, ready: bool) -> bytes:
        """In Prometheus's text format."""
        async with self._turn:
            node, state = self._node, self._node.metadata.state
            leads = bool(state.coordinator and state.coordinator.node == node.id)
            families = [
                *self._constant,
                gauge("ready", "Whether the node is ready.", ready),
                gauge("coordinator", "Whether the node is the coordinator.", leads),
                gauge("map_current", "Whether it follows the map.", not node.metadata.trouble),
                gauge(
                    "clock_checked", "Whether a majority confirmed its time.", node.time.is_checked
                ),
                gauge(
                    "clock_error_seconds",
                    "How far the wall clock is ahead of the time that the node goes by.",
                    node.time.wall_error_us() / 1e6,
                ),
                *metrics.of_node(node.report()),
                *metrics.of_calls(node.dispatcher.calls),
                *metrics.of_leaderboards(node.dispatcher.calls.usage.totals()),
            ]
            if leads:
                families += metrics.of_cluster(state, await node.peers.reports(list(state.nodes)))
            return await asyncio.to_thread(
                lambda: generate_latest(_Gathered([*families, *self._of_machine()]))
            )

    def _of_machine(self) -> Iterator[Metric]:
        yield from self._process.collect()
        with contextlib.suppress(OSError):  # The other metrics matter most when the disk is bad.
            disk = shutil.disk_usage(self._folder)
            yield gauge("disk_size_bytes", "The size of the data directory's disk.", disk.total)
            yield gauge("disk_free_bytes", "What is free on that disk.", disk.free)
