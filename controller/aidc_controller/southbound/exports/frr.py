"""FRR configuration: the plan's pins for pbrd, and for a fabric with no addresses, routes too.

No rule matches a source port. FRR 8.4 accepts ``match src-port`` and reports it installed, but
leaves it out of the kernel's rule, which then catches the whole NIC pair.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from ipaddress import IPv4Network

from aidc.abilities import Abilities, Matching
from aidc.errors import few
from aidc.fields import Port
from aidc.topology import Topology
from aidc_controller.forwarding.intent import Intent, Pin
from aidc_controller.southbound.exports.static import StaticExport
from aidc_controller.southbound.interface_names import interface_names

ABILITIES = Abilities(Matching.NIC_PAIR, fences=False, failover=False)
MAX_POLICY_RULES = 700
"""The highest sequence number of a pbr-map in FRR 8."""


class FrrExport(StaticExport):
    suffix = ".conf"

    def __init__(self, topology: Topology, link_network: IPv4Network | None = None) -> None:
        switches = [switch.name for switch in topology.switches]
        super().__init__(_with_rule_limit(topology), link_network, ABILITIES, switches)
        self._name = {p: n for s in switches for p, n in interface_names(topology, s).items()}
        renamed = [f"{p} is {n}" for p, n in self._name.items() if p.partition(":")[2] != n]
        if renamed:
            self.notes.append(
                "some labels cannot be the names of Linux interfaces, so the files assume that"
                f" {few(renamed, 2)}: label the ports as the switches do"
            )

    def render(self, intent: Intent) -> str:
        return "\n".join(self._lines(intent)) + "\n"

    def _lines(self, intent: Intent) -> Iterator[str]:
        daemons = "zebra and pbrd" if self.is_guest else "zebra, staticd and pbrd"
        yield f"! {intent.switch.node.name}, written by aidc. It needs {daemons}."
        if not self.is_guest:
            yield from self._underlay(intent)
        if intent.pins:
            yield from self._policy(intent.pins)
            for port in intent.switch.ports:
                yield from (f"interface {self._name[port]}", " pbr-policy aidc", "exit")

    def _underlay(self, intent: Intent) -> Iterator[str]:
        yield "ip forwarding"
        for port in intent.switch.ports:
            yield f"interface {self._name[port]}"
            yield from (f" ip address {self.address[port]}/31", "exit")
        for route in intent.routes:
            hops = [self._via(port) for port in route.ports]
            yield from (f"ip route {prefix} {hop}" for prefix in route.prefixes for hop in hops)

    def _policy(self, pins: Sequence[Pin]) -> Iterator[str]:
        for port in sorted({pin.port for pin in pins}):
            yield f"nexthop-group aidc-{self._name[port]}"
            yield from (f" nexthop {self._via(port)}", "exit")
        # The first rule that matches wins.
        for sequence, pin in enumerate(sorted(pins, key=lambda pin: -pin.specificity), start=1):
            yield f"pbr-map aidc seq {sequence}"
            if pin.src is not None:
                yield f" match src-ip {pin.src}/32"
            yield f" match dst-ip {pin.dst}/32"
            yield from (f" set nexthop-group aidc-{self._name[pin.port]}", "exit")

    def _via(self, port: Port) -> str:
        if self.topology.peer(port) in self.topology.nic_index:
            return self._name[port]
        hop = self.next_hop(port)
        return f"{hop.address} {self._name[port]}" if hop.is_connected else hop.address


def _with_rule_limit(topology: Topology) -> Topology:
    """The same fabric, where no switch has room for more rules than FRR holds."""
    limited = {
        switch.name: replace(switch, max_rules=min(switch.rule_budget, MAX_POLICY_RULES))
        for switch in topology.switches
    }
    return Topology(tuple(limited.get(node.name, node) for node in topology.nodes), topology.links)
