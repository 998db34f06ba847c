"""A fabric of in-process switches that take the real rules, and say where a packet comes out."""

import hashlib
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address

from aidc.errors import InputError, suggestion
from aidc.fields import Port
from aidc.topology import Node, Topology, node_of
from aidc_controller.forwarding.intent import Switch
from aidc_controller.southbound.backend import Entries, Entry
from aidc_controller.southbound.device import Sample, SwitchError, SwitchEvents
from aidc_controller.southbound.openflow.values import (
    CONTROLLER,
    IPV4,
    UDP,
    Bar,
    Divert,
    Field,
    GoTo,
    Group,
    GroupKind,
    Match,
    Output,
    Rule,
    Tables,
    ToGroup,
    rules_and_groups,
)
from aidc_flowctl.frames import ROCE_PORT

Packet = dict[int, int]
"""Values by `Field`. Switches alter it as it passes."""

_MAX_HOPS = 64
_HASHED = (Field.IPV4_SRC, Field.IPV4_DST, Field.UDP_SRC, Field.UDP_DST)


@dataclass(frozen=True, slots=True)
class Walk:
    path: tuple[Port, ...]
    """The ports by which the packet left, as in a plan."""
    arrived: Port | None
    """The NIC that got it. None if it was dropped, or went round in circles."""
    diverted: bool = False
    """Whether a switch marked it for a detour."""


class ModelSwitch:
    """A `Device` that is its own switch: it looks packets up in OpenFlow's tables."""

    def __init__(self, dpid: Hashable) -> None:
        self.id = dpid
        self.live_ports: set[int] = set()
        self._rules: dict[tuple[int, int, Match], Rule] = {}
        self._groups: dict[int, Group] = {}

    @property
    def tables(self) -> Tables:
        return Tables(set(self._rules.values()), set(self._groups.values()))

    def port_states(self, switch: Switch) -> dict[Port, bool]:
        return {port: each.number in self.live_ports for port, each in switch.ports.items()}

    async def read(self) -> Entries:
        entries = *map(Rule.entry, self._rules.values()), *map(Group.entry, self._groups.values())
        return {entry.key: entry for entry in entries}

    async def apply(self, put: Sequence[Entry], delete: Sequence[Entry]) -> None:
        rules, groups = rules_and_groups(put)
        self._groups.update((group.id, group) for group in groups)
        for rule in rules:
            if not _groups_of(rule) <= self._groups.keys():
                raise SwitchError("a rule names a group that does not exist")
            self._rules[rule.slot] = rule
        rules, groups = rules_and_groups(delete)
        # As in OpenFlow, the rules that use a group go with it.
        if gone := {group.id for group in groups}:
            self._groups = {key: group for key, group in self._groups.items() if key not in gone}
            rules += [rule for rule in self._rules.values() if _groups_of(rule) & gone]
        for rule in rules:
            self._rules.pop(rule.slot, None)

    def caught_up(self) -> None:
        pass

    def outputs(self, packet: Packet, table: int = 0) -> Iterator[int]:
        """The ports that the packet is sent to."""
        hits = (r for r in self._rules.values() if r.table == table and _matches(packet, r.match))
        if rule := max(hits, key=lambda rule: rule.priority, default=None):
            for action in rule.actions:
                match action:
                    case Output(port) if port != packet[Field.IN_PORT]:
                        yield port
                    case ToGroup(group):
                        yield from self._choose(self._groups[group], packet)
                    case Bar(ways):
                        packet[Field.METADATA] = ways
                    case Divert(dscp):
                        _divert(packet, dscp)
                    case GoTo(later):
                        yield from self.outputs(packet, later)

    def _choose(self, group: Group, packet: Packet) -> list[int]:
        live = [port for port in group.ports if port in self.live_ports]
        if live and group.kind is GroupKind.SELECT:
            live = [hashed(packet, live)]
        if not live and group.fallback in self._groups:
            return self._choose(self._groups[group.fallback], packet) or self._exit(group, packet)
        if not live:
            return self._exit(group, packet)
        return [port for port in live[:1] if port != packet[Field.IN_PORT]]

    def _exit(self, group: Group, packet: Packet) -> list[int]:
        if group.exit is None or group.exit.port not in self.live_ports:
            return []
        _divert(packet, group.exit.dscp)
        return [group.exit.port]


class ModelFabric:
    def __init__(self, events: SwitchEvents) -> None:
        self.switches: dict[str, ModelSwitch] = {}
        self._events = events
        self._topology: Topology | None = None
        self._cut: set[Port] = set()

    @property
    def topology(self) -> Topology:
        return self._topology_with()

    def build(self, topology: Topology) -> None:
        """Cable the fabric as a topology says. Switches that stay keep their rules."""
        self._topology = topology
        for switch in self.switches.values():
            self._events.disconnected(switch)
        known = {switch.id: switch for switch in self.switches.values()}
        fresh = {node.name: self._new_switch(node) for node in topology.switches}
        self.switches = {name: known.get(switch.id, switch) for name, switch in fresh.items()}
        for name, switch in self.switches.items():
            ports = (port for port in topology.ports[name] if port not in self._cut)
            switch.live_ports = {topology.port_number[port] for port in ports}
            self._connect(name)

    def set_link(self, port: Port, *, up: bool) -> None:
        """Cut or mend the link at a port. The switches at its ends report it."""
        topology = self._topology_with(port)
        ends = {port, topology.peer(port)}
        self._cut = self._cut - ends if up else self._cut | ends
        for end in ends:
            if switch := self.switches.get(node_of(end)):
                change = switch.live_ports.add if up else switch.live_ports.discard
                change(topology.port_number[end])
                self._events.ports_changed(switch)

    def set_switch(self, name: str, *, up: bool) -> None:
        """Cut a switch's power, or give it back, after which its tables are empty."""
        assert self._topology
        self._events.disconnected(self.switches[name])
        self.switches[name] = self._new_switch(self._topology.node[name])
        for port in self._topology.ports[name]:
            self.set_link(port, up=up)
        if up:
            self._connect(name)

    def walk(self, src: Port, dst: Port, source_port: int) -> Walk:
        """Send one RoCEv2 packet from a NIC to a NIC."""
        topology = self._topology_with(src, dst)
        if not {src, dst} <= topology.address.keys():
            raise InputError.at(cause=f"a packet goes from NIC to NIC, not from {src} to {dst}")
        sample = Sample(topology.address[src], topology.address[dst], source_port)
        path, packet, arrived = [src], _packet(sample), None
        while path[-1] not in self._cut and len(path) < _MAX_HOPS:
            entry = topology.peer(path[-1])
            if (switch := self.switches.get(node_of(entry))) is None:
                arrived = entry
                break
            packet |= {Field.IN_PORT: topology.port_number[entry], Field.METADATA: 0}
            outputs = self._outputs(node_of(entry), packet, dst)
            if CONTROLLER in outputs:
                self._events.sampled(switch, sample)
            exits = [
                p for p in topology.ports[node_of(entry)] if topology.port_number[p] in outputs
            ]
            if not exits:
                break
            path.append(exits[0])
        return Walk(tuple(path), arrived, Field.IP_DSCP in packet)

    def _new_switch(self, node: Node) -> ModelSwitch:
        return ModelSwitch(node.datapath_id)

    def _outputs(self, switch: str, packet: Packet, dst: Port) -> set[int]:
        """The numbers of the ports by which a switch sends a packet that is for this NIC."""
        return set(self.switches[switch].outputs(packet))

    def _connect(self, name: str) -> None:
        if self.topology.node[name].effective_driver.writes:
            self._events.connected(self.switches[name])

    def _topology_with(self, *ports: Port) -> Topology:
        if self._topology is None:
            raise InputError.at(cause="the model fabric is empty: apply a topology first")
        for port in ports:
            if port not in (links := self._topology.link):
                raise InputError.at(cause=f"no link at {port!r}{suggestion(port, links)}")
        return self._topology


def hashed(packet: Packet, ports: Sequence[int]) -> int:
    """The port that ECMP chooses. Every switch hashes alike, as real ones of one make do."""
    digest = hashlib.sha256(repr([packet[field] for field in _HASHED]).encode()).digest()
    return ports[int.from_bytes(digest[:4]) % len(ports)]


def _packet(sample: Sample) -> Packet:
    return {
        Field.ETH_TYPE: IPV4,
        Field.IP_PROTO: UDP,
        Field.IPV4_SRC: int(IPv4Address(sample.src)),
        Field.IPV4_DST: int(IPv4Address(sample.dst)),
        Field.UDP_SRC: sample.source_port,
        Field.UDP_DST: ROCE_PORT,
    }


def _divert(packet: Packet, dscp: int) -> None:
    packet |= {Field.IP_DSCP: dscp, Field.IN_PORT: 0}


def _matches(packet: Packet, match: Match) -> bool:
    return all(packet.get(field, 0) & (mask or -1) == value for field, value, mask in match)


def _groups_of(rule: Rule) -> set[int]:
    return {action.group for action in rule.actions if isinstance(action, ToGroup)}
