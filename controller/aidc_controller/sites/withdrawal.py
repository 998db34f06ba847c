"""The pins that a site withdraws by itself, because it sees that their links have failed.

Only switches that run their own routing need this. There a pin overrides the route that would
lead around the failure. An OpenFlow pin has alternates, which the switch takes by itself.
"""

from collections.abc import Mapping, Set
from functools import cache
from ipaddress import IPv4Address, IPv4Network

from aidc.fields import Port
from aidc.topology import node_of
from aidc_controller.forwarding.intent import Intent, Pin


def surviving_pins(intents: Mapping[str, Intent], down: Set[Port]) -> dict[str, tuple[Pin, ...]]:
    """For each switch that must withdraw some of its pins, the others."""

    def is_cut(switch: str, port: Port) -> bool:
        return port in down or intents[switch].switch.ports[port].peer in down

    @cache
    def pinned_ports(switch: str) -> dict[str, Port]:
        return {pin.dst: pin.port for pin in intents[switch].pins if pin.src is None}

    @cache
    def lost_prefixes(switch: str) -> list[IPv4Network]:
        """Those of the neighbouring leaves to which all its links are down."""
        ports = intents[switch].switch.ports.items()
        cut = {node_of(each.peer) for port, each in ports if is_cut(switch, port)}
        cut -= {node_of(each.peer) for port, each in ports if not is_cut(switch, port)}
        return [IPv4Network(p) for n in cut & intents.keys() for p in intents[n].switch.prefixes]

    def leads_to_failure(switch: str, port: Port | None, dst: str) -> bool:
        passed = set()
        while port and switch not in passed:
            if is_cut(switch, port):
                return True
            passed.add(switch)
            if (switch := node_of(intents[switch].switch.ports[port].peer)) not in intents:
                return False
            port = pinned_ports(switch).get(dst)
        return any(IPv4Address(dst) in prefix for prefix in lost_prefixes(switch))

    found = {}
    for name, intent in intents.items() if down else ():
        if not intent.switch.node.abilities.failover:
            kept = tuple(p for p in intent.pins if not leads_to_failure(name, p.port, p.dst))
            if len(kept) < len(intent.pins):
                found[name] = kept
    return found
