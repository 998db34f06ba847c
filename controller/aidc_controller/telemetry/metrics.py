"""Prometheus metrics. No label names a flow or a job, and only so many name a port.

What the switches do not measure has no series.
"""

import time
from collections.abc import Callable, Iterator, Sequence, Sized

import numpy as np
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector as Source

from aidc.fields import Port
from aidc.topology import Topology
from aidc.troubles import SiteStatus
from aidc_controller.events import EventLog
from aidc_controller.telemetry.collector import Collector
from aidc_controller.telemetry.port_collector import PortCollector
from aidc_flowctl.accounting.counters import Ints
from aidc_flowctl.accounting.figures import (
    WIDEST,
    Column,
    Figures,
    Kind,
    PortColumn,
    Table,
    intervals_measuring,
    widened,
)

MAX_PORTS = 500
"""Half are for the topology's long links and then its first, half for links that lose packets."""
OTHER = "other"

_COUNTERS: dict[str, tuple[int, str]] = {
    "packets": (Column.PACKETS, "Packets given to the link"),
    "bytes": (Column.BYTES, "Bytes given to the link"),
    "lost_packets": (Column.LOST, "Packets that did not reach the far end, for any cause"),
    "silent_packets": (Column.SILENT, "Lost packets that no full queue or cut explains"),
    "congestion_packets": (Column.CONGESTION, "Packets dropped by the port's queue"),
    "error_packets": (PortColumn.ERRORS, "Packets that either end counted as errors"),
    "unknown_periods": (Column.UNKNOWN, "Intervals that showed neither loss nor health"),
}


class Metrics(Source):
    def __init__(
        self,
        events: EventLog,
        collector: Callable[[], Collector | PortCollector],
        quarantined: Callable[[], Sized],
        sites: Callable[[], Sequence[SiteStatus]] = tuple,
    ) -> None:
        self._sites = sites
        self._events, self._collector, self._quarantined = events, collector, quarantined
        self._topology: Topology | None = None
        self._is_from_ports = False
        self._totals: dict[Port, Ints] = {}
        self._latest: dict[Port, Ints] = {}
        self._gauges: dict[tuple[str, str], float] = {}

    def add(self, figures: Figures, topology: Topology) -> None:
        links, nothing = figures.tables[Kind.LINKS], np.zeros(WIDEST, np.int64)
        self._is_from_ports = len(links.values) == WIDEST
        if self._is_from_ports:
            # Ports' own counters also tell what is dropped on the way to and from NICs.
            edges = figures.tables[Kind.EDGES]
            links = Table(links.keys + edges.keys, np.hstack([links.values, edges.values]))
        if topology is not self._topology:
            ports = sorted(links.keys, key=lambda key: not topology.is_long(topology.link[key[0]]))
            chosen = [OTHER, *(port for (port,) in ports[: MAX_PORTS // 2])]
            # A total that began again could reach its old value unseen.
            chosen += (port for port in self._totals if port in topology.link)
            kept = [*dict.fromkeys(chosen)][: MAX_PORTS + 1]
            self._topology, self._totals = topology, {p: self._totals.get(p, nothing) for p in kept}
        totals, values = dict(self._totals), widened(links.values)
        for (port,), _ in (*links.having(Column.SILENT), *links.having(PortColumn.ERRORS)):
            if len(totals) <= MAX_PORTS:
                totals.setdefault(port, nothing)
        latest = {key[0]: values[:, i] for i, key in enumerate(links.keys) if key[0] in totals}
        added = {**latest, OTHER: values.sum(axis=1) - sum(latest.values(), nothing)}
        self._totals = {port: total + added.get(port, 0) for port, total in totals.items()}
        self._latest = latest
        uncounted = len(topology.switches) - len(self._collector().counting)
        self._gauges = {
            ("uncounted_switches", "Switches that did not report in the last round"): uncounted,
            ("last_period_timestamp_seconds", "When the latest closed interval ended"): figures.end,
        }

    def text(self) -> str:
        return generate_latest(self).decode()

    def collect(self) -> Iterator[Metric]:
        yield from self._link_counters()
        yield from self._pauses()
        yield from self._site_gauges()
        for name, column in (("delay", Column.DELAY_NS), ("jitter", Column.JITTER_NS)):
            meaning = f"One-way {name} in the latest interval"
            gauge = GaugeMetricFamily(f"aidc_link_{name}_seconds", meaning, labels=["port"])
            for port, row in self._latest.items():
                if row[Column.TIMED]:
                    gauge.add_metric([port], row[column] / 1e9)
            yield gauge
        meaning = "Links that healing keeps out of use"
        yield GaugeMetricFamily("aidc_quarantined_links", meaning, len(self._quarantined()))
        for (name, meaning), value in self._gauges.items():
            yield GaugeMetricFamily(f"aidc_{name}", meaning, value)
        for name, label, meaning, counts in (
            ("events", "kind", "Entries in the event log", self._events.counts),
            ("reports", "outcome", "Switches' counter reports", self._collector().reports),
        ):
            counter = CounterMetricFamily(f"aidc_{name}", meaning, labels=[label])
            for key, count in counts.items():
                counter.add_metric([key], count)
            yield counter

    def _link_counters(self) -> Iterator[Metric]:
        totals = np.array([*self._totals.values()], np.int64).reshape(-1, WIDEST).T
        measured = intervals_measuring(totals, Kind.LINKS)
        measured |= dict.fromkeys((Column.PACKETS, Column.BYTES), totals[Column.KNOWN])
        if not self._is_from_ports:
            measured = {PortColumn.ERRORS: measured[PortColumn.ERRORS]}
        for name, (column, meaning) in _COUNTERS.items():
            counter = CounterMetricFamily(f"aidc_link_{name}", meaning, labels=["port"])
            for index, port in enumerate(self._totals):
                if column not in measured or measured[column][index]:
                    counter.add_metric([port], int(totals[column, index]))
            yield counter

    def _site_gauges(self) -> Iterator[Metric]:
        meaning = "Whether the site's process holds its lease and reports"
        in_touch = GaugeMetricFamily("aidc_site_in_touch", meaning, labels=["site"])
        meaning = "The age of what is known of the site; 0 while it is in touch"
        age = GaugeMetricFamily("aidc_site_report_age_seconds", meaning, labels=["site"])
        for site in (sites := self._sites()):
            in_touch.add_metric([site.name], site.in_touch)
            if (seconds := site.aged(time.time()).age_seconds) is not None:
                age.add_metric([site.name], seconds)
        yield from (in_touch, age) if sites else ()

    def _pauses(self) -> Iterator[Metric]:
        counts = self._collector().port_counts
        for way in ("received", "sent"):
            meaning = f"PFC frames that the port has {way}"
            counter = CounterMetricFamily(f"aidc_port_{way}_pauses", meaning, labels=["port"])
            for port in self._totals:
                if (pauses := getattr(counts.get(port), f"{way}_pauses", None)) is not None:
                    counter.add_metric([port], pauses)
            yield counter
