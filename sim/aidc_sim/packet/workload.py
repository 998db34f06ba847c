"""From jobs to what NICs send, and to the paths and rates that switches hold for it."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from aidc.errors import AidcError, suggestion
from aidc.fields import Port
from aidc.plan import Plan, PlannedFlow
from aidc.topology import Topology
from aidc_flowctl import grants
from aidc_sim.packet.settings import Change, Paths, Scheme, Settings
from aidc_te.flows import Traffic
from aidc_te.planning import plan
from aidc_te.routing import Routes

MAX_FLOWS = 200_000


class StreamKey(NamedTuple):
    """What switches can tell apart. `queue_pair` is None where they treat the pair as one."""

    src: Port
    dst: Port
    queue_pair: int | None


@dataclass(frozen=True, slots=True)
class Transfer:
    """One queue pair's part of a flow."""

    job: int
    phase: int
    queue_pair: int
    stream: StreamKey
    bytes: int
    start: float


@dataclass(frozen=True, slots=True)
class Course:
    """A stream's path, and the policy that switches hold for it."""

    path: tuple[Port, ...]
    granted: float = 0.0
    ceiling: float = math.inf
    admitted_slowly: bool = False


@dataclass(frozen=True)
class Workload:
    traffic: Sequence[Traffic]
    transfers: Sequence[Transfer]
    """In order of job and phase."""
    courses: Mapping[StreamKey, Course]
    reroutes: Sequence[tuple[float, StreamKey, Course]]


def prepare(topology: Topology, traffic: Sequence[Traffic], settings: Settings) -> Workload:
    _check(topology, traffic, settings)
    control = _Control(topology, traffic, settings)
    transfers = list(_transfers(topology, traffic, control))
    courses = {}
    for key in dict.fromkeys(transfer.stream for transfer in transfers):
        if not (course := control.course(key)):
            raise AidcError(f"no path joins {key.src} to {key.dst}")
        courses[key] = course

    reroutes, latest = [], dict(courses)
    for change in sorted(settings.changes, key=lambda change: change.at):
        control = control.after(change)
        for key, old in latest.items():
            if (new := control.course(key)) and new != old:
                reroutes.append((change.at + settings.replan_after, key, new))
                latest[key] = new
    return Workload(traffic, transfers, courses, reroutes)


@dataclass(frozen=True)
class _Control:
    """What the controller and the default routes make of one state of the fabric."""

    topology: Topology
    traffic: Sequence[Traffic]
    settings: Settings
    previous: Plan | None = None

    def after(self, change: Change) -> "_Control":
        old = self.topology.link[change.port]
        capacity = change.capacity or old.capacity
        new = replace(old, up=change.capacity > 0, capacity=capacity, spare=False)
        links = tuple(new if link is old else link for link in self.topology.links)
        return replace(self, topology=Topology(self.topology.nodes, links), previous=self._plan)

    def stream(self, src: Port, dst: Port, queue_pair: int) -> StreamKey:
        whole = StreamKey(src, dst, None)
        return whole if whole in self._planned else StreamKey(src, dst, queue_pair)

    def course(self, key: StreamKey) -> Course | None:
        flows = self._planned.get(key) or self._planned.get(key._replace(queue_pair=None), [])
        if flows and flows[0].pinned:
            path: tuple[Port, ...] | None = flows[0].current_path
        else:
            pinned_ports = flows[0].pinned_ports if flows else None
            hashed = self.settings.seed, key.queue_pair
            path = self._routes.ecmp_path(key.src, key.dst, hashed, pinned_ports or ())
        if not path:
            return None
        if self.settings.scheme is not Scheme.PLANNED:
            return Course(path)
        if not flows:
            return Course(path, admitted_slowly=True)
        return Course(path, grants.granted_rate(flows), grants.ceiling(flows))

    @cached_property
    def _routes(self) -> Routes:
        return Routes(self.topology)

    @cached_property
    def _plan(self) -> Plan | None:
        announced = [each for each in self.traffic if each.job.name not in self.settings.unplanned]
        if self.settings.paths is Paths.ECMP or not announced:
            return None
        return plan(self.topology, announced, previous=self.previous)

    @cached_property
    def _planned(self) -> Mapping[StreamKey, list[PlannedFlow]]:
        flows = defaultdict(list)
        for flow in self._plan.flows if self._plan else ():
            queue_pair = None if flow.source_port is None else flow.queue_pair
            flows[StreamKey(flow.src, flow.dst, queue_pair)].append(flow)
        return dict(flows)


def _transfers(
    topology: Topology, traffic: Sequence[Traffic], control: _Control
) -> Iterator[Transfer]:
    for job, flows in enumerate(traffic):
        parts = flows.job.queue_pairs
        for row in flows.phase.argsort(kind="stable").tolist():
            src, dst = topology.nics[flows.src[row]], topology.nics[flows.dst[row]]
            phase, size, start = int(flows.phase[row]), int(flows.bytes[row]), flows.start[row]
            for part in range(min(parts, size)):
                stream, share = control.stream(src, dst, part), (size + parts - 1 - part) // parts
                yield Transfer(job, phase, part, stream, share, float(start))


def _check(topology: Topology, traffic: Sequence[Traffic], settings: Settings) -> None:
    if (count := sum(len(each) * each.job.queue_pairs for each in traffic)) > MAX_FLOWS:
        raise AidcError(
            f"{count:,} flows are more than the packet simulator takes ({MAX_FLOWS:,}); "
            "simulate fewer hosts, or use `aidc predict`"
        )
    names = [each.job.name for each in traffic]
    for name in settings.unplanned:
        if name not in names:
            raise AidcError(f"no job is named {name!r}{suggestion(name, names)}")
    for change in settings.changes:
        if change.port not in topology.link:
            raise AidcError(f"no link at {change.port!r}{suggestion(change.port, topology.link)}")
