"""SONiC config_db.json fragments: an ingress ACL that redirects what the plan pins.

Written from SONiC's schema documents, and untested on hardware.
"""

import json
from collections.abc import Mapping
from ipaddress import IPv4Network
from socket import IPPROTO_UDP

from aidc.abilities import Abilities
from aidc.fields import Port
from aidc.plan import Plan
from aidc.topology import Topology
from aidc_controller.forwarding.compilation import compile_intents
from aidc_controller.forwarding.intent import Intent
from aidc_controller.southbound.exports.addressing import link_addresses
from aidc_flowctl.audit.settings import sonic_ports

ABILITIES = Abilities(routes=False, fences=False, failover=False)
UNTESTED = "written from SONiC's documented schema, and untested on hardware"

_TABLE, _TYPE = "AIDC", "AIDC_REDIRECT"
_PRIORITY = 900
"""Plus the pin's specificity. The schema allows three digits."""
# The built-in type L3 would match as well, but a table of its own states what it needs.
_TABLE_TYPE = {
    "MATCHES": ["SRC_IP", "DST_IP", "IP_PROTOCOL", "L4_SRC_PORT"],
    "ACTIONS": ["REDIRECT_ACTION", "COUNTER"],
    "BIND_POINTS": ["PORT"],
}


def sonic_configs(topology: Topology, plan: Plan, link_network: IPv4Network) -> dict[str, str]:
    """Each switch's fragment. One without pins gets an empty table."""
    addresses = link_addresses(topology, link_network)
    intents = compile_intents(topology, plan, {s.name: ABILITIES for s in topology.switches})
    return {
        name: _fragment(intent, sonic_ports(topology, name), addresses)
        for name, intent in intents.items()
    }


def _fragment(intent: Intent, names: Mapping[Port, str], addresses: Mapping[Port, str]) -> str:
    rules = {}
    for pin in intent.pins:
        rule = {"PRIORITY": str(_PRIORITY + pin.specificity)}
        if pin.src is not None:
            rule["SRC_IP"] = f"{pin.src}/32"
        rule["DST_IP"] = f"{pin.dst}/32"
        if pin.source_port is not None:
            rule |= {"IP_PROTOCOL": str(IPPROTO_UDP), "L4_SRC_PORT": str(pin.source_port)}
        # A rule is named after what it matches, so that a new plan changes only what differs.
        parts = (rule.get(key, "").partition("/")[0] for key in ("SRC_IP", "DST_IP", "L4_SRC_PORT"))
        # Redirecting to the bare port would leave the MAC addresses and the TTL as they were.
        rule["REDIRECT_ACTION"] = (
            f"{addresses[intent.switch.ports[pin.port].peer]}@{names[pin.port]}"
        )
        rules[f"{_TABLE}|{'_'.join(filter(None, parts))}"] = rule
    table = {
        "policy_desc": f"aidc's planned paths: {UNTESTED}",
        "type": _TYPE,
        "stage": "INGRESS",
        "ports": list(names.values()),
    }
    interfaces = (
        key for port, name in names.items() for key in (name, f"{name}|{addresses[port]}/31")
    )
    tables = {
        "ACL_TABLE_TYPE": {_TYPE: _TABLE_TYPE},
        "ACL_TABLE": {_TABLE: table},
        "ACL_RULE": rules,
        "INTERFACE": {key: dict[str, str]() for key in interfaces},
    }
    return json.dumps(tables, indent=2, sort_keys=True) + "\n"
