"""Loss from two ends' own counters, on a modelled 400G link whose truth is known."""

import random
from bisect import bisect
from functools import reduce
from itertools import accumulate
from operator import add

import pytest

from aidc_controller.telemetry import queries
from aidc_flowctl.accounting import history
from aidc_flowctl.accounting.figures import Figures
from aidc_flowctl.accounting.health import Health
from aidc_flowctl.accounting.port_accounts import CUT_SECONDS, PortAccounts
from aidc_flowctl.accounting.port_counts import PortCounts, PortReading
from tests.support.counters import TOPOLOGY, started

NEAR, FAR, DELAY = "a-g0:3", "otn0:1", 0.02
LINE_RATE = 12_000_000
ZERO = PortCounts(*[0] * 10)


class Link:
    """Each end copies its counters once in `age` seconds, and answers late by up to `latency`."""

    def __init__(self, seed=0, age=0.0, latency=0.01, is_bursty=False):
        self.random, self.age, self.latency = random.Random(seed), age, latency
        self.phase = {port: self.random.random() for port in (NEAR, FAR)}
        lengths = [self.random.expovariate(1 / 3) for _ in range(1000)]
        self.starts = [0, *accumulate(lengths)]
        self.rates = [LINE_RATE * (not is_bursty or self.random.random() < 0.6) for _ in lengths]
        self.totals = [
            0,
            *accumulate(n * rate for n, rate in zip(lengths, self.rates, strict=True)),
        ]
        self.accounts, self.health = PortAccounts(TOPOLOGY), Health(TOPOLOGY)
        self.now, self.lossy_from, self.figures, self.findings = 10.0, 1e9, [], []

    def sent(self, time):
        n = bisect(self.starts, time) - 1
        return int(self.totals[n] + (time - self.starts[n]) * self.rates[n])

    def lost(self, time):
        return (self.sent(time) - self.sent(min(time, self.lossy_from))) // 100

    def counts(self, port, time):
        """The byte counters also move with the routing protocols' own traffic."""
        counts = ZERO._replace(sent_bytes=int(1000 * time))
        if port == NEAR:
            return counts._replace(sent_packets=self.sent(time), sent_unicast=self.sent(time))
        arrived = self.sent(time - DELAY) - self.lost(time - DELAY)
        return counts._replace(received_packets=arrived, received_unicast=arrived)

    def run(self, seconds, alter=lambda port, reading: reading):
        """`alter` may change a reading, or withhold it."""
        end = self.now + seconds
        while (began := self.now) < end:
            for _ in range(1 if self.age else 2):
                readings = {port: self.read(port) for port in (NEAR, FAR)}
                self.now = max(each.latest for each in readings.values()) + 0.05
                for port, reading in readings.items():
                    if reading := alter(port, reading):
                        self.accounts.take(port.partition(":")[0], reading)
            self.now = max(self.now, began + 1)
            self.figures.append(Figures(began, self.now, self.accounts.close(self.now)))
            found = self.health.judge(self.figures[-1], {}).findings
            self.findings += [finding[:2] for finding in found]
        return self

    def read(self, port):
        there, back = (self.random.uniform(0, self.latency) for _ in range(2))
        at = self.now + there
        at -= (at + self.phase[port]) % self.age if self.age else 0
        counts = {port: self.counts(port, at)}
        return PortReading(self.now - self.age, self.now + there + back, counts)

    def loss(self, entries=None):
        found = queries.loss(TOPOLOGY, entries or self.figures, 99)
        return next(link for link in found.links if link.port == NEAR)


def changed(at, **functions):
    """An `alter` that passes some counters of one end through functions."""

    def alter(port, reading):
        counts = reading.counts[port]
        new = {name: function(getattr(counts, name)) for name, function in functions.items()}
        return reading._replace(counts={port: counts._replace(**new)}) if port == at else reading

    return alter


@pytest.mark.parametrize("is_bursty", [False, True])
@pytest.mark.parametrize(("age", "latency"), [(0, 0.01), (0, 2), (1, 0.3), (10, 0.3)])
def test_skew_is_no_loss_and_a_real_loss_lies_in_the_range(age, latency, is_bursty):
    link = Link(1, age, latency, is_bursty).run(300)
    assert (link.findings, link.loss().silent_packets, link.loss().missing) == (
        [],
        0,
        ("lost_bytes",),
    )
    link.lossy_from = link.now
    link.run(100)
    # The range's upper end is as of the last reading that the far end has been heard after.
    settled = link.now - 2 * age - 4 * latency - 2
    assert link.loss().silent_packets <= link.lost(link.now)
    assert link.loss().max_silent_packets >= link.lost(settled)


@pytest.mark.parametrize(("age", "seconds"), [(0, 20), (1, 420)])
def test_one_percent_of_steady_traffic_is_proven_once_it_exceeds_the_skew(age, seconds):
    link = Link(age=age).run(20)
    link.lossy_from = link.now
    assert link.run(seconds).findings == [("silent_loss", NEAR)]


def test_a_pause_in_the_traffic_makes_the_range_exact():
    link = Link(age=1)
    link.starts, link.rates, link.totals = [0, 30, 40, 999], [0, 10**6, 0], [0, 0, 10**7]
    link.lossy_from = 0
    link.run(60)
    joined = [history.unpack(history.pack(reduce(add, link.figures[:25]))), *link.figures[25:]]
    for entries in (link.figures, joined):
        assert link.loss(entries).silent_packets == link.loss(entries).max_silent_packets == 10**5
    assert link.loss(link.figures[-5:]).max_silent_packets == 0


@pytest.mark.parametrize("end", [NEAR, FAR])
@pytest.mark.parametrize("fault", ["reset", "wrap", "leap", "freeze", "stale", "away", "vanish"])
def test_a_counter_that_misbehaves_is_no_loss(end, fault):
    link = Link().run(10)
    name, then = "sent_unicast" if end == NEAR else "received_unicast", link.read(end).counts
    base = getattr(then[end], name)
    alter = {
        "reset": changed(end, **{name: lambda count: count - base}),
        "wrap": changed(end, **{name: lambda count: count % 2**28}),
        "leap": changed(end, **{name: lambda count: count + 2**63}),
        "freeze": lambda port, each: each._replace(counts=then) if port == end else each,
        "stale": changed(end, **{name: lambda count: base}),
        "away": lambda port, each: None if port == end else each,
        "vanish": changed(end, **{name: lambda count: None}),
    }[fault]
    link.run(1 if fault == "stale" else 40, alter)
    link.run(20, alter) if fault in ("reset", "wrap", "leap") else link.run(20)
    assert (link.findings, link.loss().lost_packets) == ([], 0)
    assert "silent_packets" not in link.loss(link.figures[-5:]).missing, "and it is compared again"


def test_counters_that_began_again_unseen_are_no_loss_if_their_lifetime_says_so():
    lower = changed(FAR, received_unicast=lambda count: count - 10 * LINE_RATE)
    link = Link().run(10).run(30, lambda port, each: None if port == FAR else each)
    link.run(20, lambda port, each: lower(port, each)._replace(lifetimes={FAR: "rebooted"}))
    assert link.findings == []


@pytest.mark.parametrize("is_included", [False, True])
def test_counted_drops_are_exact_and_are_not_also_silent(is_included):
    """A switch may count what it discards as sent, and may tell its queues' drops much later."""

    def counted(drops, queue_drops, errors):
        near = changed(
            NEAR,
            sent_discards=lambda _: drops,
            queue_drops=lambda _: queue_drops,
            sent_unicast=lambda count: count + drops * is_included,
        )
        far = changed(
            FAR, received_errors=lambda _: errors, received_unicast=lambda count: count - errors
        )
        return lambda port, reading: far(port, near(port, reading))

    link = Link()
    link.rates = [1000] * len(link.rates)
    link.totals = [1000 * start for start in link.starts]
    for step in ((0, 0, 0), (70_000, 0, 0), (70_000, 70_000, 0), (70_000, 70_003, 400)):
        link.run(10, counted(*step))
    found = link.loss()
    assert (found.congestion_packets, found.error_packets, found.silent_packets) == (70_003, 400, 0)
    assert found.lost_packets == 70_403
    assert link.findings == [("congestion", NEAR), ("link_errors", NEAR)]


def test_what_a_cut_loses_has_no_other_cause():
    def after_cut(port, reading):
        lower = changed(FAR, received_unicast=lambda n: n - 10**7, received_errors=lambda _: 9)
        return lower(port, changed(NEAR, sent_discards=lambda _: 500)(port, reading))

    link = Link().run(10)
    link.run(1, lambda port, reading: after_cut(port, reading)._replace(down={port}))
    link.run(2 * CUT_SECONDS, after_cut)
    assert (link.findings, link.loss().lost_packets) == ([], 509)


def test_what_a_switch_does_not_count_is_missing():
    def bare(port, reading):
        counts = reading.counts[port]
        return port == NEAR and reading._replace(counts={port: PortCounts(*counts[:4])})

    link = Link().run(10, bare)
    assert link.loss().packets > 0
    assert {"lost_packets", "silent_packets", "congestion_packets"} < set(link.loss().missing)


def test_figures_from_colours_and_from_ports_add_up():
    coloured = started().interval()
    both = Link().run(10)
    assert both.loss([coloured + reduce(add, both.figures)]).packets == both.loss().packets
    assert both.loss([coloured]).missing == ("error_packets",)
