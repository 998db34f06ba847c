"""Says why a plan asks more of some links than they can carry."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from aidc.fields import Port
from aidc.operations import HEALING, OPTICAL
from aidc.plan import Cut, Summary
from aidc.topology import Link, Role, Topology, node_of
from aidc.troubles import Severity, Trouble
from aidc_controller.planning.fabric import AWAY_STAGES
from aidc_controller.state.revision import Revision
from aidc_controller.telemetry.affected import jobs_at

_MOST_NAMED = 3


class _Outage(NamedTuple):
    """A link or a switch that carries no traffic for now."""

    subject: str
    state: str

    def __str__(self) -> str:
        return f"{self.subject} is {self.state}"


def overload(summary: Summary) -> Iterator[Trouble]:
    """The overload of a plan, if it has one, at a link that is to blame for it."""
    if not summary.tiers or _fits(summary):
        return
    busiest = max(summary.tiers, key=lambda tier: tier.max_load).busiest
    said = f"jobs want {summary.max_load:.2f} times its capacity (modelled); "
    if not summary.optimal:
        said += f"other paths might bring that down to {summary.lower_bound:.2f}"
    else:
        said += "no choice of paths does better"
        # The search stops at the bound, so other links may be as full without having to be.
        if summary.cut and summary.cut.ports and busiest not in summary.cut.ports:
            busiest = summary.cut.ports[0]
            said = f"{summary.cut.description} (modelled); no choice of paths does better"
    yield Trouble(Severity.WARNING, "overloaded", busiest, said)


def live_overload(revision: Revision) -> Iterator[Trouble]:
    """The same, but a drain or a failure is blamed if the jobs would fit without it."""
    summary = revision.summary
    cut = summary.cut if round(summary.lower_bound, 2) > 1 and not _fits(summary) else None
    missing = _missing_capacity(revision, cut) if cut else {}
    if not cut or not missing or cut.demand_bps > cut.capacity_bps + sum(missing.values()):
        yield from overload(summary)
        return
    outages = sorted(missing, key=lambda outage: (-missing[outage], outage))
    names = [*map(str, outages[:_MOST_NAMED])]
    if more := len(outages[_MOST_NAMED:]):
        names.append(f"{more:,} more are out of use")
    said = f"while {' and '.join(names)}, {cut.description} (modelled)"
    jobs = tuple(sorted(set[str]().union(*(jobs_at(revision, port) for port in cut.ports))))
    yield Trouble(Severity.WARNING, "capacity_reduced", outages[0].subject, said, jobs=jobs)


def _fits(summary: Summary) -> bool:
    """A job that sends only now and then slows the others for a moment, which is no fault."""
    standing = summary.max_load if summary.standing_load is None else summary.standing_load
    return round(standing, 2) <= 1


def _missing_capacity(revision: Revision, cut: Cut) -> dict[_Outage, float]:
    """How much each outage takes from links that would share the load of the cut's links."""
    topology, missing = revision.topology, dict[_Outage, float]()
    layers = {_layer(topology, topology.link[port]) for port in cut.ports}
    for port, outage in _outages(revision).items():
        if _layer(topology, link := topology.link[port]) in layers:
            missing[outage] = missing.get(outage, 0) + link.capacity
    return missing


def _outages(revision: Revision) -> Mapping[Port, _Outage]:
    """What keeps each link out of use, by its `a` end."""
    topology, operations, found = revision.topology, revision.state.operations, {}
    for port in (revision.state.down_ports - operations.dark_ports) & topology.link.keys():
        if (link := topology.link[port]).up or link.spare:
            found[link.a] = _Outage(link.a, "down")
    for drain in operations.drains:
        is_away = drain.stage in AWAY_STAGES and not drain.suspended
        if is_away and drain.owner != OPTICAL:
            outage = _Outage(drain.target, "quarantined" if drain.owner == HEALING else "drained")
            ports = topology.ports.get(drain.target, [drain.target])
            found |= {topology.link[port].a: outage for port in ports}
    return found


def _layer(topology: Topology, link: Link) -> frozenset[tuple[str | None, str]]:
    """Links can stand in for each other if this is equal. No switch can stand in for a leaf."""
    nodes = (topology.node[node_of(end)] for end in (link.a, link.b))
    return frozenset(
        (node.site, node.name if node.role in (Role.HOST, Role.LEAF) else node.role)
        for node in nodes
    )
