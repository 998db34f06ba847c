"""Matches the names that switches use for interfaces and for each other with the topology's."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from aidc.fields import Port
from aidc.topology import Topology, node_of
from aidc_controller.southbound.gnmi.schema import Interface, Lldp, Neighbour
from aidc_controller.southbound.interface_names import interface_names

_PLAIN_NAME = re.compile(r"[\w./-]{1,64}", re.ASCII)


class SwitchNames(NamedTuple):
    """What one switch calls itself and its interfaces."""

    system: str
    ports: Mapping[str, Port]
    """By interface name and by alias. A port that the topology lacks is named after these."""


def interface_of_each_port(
    topology: Topology, switch: str, interfaces: Mapping[str, Interface]
) -> dict[Port, str]:
    """A port's label is an interface's name or alias, or else the export for FRR names it."""
    named = {each.alias: name for name, each in interfaces.items() if each.alias}
    named |= {name: name for name in interfaces}
    exported, found = interface_names(topology, switch), {}
    for port in topology.ports[switch]:
        if name := named.get(port.partition(":")[2]) or named.get(exported[port]):
            found[port] = name
    return found


def port_of_each_name(
    switch: str, interfaces: Mapping[str, Interface], declared: Mapping[Port, str]
) -> dict[str, Port]:
    ports = {name: f"{switch}:{name}" for name in interfaces if _PLAIN_NAME.fullmatch(name)}
    ports |= {name: port for port, name in declared.items()}
    aliases = {interfaces[name].alias: port for name, port in ports.items()}
    return {alias: port for alias, port in aliases.items() if alias} | ports


class Cabling:
    """Reads LLDP's neighbours as the topology's ports. What is in doubt is left out."""

    def __init__(self, topology: Topology, switches: Mapping[str, SwitchNames]) -> None:
        self._topology, self._switches = topology, switches
        owners: dict[str, list[str]] = {}
        for name, names in switches.items():
            owners.setdefault(names.system.lower(), []).append(name)
        self._nodes = {name.lower(): name for name in topology.node}
        # Switches that nobody has named all call themselves the same.
        self._nodes |= {system: own[0] for system, own in owners.items() if system and not own[1:]}
        self._shared = {system for system, own in owners.items() if own[1:]}

    def peers(self, switch: str, lldp: Lldp) -> dict[Port, Port]:
        ports, found = self._switches[switch].ports, {}
        for name, neighbour in lldp.neighbours.items():
            if name in ports and (peer := self._peer(ports[name], neighbour)):
                found[ports[name]] = peer
        return found

    def _peer(self, port: Port, neighbour: Neighbour) -> Port | None:
        topology, system = self._topology, neighbour.system.lower()
        expected = node_of(topology.peer(port)) if port in topology.link else None
        node = self._nodes.get(system) or self._nodes.get(system.partition(".")[0])
        label = next(filter(_PLAIN_NAME.fullmatch, neighbour.port_names), "unknown")
        if node is None:
            # It is a stranger only if the switch that belongs there goes by another name.
            known = self._switches.get(expected or "")
            is_stranger = known and known.system and system not in self._shared
            is_plain = _PLAIN_NAME.fullmatch(neighbour.system)
            return f"{neighbour.system}:{label}" if is_stranger and is_plain else None
        known_ports = self._switches[node].ports if node in self._switches else {}
        for name in neighbour.port_names:
            if name in known_ports or f"{node}:{name}" in topology.link:
                return known_ports.get(name, f"{node}:{name}")
        # The right node under a port name that means nothing here, such as a MAC address.
        return None if expected in (node, None) else f"{node}:{label}"
