"""From reports to figures: exact where they can be, and unknown where they cannot."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aidc_controller.southbound.device import SwitchError
from aidc_controller.southbound.openflow import counting as rules
from aidc_controller.southbound.openflow.counting import FIRST_METER
from aidc_controller.southbound.openflow.instruments import METER_STATS, meters_in
from aidc_controller.southbound.openflow.pipeline import Table
from aidc_flowctl.accounting.figures import Column, Kind
from tests.support.counters import (
    BACK,
    FIRST,
    MOVED,
    SECOND,
    SIZE,
    TOPOLOGY,
    Story,
    column,
    points_for,
    started,
)


@pytest.mark.parametrize("lost", [1, 7, 100])
@pytest.mark.parametrize("port", FIRST[1:-1])
def test_loss_is_put_on_its_link_and_direction(port, lost):
    story = started(FIRST, BACK)
    story.send(FIRST, 1000, {port: lost})
    story.send(BACK, 500)
    total = story.intervals(2)
    assert column(total, Kind.LINKS) == {port: lost}
    assert column(total, Kind.LINKS, Column.LOST_BYTES) == {port: lost * SIZE}
    assert column(total, Kind.FLOWS) == {FIRST[0]: lost}
    assert column(total, Kind.FLOWS, Column.PACKETS) == {FIRST[0]: 1000, BACK[0]: 500}
    assert column(total, Kind.SWITCHES) == {}


def test_a_switch_that_swallows_packets_is_named_and_no_link_is():
    story = started(FIRST)
    story.send(FIRST, 1000, {"a-g0": 5})
    total = story.intervals(2)
    assert (column(total, Kind.SWITCHES), column(total, Kind.LINKS)) == ({"a-g0": 5}, {})


def test_packets_in_flight_at_a_flip_are_not_lost():
    story = started(FIRST)
    story.send(FIRST, 40, hops=slice(3))
    first = story.interval()
    story.send(FIRST, 40, hops=slice(3, None), colour=1 - story.colour)
    total = first + story.interval()
    assert column(total, Kind.LINKS) == column(total, Kind.LINKS, Column.UNKNOWN) == {}
    assert column(total, Kind.FLOWS, Column.PACKETS) == {FIRST[0]: 40}


def test_packets_that_come_after_the_first_reading_make_the_interval_unknown():
    story = started(FIRST)
    story.send(FIRST, 40, hops=slice(3))
    story.interval()
    story.round()
    story.send(FIRST, 40, hops=slice(3, None), colour=1 - story.colour)
    story.round()
    late = story.flip()
    assert column(late, Kind.LINKS, Column.UNKNOWN).keys() == set(FIRST[3:5])
    total = late + story.intervals(2)
    assert column(total, Kind.LINKS) == {}
    assert column(total, Kind.LINKS, Column.PACKETS) == dict.fromkeys(FIRST[1:-1], 40)


def test_a_flow_stays_exact_across_a_reroute():
    story = started(FIRST)
    story.send(FIRST, 300, {FIRST[3]: 2})
    story.move_to(points_for(TOPOLOGY, [MOVED], earlier=story.points))
    story.send(MOVED, 200, {MOVED[1]: 3})
    total = story.intervals(2)
    assert column(total, Kind.FLOWS, Column.UNKNOWN) == {}
    assert column(total, Kind.FLOWS, Column.PACKETS) == {FIRST[0]: 500}
    assert column(total, Kind.FLOWS) == {FIRST[0]: 5}
    assert column(total, Kind.LINKS) == {FIRST[3]: 2, MOVED[1]: 3}


def test_a_late_report_is_a_gap_and_its_loss_is_told_later():
    story = started(FIRST)
    story.send(FIRST, 1000, {FIRST[3]: 9})
    story.interval()
    gap = story.interval(lambda reports: [r for r in reports if r.switch != "otn0"])
    assert column(gap, Kind.LINKS) == {}
    assert column(gap, Kind.LINKS, Column.UNKNOWN)[FIRST[3]] == 1
    assert column(story.intervals(2), Kind.LINKS) == {FIRST[3]: 9}


@pytest.mark.parametrize("mishap", ["reset", "wrap", "restart"])
def test_counters_that_start_again_show_neither_loss_nor_health(mishap):
    story = started(FIRST)
    story.send(FIRST, 1000)
    story.intervals(2)
    story.send(FIRST, 1000)
    if mishap == "wrap":
        story.counts["otn0"] %= 1500
    else:
        story.counts["otn0"][:] = 0
    if mishap == "restart":
        # By the next reading it has passed its old counts, so only its epoch tells.
        story.epochs["otn0"] += 1
        story.send(FIRST, 5000)
    earlier, gap = story.interval(), story.interval()
    assert column(earlier + gap, Kind.LINKS) == column(earlier + gap, Kind.FLOWS) == {}
    assert FIRST[3] not in column(gap, Kind.LINKS, Column.KNOWN)

    story.intervals(2)
    story.send(FIRST, 1000, {FIRST[3]: 4})
    assert column(story.intervals(2), Kind.LINKS) == {FIRST[3]: 4}


def _with(report, counts):
    return [replace(report, counts=counts)]


def _garbled(report, which):
    counts = report.counts.copy()
    counts[:, which] += 10**6 * report.round
    return _with(report, counts)


HARMLESS = {
    "as it is": lambda r, old: [r],
    "lost": lambda r, old: [],
    "twice": lambda r, old: [r, r],
    "an old one first": lambda r, old: [old, r],
    "an old one instead": lambda r, old: [old],
    "from the future": lambda r, old: [replace(r, round=r.round + 1)],
    "from a stranger": lambda r, old: [replace(r, switch="nobody")],
    "cut short": lambda r, old: _with(r, r.counts[:5]),
    "a row twice": lambda r, old: _with(r, np.vstack([r.counts, r.counts[:1]])),
    "negative": lambda r, old: _with(r, -r.counts),
    "misshapen": lambda r, old: _with(r, r.counts[:, :2]),
    "not whole numbers": lambda r, old: _with(r, r.counts / 3),
}
GARBLING = {
    "two versions": lambda r, old: [r, *_garbled(r, 1)],
    "wrong packets": lambda r, old: _garbled(r, 1),
    "wrong bytes": lambda r, old: _garbled(r, 2),
}


def _totals_despite(mishaps, random):
    story, lost, before = started(FIRST, SECOND), Counter(), {}

    def post(reports):
        delivered = []
        for report in reports:
            mishap = random.choice([*mishaps.values()]) if random.random() < 0.2 else None
            old = before.get(report.switch, replace(report, round=0))
            delivered += mishap(report, old) if mishap else [report]
            before[report.switch] = report
        random.shuffle(delivered)
        return delivered

    total = story.interval()
    for _ in range(8):
        path = random.choice([FIRST, SECOND])
        drops = {random.choice(path[1:-1]): random.randrange(1, 20)}
        story.send(path, 100, drops)
        lost.update(drops)
        total += story.interval(post)
    return total + story.intervals(3), lost


@given(st.randoms(use_true_random=True))
def test_malformed_repeated_and_reordered_reports_leave_every_total_exact(random):
    total, lost = _totals_despite(HARMLESS, random)
    assert column(total, Kind.LINKS) == lost
    assert sum(column(total, Kind.FLOWS).values()) == lost.total()
    assert sum(column(total, Kind.FLOWS, Column.PACKETS).values()) == 800


@given(st.randoms(use_true_random=True))
def test_a_reading_that_is_well_formed_but_wrong_invents_nothing(random):
    total, lost = _totals_despite(GARBLING, random)
    for port, packets in column(total, Kind.LINKS).items():
        assert 0 < packets <= lost[port]
    for table in total.tables.values():
        assert (table.values[Column.BYTES] == SIZE * table.values[Column.PACKETS]).all()
        assert (table.values[Column.LOST_BYTES] == SIZE * table.values[Column.LOST]).all()


def test_meters_are_read_past_other_peoples_and_a_reply_cut_short_is_refused():
    ours = np.array([(FIRST_METER, METER_STATS.itemsize, 1, 7, 700)], METER_STATS).tobytes()
    without_bands = (9).to_bytes(4) + (40).to_bytes(2) + bytes(34)
    assert meters_in(without_bands + ours).tolist() == [[FIRST_METER, 7, 700, 1]]
    for size in range(1, len(ours)):
        with pytest.raises(SwitchError):
            meters_in(ours + ours[:size])


def test_flows_are_counted_at_the_ends_and_the_top_and_a_suspect_at_every_hop():
    pair = FIRST[0], TOPOLOGY.peer(FIRST[-1])
    assert points_for(TOPOLOGY, [FIRST]).counting(pair) == ["a-l0", "a-g0", "otn0", "b-g0"]
    story = Story(points_for(TOPOLOGY, [FIRST], suspects=[pair]))
    story.interval()
    story.send(FIRST, 100, {FIRST[2]: 6})
    hops = story.intervals(2).tables[Kind.HOPS].having(Column.LOST)
    assert [(key[2:4], row[Column.LOST]) for key, row in hops] == [(("a-s0", "a-g0"), 6)]


@pytest.mark.parametrize("room", range(-1, 6))
def test_flow_counters_keep_to_the_rule_budget(room):
    points = points_for(TOPOLOGY, [FIRST, SECOND, BACK], room)
    for switch in TOPOLOGY.switches:
        held = rules.counting(points, switch.name)
        assert sum(rule.table == Table.FLOWS for rule in held) <= max(room, 0)
    assert sum(bool(points.counting(pair)) for pair in points.routes) == max(room, 0) // 2


def test_traffic_of_no_job_is_found_and_acknowledgements_are_not():
    story = started(FIRST)
    story.intervals(2)
    story.send(FIRST, 100)
    story.send(SECOND, 30)
    story.send(BACK, 100, size=66)
    assert column(story.intervals(2), Kind.EDGES, Column.UNANNOUNCED) == {SECOND[0]: 30}
