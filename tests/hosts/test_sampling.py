"""Which NICs are sampled, what a sample says, and when unannounced traffic is a warning."""

import pytest
from scapy.layers.inet import IP, TCP, UDP
from scapy.layers.l2 import ARP, Dot1Q, Ether

from aidc_controller.southbound.device import Sample
from aidc_controller.southbound.openflow.samples import sample_of
from aidc_flowctl import frames
from aidc_flowctl.accounting import sampling as limits
from aidc_flowctl.accounting.sampling import Sampling
from tests.support.cases import leaf_spine

FABRIC = leaf_spine(leaves=40, hosts_per_leaf=1, spines=1)
NIC, PEER, STRANGER = FABRIC.nics[:3]
JOBS = {"a-h0": {"job"}, "a-h1": {"job"}}
ENDS, MACS = ("192.0.2.1", "192.0.2.2"), ("02:00:00:00:00:01", "02:00:00:00:00:02")
CHANNEL, HEADER = frames.Channel(*MACS, *ENDS, 50000, 9), IP(src=ENDS[0], dst=ENDS[1])
ETHER = Ether(src=MACS[0], dst=MACS[1])


@pytest.mark.parametrize(
    ("frame", "port", "is_data"),
    [
        (CHANNEL.data(0, b"x"), 50000, True),
        (CHANNEL.ack(0), 50000, False),
        (CHANNEL.cnp(), 50000, False),
        (ETHER / Dot1Q(vlan=4092) / HEADER / UDP(sport=7, dport=4791) / b"hello", 7, True),
        (ETHER / HEADER / UDP(sport=7, dport=4791), 7, True),
        (ETHER / HEADER / TCP(dport=4791) / bytes(1400), 0, True),
        (ETHER / HEADER / TCP() / bytes(48), 0, False),
    ],
    ids=range(7),
)
def test_a_sample_tells_data_from_answers(frame, port, is_data):
    assert sample_of(bytes(frame)[:128]) == Sample(*ENDS, port, is_data)


def test_other_frames_are_no_samples():
    arp = ETHER / ARP(hwsrc=MACS[0], psrc=ENDS[0], pdst=ENDS[1])
    assert sample_of(bytes(arp)) is sample_of(CHANNEL.ack(0)[:30]) is None


def sampled(sampling):
    return {FABRIC.peer(port) for ports in sampling.ports().values() for port in ports}


def hear(sampling, src, dst, count=1, is_data=False):
    for _ in range(count):
        sampling.heard(FABRIC.address[src], FABRIC.address.get(dst, dst), is_data=is_data)


def following(jobs=JOBS):
    sampling = Sampling()
    sampling.follow(FABRIC, {(PEER, NIC)}, jobs)
    return sampling


def test_a_nic_that_only_answers_rests_until_the_counters_show_data():
    sampling = following()
    assert sampled(sampling) == {NIC, PEER}
    hear(sampling, NIC, PEER, limits.ENOUGH_SAMPLES)
    sampling.close_interval([])
    assert sampled(sampling) == {PEER}
    assert sampling.close_interval([NIC, STRANGER]) == {NIC}
    assert sampled(sampling) == {NIC, PEER}
    hear(sampling, NIC, PEER, limits.ENOUGH_SAMPLES)
    sampling.close_interval([NIC])
    assert sampled(sampling) == {PEER}


def test_few_switches_sample_at_once_and_suspects_go_first():
    sampling = following({host.name: {"job"} for host in FABRIC.hosts})
    assert FABRIC.nics[-1] not in sampled(sampling)
    sampling.close_interval(FABRIC.nics[-1:])
    assert FABRIC.nics[-1] in sampled(sampling)
    assert len(sampling.ports()) == limits.MAX_SWITCHES


@pytest.mark.parametrize("dst", [STRANGER, "203.0.113.1"])
def test_data_that_leaves_the_job_is_not_excused(dst):
    hear(sampling := following(), NIC, dst, is_data=True)
    assert not sampling.close_interval([NIC])


@pytest.mark.parametrize("joins", [True, False])
def test_data_inside_the_job_is_excused_unless_it_fails_to_join(joins):
    hear(sampling := following(), NIC, PEER, is_data=True)
    assert sampling.close_interval([NIC])
    if joins:
        sampling.follow(FABRIC, {(PEER, NIC), (NIC, PEER)}, JOBS)
    verdicts = [sampling.close_interval([NIC]) for _ in range(limits.JOIN_INTERVALS)]
    assert bool(verdicts[-1]) is joins
