"""The one-time change that lets aidc steer a fabric of FRR routers, and the change that undoes it.

A leaf announces its anchors. A switch with `driver: bgp` accepts the controller as a neighbour, and
prefers each port for its own anchors (see `aidc.anchors`). It does so by the ORIGIN attribute,
which BGP compares just after the length of the AS path, so no longer path can win.

Nothing of the operator's is edited, but for which import route-map a neighbour names. Ours calls
the one that it replaces. SONiC and Cumulus Linux run FRR too.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from ipaddress import IPv4Address, collapse_addresses
from typing import NamedTuple

from aidc.anchors import Anchors
from aidc.errors import AidcError
from aidc.fields import Port
from aidc.topology import Driver, Node, Topology
from aidc_controller.southbound.bgp.settings import prefix_limit
from aidc_controller.southbound.exports.running import RunningConfig, read_running
from aidc_controller.southbound.interface_names import interface_names

_NAME = "AIDC"
"""All that is added has a name that starts so."""


@dataclass(frozen=True)
class Peering:
    controllers: Sequence[IPv4Address]
    """The address that each replica of the controller connects from."""
    password: str | None = field(default=None, repr=False)
    """For TCP-MD5."""

    def __post_init__(self) -> None:
        if self.password is not None and not re.fullmatch("[!->@-~]{1,80}", self.password):
            raise AidcError("FRR takes a password of 1 to 80 ASCII characters, with no space or ?")


class Change(NamedTuple):
    """Two files for `vtysh -f`."""

    apply: str
    undo: str


class _Step(NamedTuple):
    """Some lines of configuration, and the lines that take them away."""

    apply: list[str]
    undo: list[str]


class Underlay:
    def __init__(self, topology: Topology, peering: Peering) -> None:
        self._topology, self._peering, self._anchors = topology, peering, Anchors(topology)

    @property
    def switches(self) -> list[str]:
        """Those that need a change. There are none while the controller only watches."""
        switches = self._topology.switches
        if not any(switch.driver is Driver.BGP for switch in switches):
            return []
        return [switch.name for switch in switches if switch.driver is Driver.BGP or switch.anchor]

    def change(self, switch: str, running_config: str) -> Change:
        """For a switch whose `show running-config` printed this before aidc was added."""
        node, running = self._topology.node[switch], read_running(running_config)
        if any(word.startswith(_NAME) for word in running_config.split()):
            raise AidcError("it holds aidc's changes already: give the one from before them")
        if node.asn not in (None, running.asn):
            raise AidcError(f"its ASN is {running.asn}, but the topology gives {node.asn}")
        if taken := running.neighbours.intersection(map(str, self._peering.controllers)):
            raise AidcError(f"{min(taken)} is one of its neighbours, so it cannot be a controller")
        steps = list(self._announcements(switch, running))
        if node.driver is Driver.BGP:
            steps += [*self._preferences(switch, running), *self._sessions(node, running)]
        apply = [f"! {switch}: what aidc needs", *(line for s in steps for line in s.apply)]
        undo = [f"! {switch}: removes aidc", *(line for s in reversed(steps) for line in s.undo)]
        return Change("\n".join(apply) + "\n", "\n".join(undo) + "\n")

    def _announcements(self, switch: str, running: RunningConfig) -> Iterator[_Step]:
        if anchors := self._anchors.of(switch):
            yield _removable([f"ip route {anchor}/32 blackhole" for anchor in anchors])
            yield _in_ipv4_family(running, _removable([f"network {a}/32" for a in anchors]))

    def _preferences(self, switch: str, running: RunningConfig) -> Iterator[_Step]:
        anchors = self._anchors
        neighbours = self._neighbours(switch, running) if anchors else {}
        if not neighbours:
            return
        yield _prefix_list(f"{_NAME}-ANCHORS", *map(str, collapse_addresses(anchors.subnets)))
        for k in sorted({anchors.number[port] for port in neighbours}):
            yield _prefix_list(f"{_NAME}-ANCHOR-{k}", str(anchors.subnets[k]))
        route_maps, attachments = {}, _Step([], [])
        for port, neighbour in neighbours.items():
            k, theirs = anchors.number[port], running.import_map(neighbour)
            name = f"{_NAME}-{k}-{theirs}" if theirs else f"{_NAME}-{k}"
            call = [f"call {theirs}"] if theirs else []
            route_maps[name] = _route_map(
                name,
                [_match(f"{_NAME}-ANCHOR-{k}"), "set origin igp", *call],
                [_match(f"{_NAME}-ANCHORS"), "set origin incomplete", *call],
                call,
            )
            attachments.apply.append(ours := f"neighbor {neighbour} route-map {name} in")
            own = running.own_import_map.get(neighbour)
            attachments.undo.append(ours.replace(name, own) if own else f"no {ours}")
        yield from route_maps.values()
        yield _in_ipv4_family(running, attachments)

    def _sessions(self, node: Node, running: RunningConfig) -> Iterator[_Step]:
        """The controller may send host routes, which go no further, and is sent nothing.

        They have the lowest preference. Were a pin to beat the underlay's route to the very same
        prefix, the switch would withdraw that route from its neighbours.
        """
        pins, nothing, password = f"{_NAME}-PINS", f"{_NAME}-NOTHING", self._peering.password
        yield _prefix_list(pins, "0.0.0.0/0")
        marks = ["set local-preference 0", "set community no-advertise additive"]
        yield _route_map(pins, [_match(pins), *marks])
        yield _Step([f"route-map {nothing} deny 10", "exit"], [f"no route-map {nothing}"])
        group = ["peer-group", f"remote-as {running.asn}", "passive"]
        group += [f"password {password}"] if password else []
        policy = ["activate", f"route-map {pins} in", f"route-map {nothing} out"]
        policy.append(f"maximum-prefix {prefix_limit(node)} restart 1")
        # The members come last, so that no session starts without its policy.
        settings = [
            *(f"neighbor {_NAME} {setting}" for setting in group),
            *_block("address-family ipv4 unicast", [f"neighbor {_NAME} {p}" for p in policy]),
            *(f"neighbor {address} peer-group {_NAME}" for address in self._peering.controllers),
        ]
        router = f"router bgp {running.asn}"
        yield _Step(_block(router, settings), _block(router, [f"no neighbor {_NAME} peer-group"]))

    def _neighbours(self, switch: str, running: RunningConfig) -> dict[Port, str]:
        """What the configuration calls the switch beyond each port."""
        topology, interfaces, found = self._topology, interface_names(self._topology, switch), {}
        for port in filter(self._anchors.number.__contains__, topology.ports[switch]):
            address = topology.given_address.get(topology.peer(port))
            names = [interfaces[port], *([address] if address else [])]
            if known := [name for name in names if name in running.neighbours]:
                found[port] = known[0]
            elif topology.link[port].up:
                raise AidcError(f"it has no BGP neighbour {' or '.join(names)}, for {port}")
        return found


def _removable(lines: list[str]) -> _Step:
    return _Step(lines, [f"no {line}" for line in lines])


def _prefix_list(name: str, *networks: str) -> _Step:
    """One that matches every /32 inside the networks."""
    lines = [f"ip prefix-list {name} permit {network} ge 32" for network in networks]
    return _Step(lines, [f"no ip prefix-list {name}"])


def _match(prefix_list: str) -> str:
    return f"match ip address prefix-list {prefix_list}"


def _route_map(name: str, *entries: list[str]) -> _Step:
    blocks = (_block(f"route-map {name} permit {10 * n}", e) for n, e in enumerate(entries, 1))
    return _Step([line for block in blocks for line in block], [f"no route-map {name}"])


def _in_ipv4_family(running: RunningConfig, step: _Step) -> _Step:
    router, family = f"router bgp {running.asn}", "address-family ipv4 unicast"
    return _Step(*(_block(router, _block(family, lines)) for lines in step))


def _block(heading: str, lines: list[str]) -> list[str]:
    end = "exit-address-family" if heading.startswith("address-family") else "exit"
    return [heading, *(f" {line}" for line in lines), end]
