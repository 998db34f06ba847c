"""Lists the troubles in what the controller knows at one moment. It has no clock and no I/O."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from aidc.operations import HEALING, OPERATOR, OPTICAL, Drain, DrainStage
from aidc.plan import Summary
from aidc.status import JobState, SwitchState, SwitchStatus
from aidc.topology import node_of
from aidc.troubles import Severity, SiteStatus, Trouble
from aidc.units import count_of
from aidc_controller.forwarding.fences import Tenants
from aidc_controller.jobs.feed import JobView
from aidc_controller.southbound.bgp.backend import limitations
from aidc_controller.state.revision import Revision
from aidc_controller.state.stored import State
from aidc_controller.status.features import unmet
from aidc_controller.status.overload import live_overload, overload
from aidc_controller.status.storage import left_behind
from aidc_flowctl.accounting.health import Finding

FAULT, WARNING, NOTICE = Severity

_FAULTS = frozenset({"silent_loss", "congestion", "link_errors", "switch_loss", "miscabled"})
"""The other findings are warnings."""
_SWITCHES_NAMED = 5


@dataclass(frozen=True)
class Moment:
    """What the controller knows at one moment."""

    revision: Revision
    switches: Sequence[SwitchStatus] = ()
    jobs: Sequence[JobView] = ()
    findings: Sequence[Finding] = ()
    stuck: str = ""
    """Why the writer can make no change, if it cannot."""
    isolated: Tenants = field(default_factory=dict)
    sites: Sequence[SiteStatus] = ()

    @property
    def state(self) -> State:
        return self.revision.state


def troubles(moment: Moment) -> Iterator[Trouble]:
    """The troubles have no times yet, and only a job's own trouble names its job."""
    if moment.stuck:
        yield Trouble(FAULT, "writer_stuck", "controller", moment.stuck)
    yield from _sites(moment)
    yield from _equipment(moment)
    for kind, subject, message in moment.findings:
        yield Trouble(FAULT if kind in _FAULTS else WARNING, kind, subject, message)
    for job in moment.jobs:
        if job.state is JobState.DEGRADED:
            yield Trouble(FAULT, "job_degraded", job.name, job.reason, jobs=(job.name,))
    yield from left_behind(moment.revision.jobs.values())
    yield from _operations(moment.state, _unreachable(moment))
    yield from live_overload(moment.revision)
    yield from _unpinned(moment.revision.summary)
    if moment.state.topology:
        yield from (Trouble(WARNING, *each) for each in limitations(moment.revision.topology))
        yield from unmet(moment.revision.topology, moment.isolated)


def plan_troubles(summary: Summary) -> Iterator[Trouble]:
    """The troubles of a plan that no controller runs."""
    yield from overload(summary)
    yield from _unpinned(summary)


def _unpinned(summary: Summary) -> Iterator[Trouble]:
    if lacking := summary.unpinned_flows - summary.unsteered_flows:
        said = f"switches have no room for the rules of {count_of(lacking, 'flow')}, left to ECMP"
        yield Trouble(WARNING, "out_of_rules", "", said)
    if summary.unsteered_flows:
        said = (
            f"switches that take no pins carry {count_of(summary.unsteered_flows, 'flow')}: loads"
            " and rates hold only if those switches spread traffic evenly"
        )
        yield Trouble(NOTICE, "unsteered", "", said)


def _sites(moment: Moment) -> Iterator[Trouble]:
    """A site that is out of touch is one trouble, and not one for each of its switches."""
    for site in moment.sites:
        if not site.in_touch:
            own = {switch.name for switch in moment.switches if switch.out_of_touch == site.name}
            jobs = (n for n, job in moment.state.jobs.items() if not own.isdisjoint(job.switches))
            said = f"{site.absence}: its switches keep their rules, and changes to them wait"
            yield Trouble(FAULT, "site_out_of_touch", site.name, said, jobs=tuple(jobs))
        elif moment.state.topology and not site.switches:
            said = "the topology has no site of this name, and --divide gives it no switch"
            yield Trouble(WARNING, "site_unused", site.name, said)


def _equipment(moment: Moment) -> Iterator[Trouble]:
    """A dead switch is one trouble, and not one for each of its links."""
    down, cut_off, dead = _down_links(moment), _cut_off(moment), set()
    for switch in moment.switches:
        if switch.state is SwitchState.DEGRADED:
            yield Trouble(FAULT, "switch_degraded", switch.name, switch.reason)
        elif switch.state is not SwitchState.DISCONNECTED or switch.out_of_touch:
            continue
        elif down and switch.name in cut_off:
            dead.add(switch.name)
            said = "it is not connected, and its links to other switches are down"
            yield Trouble(FAULT, "switch_down", switch.name, said)
        else:
            said = f"{switch.reason or 'it is not connected'}, so it can be given no rules"
            yield Trouble(FAULT, "switch_disconnected", switch.name, said)
    spare = {nic.failed: f": use {nic.use} instead" for nic in moment.state.operations.spare_nics}
    for port, peer in down.items():
        if dead.isdisjoint(map(node_of, (port, peer))):
            said = f"the link to {peer} is down{spare.get(port) or spare.get(peer, '')}"
            yield Trouble(FAULT, "link_down", port, said)


def _down_links(moment: Moment) -> Mapping[str, str]:
    """Both ends of each link that is down, unless it is meant to be."""
    lit = moment.state.operations.lit_ports
    links = (moment.revision.topology.link.get(port) for port in sorted(moment.state.down_ports))
    return {k.a: k.b for k in links if k and (k.a in lit if k.spare else k.up)}


def _cut_off(moment: Moment) -> set[str]:
    """The nodes whose links to switches are all down."""
    if not (down := moment.state.down_ports):
        return set()
    topology = moment.revision.topology

    def is_cut_off(node: str) -> bool:
        peers = [p for p in map(topology.peer, topology.ports[node]) if p not in topology.address]
        return bool(peers) and down.issuperset(peers)

    neighbours = {node_of(topology.peer(port)) for port in down if port in topology.link}
    return set(filter(is_cut_off, neighbours))


def _unreachable(moment: Moment) -> list[str]:
    """The switches that take no new rules, and may be forwarding by their old ones."""
    cut_off = _cut_off(moment)
    return [
        switch.name
        for switch in moment.switches
        if switch.state is SwitchState.DEGRADED
        or (switch.state is SwitchState.DISCONNECTED and switch.name not in cut_off)
    ]


def _drain(drain: Drain, unreachable: Sequence[str]) -> Iterator[Trouble]:
    why = f"by {drain.owner}: {drain.reason or 'no reason was given'}"
    more = len(unreachable) - _SWITCHES_NAMED
    names = ", ".join(unreachable[:_SWITCHES_NAMED]) + (f" and {more:,} more" if more > 0 else "")
    is_returning = drain.stage is DrainStage.RETURNING
    if drain.suspended:
        said = f"it carries traffic, as failures have made it a last path; drained {why}"
        yield Trouble(WARNING, "drain_suspended", drain.target, said)
    elif names and not drain.forced and (is_returning or drain.stage is DrainStage.MOVING):
        command = "undrain" if is_returning else "drain"
        owner = "" if drain.owner == OPERATOR else f" --owner {shlex.quote(drain.owner)}"
        said = (
            f"its {command} waits for {names}, which can be given no rules; to go on without, "
            f"run `aidc {command} {shlex.quote(drain.target)}{owner} --force`"
        )
        yield Trouble(WARNING, "drain_waiting", drain.target, said)
    elif drain.obstacle:
        yield Trouble(WARNING, "drain_incomplete", drain.target, f"{drain.obstacle}; drained {why}")
    elif is_returning or drain.owner == OPTICAL:
        return
    elif drain.owner == HEALING:
        said = f"out of use until it has been clean for a while: {drain.reason}"
        said += f"; {drain.caveat}" if drain.caveat else ""
        yield Trouble(WARNING, "quarantined", drain.target, said)
    else:
        kind = "drained" if drain.stage is DrainStage.DRAINED else "draining"
        risk = f"; it was forced, so {names} may still send to it" if names and drain.forced else ""
        risk += f"; {drain.caveat}" if drain.caveat else ""
        yield Trouble(NOTICE, kind, drain.target, why + risk)


def _operations(state: State, unreachable: Sequence[str]) -> Iterator[Trouble]:
    operations = state.operations
    for drain in operations.drains:
        yield from _drain(drain, unreachable)
    for wavelength in operations.wavelengths:
        if wavelength.fault:
            yield Trouble(WARNING, "wavelength_failed", wavelength.port, wavelength.fault)
    if operations.bypass:
        said = "traffic follows ECMP, until `aidc bypass --off`"
        yield Trouble(WARNING, "bypassed", "", said, jobs=tuple(sorted(state.jobs)))
