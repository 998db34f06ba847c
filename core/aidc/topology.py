"""The fabric: nodes, the links between their ports, and what follows from them."""

import hashlib
import operator
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from itertools import chain, filterfalse
from typing import Annotated

from aidc.abilities import Abilities, Matching
from aidc.address_checks import address_problems, anchor_range_problems
from aidc.addressing import (
    Asn,
    FirstAnchor,
    HostRoute,
    InterfaceAddress,
    TcpPort,
    assign_addresses,
    assign_port_numbers,
    without_length,
)
from aidc.errors import InputError, Problem, refuse_if_any, suggestion
from aidc.fields import (
    MOST,
    Address,
    BitsPerSecond,
    Bytes,
    Metres,
    Name,
    Parse,
    Port,
    Seconds,
    Teraflops,
    Whole,
    listed,
    whole_number,
)
from aidc.units import FIBRE_SECONDS_PER_METRE

MAX_NODES = 1_000_000
MAX_LINKS = 4_000_000
DEFAULT_BUFFER = 64_000_000
DEFAULT_DELAY = 1e-6
DEFAULT_MAX_RULES = 1000


class Role(StrEnum):
    """The layers of the fabric, bottom to top."""

    HOST = "host"
    LEAF = "leaf"
    SPINE = "spine"
    CORE = "core"
    GATEWAY = "gateway"
    OTN = "otn"
    ROUTER = "router"

    @property
    def tier(self) -> int:
        """Height above the hosts. OTN nodes and routers share the top."""
        return _TIERS[self]

    @property
    def is_wide_area(self) -> bool:
        return self in (Role.OTN, Role.ROUTER)


_TIERS = dict(zip(Role, (0, 1, 2, 3, 4, 5, 5), strict=True))


class Driver(StrEnum):
    """How the controller steers a switch."""

    OPENFLOW = "openflow"
    BGP = "bgp"
    """The switch routes by its own BGP, and takes pins from the controller as routes."""
    NONE = "none"
    """The controller writes nothing to the switch, though it may watch it."""
    HOSTS = "hosts"
    """Likewise, but hosts choose among the switch's next hops, by their UDP source ports."""

    @property
    def writes(self) -> bool:
        """Whether the controller sends the switch anything."""
        return self in (Driver.OPENFLOW, Driver.BGP)

    @property
    def abilities(self) -> Abilities:
        return _ABILITIES[self]


_ABILITIES = {
    Driver.OPENFLOW: Abilities(),
    Driver.BGP: Abilities(Matching.DESTINATION, routes=False, fences=False, failover=False),
    Driver.NONE: Abilities(Matching.NOTHING, routes=False, fences=False, failover=False),
    Driver.HOSTS: Abilities(
        Matching.NIC_PAIR, routes=False, fences=False, failover=False, holds_pins=False
    ),
}
_HOLD_LINKS = ("link", "addressed_links", "spare_links")
"""The look-ups that change when a link goes down."""
_HOST_KEYS = ("gpus", "gpu_tflops", "addresses")
_SWITCH_KEYS = (
    *("dpid", "buffer", "max_rules"),
    *("driver", "management", "bgp_port", "gnmi_port", "asn", "loopback", "anchor"),
)


def node_of(port: Port) -> str:
    return port.partition(":")[0]


@dataclass(frozen=True, slots=True)
class Node:
    """A host or a switch. What is left None has a default: see `Topology.filled`."""

    name: Name
    role: Role
    site: Name | None = None
    gpus: Whole | None = None
    addresses: Mapping[str, Address] | None = None
    """By NIC label, such as ``eth0``."""
    dpid: Annotated[int, Parse(whole_number(1, 2**64 - 1))] | None = None
    buffer: Bytes | None = None
    max_rules: Whole | None = None
    driver: Driver | None = None
    """How the controller steers the switch. Default: openflow."""
    management: Address | None = None
    """Where the controller reaches the switch, for BGP and gNMI."""
    bgp_port: TcpPort | None = None
    """At the management address. Default: 179."""
    gnmi_port: TcpPort | None = None
    """At the management address, if the switch's differs from that of the others."""
    asn: Asn | None = None
    """The switch's own autonomous system."""
    loopback: HostRoute | None = None
    """The address that the switch announces over all its links."""
    anchor: FirstAnchor | None = None
    """The first of a leaf's anchors, such as 10.254.0.7/24: see `aidc.anchors`."""
    gpu_tflops: Teraflops | None = None
    """The most that one of the host's GPUs achieves, whatever a job's own `gpu_tflops`."""

    @property
    def effective_driver(self) -> Driver:
        return self.driver or Driver.OPENFLOW

    @property
    def abilities(self) -> Abilities:
        """What its driver can tell the switch to do."""
        return self.effective_driver.abilities

    @property
    def datapath_id(self) -> int:
        """`dpid`, or else 48 bits of the name's hash, which no edit to the file can shift."""
        return self.dpid or int.from_bytes(hashlib.sha256(self.name.encode()).digest()[:6])

    @property
    def buffer_bytes(self) -> int:
        return self.buffer or DEFAULT_BUFFER

    @property
    def rule_budget(self) -> int:
        return DEFAULT_MAX_RULES if self.max_rules is None else self.max_rules


@dataclass(frozen=True, slots=True)
class Link:
    """A full-duplex link, with `capacity` in each direction."""

    a: Port
    b: Port
    capacity: BitsPerSecond
    length: Metres | None = None
    delay: Seconds | None = None
    up: bool = True
    pfc: bool | None = None
    risk_groups: tuple[str, ...] = ()
    spare: bool = False
    """A wavelength that is dark, and so not `up`, until the controller lights it for a job."""
    a_address: InterfaceAddress | None = None
    """Of the port `a`, such as 10.10.0.0/31. At a host, this is the NIC's address."""
    b_address: InterfaceAddress | None = None

    def __post_init__(self) -> None:
        if self.spare:
            object.__setattr__(self, "up", False)
        if isinstance(self.risk_groups, str):
            object.__setattr__(self, "risk_groups", listed(self.risk_groups))

    @property
    def delay_seconds(self) -> float:
        """One way: `delay`, or else the time that light takes through `length` of fibre."""
        if self.delay is not None:
            return self.delay
        return DEFAULT_DELAY if self.length is None else self.length * FIBRE_SECONDS_PER_METRE

    def other_end(self, port: Port) -> Port:
        return self.b if port == self.a else self.a

    def address_at(self, port: Port) -> InterfaceAddress | None:
        return self.a_address if port == self.a else self.b_address


@dataclass(frozen=True)
class Topology:
    """A valid fabric: building one that is not raises InputError. Look-ups are built on use."""

    nodes: tuple[Node, ...] = field(metadata={MOST: MAX_NODES})
    links: tuple[Link, ...] = field(default=(), metadata={MOST: MAX_LINKS})

    def __post_init__(self) -> None:
        refuse_if_any((*_node_problems(self), *_link_problems(self)))
        refuse_if_any((*address_problems(self), *_spare_problems(self)))
        refuse_if_any(anchor_range_problems(self))

    @cached_property
    def node(self) -> Mapping[str, Node]:
        """Nodes by name."""
        return {node.name: node for node in self.nodes}

    @cached_property
    def link(self) -> Mapping[Port, Link]:
        """Links by the port at either end, whether up or down."""
        return {port: link for link in self.links for port in (link.a, link.b)}

    @cached_property
    def link_ends(self) -> tuple[Sequence[str], Sequence[str]]:
        """The name of the node at each link's `a` end, and at its `b` end."""
        return (
            [link.a.partition(":")[0] for link in self.links],
            [link.b.partition(":")[0] for link in self.links],
        )

    @cached_property
    def ports(self) -> Mapping[str, tuple[Port, ...]]:
        """Each node's ports, in the order of `links`. A host's n-th port is on rail n."""
        ports: dict[str, list[Port]] = {name: [] for name in self.node}
        for link, a, b in zip(self.links, *self.link_ends, strict=True):
            ports[a].append(link.a)
            ports[b].append(link.b)
        return {name: tuple(found) for name, found in ports.items()}

    @cached_property
    def hosts(self) -> tuple[Node, ...]:
        return tuple(node for node in self.nodes if node.role is Role.HOST)

    @cached_property
    def switches(self) -> tuple[Node, ...]:
        return tuple(node for node in self.nodes if node.role is not Role.HOST)

    @cached_property
    def sites(self) -> tuple[str, ...]:
        """Empty for a fabric of one site that it does not name."""
        return tuple(dict.fromkeys(node.site for node in self.nodes if node.site))

    @cached_property
    def nics(self) -> tuple[Port, ...]:
        """Every host's ports, host by host. Taking a link down does not change this order."""
        return tuple(port for host in self.hosts for port in self.ports[host.name])

    @cached_property
    def nic_index(self) -> Mapping[Port, int]:
        return {nic: index for index, nic in enumerate(self.nics)}

    @cached_property
    def addressed_links(self) -> tuple[tuple[int, Link], ...]:
        """The links that have an address, each after its index."""
        return tuple((i, k) for i, k in enumerate(self.links) if k.a_address or k.b_address)

    @cached_property
    def given_address(self) -> Mapping[Port, Address]:
        """The address of each NIC and switch port that is given one, without its prefix length."""
        of_hosts = {
            f"{host.name}:{label}": address
            for host in self.hosts
            for label, address in (host.addresses or {}).items()
        }
        return of_hosts | {
            port: without_length(address)
            for _, link in self.addressed_links
            for port in (link.a, link.b)
            if (address := link.address_at(port))
        }

    @cached_property
    def has_own_addresses(self) -> bool:
        """Whether it describes a network that is numbered already, where aidc assigns nothing.

        Where all links are unnumbered, that shows by the NICs' addresses and the switches' keys.
        """
        runs_bgp = any(s.asn or s.loopback or not s.abilities.routes for s in self.switches)
        return bool(self.addressed_links or (runs_bgp and self.given_address))

    @cached_property
    def unaddressed_nics(self) -> tuple[Port, ...]:
        """The NICs that are given no address. What `address` holds for them suits only a lab."""
        return tuple(filterfalse(self.given_address.__contains__, self.nics))

    @cached_property
    def address(self) -> Mapping[Port, Address]:
        """Each NIC's IPv4 address: the given one, or else one from its leaf's /24."""
        leaves = {nic: node_of(self.peer(nic)) for nic in self.nics}
        loopbacks = (switch.loopback for switch in self.switches if switch.loopback)
        return assign_addresses(leaves, self.given_address, loopbacks)

    @cached_property
    def nic_at(self) -> Mapping[Address, Port]:
        return {address: nic for nic, address in self.address.items()}

    @cached_property
    def port_number(self) -> Mapping[Port, int]:
        """Each switch port's OpenFlow number: its label, if that is a number."""
        return {
            port: number
            for switch in self.switches
            for port, number in assign_port_numbers(self.ports[switch.name]).items()
        }

    @cached_property
    def spare_links(self) -> tuple[Link, ...]:
        return tuple(link for link in self.links if link.spare)

    @cached_property
    def links_down(self) -> tuple[Link, ...]:
        return tuple(link for link in self.links if not link.up)

    def peer(self, port: Port) -> Port:
        return self.link[port].other_end(port)

    def gpus(self, host: str) -> int:
        declared = self.node[host].gpus
        return len(self.ports[host]) if declared is None else declared

    def is_long(self, link: Link) -> bool:
        """Whether the link leaves a site, or runs between two nodes that are in none."""
        a, b = self.node[node_of(link.a)].site, self.node[node_of(link.b)].site
        return a != b or (a is None and bool(self.sites))

    @cached_property
    def long_ports(self) -> frozenset[Port]:
        return frozenset(port for k in self.links if self.is_long(k) for port in (k.a, k.b))

    def has_pfc(self, link: Link) -> bool:
        return not self.is_long(link) if link.pfc is None else link.pfc

    def with_links_down(self, ports: Collection[Port]) -> "Topology":
        """The same fabric with the links at these ports down."""
        ports = listed(ports)
        for port in ports:
            if port not in self.link:
                raise InputError.at(cause=f"no link at {port!r}{suggestion(port, self.link)}")
        down = {link.a: replace(link, up=False) for link in map(self.link.__getitem__, ports)}
        return self._with_states(down)

    def with_lit(self, ports: Collection[Port] | None = None) -> "Topology":
        """The same fabric with the spare links at these ports, or all, as links like any other."""
        named = set(listed(ports or ()))
        lit = (k for k in self.spare_links if ports is None or k.a in named or k.b in named)
        changed = {link.a: replace(link, spare=False, up=True) for link in lit}
        return self._with_states(changed) if changed else self

    def _with_states(self, changed: Mapping[Port, Link]) -> "Topology":
        """With these links, by their `a` ends. Which are up makes no fabric invalid."""
        links, number = list(self.links), self._link_number
        for port, link in changed.items():
            links[number[port]] = link
        down = sorted({number[link.a] for link in (*self.links_down, *changed.values())})
        other = object.__new__(Topology)
        kept = {key: value for key, value in vars(self).items() if key not in _HOLD_LINKS}
        links_down = tuple(links[index] for index in down if not links[index].up)
        vars(other).update(kept, links=tuple(links), links_down=links_down)
        return other

    @cached_property
    def _link_number(self) -> Mapping[Port, int]:
        return {link.a: index for index, link in enumerate(self.links)}

    def filled(self) -> "Topology":
        """The same fabric with the defaults written out, but for drivers and TCP ports."""
        links = (replace(k, delay=k.delay_seconds, pfc=self.has_pfc(k)) for k in self.links)
        return Topology(tuple(map(self._filled_node, self.nodes)), tuple(links))

    def _filled_node(self, node: Node) -> Node:
        if node.role is Role.HOST:
            known = self.given_address if self.has_own_addresses else self.address
            nics = filter(known.__contains__, self.ports[node.name])
            addresses = {nic.partition(":")[2]: known[nic] for nic in nics}
            return replace(node, gpus=self.gpus(node.name), addresses=addresses)
        return replace(
            node, dpid=node.datapath_id, buffer=node.buffer_bytes, max_rules=node.rule_budget
        )


def _node_problems(topology: Topology) -> Iterator[Problem]:
    if not topology.nodes:
        yield Problem("a topology needs at least one node", ("nodes",))
    names: set[str] = set()
    owners: dict[int, str] = {}
    for index, node in enumerate(topology.nodes):
        is_host = node.role is Role.HOST
        if node.name in names:
            yield Problem(f"{node.name!r} is declared twice", ("nodes", index, "name"))
        elif not is_host and (owner := owners.setdefault(node.datapath_id, node.name)) != node.name:
            yield Problem(f"{node.name} has the same dpid as {owner}", ("nodes", index, "dpid"))
        names.add(node.name)
        if node.site is None and topology.sites and not node.role.is_wide_area:
            cause = f"{node.name} needs a site: only otn and router nodes may be in none"
            yield Problem(cause, ("nodes", index))
        for key in _SWITCH_KEYS if is_host else _HOST_KEYS:
            if getattr(node, key) is not None:
                cause = f"{node.name} is a {node.role}, which has no {key}"
                yield Problem(cause, ("nodes", index, key))


def _links_are_sound(topology: Topology) -> bool:
    """What `_link_problems` checks, in bulk and without finding the place."""
    a, b = topology.link_ends
    switches = {switch.name for switch in topology.switches}
    return (
        len(topology.link) == 2 * len(topology.links)
        and all(map(topology.node.__contains__, filterfalse(switches.__contains__, chain(a, b))))
        and not any(map(operator.eq, a, b))
        and all(map(operator.or_, map(switches.__contains__, a), map(switches.__contains__, b)))
    )


def _link_problems(topology: Topology) -> Iterator[Problem]:
    if _links_are_sound(topology):
        return
    nodes = topology.node
    first_use: dict[Port, int] = {}
    for index, link in enumerate(topology.links):
        a, b = nodes.get(node_of(link.a)), nodes.get(node_of(link.b))
        for key, port, node in (("a", link.a, a), ("b", link.b, b)):
            if node is None:
                cause = f"unknown node {node_of(port)!r}{suggestion(node_of(port), nodes)}"
                yield Problem(cause, ("links", index, key))
            elif (first := first_use.setdefault(port, index)) != index:
                cause = f"port {port} is used twice: links[{first}] has it too"
                yield Problem(cause, ("links", index, key))
        if a and a is b:
            yield Problem(f"the link joins {a.name} to itself", ("links", index))
        elif a and b and a.role is b.role is Role.HOST:
            cause = f"{a.name} and {b.name} are both hosts: a NIC is cabled to a switch"
            yield Problem(cause, ("links", index))


def _spare_problems(topology: Topology) -> Iterator[Problem]:
    for index, link in enumerate(topology.links if topology.spare_links else ()):
        roles = (topology.node[node_of(port)].role for port in (link.a, link.b))
        if link.spare and (Role.HOST in roles or not topology.is_long(link)):
            cause = "only a long link between two switches can be spare"
            yield Problem(cause, ("links", index, "spare"))
