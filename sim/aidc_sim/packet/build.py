"""Lay a topology and a workload out as the kernel's tables."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import TypeVar

import numpy as np

from aidc.fields import Port
from aidc.topology import Topology, node_of
from aidc.units import SIZE
from aidc_flowctl import dcqcn, law
from aidc_flowctl.admission import admission_rates
from aidc_flowctl.frames import DATA_OVERHEAD
from aidc_flowctl.headroom import headroom_bytes
from aidc_sim.packet.bursts import meter_bursts
from aidc_sim.packet.kernel import events
from aidc_sim.packet.kernel import state as rows
from aidc_sim.packet.kernel.state import NONE, State
from aidc_sim.packet.kernel.tables import Table, table
from aidc_sim.packet.settings import Enforcement, NicTuning, Scheme, Settings
from aidc_sim.packet.workload import Course, StreamKey, Workload

SHORTEST_PERIOD = 10e-6
FOR_EVER = 2**62

_Key = TypeVar("_Key")


@dataclass(frozen=True)
class Layout:
    """Which row stands for what. Only the ports that some path uses get one."""

    topology: Topology
    workload: Workload
    settings: Settings

    @cached_property
    def routes(self) -> list[tuple[StreamKey, Course]]:
        """Each stream's first route is in the stream's own row; the reroutes follow."""
        later = ((key, course) for _, key, course in self.workload.reroutes)
        return [*self.workload.courses.items(), *later]

    @cached_property
    def ports(self) -> dict[Port, int]:
        return _numbered(port for _, course in self.routes for port in course.path)

    @cached_property
    def streams(self) -> dict[StreamKey, int]:
        return _numbered(self.workload.courses)

    @cached_property
    def connections(self) -> dict[tuple[int, StreamKey, int], int]:
        return _numbered((t.job, t.stream, t.queue_pair) for t in self.workload.transfers)

    @cached_property
    def period(self) -> float:
        """The law's period: it must span several packets, and a pause's way to a NIC and back."""
        links = [self.topology.link[port] for port in self.ports]
        packet = (self.settings.mtu + DATA_OVERHEAD) * 8 / min(link.capacity for link in links)
        nic_delay = max(self.topology.link[key.src].delay_seconds for key in self.streams)
        return self.settings.period or max(SHORTEST_PERIOD, 16 * packet, 4 * nic_delay)

    @cached_property
    def headroom(self) -> dict[Port, int]:
        """What the switch at each port's far end reserves for it. All cabled links count."""
        return {port: size for port, size, _ in self._headroom}

    @cached_property
    def notes(self) -> list[str]:
        return [
            f"PFC on {port} needs {SIZE.format(needed)} of headroom, but "
            f"{node_of(self.topology.peer(port))} can spare {SIZE.format(size)}"
            for port, size, needed in self._headroom
            if size < needed and port in self.ports
        ]

    @cached_property
    def switches(self) -> dict[str, int]:
        nodes = (node_of(port) for port in self.ports if port not in self.topology.nic_index)
        return _numbered(nodes)

    @cached_property
    def _headroom(self) -> list[tuple[Port, int, int]]:
        found = []
        for name in self.switches:
            needs = {
                link.other_end(port): headroom_bytes(
                    link.capacity, link.delay_seconds, self.settings.mtu + DATA_OVERHEAD
                )
                for port in self.topology.ports[name]
                if self.topology.has_pfc(link := self.topology.link[port])
            }
            most = _most_headroom(list(needs.values()), self.topology.node[name].buffer_bytes)
            found += [(port, min(needed, most), needed) for port, needed in needs.items()]
        return found


def build(layout: Layout, scale: float) -> State:
    """The state at time zero, with no room yet for packets."""
    hops, first_hops = _hops(layout)
    bursts = meter_bursts(layout.topology, layout.routes, hops, first_hops, layout.period)
    ports, jobs = _ports(layout, hops), _jobs(layout, scale)
    settings = layout.settings
    run = table(
        rows.Run,
        1,
        mtu=settings.mtu,
        period=layout.period,
        marks_ecn=settings.scheme is Scheme.DCQCN,
        first_hop_control=settings.scheme.uses_first_hop,
        tuning=_tuning(layout),
        random=np.random.default_rng(settings.seed).integers(1, 2**31 - 1),
        jobs_left=np.count_nonzero(jobs.first_flow < jobs.end_flow),
    )
    first_messages = list(_first_messages(layout, jobs))
    state = State(
        runs=run,
        timers=table(rows.Timer, 2 * (events.arrival_slot(len(ports) - 1) + 1)),
        messages=table(rows.Message, len(first_messages) + 1),
        packets=table(rows.Packet, 0),
        ports=ports,
        switches=_switches(layout),
        hops=hops,
        bursts=bursts,
        routes=_routes(layout, first_hops),
        streams=_streams(layout),
        connections=table(
            rows.Connection,
            len(layout.connections),
            stream=[layout.streams[key] for _, key, _ in layout.connections],
        ),
        flows=_flows(layout, scale),
        jobs=jobs,
    )
    for message in first_messages:
        events.post(state, *message)
    return state


def iterations(period: float | None, settings: Settings) -> int:
    return settings.iterations or (FOR_EVER if period and settings.duration else 1)


def _numbered(keys: Iterable[_Key]) -> dict[_Key, int]:
    return {key: index for index, key in enumerate(dict.fromkeys(keys))}


def _most_headroom(needs: Sequence[int], buffer: int) -> int:
    """No limit if all fits. Otherwise the longest links are cut back, to half the buffer in all."""
    if sum(needs) < buffer:
        return buffer
    left = buffer // 2
    for index, needed in enumerate(sorted(needs)):
        if needed > (even := left // (len(needs) - index)):
            return even
        left -= needed
    return buffer


def _delay(topology: Topology, path: Sequence[Port]) -> float:
    return sum(topology.link[port].delay_seconds for port in path)


def _hops(layout: Layout) -> tuple[Table, Sequence[int]]:
    """The hops, with each port's next to each other, and the row of each route's first."""
    topology = layout.topology
    is_long = {port: topology.is_long(topology.link[port]) for port in layout.ports}
    found = []
    for route, (key, course) in enumerate(layout.routes):
        delays = [topology.link[port].delay_seconds for port in course.path]
        line_rate, previous, admission = topology.link[key.src].capacity, NONE, 0.0
        is_far = False
        for port, before in zip(course.path, accumulate(delays, initial=0.0), strict=False):
            if course.admitted_slowly and is_long[port]:
                admission = 2 * sum(delays)
            index, policy = layout.ports[port], (line_rate, course.granted, course.ceiling, is_far)
            found.append((route, index, previous, before, before - delays[0], admission, *policy))
            previous, is_far = index, is_far or (is_long[port] and course.ceiling < math.inf)
    route_of, port_of, previous_port, delay, feedback, admissions, line, granted, ceiling, far = (
        np.array(found).T
    )
    order = port_of.argsort(kind="stable")
    row = order.argsort()
    hops = table(
        rows.Hop,
        len(found),
        line_rate=line,
        round_trip=2 * delay,
        granted=granted,
        ceiling=ceiling,
        admission=admissions,
        is_far=far,
        route=route_of,
        port=port_of,
        previous_port=previous_port,
        next=np.where(np.roll(previous_port, -1) == NONE, NONE, np.roll(row, -1)),
        feedback_delay=feedback,
    )
    return hops[order], row[previous_port == NONE].tolist()


def _ports(layout: Layout, hops: Table) -> Table:
    topology = layout.topology
    links = [topology.link[port] for port in layout.ports]
    bounds = np.searchsorted(hops.port, np.arange(len(links) + 1))
    admission = admission_rates(topology) if layout.settings.unplanned else {}
    return table(
        rows.Port,
        len(links),
        capacity=[link.capacity * link.up for link in links],
        delay=[link.delay_seconds for link in links],
        switch=[layout.switches.get(node_of(port), NONE) for port in layout.ports],
        far_switch=[layout.switches.get(node_of(topology.peer(p)), NONE) for p in layout.ports],
        headroom=[layout.headroom.get(port, 0) for port in layout.ports],
        admission_rate=[admission.get(port, math.inf) for port in layout.ports],
        first_hop=bounds[:-1],
        end_hop=bounds[1:],
    )


def _switches(layout: Layout) -> Table:
    topology, reserved = layout.topology, Counter[str]()
    for port, size in layout.headroom.items():
        reserved[node_of(topology.peer(port))] += size
    free = [topology.node[name].buffer_bytes - reserved[name] for name in layout.switches]
    return table(rows.Switch, len(free), free_bytes=free)


def _routes(layout: Layout, first_hops: Sequence[int]) -> Table:
    topology = layout.topology
    slowest_drain = max(
        topology.node[node_of(port)].buffer_bytes * 8 / topology.link[port].capacity
        for port in layout.ports
    )
    delays = np.array([_delay(topology, course.path) for _, course in layout.routes])
    return table(
        rows.Route,
        len(delays),
        stream=[layout.streams[key] for key, _ in layout.routes],
        first_hop=first_hops,
        delay=delays,
        # As short as is safe from full queues, which is kind to the schemes that lose packets.
        timeout=3 * delays + 4 * slowest_drain + 16 * layout.period,
        ceiling=[course.ceiling for _, course in layout.routes],
    )


def _streams(layout: Layout) -> Table:
    keys, enforcement = list(layout.streams), layout.settings.enforcement
    known = {
        (connection.src, connection.dst)
        for traffic in layout.workload.traffic
        for connection in traffic.job.connections
        if connection.src_qp is not None and enforcement is Enforcement.AUTO
    }
    meters = table(
        law.Meter,
        len(keys),
        line_rate=[layout.topology.link[key.src].capacity for key in keys],
        ceiling=[course.ceiling for course in layout.workload.courses.values()],
    )
    return table(
        rows.Stream,
        len(keys),
        nic=[layout.ports[key.src] for key in keys],
        route=np.arange(len(keys)),
        by_cnp=[enforcement is Enforcement.CNP or (key.src, key.dst) in known for key in keys],
        meter=meters,
    )


def _flows(layout: Layout, scale: float) -> Table:
    transfers = layout.workload.transfers
    phases = [(transfer.job, transfer.phase) for transfer in transfers]
    return table(
        rows.Flow,
        len(transfers),
        job=[transfer.job for transfer in transfers],
        connection=[layout.connections[t.job, t.stream, t.queue_pair] for t in transfers],
        bytes=[t.bytes if scale == 1 else max(round(t.bytes * scale), 1) for t in transfers],
        start=[transfer.start * scale for transfer in transfers],
        ends_phase=[this != after for this, after in zip(phases, [*phases[1:], None], strict=True)],
    )


def _jobs(layout: Layout, scale: float) -> Table:
    periods = [traffic.job.period for traffic in layout.workload.traffic]
    owners = [transfer.job for transfer in layout.workload.transfers]
    bounds = np.searchsorted(owners, np.arange(len(periods) + 1))
    return table(
        rows.Job,
        len(periods),
        first_flow=bounds[:-1],
        end_flow=bounds[1:],
        period=[(period or 0.0) * scale for period in periods],
        iterations=[iterations(period, layout.settings) for period in periods],
        next_flow=bounds[:-1],
    )


def _tuning(layout: Layout) -> dcqcn.Tuning:
    settings = layout.settings
    default = NicTuning.FIRST_HOP if settings.scheme.uses_first_hop else NicTuning.STOCK
    match settings.tuning or default:
        case NicTuning.FIRST_HOP:
            return dcqcn.for_first_hop(layout.period)
        case NicTuning.DISTANCE:
            delay = max(_delay(layout.topology, course.path) for _, course in layout.routes)
            return dcqcn.for_distance(2 * delay)
        case NicTuning.STOCK:
            return dcqcn.STOCK


def _first_messages(layout: Layout, jobs: Table) -> Iterator[tuple[float, int, int, int, float]]:
    for index in np.flatnonzero(jobs.first_flow < jobs.end_flow).tolist():
        yield 0.0, events.START_PHASE, index, 0, 0.0
    for change in layout.settings.changes:
        for port in (change.port, layout.topology.peer(change.port)):
            if port in layout.ports:
                yield change.at, events.CAPACITY, layout.ports[port], 0, change.capacity
    for route, (at, key, _) in enumerate(layout.workload.reroutes, start=len(layout.streams)):
        yield at, events.REROUTE, layout.streams[key], route, 0.0
