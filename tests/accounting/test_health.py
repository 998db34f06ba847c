"""Causes, verdicts, damping and delay."""

from dataclasses import replace

import pytest

from aidc.topology import Topology
from aidc_controller.telemetry import queries
from aidc_flowctl import lldp
from aidc_flowctl.accounting import damping, health
from aidc_flowctl.accounting.causes import Causes
from aidc_flowctl.accounting.delay import GATHER_SECONDS, Delays
from aidc_flowctl.accounting.figures import Column, Kind
from aidc_flowctl.accounting.stamps import PACKETS_PER_PAIR, Sampler, Stamp
from tests.support.counters import BACK, FIRST, SECOND, TOPOLOGY, column, started

FIBRE, FAR_END = FIRST[3], TOPOLOGY.peer(FIRST[3])


def lossy(packets, lost, causes=None, cut=()):
    story = started(FIRST)
    story.send(FIRST, packets, {FIBRE: lost})
    story.interval()
    figures = story.interval()
    (causes or Causes()).explain(figures.tables[Kind.LINKS], figures.start, figures.end, cut)
    return figures


def reasons(figures):
    return [
        column(figures, Kind.LINKS, c).get(FIBRE, 0) for c in (Column.CONGESTION, Column.SILENT)
    ]


def test_an_agents_count_of_queue_drops_parts_congestion_from_silent_loss():
    causes = Causes()
    for drops, time in ((100, 0.5), (106, 9), (106, 9), (103, 4)):
        causes.count(FIBRE, drops, time)
    assert reasons(lossy(1000, 10, causes)) == [6, 4]
    assert reasons(lossy(1000, 10, causes)) == [0, 10], "a drop explains one loss only"


def test_without_an_agent_what_a_port_never_sent_is_congestion():
    causes = Causes()
    for given, sent in ((0, 0), (1000, 950), (1000, 993)):
        causes.estimate([FIBRE], [given], [sent])
    assert reasons(lossy(1000, 10, causes)) == [7, 3]


def test_what_a_late_agent_has_counted_is_still_congestion():
    causes = Causes()
    causes.count(FIBRE, 0, 0.5)
    causes.count(FIBRE, 10, 1.5)
    assert reasons(lossy(1000, 10, causes)) == [10, 0]


def test_loss_on_a_cut_link_is_neither():
    assert reasons(lossy(1000, 10, cut=[FIBRE])) == [0, 0]


@pytest.mark.parametrize(
    ("packets", "lost", "is_faulty"), [(1000, 10, True), (100, 2, False), (10**6, 500, False)]
)
def test_any_silent_loss_is_told_once_and_only_enough_of_it_is_a_fault(packets, lost, is_faulty):
    judge, figures = health.Health(TOPOLOGY), lossy(packets, lost)
    verdict = judge.judge(figures, {})
    assert [finding[:2] for finding in verdict.findings] == [("silent_loss", FIBRE)]
    assert list(verdict.faulty) == [FIBRE] * is_faulty
    assert judge.judge(figures, {}).findings == []


def test_congestion_is_told_and_is_never_a_fault():
    causes = Causes()
    causes.count(FIBRE, 0, 0.5)
    causes.count(FIBRE, 300, 9)
    verdict = health.Health(TOPOLOGY).judge(lossy(1000, 300, causes), {})
    assert ([finding.kind for finding in verdict.findings], verdict.faulty) == (["congestion"], {})


@pytest.mark.parametrize(("pace", "named"), [(200, [SECOND[0]]), (800, [])])
def test_a_nic_far_behind_its_job_is_a_straggler(pace, named):
    story, judge, found = started(FIRST, SECOND, BACK), health.Health(TOPOLOGY), []
    for _ in range(2 * health.STRAGGLER_INTERVALS):
        for path, packets in ((FIRST, 1000), (BACK, 1000), (SECOND, pace)):
            story.send(path, packets)
        found += judge.judge(story.interval(), story.points.routes).findings
    assert [finding[:2] for finding in found] == [("straggler", nic) for nic in named]


def timed(topology, *milliseconds):
    """An interval in which packets took so long over the fibre, by the two ends' clocks."""
    delays, figures = Delays(topology), started(FIRST).interval()
    for digest, taken in enumerate(milliseconds):
        for port, leaving, time in (
            ("a-g0:1", False, 0),
            (FIBRE, True, 0),
            (FAR_END, False, taken),
            (FAR_END, False, taken),
        ):
            delays.hear(port, Stamp(bytes(8), digest, 0, leaving, 10**9 + int(time * 1e6)), 0)
    delays.fill(figures.tables[Kind.LINKS], GATHER_SECONDS)
    link = next(k for k in queries.loss(topology, [figures], 99).links if k.port == FIBRE)
    return figures, link, queries.delay(topology, delays.journeys, "a-g0", "otn0")


def test_delay_is_the_median_and_jitter_the_mean_distance_from_it():
    for found in timed(TOPOLOGY, 19, 20, 20, 21, 28)[1:]:
        assert (found.delay_seconds, found.jitter_seconds) == pytest.approx((0.020, 0.002))
        assert not found.clock_offset


@pytest.mark.parametrize(("length", "milliseconds"), [(None, -3), (4_000_000, 12)])
def test_a_packet_faster_than_light_shows_a_clock_offset(length, milliseconds):
    links = (replace(k, length=length) if k.a == FIBRE else k for k in TOPOLOGY.links)
    topology = Topology(TOPOLOGY.nodes, tuple(links))
    figures, *readings = timed(topology, milliseconds)
    assert [(r.delay_seconds, r.clock_offset) for r in readings] == [(None, True)] * 2
    (finding,) = health.Health(topology).judge(figures, {}).findings
    assert finding[:2] == ("clock_offset", FIBRE)


def test_added_delay_is_told_only_once_it_lasts():
    judge = health.Health(TOPOLOGY)
    told = [judge.judge(timed(TOPOLOGY, ms)[0], {}).findings for ms in (30, 30, 21, 30, 30, 30)]
    assert [len(findings) for findings in told] == [0, 0, 0, 0, 0, 1]
    assert told[-1][0][:2] == ("added_delay", FIBRE)


def test_switches_choose_the_same_packets_whatever_a_hop_alters():
    first, second = Sampler(), Sampler()
    for number in range(100):
        for sampler, tag, tos, ttl in ((first, b"", 104, 64), (second, b"\x81\0\x0f\xfc", 31, 63)):
            ip = bytes([0x45, tos, 0, 60, 0, number, 0, 0, ttl, 17, ttl, tos]) + bytes(48)
            sampler.see(bytes(12) + tag + b"\x08\0" + ip, 1, False, number)
    assert first.stamps() == second.stamps()
    assert len(first.stamps()) == PACKETS_PER_PAIR


def test_a_link_flaps_only_if_it_goes_down_often():
    seldom, often = damping.Record(), damping.Record()
    assert not any(seldom.went_down(interval) for interval in range(0, 200, 20))
    assert [often.went_down(interval) for interval in (0, 5, 10)] == [False, False, True]


def test_each_relapse_doubles_the_quarantine_and_a_bad_probe_starts_it_again():
    record, clean = damping.Record(), damping.CLEAN_INTERVALS
    assert record.quarantine(0) == clean
    probes = [True] * (clean - 1) + [False] + [True] * (clean - 1) + [None]
    assert not any(record.probed(1, probe) for probe in probes)
    assert record.probed(40, True)
    assert record.quarantine(50) == 2 * clean
    assert record.quarantine(40 + damping.FORGIVE_INTERVALS) == clean


def test_lldp_is_what_scapy_reads_and_damaged_frames_name_nobody():
    from scapy.contrib.lldp import LLDPDUChassisID, LLDPDUPortID
    from scapy.layers.l2 import Ether

    end = lldp.End(0xABCDEF, 17)
    frame = lldp.announcement(end)
    assert Ether(frame)[LLDPDUChassisID].id == b"dpid:0000000000abcdef"
    assert Ether(frame)[LLDPDUPortID].id == b"17"
    assert lldp.sender(frame) == end
    assert {lldp.sender(frame[:size]) for size in range(len(frame))} == {None, end}
    assert lldp.sender(lldp.PROBE) is None
