"""FRR configuration: default routes for staticd, and the plan's pins for pbrd.

No rule matches a source port. FRR 8.4 accepts ``match src-port`` and reports it installed, but
leaves it out of the kernel's rule, which then catches the whole NIC pair. So a pair that the plan
splits by queue pair follows its `whole_path`, as it does under OpenFlow until its ports are known.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from ipaddress import IPv4Network

from aidc.abilities import Abilities, Matching
from aidc.errors import AidcError
from aidc.fields import Port
from aidc.plan import Plan
from aidc.topology import Topology
from aidc_controller.forwarding.compilation import compile_intents
from aidc_controller.forwarding.intent import Intent, Pin
from aidc_controller.southbound.exports.addressing import link_addresses

ABILITIES = Abilities(Matching.NIC_PAIR, fences=False, failover=False)
MAX_POLICY_RULES = 700
"""The highest sequence number of a pbr-map in FRR 8."""

_LINUX_NAME = re.compile(r"[A-Za-z][\w.-]{0,14}", re.ASCII)


def frr_configs(topology: Topology, plan: Plan, link_network: IPv4Network) -> dict[str, str]:
    """Each switch's frr.conf."""
    addresses = link_addresses(topology, link_network)
    intents = compile_intents(topology, plan, {s.name: ABILITIES for s in topology.switches})
    return {
        name: "\n".join(_lines(intent, interface_names(topology, name), addresses)) + "\n"
        for name, intent in intents.items()
    }


def interface_names(topology: Topology, switch: str) -> Mapping[Port, str]:
    """The ports' labels, if Linux can name interfaces so, and else ``swp`` and their numbers."""
    labels = {port: port.partition(":")[2] for port in topology.ports[switch]}
    if all(map(_LINUX_NAME.fullmatch, labels.values())):
        return labels
    return {port: f"swp{topology.port_number[port]}" for port in labels}


def _lines(
    intent: Intent, names: Mapping[Port, str], addresses: Mapping[Port, str]
) -> Iterator[str]:
    switch, ports = intent.switch.node.name, intent.switch.ports
    if len(intent.pins) > MAX_POLICY_RULES:
        raise AidcError(
            f"{switch} needs {len(intent.pins):,} policy rules, and FRR holds {MAX_POLICY_RULES}:"
            f" set max_rules: {MAX_POLICY_RULES} in the topology"
        )
    hop = {
        port: name if ports[port].faces_nic else f"{addresses[ports[port].peer]} {name}"
        for port, name in names.items()
    }
    yield f"! {switch}, written by aidc. It needs zebra, staticd and pbrd."
    yield "ip forwarding"
    for port, name in names.items():
        yield from (f"interface {name}", f" ip address {addresses[port]}/31", "exit")
    for route in intent.routes:
        yield from (f"ip route {to} {hop[port]}" for to in route.prefixes for port in route.ports)
    if intent.pins:
        yield from _policy(intent.pins, hop, names)


def _policy(
    pins: Sequence[Pin], hop: Mapping[Port, str], names: Mapping[Port, str]
) -> Iterator[str]:
    for port in sorted({pin.port for pin in pins}):
        yield from (f"nexthop-group aidc-{names[port]}", f" nexthop {hop[port]}", "exit")
    # The first rule that matches wins.
    for sequence, pin in enumerate(sorted(pins, key=lambda pin: -pin.specificity), start=1):
        yield f"pbr-map aidc seq {sequence}"
        if pin.src is not None:
            yield f" match src-ip {pin.src}/32"
        yield f" match dst-ip {pin.dst}/32"
        yield from (f" set nexthop-group aidc-{names[pin.port]}", "exit")
    for name in names.values():
        yield from (f"interface {name}", " pbr-policy aidc", "exit")
