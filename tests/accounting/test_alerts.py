"""Prometheus's own promtool runs the example alerts on what the controller really exports."""

import re
import shutil
import subprocess
from collections import Counter, defaultdict
from types import SimpleNamespace

import pytest
import yaml

from aidc.troubles import SiteStatus
from aidc_controller.events import EventLog
from aidc_controller.telemetry.metrics import MAX_PORTS, Metrics
from aidc_flowctl.accounting.figures import Column, Figures, Kind
from tests.support.cases import EXAMPLES, leaf_spine
from tests.support.counters import Story, points_for

RULES = EXAMPLES / "prometheus-alerts.yaml"
FABRIC = leaf_spine(leaves=20, hosts_per_leaf=1, spines=8)
MINUTES = 30

pytestmark = pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")


def row(**columns):
    def change(fabric, is_first):
        for name, value in columns.items():
            fabric.links.values[Column[name], fabric.index] = value * is_first

    return change


def slower(fabric, is_first):
    fabric.links.values[Column.DELAY_NS, fabric.index] = 9_000_000


FAULTS = {
    "AidcSilentLoss": row(LOST=1, SILENT=1),
    "AidcCongestionDrops": row(LOST=1, CONGESTION=1),
    "AidcLinkInQuarantine": lambda fabric, _: fabric.quarantined.add("a-l0:2"),
    "AidcFaultyLinkInUse": lambda fabric, is_first: (
        is_first and fabric.events.add("quarantine_refused", "a-l0:2", "it is a last path")
    ),
    "AidcLinkErrors": lambda fabric, is_first: (
        is_first and fabric.events.add("link_errors", "a-l0:2", "packets were damaged")
    ),
    "AidcAddedDelay": slower,
    "AidcSiteOutOfTouch": lambda fabric, _: setattr(fabric, "sites", [SiteStatus("a")]),
    "AidcSwitchNotCounting": lambda fabric, _: fabric.counting.discard("a-l0"),
    "AidcAccountingStalled": lambda fabric, _: setattr(fabric, "is_stalled", True),
}


def scraped(fault, first_minute, index):
    """The series that a scrape in each minute gives, with the fault from that minute on."""
    tables = Story(points_for(FABRIC, [])).interval().tables
    fabric = SimpleNamespace(
        links=tables[Kind.LINKS],
        index=index,
        events=EventLog(),
        counting={switch.name for switch in FABRIC.switches},
        reports=Counter(),
        port_counts={},
        quarantined=set(),
        is_stalled=False,
        sites=[SiteStatus("a", in_touch=True)],
    )
    fabric.links.values[Column.TIMED], fabric.links.values[Column.DELAY_NS] = 1, 1_000_000
    metrics = Metrics(
        fabric.events, lambda: fabric, lambda: fabric.quarantined, lambda: fabric.sites
    )
    series = defaultdict(lambda: ["_"] * MINUTES)
    ports = ("other", fabric.links.keys[index][0])
    for minute in range(MINUTES):
        if minute >= first_minute:
            fault(fabric, minute == first_minute)
        if not fabric.is_stalled:
            metrics.add(Figures(60 * minute - 1, 60 * minute, tables), FABRIC)
        for name, value in re.findall(r"^([^#].*) (\S+)$", metrics.text(), re.MULTILINE):
            if 'port="' not in name or any(f'port="{port}"' in name for port in ports):
                series[name][minute] = value
    return [{"series": name, "values": " ".join(values)} for name, values in series.items()]


def case(alert, first_minute=10, index=0):
    """Only that alert is raised, in the minute after its fault, and none before."""

    def raised(minute, names):
        samples = [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in names]
        expr = "count by (alertname) (ALERTS)"
        return {"expr": expr, "eval_time": f"{minute}m", "exp_samples": samples}

    checks = [raised(first_minute + 1, [alert])]
    checks += [raised(first_minute - 1, [])] if first_minute else []
    series = scraped(FAULTS[alert], first_minute, index)
    return {"interval": "1m", "input_series": series, "promql_expr_test": checks}


@pytest.mark.slow
def test_every_alert_is_raised_by_its_first_event(tmp_path):
    (group,) = yaml.safe_load(RULES.read_text())["groups"]
    assert {rule["alert"] for rule in group["rules"]} == FAULTS.keys()
    cases = [
        *map(case, FAULTS),
        # These series begin with the event: before the first scrape, or on a port not yet named.
        *(case(alert, 0) for alert in ("AidcSilentLoss", "AidcFaultyLinkInUse")),
        *(case(alert, index=MAX_PORTS // 2) for alert in ("AidcSilentLoss", "AidcCongestionDrops")),
    ]
    tests = tmp_path / "tests.yaml"
    tests.write_text(yaml.safe_dump({"rule_files": [str(RULES)], "tests": cases}))
    done = subprocess.run(["promtool", "test", "rules", tests], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
