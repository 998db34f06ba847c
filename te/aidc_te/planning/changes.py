"""What a failure takes down, and what differs between two plans."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from aidc.errors import InputError, suggestion
from aidc.fields import Port, listed
from aidc.plan import Plan
from aidc.topology import Topology

_NOTICEABLE = 1.001


@dataclass(frozen=True, slots=True)
class Move:
    """A NIC pair, or one of its queue pairs, whose packets take another path.

    For a flow that only some switches steer, `before` and `after` are its `pinned_ports`.
    """

    job: str
    src: Port
    dst: Port
    queue_pair: int | None
    before: tuple[Port, ...]
    after: tuple[Port, ...]


@dataclass(frozen=True, slots=True)
class Hurt:
    job: str
    slowdown: float
    """How many times longer its phases take at the granted rates."""
    lost_pairs: int
    """The NIC pairs that had a route and now have none."""


@dataclass(frozen=True, slots=True)
class Diff:
    max_load_before: float
    moves: tuple[Move, ...]
    hurt: tuple[Hurt, ...]
    added_flows: int
    removed_flows: int


def without(topology: Topology, failures: Iterable[str]) -> Topology:
    """The fabric with these down: each is a port, for its link, or a node, for all of its links."""
    ports: list[Port] = []
    for name in listed(failures):
        if ":" not in name and name not in topology.node:
            raise InputError.at(cause=f"no node named {name!r}{suggestion(name, topology.node)}")
        ports += topology.ports.get(name, (name,))
    return topology.with_links_down(ports)


def diff(before: Plan, after: Plan) -> Diff:
    old = {(f.job, f.src, f.dst, f.queue_pair): f.path for f in before.flows if f.pinned}
    whole = {(f.job, f.src, f.dst): f.whole_path or f.path for f in before.flows}
    pinned = {
        (f.job, f.src, f.dst, f.queue_pair): f.pinned_ports for f in before.flows if f.pinned_ports
    }
    moves = {}
    for flow in after.flows:
        key = flow.job, flow.src, flow.dst, flow.queue_pair
        if flow.pinned and (path := old.get(key) or whole.get(key[:3], flow.path)) != flow.path:
            moves[key] = Move(*key, path, flow.path)
        elif (
            flow.pinned_ports and (ports := pinned.get(key, flow.pinned_ports)) != flow.pinned_ports
        ):
            moves[key] = Move(*key, ports, flow.pinned_ports)

    was, now = ({(f.job, f.phase, f.src, f.dst) for f in plan.flows} for plan in (before, after))
    lost = Counter(pair.job for pair in after.unrouted if (pair.job, pair.src, pair.dst) in whole)
    earlier, later = phase_seconds(before), phase_seconds(after)
    jobs = (Hurt(job, later.get(job, took) / took, lost[job]) for job, took in earlier.items())
    hurt = tuple(job for job in jobs if job.slowdown > _NOTICEABLE or job.lost_pairs)
    return Diff(
        before.summary.max_load, tuple(moves.values()), hurt, len(now - was), len(was - now)
    )


def phase_seconds(plan: Plan) -> dict[str, float]:
    """Each job's phases, end to end."""
    phases: dict[str, dict[str, float]] = defaultdict(dict)
    for flow in plan.flows:
        if flow.bytes and flow.rate_bps > 0:
            own = phases[flow.job]
            own[flow.phase] = max(own.get(flow.phase, 0.0), 8 * flow.bytes / flow.rate_bps)
    return {job: sum(own.values()) for job, own in phases.items()}
