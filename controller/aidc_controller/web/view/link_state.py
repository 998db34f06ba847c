"""A link's state in a few words: what it is now, since when, and what it has lost before."""

import numpy as np

from aidc.topology import Role, node_of
from aidc.troubles import Severity
from aidc.units import count_of
from aidc_controller.web.view import news, parts, tables
from aidc_controller.web.view.chosen import Facts
from aidc_controller.web.view.parts import UNKNOWN, Cell
from aidc_controller.web.view.snapshot import LOSS_KINDS, Snapshot

_LOSING = "losing packets"
_CAUSES = {
    "down": {"link_down", "switch_down"},
    "quarantined": {"quarantined", "drain_waiting", "drain_incomplete"},
    "drained": {"drained", "draining", "drain_waiting", "drain_incomplete"},
    _LOSING: LOSS_KINDS,
}
"""The troubles that tell when each state began."""
_RETURNS = {"link_up", "restored", "drained_over"}
"""The events that end one."""


def link_state(snapshot: Snapshot, port: str) -> Facts:
    arc, measured = snapshot.indexed.arc[port], snapshot.measured
    both = np.array([arc, arc ^ 1])
    facts: Facts = [("state", _present(snapshot, arc))]
    if times := measured.times_of_loss(both):
        lost = count_of(int(np.nansum(measured.lost[both])), "packet")
        said = lost if measured.is_exact else f"at least {lost}"
        start, end = map(parts.clock, times)
        facts.append(("lost", [said, ", from ", start, " to ", end]))
    return facts


def _present(snapshot: Snapshot, arc: int) -> Cell:
    ends = [snapshot.indexed.graph.ports[each] for each in (arc, arc ^ 1)]
    subjects = [*ends, *map(node_of, ends)]
    state = tables.why_unused(snapshot, arc)
    if not state and snapshot.is_losing[[arc, arc ^ 1]].any():
        state = _LOSING, Severity.FAULT
    if state:
        troubles = news.troubles_at(snapshot, subjects)
        began = (t.since_time for t in troubles if t.kind in _CAUSES.get(state[0], ()))
        return _since(parts.toned(*state), min(filter(None, began), default=None))
    if not snapshot.is_live:
        return ""
    if why := _why_unknown(snapshot, [node_of(end) for end in ends]):
        return f"{UNKNOWN}: {why}"
    is_well = all(trouble.kind in LOSS_KINDS for trouble in news.troubles_at(snapshot, ends))
    returns = (e.time for e in news.events_at(snapshot, subjects) if e.kind in _RETURNS)
    return _since("healthy" if is_well else "in use", max(returns, default=None))


def _why_unknown(snapshot: Snapshot, names: list[str]) -> str:
    """Why neither end would tell that the link is down. Empty if one would."""
    nodes = (snapshot.indexed.topology.node[name] for name in names)
    switches = [node for node in nodes if node.role is not Role.HOST]
    statuses = [snapshot.switches.get(switch.name) for switch in switches]
    if all(status and status.out_of_touch for status in statuses):
        return "its site is out of touch"
    is_unwatched = any(each.name == "link_state" for each in snapshot.status.missing_features)
    if is_unwatched and not any(switch.abilities.routes for switch in switches):
        return "nothing reports its ports without aidc serve --gnmi"
    return ""


def _since(state: Cell, time: float | None) -> Cell:
    return [state, " since ", parts.clock(time)] if time else state
