"""Switches' reports, made up from a story of what each packet did."""

from functools import reduce
from itertools import pairwise
from operator import add

import numpy as np

from aidc.formats import load_topology
from aidc.topology import node_of
from aidc_flowctl.accounting.counters import Report
from aidc_flowctl.accounting.figures import Column, Figures
from aidc_flowctl.accounting.loss import LossCalculator
from aidc_flowctl.accounting.marking import Points, Route, Tally
from aidc_lab.experiments.result import INPUTS

SIZE = 1000
TOPOLOGY = load_topology(INPUTS / "accounting-topology.yaml")
FIRST = ("a-h0:eth0", "a-l0:3", "a-s0:2", "a-g0:3", "otn0:3", "b-g0:1")
MOVED = ("a-h0:eth0", "a-l0:4", "a-s1:2", "a-g0:4", "otn0:3", "b-g0:1")
SECOND = ("a-h1:eth0", "a-l0:4", "a-s1:2", "a-g0:4", "otn0:3", "b-g0:2")
BACK = ("b-h0:eth0", "b-g0:3", "otn0:1", "a-g0:1", "a-s0:1", "a-l0:1")


def points_for(topology, paths, room=1000, suspects=(), earlier=None):
    routes = {(p[0], topology.peer(p[-1])): Route(("job",), tuple(p), 10**9, True) for p in paths}
    rooms = {switch.name: room for switch in topology.switches}
    return (earlier or Points(topology)).for_routes(routes, rooms, suspects)


class Story:
    """It keeps the collector's time: two rounds, and then a flip."""

    def __init__(self, points):
        self.points, self.loss = points, LossCalculator(points)
        self.colour = self.time = 0
        names = [switch.name for switch in points.topology.switches]
        self.epochs = dict.fromkeys(names, 1)
        self.counts = {name: np.zeros((points.size(name), 2, 2), np.int64) for name in names}
        """By slot and colour: packets and bytes."""

    def move_to(self, points):
        for name, old in self.counts.items():
            self.counts[name] = np.zeros((points.size(name), 2, 2), np.int64)
            for slot in range(points.port_slots(name)):
                self.counts[name][slot] = old[slot]
            for pair, slot in points.slots.get(name, {}).items():
                if pair in self.points.slots.get(name, {}):
                    self.counts[name][slot] = old[slot]
        self.points, self.loss = points, LossCalculator(points, self.loss)

    def send(self, path, packets, lost=None, size=SIZE, hops=slice(None), colour=None):
        """`lost` is by the port that they leave by, or the switch that swallows them."""
        points, lost = self.points, lost or {}
        peer, colour = points.topology.peer, self.colour if colour is None else colour
        for before, port in list(pairwise(path))[hops]:
            switch = node_of(port)
            counts = self.counts[switch][:, colour]
            counts[points.slot(peer(before), Tally.ARRIVED)] += packets, packets * size
            if (slot := points.slots.get(switch, {}).get((path[0], peer(path[-1])))) is not None:
                counts[slot] += packets, packets * size
            packets -= lost.get(switch, 0)
            counts[points.slot(port, Tally.LEFT)] += packets, packets * size
            packets -= lost.get(port, 0)

    def totals(self, switch):
        counts = self.counts[switch].reshape(-1, 2)
        return np.column_stack([np.arange(len(counts)), counts])

    def round(self, post=lambda reports: reports):
        """`post` may lose, repeat, reorder or damage the reports."""
        counters = self.loss.counters
        number = counters.begin_round()
        for report in post([Report(s, number, e, self.totals(s)) for s, e in self.epochs.items()]):
            counters.take(report)
        counters.end_round()
        self.loss.note()

    def interval(self, post=lambda reports: reports):
        """The figures of the interval before this one."""
        self.round(post)
        self.round(post)
        return self.flip()

    def intervals(self, count):
        return reduce(add, (self.interval() for _ in range(count)))

    def flip(self):
        self.colour, self.time = 1 - self.colour, self.time + 1
        return Figures(self.time - 1, self.time, self.loss.close(self.colour))


def started(*paths):
    """With these flows announced, and every counter read once."""
    story = Story(points_for(TOPOLOGY, paths))
    story.interval()
    return story


def column(figures, kind, which=Column.LOST):
    """Where it is not zero, by the start of the key."""
    found = {}
    for key, row in figures.tables[kind].having(which):
        found[key[0]] = found.get(key[0], 0) + row[which]
    return found
