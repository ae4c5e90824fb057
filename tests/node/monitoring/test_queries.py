"""The alerts, the dashboard and the manual, against what a real node gives."""

import json
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.node.api.programs import program
from tests.node.api.stub import Stub
from tests.node.monitoring.asking import Scrape

ROOT = Path(__file__).parents[3]
FOLDER = ROOT / "deploy" / "monitoring"
PAGE = (ROOT / "docs/operating/monitoring.md").read_text()
GROUPS = yaml.safe_load((FOLDER / "alerts.yaml").read_text())["groups"]
ALERTS = {rule["alert"]: rule for group in GROUPS for rule in group["rules"]}
DASHBOARD = json.loads((FOLDER / "dashboard.json").read_text())
TARGETS = [target for panel in DASHBOARD["panels"] for target in panel["targets"]]

FROM_PROMETHEUS = {"job", "instance"}
GROUPING = r"\w+ (?:by|without) \((.*?)\)"


@pytest.fixture(scope="module")
def scrape(watched, files, port):
    """A method has series once it has been called."""
    with files.channel(watched.address, files.root) as channel:
        board = Stub(channel).create("queried")
        Stub(channel).submit("queried", "ana", "5")
        Stub(channel).Rank(board=board, player="ana")
        Stub(channel).Top(board=board)
        Stub(channel).Standings(leaderboard="queried", player="ana")
    return Scrape(port)


def unknown_in(query, scrape, template=""):
    """The metrics, labels and values that a query, or the text made from its answer, makes up."""
    unknown, labels = [], set(FROM_PROMETHEUS)
    bare = re.sub(rf"{GROUPING}|\[.*?\]|\w+\(|\bor\b", " ", query)
    for name, matchers in re.findall(r"\b([a-z]\w*)(?:\{(.*?)\})?", bare):
        series = [sample.labels for sample in scrape.samples if sample.name == name]
        unknown += [] if series or name == "up" else [name]
        labels.update(*series)
        for label, values in re.findall(r'(\w+)[=!~]+"(.*?)"', matchers):
            seen = {each.get(label) for each in series}
            seen |= {"append"} if label == "method" else set()  # test_compose.py sees this one.
            if label not in FROM_PROMETHEUS:
                unknown += [f"{label}={value}" for value in values.split("|") if value not in seen]
    named = re.findall(r"\w+", " ".join(re.findall(GROUPING, query)))
    named += re.findall(r"(?:\{\{|\$labels\.)(\w+)", template)
    return unknown + [label for label in named if label not in labels]


def promtool(*arguments, **options):
    done = subprocess.run(
        [program("promtool"), *arguments], capture_output=True, text=True, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_alerts_and_panels_name_only_what_exists(scrape):
    queries = [(rule["expr"], rule["annotations"]["summary"]) for rule in ALERTS.values()]
    queries += [(target["expr"], target.get("legendFormat", "")) for target in TARGETS]
    jobs = DASHBOARD["templating"]["list"][1]["query"]
    queries += [(re.fullmatch(r"label_values\((.*), job\)", jobs)[1], "")]
    found = {query: unknown_in(query, scrape, text) for query, text in queries}
    assert {query: unknown for query, unknown in found.items() if unknown} == {}


@pytest.mark.parametrize(
    ("query", "template", "unknown"),
    [
        ("max(rankband_ready) / rate(rankband_submits[5m])", "", "rankband_submits"),
        ("node_load1 > 1", "", "node_load1"),
        ('rankband_cluster_nodes{state=~"up|dead"}', "", "state=dead"),
        ('rankband_ready{state="up"}', "", "state=up"),
        ("sum by (job, board) (rankband_entries)", "", "board"),
        ("rankband_entries", "{{ $labels.part }}", "part"),
    ],
)
def test_a_made_up_name_is_found(scrape, query, template, unknown):
    assert unknown_in(query, scrape, template) == [unknown]


def test_the_manual_lists_every_metric_and_alert(scrape):
    given = set(re.findall(r"^# TYPE (rankband_\w+)", scrape.text, re.M))
    assert set(re.findall(r"\brankband_\w+[a-z]\b", PAGE)) == given
    assert set(re.findall(r"\bRankband\w+", PAGE)) == set(ALERTS)


def test_promtool_accepts_the_metrics(scrape):
    promtool("check", "metrics", input=scrape.text)


def test_promtool_accepts_the_manual_s_configuration_and_the_panels(tmp_path):
    (configuration,) = re.findall(r"^```yaml\n(.*?)^```", PAGE, re.M | re.S)
    (tmp_path / "prometheus.yaml").write_text(configuration)
    panels = [
        {"record": f"panel{number}", "expr": target["expr"].replace("$__rate_interval", "1m")}
        for number, target in enumerate(TARGETS)
    ]
    groups = [*GROUPS, {"name": "panels", "rules": panels}]
    (tmp_path / "alerts.yaml").write_text(yaml.safe_dump({"groups": groups}))
    promtool("check", "config", "--lint-fatal", tmp_path / "prometheus.yaml")


CALLS = 'rankband_calls_total{api="client",method="submit",outcome="%s"}'
BUCKET = 'rankband_call_duration_seconds_bucket{api="client",method="submit",le="%s"}'
TROUBLES = [  # A series in place of the node's own, with a value for each minute, and its alerts.
    ({}, ""),
    ({"up{}": "0x70"}, "Down NodeDown"),
    ({"rankband_coordinator{}": "0x70"}, "NoCoordinator"),
    ({'rankband_cluster_partitions{state="unavailable"}': "1x70"}, "PartitionsUnavailable"),
    ({'rankband_cluster_bands{state="unavailable"}': "1x70"}, "BandsUnavailable"),
    ({"rankband_cluster_problems{}": "1x70"}, "Degraded"),
    ({"rankband_cluster_problems{}": "0x60 1x10"}, ""),
    ({"rankband_cluster_band_lag_records{}": "0+1000x70"}, "BandsBehind"),
    ({'rankband_cluster_overdue_periods{state="blocked"}': "1x70"}, "PeriodsOverdue"),
    ({CALLS % "ok": "0+90x70", CALLS % "unavailable": "0+10x70"}, "CallsFailing"),
    ({CALLS % "ok": "0+90x70", CALLS % "invalid": "0+10x70"}, ""),
    ({"rankband_ready{}": "0x70"}, "NodeNotReady"),
    ({"process_start_time_seconds{}": "0+60x70"}, "NodeRestarting"),
    ({"rankband_map_current{}": "0x70"}, "EtcdAway"),
    ({"rankband_clock_error_seconds{}": "-86400x70"}, "ClockWrong"),
    ({"rankband_clock_error_seconds{}": "1x70"}, ""),
    ({"rankband_clock_checked{}": "0x70"}, "ClockUnchecked"),
    ({BUCKET % le: "0+60x70" for le in ("2.5", "10.0", "+Inf")}, "SubmitsSlow"),
    ({"rankband_disk_free_bytes{}": "9x70"}, "DiskFilling"),
    ({"rankband_disk_free_bytes{}": "0x70"}, "DiskFilling DiskFull"),
    ({'rankband_data_bytes{part="bands"}': "1e15x70"}, "MemoryFilling"),
    ({"rankband_certificate_expiry_timestamp_seconds{}": "86400x70"}, "CertificateExpiring"),
    ({"rankband_cluster_token_expiry_timestamp_seconds{}": "86400x70"}, "TokenExpiring"),
]


def test_each_alert_fires_on_its_trouble_and_on_no_other(scrape, tmp_path):
    healthy = {
        "%s{%s}" % (name, ",".join(f'{k}="{v}"' for k, v in labels.items())): f"{value:f}x70"  # noqa: UP031
        for name, labels, value, *_ in scrape.samples
        if labels.get("method", "submit") == "submit"
    }
    healthy |= {"up{}": "1x70", "rankband_disk_size_bytes{}": "100x70"}
    healthy |= {"rankband_disk_free_bytes{}": "50x70"}

    def case(trouble, alerts):
        series = [
            {"series": name.replace("{", '{job="rankband",instance="a",'), "values": values}
            for name, values in (healthy | trouble).items()
        ]
        firing = [{"labels": f'{{alertname="Rankband{a}"}}', "value": 1} for a in alerts.split()]
        query = 'count by (alertname) (ALERTS{alertstate="firing"})'
        check = {"expr": query, "eval_time": "65m", "exp_samples": firing}
        return {"interval": "1m", "input_series": series, "promql_expr_test": [check]}

    tests = {
        "rule_files": [str(FOLDER / "alerts.yaml")],
        "evaluation_interval": "5m",
        "tests": [case(*each) for each in TROUBLES],
    }
    (tmp_path / "tests.json").write_text(json.dumps(tests))
    promtool("test", "rules", tmp_path / "tests.json")
    assert {f"Rankband{a}" for _, alerts in TROUBLES for a in alerts.split()} == set(ALERTS)
