"""What the switches themselves hold and have counted, asked directly and not of the controller."""

import re
import time
from collections import Counter

from aidc.fields import Port
from aidc.topology import node_of
from aidc_controller.southbound.openflow.cookies import COOKIE, COUNTING_COOKIE
from aidc_lab.lab import Lab

NicPair = tuple[Port, Port]

COUNTER_LAG = 0.5
"""Seconds after which a rule's counters include a packet, with room to spare."""

_COOKIE = f"cookie={COOKIE >> 48:#x}"
_PORT = re.compile(r"port +(\d+):.*?tx pkts=\d+, bytes=(\d+)", re.DOTALL)
_PAIR_RULE = re.compile(r"n_packets=(\d+).*nw_src=([\d.]+),nw_dst=([\d.]+)[, ]")


def forwarding_rules(lab: Lab, switch: str, *options: str) -> list[str]:
    """All but those that colour and count, which change with every interval."""
    rules = lab.ofctl(switch, "dump-flows", *options).splitlines()
    return [rule for rule in rules if f"cookie={COUNTING_COOKIE:#x}" not in rule]


def contents(lab: Lab) -> dict[str, list[str]]:
    """Each switch's forwarding rules and groups as text, sorted and without counters."""
    return {
        switch.name: sorted(
            forwarding_rules(lab, switch.name, "--no-stats")
            + lab.ofctl(switch.name, "dump-groups").splitlines()[1:]
        )
        for switch in lab.topology.switches
    }


class Before:
    """The groups and forwarding rules now. Counting rules change with the traffic, by design."""

    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self.contents = self._forwarding()
        self._time = time.monotonic()

    def changed_rules(self) -> int:
        """The rules and groups that differ by now, and the rules that were written again."""
        changed = 0
        for switch, lines in self._forwarding().items():
            elapsed = time.monotonic() - self._time
            rules = self._lab.ofctl(switch, "dump-flows")
            ages = re.findall(rf"{_COOKIE}\w+, duration=([\d.]+)s", rules)
            changed += len({*lines} ^ {*self.contents[switch]})
            changed += sum(float(age) < elapsed for age in ages)
        return changed

    def _forwarding(self) -> dict[str, list[str]]:
        return {
            switch: [line for line in lines if "cookie=" not in line or _COOKIE in line]
            for switch, lines in contents(self._lab).items()
        }


def sent_bytes(lab: Lab) -> Counter[Port]:
    """What has left by each switch port."""
    port_at = {(node_of(port), number): port for port, number in lab.topology.port_number.items()}
    return Counter(
        {
            port_at[switch.name, int(number)]: int(count)
            for switch in lab.topology.switches
            for number, count in _PORT.findall(lab.ofctl(switch.name, "dump-ports"))
        }
    )


def pair_packets(lab: Lab) -> dict[NicPair, dict[str, int]]:
    """For each NIC pair that has rules of its own, the packets that they matched, by switch."""
    nic_at = {address: nic for nic, address in lab.topology.address.items()}
    found: dict[NicPair, dict[str, int]] = {}
    for switch in lab.topology.switches:
        for packets, src, dst in _PAIR_RULE.findall("\n".join(forwarding_rules(lab, switch.name))):
            counts = found.setdefault((nic_at[src], nic_at[dst]), {})
            counts[switch.name] = max(counts.get(switch.name, 0), int(packets))
    return found
