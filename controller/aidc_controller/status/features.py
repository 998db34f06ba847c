"""What the switches cannot do that an OpenFlow switch can, and what follows from it."""

from collections.abc import Iterator, Sequence

from aidc.abilities import Matching
from aidc.status import SwitchStatus
from aidc.topology import Topology, node_of
from aidc.troubles import MissingFeature, Severity, Trouble
from aidc_controller.forwarding.fences import Fences, Tenants
from aidc_controller.forwarding.prefixes import address_number

_EFFECTS = {
    "pins": "they spread traffic by their own routing",
    "source_matching": "all that one of them sends to a NIC takes one port",
    "tenant_fences": "isolate_tenants drops nothing there",
    "link_probes": "a quarantined link comes back untested, and is judged by its traffic",
    "link_state": "the plan does not learn of their failures without `aidc serve --gnmi`",
    "forwarding_table": "their pins are known to be sent, but not to be installed",
    "graceful_restart": "their pins go when the controller stops",
}


def missing_features(
    topology: Topology, statuses: Sequence[SwitchStatus], *, has_link_state: bool
) -> tuple[MissingFeature, ...]:
    """`has_link_state` is whether links are watched on switches that run their own routing."""
    abilities = [switch.abilities for switch in topology.switches]
    routed = sum(not can.routes for can in abilities)
    counts = {
        "pins": sum(can.matching is Matching.NOTHING for can in abilities),
        "source_matching": sum(can.matching is Matching.DESTINATION for can in abilities),
        "tenant_fences": sum(not can.fences for can in abilities),
        "link_probes": routed,
        "link_state": 0 if has_link_state else routed,
        "forwarding_table": sum(bool(s.pins and s.pins.unconfirmed) for s in statuses),
        "graceful_restart": sum(s.graceful_restart is False for s in statuses),
    }
    return tuple(MissingFeature(name, n, _EFFECTS[name]) for name, n in counts.items() if n)


def unmet(topology: Topology, isolated: Tenants) -> Iterator[Trouble]:
    """What was asked for, and cannot be had on the switches that run their own routing."""
    if all(switch.abilities.routes for switch in topology.switches):
        return
    if isolated and (leaves := _unfenced(topology, isolated)):
        said = (
            f"isolate_tenants is on, but {len(leaves):,} leaf switch(es) cannot be given fences, so"
            " their hosts can reach other tenants. Filter on the switches themselves"
        )
        yield Trouble(Severity.FAULT, "not_fenced", leaves[0], said)
    if topology.has_own_addresses and (nics := topology.unaddressed_nics):
        said = f"{len(nics):,} NIC(s) have no address in the topology, so they are never pinned"
        yield Trouble(Severity.WARNING, "unaddressed", nics[0], said)


def _unfenced(topology: Topology, isolated: Tenants) -> list[str]:
    fences = Fences(isolated, {nic: address_number(a) for nic, a in topology.address.items()})
    leaves = {node_of(topology.peer(nic)) for nic in topology.nics if fences.barred_to(nic)}
    return sorted(leaf for leaf in leaves if not topology.node[leaf].abilities.fences)
