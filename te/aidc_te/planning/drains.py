"""Why a plan could not move its flows off a drained link."""

from collections.abc import Mapping

from aidc.abilities import Abilities, Matching
from aidc.plan import Plan
from aidc.topology import Topology, node_of


def drain_obstacle(
    topology: Topology, plan: Plan, abilities: Mapping[str, Abilities] | None = None
) -> str:
    """Why planned flows still take a link that is down in `topology`; empty if none does.

    That happens only in a plan that was made with `undrained`, where switches do their own routing.
    """
    down = {port for link in topology.links if not link.up for port in (link.a, link.b)}
    stuck = [flow for flow in plan.flows if not down.isdisjoint(flow.path)]
    flow = next((flow for flow in stuck if flow.pinned), None)
    ports = flow.path if flow else (*plan.expected_links, *(p for f in stuck[:1] for p in f.path))
    if (port := next(filter(down.__contains__, ports), None)) is None:
        return ""
    switch = node_of(port)
    can = (abilities or {}).get(switch) or topology.node[switch].abilities
    if can.matching is Matching.NOTHING:
        cause = f"{switch} takes no pins, and no pin before it can keep planned flows away"
    elif flow:
        cause = f"a pin must follow a shortest path, and {flow.src} has no other to {flow.dst}"
    else:
        cause = f"ECMP brings flows to {switch}, which has no other equal next hop or no free rule"
    return f"{port} stays in use: {cause}. Drain it in the switches' own routing"
