"""How a topology maps onto the lab: its limits, scaled rates, interface names and MAC addresses."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

from aidc.errors import InputError, Problem, refuse_if_any, suggestion
from aidc.fields import BitsPerSecond, Count, Port, Seconds
from aidc.topology import Link, Topology, node_of
from aidc_flowctl.frames import DATA_OVERHEAD

MAX_SWITCHES = 64
MAX_HOSTS = 128
MAX_NICS = 128
MAX_LINKS = 400
PAYLOAD_SIZES = (256, 512, 1024, 2048, 4096)
"""RoCE's path MTUs."""
RATES = (1e4, 1e9)
SHORTEST_DELAY = 100e-6
"""A software switch takes longer than this to forward a packet, so less is not emulated."""

_ETHERNET_HEADER = 14
_INTERFACE_NAME = re.compile(r"(?!(lo|all|default|ovs-netdev|port\d+)$)[A-Za-z][\w-]{0,14}", re.A)


class Switches(StrEnum):
    """What the lab's switches are."""

    OVS = "ovs"
    FRR = "frr"
    """Linux routers that run eBGP by FRR."""


@dataclass(frozen=True)
class Settings:
    """What a topology file does not say about the lab."""

    nic_rate: BitsPerSecond = 10e6
    """What the fastest NIC runs at. Every link is slowed by the same factor."""
    payload_bytes: Count = 1024
    queue_seconds: Seconds = 0.25
    """Each port's queue holds this much traffic at line rate."""
    queue_bytes: Mapping[Port, Count] = field(default_factory=dict)
    """Queue limits of single ports, in place of `queue_seconds`."""
    burst_seconds: Seconds = 0.002
    """How much lost time a port may make up for at once, as after the machine stalls."""
    agents: bool = False
    """Start a switch agent on every switch, for flow control and delay measurement."""
    switches: Switches = Switches.OVS
    anchors: bool = True
    """Give FRR routers anchors, if the topology has none."""

    def __post_init__(self) -> None:
        if self.payload_bytes not in PAYLOAD_SIZES:
            raise InputError.at("payload_bytes", cause=f"expected one of {PAYLOAD_SIZES}")
        if not RATES[0] <= self.nic_rate <= RATES[1]:
            raise InputError.at("nic_rate", cause="the lab's NICs run at 10kbps to 1Gbps")
        if self.agents and self.switches == Switches.FRR:
            raise InputError.at("agents", cause="the lab runs agents only on Open vSwitch")


@dataclass(frozen=True)
class Layout:
    """A topology that fits the lab: building one that does not raises InputError."""

    topology: Topology
    settings: Settings = field(default_factory=Settings)

    def __post_init__(self) -> None:
        sizes = (
            ("switches", len(self.topology.switches), MAX_SWITCHES),
            ("hosts", len(self.topology.hosts), MAX_HOSTS),
            ("NICs", len(self.topology.nics), MAX_NICS),
            ("links", len(self.topology.links), MAX_LINKS),
        )
        advice = "`aidc plan` and `aidc simulate` take larger topologies"
        refuse_if_any(
            Problem(f"the lab holds {limit} {what}, and this has {count:,}; {advice}")
            for what, count, limit in sizes
            if count > limit
        )
        for port in self.settings.queue_bytes:
            self.link(port)

    @cached_property
    def scale(self) -> float:
        """How many times slower than declared the links run. Delays are not scaled."""
        topology = self.topology
        fastest = max((topology.link[nic].capacity for nic in topology.nics), default=0)
        fastest = fastest or max((link.capacity for link in topology.links), default=0)
        return max(fastest / self.settings.nic_rate, 1.0)

    @property
    def frame_bytes(self) -> int:
        """A full data packet on the wire."""
        return self.settings.payload_bytes + DATA_OVERHEAD

    @property
    def period(self) -> float:
        """The control law's: two packets' time, and no less than a Python agent can keep."""
        return min(max(2 * 8 * self.frame_bytes / self.settings.nic_rate, 0.004), 0.05)

    @property
    def retransmit_timeout(self) -> float:
        """Long enough for a packet and its ACK to wait in a full queue each, and then some."""
        delays = sorted(link.delay_seconds for link in self.topology.links)
        return 2 * (self.settings.queue_seconds + sum(delays[-2:])) + 0.1

    @property
    def mtu(self) -> int:
        return max(self.frame_bytes - _ETHERNET_HEADER, 1500)

    def wire_bytes(self, payload: int) -> int:
        """The frames that carry this many bytes, which RoCE pads to whole words."""
        packets = -(-payload // self.settings.payload_bytes)
        return payload + -payload % 4 + packets * DATA_OVERHEAD

    def link(self, port: Port) -> Link:
        if port not in self.topology.link:
            raise InputError.at(cause=f"no link at {port!r}{suggestion(port, self.topology.link)}")
        return self.topology.link[port]

    def rate(self, port: Port) -> float:
        """In the lab, in bit/s of whole Ethernet frames."""
        return max(self.link(port).capacity / self.scale, RATES[0])

    def delay(self, port: Port) -> float:
        seconds = self.link(port).delay_seconds
        return seconds if seconds >= SHORTEST_DELAY else 0.0

    def queue_bytes(self, port: Port) -> int:
        usual = self._bytes_in(port, self.settings.queue_seconds)
        return self.settings.queue_bytes.get(port, usual)

    def burst_bytes(self, port: Port) -> int:
        return self._bytes_in(port, self.settings.burst_seconds)

    @property
    def is_routed(self) -> bool:
        """Whether the switches are FRR routers."""
        return self.settings.switches == Switches.FRR

    def is_nic(self, port: Port) -> bool:
        return port in self.topology.nic_index

    def interface(self, port: Port) -> str:
        """The port's name inside its node: ``port7`` on a switch, the NIC's label on a host.

        A router's ports have the names that the exports for FRR give them.
        """
        if not self.is_nic(port) and self.is_routed:
            from aidc_controller.southbound.interface_names import interface_names

            return interface_names(self.topology, node_of(port))[port]
        if not self.is_nic(port):
            return f"port{self.topology.port_number[port]}"
        nics = self.topology.ports[node_of(port)]
        labels = [nic.partition(":")[2] for nic in nics]
        rail = nics.index(port)
        return labels[rail] if all(map(_INTERFACE_NAME.fullmatch, labels)) else f"eth{rail}"

    def bridge(self, switch: str) -> str:
        """The switch's name to Open vSwitch: its own, if Linux allows it for an interface."""
        return switch if _INTERFACE_NAME.fullmatch(switch) else "br0"

    def mac(self, port: Port) -> str:
        return "02:a1:dc:00:" + self.port_index[port].to_bytes(2).hex(":")

    def destination_mac(self, src: Port, dst: Port) -> str:
        """What one NIC addresses its frames for another to: its router, or else that NIC."""
        return self.mac(self.topology.peer(src) if self.is_routed else dst)

    def require_node(self, name: str) -> None:
        nodes = self.topology.node
        if name not in nodes:
            raise InputError.at(cause=f"the lab has no node {name!r}{suggestion(name, nodes)}")

    @cached_property
    def port_index(self) -> Mapping[Port, int]:
        return {port: index for index, port in enumerate(self.topology.link)}

    def _bytes_in(self, port: Port, seconds: float) -> int:
        return max(round(self.rate(port) * seconds / 8), 2 * (self.mtu + _ETHERNET_HEADER))
