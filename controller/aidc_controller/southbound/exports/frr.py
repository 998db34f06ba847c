"""FRR configuration: default routes for staticd, and the plan's pins for pbrd.

No rule matches a source port. FRR 8.4 accepts ``match src-port`` and reports it installed, but
leaves it out of the kernel's rule, which then catches the whole NIC pair. So a pair that the plan
splits by queue pair follows its `whole_path`, as it does under OpenFlow until its ports are known.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from ipaddress import IPv4Address, IPv4Network

import numpy as np

from aidc.errors import AidcError
from aidc.fields import Port
from aidc.plan import Plan
from aidc.topology import Topology, node_of
from aidc_controller.forwarding.prefixes import blocks, prefixes
from aidc_controller.southbound.exports.addressing import link_addresses
from aidc_te.pins import Pin, pins
from aidc_te.routing import Routes

MAX_POLICY_RULES = 700
"""The highest sequence number of a pbr-map in FRR 8."""

_LINUX_NAME = re.compile(r"[A-Za-z][\w.-]{0,14}", re.ASCII)


def frr_configs(topology: Topology, plan: Plan, link_network: IPv4Network) -> dict[str, str]:
    """Each switch's frr.conf."""
    whole = replace(plan, flows=tuple(replace(flow, source_port=None) for flow in plan.flows))
    writer, planned = _Writer(topology, link_network), pins(topology, whole)
    return {
        switch.name: "\n".join(writer.lines(switch.name, planned.get(switch.name, ()))) + "\n"
        for switch in topology.switches
    }


def interface_names(topology: Topology, switch: str) -> Mapping[Port, str]:
    """The ports' labels, if Linux can name interfaces so, and else ``swp`` and their numbers."""
    labels = {port: port.partition(":")[2] for port in topology.ports[switch]}
    if all(map(_LINUX_NAME.fullmatch, labels.values())):
        return labels
    return {port: f"swp{topology.port_number[port]}" for port in labels}


class _Writer:
    def __init__(self, topology: Topology, link_network: IPv4Network) -> None:
        self._topology, self._routes = topology, Routes(topology)
        self._address = link_addresses(topology, link_network)
        self._blocks = blocks(
            [int(IPv4Address(topology.address[nic])) for nic in topology.nics],
            [node_of(topology.peer(nic)) for nic in topology.nics],
        )
        self._block_nics = np.array([block.nic for block in self._blocks], np.int64)

    def lines(self, switch: str, planned: Sequence[Pin]) -> Iterator[str]:
        if len(planned) > MAX_POLICY_RULES:
            raise AidcError(
                f"{switch} needs {len(planned):,} policy rules, and FRR holds {MAX_POLICY_RULES}:"
                f" set max_rules: {MAX_POLICY_RULES} in the topology"
            )
        names = interface_names(self._topology, switch)
        hop = {port: f"{self._address[self._topology.peer(port)]} {names[port]}" for port in names}
        yield f"! {switch}, written by aidc. It needs zebra, staticd and pbrd."
        yield "ip forwarding"
        for port, name in names.items():
            yield from (f"interface {name}", f" ip address {self._address[port]}/31", "exit")
        yield from self._default_routes(switch, hop, names)
        if planned:
            yield from self._policy(planned, hop, names)

    def _policy(
        self, planned: Sequence[Pin], hop: Mapping[Port, str], names: Mapping[Port, str]
    ) -> Iterator[str]:
        address = self._topology.address
        for port in sorted({pin.out for pin in planned}):
            yield from (f"nexthop-group aidc-{names[port]}", f" nexthop {hop[port]}", "exit")
        # The first rule that matches wins.
        in_order = sorted(planned, key=lambda p: (-p.specificity, p.dst, p.src))
        for sequence, pin in enumerate(in_order, start=1):
            yield f"pbr-map aidc seq {sequence}"
            if pin.src is not None:
                yield f" match src-ip {address[pin.src]}/32"
            yield f" match dst-ip {address[pin.dst]}/32"
            yield from (f" set nexthop-group aidc-{names[pin.out]}", "exit")
        for name in names.values():
            yield from (f"interface {name}", " pbr-policy aidc", "exit")

    def _default_routes(
        self, switch: str, hop: Mapping[Port, str], names: Mapping[Port, str]
    ) -> Iterator[str]:
        topology, graph = self._topology, self._routes.graph
        for port, name in names.items():
            if (nic := topology.peer(port)) in topology.address and topology.link[port].up:
                yield f"ip route {topology.address[nic]}/32 {name}"
        arcs, taken = self._routes.choices(graph.number[switch], self._block_nics)
        for block, chosen in zip(self._blocks, taken.T, strict=True):
            for start, length in prefixes(block.start, block.end):
                for arc in arcs[chosen].tolist():
                    yield f"ip route {IPv4Address(start)}/{length} {hop[graph.ports[arc]]}"
