"""The tables that a packet passes, and what their rules match.

INGRESS   admits IPv4, fences tenants, ends notifications, and samples for the controller
MARK      colours what comes from a NIC       } by the rules of `telemetry`; the rules here
PORTS     counts each colour by its way in    } only pass a packet on
FLOWS     counts each colour by its NIC pair  }
ARRIVAL   bars the turns that a packet may not take, and picks out those on a detour
FORWARD   planned rules, above default routes by destination prefix
DETOUR    routes around a failure, for packets that a backup has marked
EGRESS    is visited before each output: it counts, and takes the colour off before a NIC
LEAVE     makes that visit and the output for a group

What matches nothing is dropped, except in EGRESS.
"""

from collections import defaultdict
from collections.abc import Iterator
from enum import IntEnum
from itertools import pairwise
from socket import inet_aton

from aidc.fields import Port
from aidc.topology import Topology, node_of
from aidc_controller.forwarding.fences import NOBODY, Fences, Tenants
from aidc_controller.forwarding.prefixes import Block, blocks
from aidc_controller.southbound.openflow.values import (
    CONTROLLER,
    EGRESS,
    IPV4,
    LEAVE,
    TAGGED,
    UDP,
    Action,
    Field,
    GoTo,
    Match,
    Output,
    OutputChosen,
    PopTag,
    Rule,
)
from aidc_flowctl import notification
from aidc_flowctl.frames import ROCE_PORT
from aidc_te.pins import Pin


class Table(IntEnum):
    INGRESS = 0
    MARK = 1
    PORTS = 2
    FLOWS = 3
    ARRIVAL = 9
    FORWARD = 10
    DETOUR = 11


class Priority(IntEnum):
    ADMIT = 1
    SAMPLE = 100
    NOTIFICATION = 200
    FENCE = 300
    TURN = 100
    DIVERTED = 200
    ROUTE = 100
    """Plus the prefix's length."""
    PLANNED = 1000
    """Plus the pin's specificity."""


FIRST_VLAN = 4092
"""A colour is this VLAN, or the next."""

IS_IPV4 = (Field.ETH_TYPE.value, IPV4, None)
_IS_UDP = (Field.IP_PROTO.value, UDP, None)
_IS_ROCE = (Field.UDP_DST.value, ROCE_PORT, None)
# Plain numbers, as a plan's rules are pickled by the hundred thousand.
_SRC, _DST, _SOURCE_PORT = Field.IPV4_SRC.value, Field.IPV4_DST.value, Field.UDP_SRC.value
_FORWARD = Table.FORWARD.value
_ADMIT = Rule(Table.INGRESS, Priority.ADMIT, (IS_IPV4,), (GoTo(Table.MARK.value),))
_PASS_ON = [
    Rule(table, Priority.ADMIT, (), (GoTo(later.value),))
    for table, later in pairwise((Table.MARK, Table.PORTS, Table.FLOWS, Table.ARRIVAL))
]
_LEAVE = Rule(LEAVE, Priority.ADMIT, (), (OutputChosen(),))
_HAS_COLOUR = (Field.VLAN_VID.value, TAGGED | FIRST_VLAN, 0x1FFE)


class Pipeline:
    """Makes rules that match one topology's addresses. `forwarding` decides where they send."""

    def __init__(self, topology: Topology, isolated: Tenants = NOBODY) -> None:
        self.topology = topology
        self.address = {nic: int.from_bytes(inet_aton(a)) for nic, a in topology.address.items()}
        self.fences = Fences(isolated, self.address)
        self.blocks = blocks(
            [self.address[nic] for nic in topology.nics],
            [node_of(topology.peer(nic)) for nic in topology.nics],
        )
        self._notification_sinks = defaultdict[str, list[Rule]](list)
        for block in self.blocks:
            first_hop = node_of(topology.peer(topology.nics[block.nic]))
            self._notification_sinks[first_hop].append(_notification_sink(block))

    def ingress(self, switch: str) -> list[Rule]:
        """What a switch holds before ARRIVAL, whatever the jobs and links do."""
        return [_ADMIT, *_PASS_ON, *self._notification_sinks.get(switch, ()), *self._fence(switch)]

    def egress(self, switch: str) -> list[Rule]:
        """No colour reaches a NIC, even from a switch that is not counting."""
        topology = self.topology
        ports = (p for p in topology.ports[switch] if topology.peer(p) in self.address)
        leaving = ((Field.OUT_PORT.value, topology.port_number[port], None) for port in ports)
        pops = (Rule(EGRESS, Priority.ADMIT, (_HAS_COLOUR, by), (PopTag(),)) for by in leaving)
        return [_LEAVE, *pops]

    def planned(self, pin: Pin, allowing: Match, action: Action) -> Rule:
        match = self._match(pin.src, pin.dst)
        if pin.source_port is not None:
            match = (IS_IPV4, _IS_UDP, *match[1:], (_SOURCE_PORT, pin.source_port, None))
        return Rule(_FORWARD, Priority.PLANNED + pin.specificity, (*allowing, *match), (action,))

    def sampler(self, src: Port, dst: Port) -> Rule:
        """For a first hop: show the controller the source ports of a NIC pair's queue pairs."""
        match = (IS_IPV4, _IS_UDP, *self._match(src, dst)[1:], _IS_ROCE)
        return Rule(
            Table.INGRESS, Priority.SAMPLE, match, (Output(CONTROLLER), GoTo(Table.MARK.value))
        )

    def _fence(self, switch: str) -> Iterator[Rule]:
        for port in self.topology.ports[switch]:
            if (nic := self.topology.peer(port)) in self.address:
                by = (Field.IN_PORT.value, self.topology.port_number[port], None)
                for start, size in self.fences.barred_to(nic):
                    yield Rule(Table.INGRESS, Priority.FENCE, (by, IS_IPV4, _to(start, size)))

    def _match(self, src: Port | None, dst: Port) -> Match:
        to = (_DST, self.address[dst], None)
        return (IS_IPV4, to) if src is None else (IS_IPV4, (_SRC, self.address[src], None), to)


def _to(start: int, size: int) -> tuple[int, int, int | None]:
    return _DST, start, None if size == 1 else 2**32 - size


def is_budgeted(rule: Rule) -> bool:
    """Whether it counts against its switch's `max_rules`."""
    if rule.table == Table.INGRESS:
        return rule.priority == Priority.SAMPLE
    return rule.table == Table.DETOUR or rule.priority >= Priority.PLANNED


def _notification_sink(block: Block) -> Rule:
    """A notification is addressed to a NIC but meant for its first hop, whose agent has seen it."""
    to = _to(block.start, block.end - block.start)
    match = (IS_IPV4, _IS_UDP, to, (Field.UDP_DST.value, notification.UDP_PORT, None))
    return Rule(Table.INGRESS, Priority.NOTIFICATION, match)
