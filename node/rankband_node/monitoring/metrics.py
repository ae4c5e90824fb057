"""Every metric, as a pure function of what the node already knows.

docs/operating/monitoring.md lists them.
No label holds a player, partition or band, and only a few leaderboards are named, so the number of
series does not grow with the data.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import accumulate

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from rankband.model.map import Band, Partition
from rankband_coordinator.health.status import cluster_status
from rankband_coordinator.metadata.records import Cluster
from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.placement.failover import intact_replicas
from rankband_coordinator.report import NO_REPORT, Report, Reports, primary_report
from rankband_node.rpc import usage
from rankband_node.rpc.call_stats import Calls
from rankband_node.rpc.demand import Kind
from rankband_node.rpc.usage import BOUNDS_SECONDS

_CONDITIONS = ("whole", "degraded", "unavailable")


def gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"rankband_{name}", meaning, value)


def _gauges(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"rankband_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


def of_calls(calls: Calls) -> Iterator[Metric]:
    ended = CounterMetricFamily(
        "rankband_calls", "Calls that have ended.", labels=["api", "method", "outcome"]
    )
    durations = HistogramMetricFamily(
        "rankband_call_duration_seconds", "How long calls took.", labels=["api", "method"]
    )
    bounds = [*map(str, BOUNDS_SECONDS), "+Inf"]
    for (api, method), tally in sorted(calls.tallies.items()):
        labels = [api, method]
        for outcome, count in tally.outcomes.items():
            ended.add_metric([*labels, outcome], count)
        buckets = list(zip(bounds, accumulate(tally.buckets), strict=True))
        durations.add_metric(labels, buckets, tally.seconds)
    submits = CounterMetricFamily(
        "rankband_submits", "Submits that this node's primaries evaluated.", labels=["outcome"]
    )
    for outcome, count in calls.submits.items():
        submits.add_metric([outcome], count)
    yield from (ended, durations, submits)
    yield CounterMetricFamily("rankband_lookups", "Players whose entries were read.", calls.lookups)


def of_leaderboards(totals: Mapping[str, usage.Counts]) -> Iterator[Metric]:
    def family(name: str, meaning: str, *labels: str) -> CounterMetricFamily:
        name = f"rankband_leaderboard_{name}"
        return CounterMetricFamily(name, meaning, labels=["leaderboard", *labels])

    calls = family("calls", "Calls of clients.", "kind")
    rows = family("rows", "Rows that those calls carried or asked for.", "kind")
    errors = family("errors", "Those calls that failed.")
    seconds = family("seconds", "The time that submits and reads took.")
    for name, counts in sorted(totals.items()):
        for kind in Kind:
            calls.add_metric([name, kind.name.lower()], counts.calls[kind])
        for kind in Kind.SUBMIT, Kind.READ:
            rows.add_metric([name, kind.name.lower()], counts.rows[kind])
        errors.add_metric([name], counts.errors)
        seconds.add_metric([name], counts.took_us / 1e6)
    yield from (calls, rows, errors, seconds)


def of_node(report: Report) -> Iterator[Metric]:
    partitions, bands = report.partitions, report.bands
    primaries, serving = sum(p.serving for p in partitions), sum(b.serving for b in bands)
    yield gauge("problems", "Problems that this node has itself.", len(report.faults))
    yield _gauges(
        "partition_replicas",
        "Replicas of partitions on this node.",
        "role",
        {"primary": primaries, "backup": len(partitions) - primaries},
    )
    yield _gauges(
        "band_replicas",
        "Replicas of bands on this node.",
        "state",
        {"serving": serving, "building": len(bands) - serving},
    )
    yield gauge("entries", "Entries in this node's bands.", sum(b.entries for b in bands))
    yield _gauges(
        "data_bytes",
        "Memory that the planner counts against --memory.",
        "part",
        {"ledger": sum(p.nbytes for p in partitions), "bands": sum(b.nbytes for b in bands)},
    )
    yield gauge("memory_limit_bytes", "The node's --memory.", report.memory_bytes)


def of_cluster(state: ClusterState, reports: Reports) -> Iterator[Metric]:
    """Only the coordinator gives these, so that a scrape of n nodes costs n reports."""
    if not (cluster := state.cluster):
        return
    status = cluster_status(state, reports)
    up = sum(node["up"] for node in status["nodes"])
    partitions = Counter(_of_partition(p, cluster, reports) for p in state.partitions.values())
    bands = Counter(_of_band(band, cluster, reports) for band in state.bands)
    yield gauge("cluster_problems", "Problems in `cluster status`.", len(status["problems"]))
    yield _gauges(
        "cluster_nodes", "Nodes in the map.", "state", {"up": up, "down": len(state.nodes) - up}
    )
    for name, counts in (("partitions", partitions), ("bands", bands)):
        values = {condition: counts[condition] for condition in _CONDITIONS}
        yield _gauges(f"cluster_{name}", f"The cluster's {name}.", "state", values)
    yield gauge("cluster_leaderboards", "Leaderboards.", status["leaderboards"])
    yield gauge(
        "cluster_entries", "Entries on all boards.", sum(b["entries"] for b in status["bands"])
    )
    yield gauge(
        "cluster_band_lag_records",
        "Log records by which the slowest band that serves is behind the ledger.",
        _lag(state, reports),
    )
    now_us = max((report.time_us for report in reports.values()), default=0)
    if ends_us := [t.expires_us for t in state.tokens.values() if t.expires_us > now_us]:
        meaning = "When the next token expires."
        yield gauge("cluster_token_expiry_timestamp_seconds", meaning, min(ends_us) / 1e6)
    yield gauge("cluster_steps", "Rebalancing steps in progress.", len(state.steps))
    yield _gauges(
        "cluster_overdue_periods",
        "Periods that are due to be final, archived or dropped.",
        "state",
        {"pending": len(status["periods"]), "blocked": len(status["blocked"])},
    )


def _of_partition(partition: Partition, cluster: Cluster, reports: Reports) -> str:
    intact = len(intact_replicas(partition, reports))
    led = primary_report(reports, partition).serving
    return _condition(intact if led else 0, cluster.least_in_sync, cluster.replicas)


def _of_band(band: Band, cluster: Cluster, reports: Reports) -> str:
    serving = sum(reports.get(node, NO_REPORT).band(band.id).serving for node in band.nodes)
    return _condition(serving, 1, cluster.replicas)


def _condition(replicas: int, least: int, wanted: int) -> str:
    return "unavailable" if replicas < least else "degraded" if replicas < wanted else "whole"


def _lag(state: ClusterState, reports: Reports) -> int:
    """A band that is still being built is behind by design, and so is left out."""
    logged = sum(primary_report(reports, each).records for each in state.partitions.values())
    followed = (b.records for report in reports.values() for b in report.bands if b.serving)
    return max(0, logged - min(followed, default=logged))
