"""Account for 131,072 flows, interval after interval, on generated reports.

An interval's work is timed from the bytes of the switches' two rounds of meter replies to the
verdict, the history, the archive and the metrics. Sockets and generating the replies are left out.
Run from the repository's root: python -m benchmarks.accounting [INTERVALS [LEAVES]]
"""

import gc
import statistics
import sys
import time
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from aidc.topology import node_of
from aidc_controller.events import EventLog
from aidc_controller.southbound.openflow.counting import FIRST_METER
from aidc_controller.southbound.openflow.instruments import METER_STATS, meters_in
from aidc_controller.telemetry.archive import Archive
from aidc_controller.telemetry.metrics import Metrics
from aidc_flowctl.accounting.causes import Causes
from aidc_flowctl.accounting.counters import Report
from aidc_flowctl.accounting.figures import Column, Kind
from aidc_flowctl.accounting.health import Health
from aidc_flowctl.accounting.history import History
from aidc_flowctl.accounting.loss import LossCalculator
from aidc_flowctl.accounting.marking import INTERVAL_SECONDS
from tests.support.cases import leaf_spine
from tests.support.counters import Story, points_for

NICS_PER_LEAF, SPINES, FLOWS_PER_NIC = 32, 32, 8
LOSSY_FLOWS = 100


def paths(topology):
    way = {(node_of(port), node_of(topology.peer(port))): port for port in topology.link}
    nics = topology.nics
    for index, src in enumerate(nics):
        for step in range(1, FLOWS_PER_NIC + 1):
            last = topology.peer(nics[(index + step * NICS_PER_LEAF) % len(nics)])
            spine = f"a-s{(index + step) % SPINES}"
            yield src, way[node_of(topology.peer(src)), spine], way[spine, node_of(last)], last


def reply(counts):
    meters = counts + np.array([FIRST_METER, 0, 0])
    stats = np.zeros(len(meters), METER_STATS)
    stats["id"], stats["packets"], stats["bytes"] = meters.T
    stats["length"], stats["rules"] = METER_STATS.itemsize, 1
    return stats.tobytes()


def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 1e6


def main(intervals=1000, leaves=512):
    gc.set_threshold(500_000, 20, 20)  # as the aidc command does
    topology = leaf_spine(leaves, NICS_PER_LEAF, SPINES)
    flows = list(paths(topology))
    began = time.process_time()
    points = points_for(topology, flows, room=2000)
    LossCalculator(points)
    layout_seconds = time.process_time() - began
    story = Story(points)
    for index, path in enumerate(flows):
        story.send(path, 10_000, {path[1]: 1} if index < LOSSY_FLOWS else {})
    each_interval = {name: counts[:, 0].copy() for name, counts in story.counts.items()}
    story = Story(points)
    story.interval()

    events, counters = EventLog(), story.loss.counters
    causes, health, history, archive = Causes(), Health(topology), History(), Archive(events)
    metrics = Metrics(events, lambda: SimpleNamespace(counting=each_interval), list)
    seconds, memory, lost, full_at = [], [], Counter(), None
    for interval in range(intervals + 1):
        for name, counts in each_interval.items():
            story.counts[name][:, story.colour] += counts
        replies = {name: reply(story.totals(name)) for name in each_interval}
        began = time.process_time()
        for _ in range(2):
            number = counters.begin_round()
            for name, body in replies.items():
                counters.take(Report(name, number, 1, meters_in(body)[:, :3] - (FIRST_METER, 0, 0)))
                given = counters.given(name)
                causes.estimate(topology.ports[name], given, given)
            story.loss.note()
        figures = story.flip()
        causes.explain(figures.tables[Kind.LINKS], figures.start, figures.end, ())
        health.judge(figures, points.routes)
        history.add(figures)
        archive.add(figures)
        metrics.add(figures, topology)
        if interval % 5 == 0:
            archive.take_writes()
        seconds.append(time.process_time() - began)
        memory.append(resident_megabytes())
        if full_at is None and len(history.entries) <= interval:
            full_at = interval
        lost.update({k: int(figures.tables[k].values[Column.LOST].sum()) for k in Kind})

    assert lost[Kind.LINKS] == lost[Kind.FLOWS] == LOSSY_FLOWS * intervals, lost
    counted = len(figures.tables[Kind.FLOWS].keys)
    print(
        f"{counted:,} flows, {len(each_interval)} switches, {intervals:,} intervals; loss is exact"
    )
    print(f"placing all counters, as after a change of plan: {layout_seconds:.1f} s of CPU")
    print(
        f"CPU for an interval: median {statistics.median(seconds):.3f} s, most {max(seconds):.3f} s"
    )
    if full_at is None or intervals < full_at + 5:
        sys.exit("too few intervals to fill history, so memory cannot be judged")
    peaks = [max(part) for part in np.array_split(memory[full_at:], 5)]
    print(f"history is full after {full_at} intervals; then peak resident MB, by fifths:", end=" ")
    print(*(f"{size:.0f}" for size in peaks))
    return max(seconds) < INTERVAL_SECONDS and peaks[-1] < 1.05 * peaks[0]


if __name__ == "__main__":
    sys.exit(0 if main(*map(int, sys.argv[1:])) else "a target was missed")
