"""Real queue pairs, steered by the wrapper through routers that the controller never writes to."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from aidc.fields import Port
from aidc.job import Flow, Job
from aidc.plan import PlannedFlow
from aidc.topology import Driver, Link, Node, Role, Topology
from aidc_flowctl import frames
from aidc_lab import counters
from aidc_lab.capture import capture
from aidc_lab.experiments.rdma.result import Steered
from aidc_lab.guests.guest import Guest, guests
from aidc_lab.guests.perftest import MESSAGE_BYTES, perftest
from aidc_lab.lab import Lab
from aidc_lab.layout import Settings, Switches

RAILS = 8
MESSAGES = 12
# The queues hold the windows of all queue pairs, so ECMP pays for its collisions alone.
SETTINGS = Settings(nic_rate=1e6, queue_seconds=10, burst_seconds=0.1, switches=Switches.FRR)
JOB = Job("rdma", flows=tuple(Flow(f"h0:eth{n}", f"h1:eth{n}", 10**9) for n in range(RAILS)))
_FEWEST_MESSAGES = 5
_LONG_TIMEOUT = 23
"""34 s, which no queue here reaches."""


@dataclass(frozen=True)
class Bench:
    lab: Lab
    sender: Guest
    receiver: Guest

    def write(self, rail: int, messages: int, *, wrapped: bool, size: int = MESSAGE_BYTES) -> None:
        perftest(
            *("ib_write_bw", self.sender, self.receiver, self.lab.topology.address["h1:eth0"]),
            messages=messages,
            rail=rail,
            timeout_exponent=_LONG_TIMEOUT,
            wrapped=wrapped,
            size=size,
        )


def topology() -> Topology:
    """Two hosts with a leaf each, and as many spines as a host has NICs."""
    hosts = (Node(f"h{n}", Role.HOST) for n in (0, 1))
    leaves = (Node(f"l{n}", Role.LEAF, driver=Driver.HOSTS) for n in (0, 1))
    spines = (Node(f"s{n}", Role.SPINE, driver=Driver.HOSTS) for n in range(RAILS))
    links = (
        Link(a, b, 400e9)
        for side in (0, 1)
        for n in range(RAILS)
        for a, b in (
            (f"h{side}:eth{n}", f"l{side}:{n + 1}"),
            (f"l{side}:{RAILS + n + 1}", f"s{n}:{side + 1}"),
        )
    )
    return Topology((*hosts, *leaves, *spines), tuple(links))


@contextmanager
def bench(programs: Mapping[str, Path] | None = None) -> Iterator[Bench]:
    with Lab.start(topology(), SETTINGS) as lab:
        lab.host_daemons.start()
        with guests(lab, ("h0", "h1"), programs) as both:
            yield Bench(lab, *both)


def measure(bench: Bench, messages: int = MESSAGES) -> Steered:
    lab, routes, before = bench.lab, bench.lab.routers.routes(), bench.lab.counters()
    packets = messages * MESSAGE_BYTES // SETTINGS.payload_bytes
    ecmp_seconds = _all_at_once(bench, messages, wrapped=False)
    sent = counters.since(before, lab.counters())
    most = max(sent[port].sent_packets for port in lab.topology.ports["l0"][1::2]) // packets

    began = time.monotonic()
    lab.client.submit_job(JOB)
    lab.client.wait_job(JOB.name, 300)
    search_seconds, flows = time.monotonic() - began, lab.client.get_plan().flows
    confirmed = sum(_takes_path(bench, rail, flow) for rail, flow in enumerate(flows))
    seconds = _all_at_once(bench, messages, wrapped=True)
    now = lab.routers.routes()
    return Steered(
        queue_pairs=RAILS,
        confirmed_queue_pairs=confirmed,
        search_seconds=search_seconds,
        ideal_seconds=8 * packets * lab.layout.frame_bytes / SETTINGS.nic_rate,
        ecmp_seconds=ecmp_seconds,
        ecmp_most_on_a_link=most,
        seconds=seconds,
        lost_packets=sum(c.queue_drops for c in counters.since(before, lab.counters()).values()),
        changed_routes=sum(
            routes[s].get(to) != now[s].get(to) for s in routes for to in {*routes[s], *now[s]}
        ),
    )


def _takes_path(bench: Bench, rail: int, flow: PlannedFlow) -> bool:
    """Alone, one queue pair must send all its bytes by each port of its path, and by no other."""
    before, size = bench.lab.counters(), 8192
    bench.write(rail, _FEWEST_MESSAGES, wrapped=True, size=size)
    sent, whole = counters.since(before, bench.lab.counters()), _FEWEST_MESSAGES * size
    carrying = {port for port, counts in sent.items() if counts.sent_bytes > whole / 4}
    return carrying == set(flow.path) and all(sent[port].sent_bytes > whole for port in flow.path)


def _all_at_once(bench: Bench, messages: int, *, wrapped: bool) -> float:
    """The longest time from a transfer's first packet at its sender to its last at its receiver."""
    nics: list[Port] = [nic for flow in JOB.flows for nic in (flow.src, flow.dst)]
    with capture(bench.lab, nics) as passed, ThreadPoolExecutor(RAILS) as pool:
        list(pool.map(lambda rail: bench.write(rail, messages, wrapped=wrapped), range(RAILS)))
    times = defaultdict[str, list[int]](list)
    for time_ns, frame in passed:
        with suppress(frames.FrameError):
            if isinstance(packet := frames.parse(frame), frames.Roce) and packet.is_data:
                times[packet.src_ip].append(time_ns)
    return max(each[-1] - each[0] for each in times.values()) / 1e9
