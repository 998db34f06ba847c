"""The fabrics and jobs on which the packet simulator is measured, and how its runs are read."""

import random
from itertools import product

import numpy as np

from aidc.formats.compact import Fabric, LongLinks, Site, Uplinks, expand
from aidc.job import Flow, Job
from aidc.topology import Link, Node, Role, Topology
from aidc_sim.packet.settings import Settings
from aidc_sim.packet.simulation import simulate
from aidc_te import traffic

LINE_RATE = 400e9
LONG_LINK = 1.6e12
ENDLESS = 10**12
"""Bytes: more than any run here has time for."""
BYSTANDER = ("a-h10:eth0", "a-h21:eth0")

NEAR_TARGETS = {"pause": (20e-6, 10e6, 0.99), "cnp": (50e-6, 25e6, 0.95)}
"""The slowest reaction, the longest queue and the lowest use of the long link."""
HPCC_SECONDS = (31.44e-3, 31.45e-3, 11.01e-3)
"""When HPCC's ns-3 finished the flows of `hpcc_reference`, under its DCQCN preset."""
HTSIM_SECONDS = (889e-6, 1012e-6)
"""The lowest and highest mean completion time that csg-htsim gave `htsim_reference` in 3 seeds."""
HTSIM_BUFFER = 2_100_000
"""After headroom, this stops a lone congested link at 15 packets, which is htsim's default."""


def run(topology, jobs, **settings):
    return simulate(topology, [traffic.expand(topology, job) for job in jobs], Settings(**settings))


def two_sites(km, buffer=64_000_000, pfc=None):
    """Each site has 4 leaves of 11 hosts, a spine and a gateway, and is nowhere oversubscribed."""
    uplinks = {"leaf_uplinks": Uplinks(1, 4.8e12), "spine_uplinks": Uplinks(1, 6.4e12)}
    sites = tuple(Site(name, 4, 11, spines=1, gateways=1, **uplinks) for name in "ab")
    long_link = LongLinks(capacity=LONG_LINK, length=km * 1e3, pfc=pfc)
    return expand(Fabric(sites, LINE_RATE, (long_link,), buffer))


def crowded(senders=1024):
    """Many senders, one long link of 1,000 km, and one receiver."""
    near = Site("a", senders // 32, 32, gateways=1, leaf_uplinks=Uplinks(1, LONG_LINK))
    sites = (near, Site("b", 1, 1, gateways=1))
    topology = expand(Fabric(sites, LINE_RATE, (LongLinks(capacity=LONG_LINK, length=1e6),)))
    flows = tuple(Flow(nic, "b-h0:eth0", ENDLESS) for nic in topology.nics[:senders])
    return topology, [Job("crowd", flows=flows)]


def late_start(start):
    """A planned flow that starts at `start` towards a receiver that the job `copy` is filling."""
    return [
        crossing(1, 1),
        Job("late", flows=(Flow(nic("a", 1), nic("b", 0), ENDLESS, start=start),)),
    ]


def long_port(topology):
    return next(link.a for link in topology.links if topology.is_long(link))


def nic(site, index):
    """NICs are dealt round the leaves, and the last of each leaf is left for the bystander."""
    return f"{site}-h{index % 4 * 11 + index // 4}:eth0"


def crossing(senders, receivers, size=ENDLESS, starts=None, name="copy", first=0, **job):
    """Flows from site a to site b, dealt round the receivers."""
    starts = starts or [0.0] * senders
    flows = (
        Flow(nic("a", first + i), nic("b", first + i % receivers), size, start=starts[i])
        for i in range(senders)
    )
    return Job(name, flows=tuple(flows), **job)


def bystander():
    """A flow inside site a that shares a leaf's uplink with the flows that cross."""
    return Job("bystander", flows=(Flow(*BYSTANDER, ENDLESS),))


def jobs_in_turn(size, slot):
    """Ten jobs of four flows. Each could fill the long link, and bursts once in ten slots."""
    return [
        crossing(4, 4, size, [k * slot] * 4, f"job{k}", first=4 * k, period=10 * slot)
        for k in range(10)
    ]


def hpcc_reference():
    """Three senders on one leaf, two of them to one receiver, over a 0.5 ms long link."""
    uplinks = {"leaf_uplinks": Uplinks(1, LONG_LINK), "spine_uplinks": Uplinks(1, LONG_LINK)}
    sites = tuple(Site(name, 1, 3, spines=1, gateways=1, **uplinks) for name in "ab")
    long_link = LongLinks(capacity=LONG_LINK, delay=0.5e-3)
    pairs = [(0, 0), (1, 0), (2, 1)]
    flows = tuple(Flow(f"a-h{a}:eth0", f"b-h{b}:eth0", 500_000_000) for a, b in pairs)
    return expand(Fabric(sites, LINE_RATE, (long_link,), 2 * 10**9)), [Job("copy", flows=flows)]


def htsim_reference(seed, buffer=HTSIM_BUFFER):
    """A permutation on the 128-host fat tree."""
    nodes = [Node(f"h{i}", Role.HOST) for i in range(128)]
    for prefix, role, count in (("l", Role.LEAF, 32), ("s", Role.SPINE, 32), ("c", Role.CORE, 16)):
        nodes += [Node(f"{prefix}{i}", role, buffer=buffer) for i in range(count)]
    ends = [(f"h{i}:eth0", f"l{i // 4}:{1 + i % 4}") for i in range(128)]
    for pod, low, high in product(range(8), range(4), range(4)):
        ends.append((f"l{4 * pod + low}:{5 + high}", f"s{4 * pod + high}:{1 + low}"))
        ends.append((f"s{4 * pod + low}:{5 + high}", f"c{4 * low + high}:{1 + pod}"))
    order = random.Random(seed).sample(range(128), 128)
    flows = (Flow(f"h{order[i - 1]}:eth0", f"h{order[i]}:eth0", 16_384_000) for i in range(128))
    topology = Topology(tuple(nodes), tuple(Link(a, b, LINE_RATE) for a, b in ends))
    return topology, [Job("permutation", flows=tuple(flows))]


def sent_by(result, ports):
    """The bytes that these ports had sent together, at each sample."""
    columns = [index for index, port in enumerate(result.ports) if port.port in ports]
    return result.samples.sent_bytes[:, columns].sum(axis=1)


def rate(result, so_far, start, end):
    """In bit/s, from a count of bytes at each sample."""
    first, last = np.interp([start, end], [0, *result.samples.seconds], [0, *so_far])
    return (last - first) * 8 / (end - start)


def goodput(result, start, end, bystanding=False):
    """The rate of in-order delivery, with headers, of the bystander or of all other flows."""
    columns = [(pair == BYSTANDER) == bystanding for pair in result.samples.pairs]
    payload = rate(result, result.samples.delivered_bytes[:, columns].sum(axis=1), start, end)
    return payload * (4096 + 58) / 4096


def burst_rates(result, round_trip):
    """Each job's payload over the time that it spent sending it, in bit/s."""
    for job in result.jobs:
        flows = [flow for flow in result.flows if flow.job == job.name]
        seconds = job.finish_seconds - min(flow.start_seconds for flow in flows) - round_trip
        yield sum(flow.bytes for flow in flows) * 8 / seconds


def reaction(result, onset, capacity, window=10e-6):
    """From `onset` until the senders that cross, together, first keep within `capacity`."""
    senders = {src for src, dst in result.samples.pairs if dst.startswith("b-")}
    seconds, sent = result.samples.seconds, sent_by(result, senders)
    ahead = np.interp(seconds + window, seconds, sent) - sent
    within = (
        (seconds >= onset) & (seconds + window <= seconds[-1]) & (ahead * 8 <= capacity * window)
    )
    return seconds[within][0] - onset if within.any() else None
