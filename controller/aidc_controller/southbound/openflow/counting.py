"""The rules that colour and count. Without them a packet passes the same tables untouched."""

from collections.abc import Iterable, Iterator
from socket import inet_aton

from aidc.fields import Port
from aidc.topology import Topology
from aidc_controller.southbound.openflow.pipeline import FIRST_VLAN, IS_IPV4, Table
from aidc_controller.southbound.openflow.values import (
    CONTROLLER,
    EGRESS,
    TAGGED,
    CopyClass,
    Count,
    Field,
    GoTo,
    Output,
    PopTag,
    PushTag,
    Rule,
)
from aidc_flowctl.accounting.marking import COLOURS, Points, Tally, counter_id
from aidc_flowctl.lldp import LLDP_ETHERTYPE, PROBE_ETHERTYPE

FIRST_METER = 0x10000
_MARK, _SAMPLE, _COUNT = 10, 15, 20
"""Priorities, above those of the reconciled rules in the same tables."""

HEAR_LLDP = Rule(
    Table.INGRESS, _COUNT, ((Field.ETH_TYPE, LLDP_ETHERTYPE, None),), (Output(CONTROLLER),)
)


def mark(topology: Topology, switch: str, colour: int) -> Rule | None:
    """The one rule that a flip changes, if the switch is a first hop."""
    if not any(topology.peer(port) in topology.nic_index for port in topology.ports[switch]):
        return None
    actions = PushTag(FIRST_VLAN + colour), GoTo(Table.PORTS)
    return Rule(Table.MARK, _MARK, ((Field.VLAN_VID, 0, None),), actions)


def counting(points: Points, switch: str) -> frozenset[Rule]:
    rules = {HEAR_LLDP}
    for port in points.topology.ports[switch]:
        rules.update(_port_rules(points, port))
    address = points.topology.address
    for pair, slot in points.slots.get(switch, {}).items():
        # A site process is given addresses, as its topology lacks the NICs of other sites.
        src, dst = (int.from_bytes(inet_aton(address.get(nic, nic))) for nic in pair)
        ends = (Field.IPV4_SRC, src, None), (Field.IPV4_DST, dst, None)
        for colour in COLOURS:
            match = IS_IPV4, _has(colour), *ends
            actions = Count(meter(slot, colour)), GoTo(Table.ARRIVAL)
            rules.add(Rule(Table.FLOWS, _COUNT, match, actions))
    return frozenset(rules)


def sampling(topology: Topology, ports: Iterable[Port]) -> Iterator[Rule]:
    """Copy to the controller what comes in by these ports, and is no flow that is counted."""
    for port in ports:
        match = (Field.IN_PORT, topology.port_number[port], None), IS_IPV4
        yield Rule(Table.FLOWS, _SAMPLE, match, (Output(CONTROLLER), GoTo(Table.ARRIVAL)))


def _port_rules(points: Points, port: Port) -> Iterator[Rule]:
    topology = points.topology
    number, faces_nic = topology.port_number[port], topology.peer(port) in topology.nic_index
    came, leaves = (Field.IN_PORT, number, None), (Field.OUT_PORT, number, None)
    for colour in COLOURS:
        arrived, left = (
            Count(meter(points.slot(port, tally), colour)) for tally in (Tally.ARRIVED, Tally.LEFT)
        )
        yield Rule(Table.PORTS, _COUNT, (came, _has(colour)), (arrived, GoTo(Table.FLOWS)))
        actions = left, PopTag() if faces_nic else CopyClass()
        yield Rule(EGRESS, _COUNT, (IS_IPV4, _has(colour), leaves), actions)
        if faces_nic:
            # A host that sent in an idle colour would keep every interval on its path unknown.
            yield Rule(Table.MARK, _COUNT, (came, _has(colour)))
    if not faces_nic:
        # What a switch itself sent was not counted as it left, so it must stay uncoloured.
        yield Rule(Table.MARK, _COUNT, (came,), (GoTo(Table.PORTS),))
        probes = meter(points.slot(port, Tally.PROBES), 0)
        is_probe = Field.ETH_TYPE, PROBE_ETHERTYPE, None
        yield Rule(Table.INGRESS, _COUNT, (came, is_probe), (Count(probes),))


def meter(slot: int, colour: int) -> int:
    return FIRST_METER + counter_id(slot, colour)


def _has(colour: int) -> tuple[int, int, None]:
    return Field.VLAN_VID, TAGGED | FIRST_VLAN + colour, None
