"""A Linux router's links, queues and routes, as OpenConfig's trees. It runs in the router."""

import fcntl
import json
import random
import socket
import struct
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path

from aidc_flowctl.agent import queues
from aidc_lab.gnmi.service import Entry, Tree

MODELS = (
    "openconfig-interfaces",
    "openconfig-qos",
    "openconfig-lldp",
    "openconfig-network-instance",
    "openconfig-aft",
)

_COLUMNS = {
    "in-octets": 0,
    "in-pkts": 1,
    "in-errors": 2,
    "in-discards": 3,
    "out-octets": 8,
    "out-pkts": 9,
    "out-errors": 10,
    "out-discards": 11,
}
"""Of /proc/net/dev. A veth does not count unicast apart from the rest."""
_QUEUE_DROPS = "dropped-pkts"
_GET_FLAGS, _RUNNING = 0x8913, 0x40
"""SIOCGIFFLAGS and IFF_RUNNING."""
_IFREQ = struct.Struct("16sH22x")

_Counters = dict[str, dict[str, int]]


class Kernel:
    def __init__(self, faults_file: Path) -> None:
        """The file may ask for late answers and cleared counters: see `GnmiServers`."""
        self._faults_file, self._netlink = faults_file, queues.open_netlink()
        self._reading = threading.Lock()
        self._cleared_at = 0.0
        self._zero: _Counters = {}

    def interfaces(self) -> Tree:
        return {
            Entry("interface", "name", name): {
                "state": {
                    "oper-status": "UP" if self._is_running(name) else "DOWN",
                    "counters": {leaf: counts[leaf] for leaf in _COLUMNS},
                }
            }
            for name, counts in self._counters().items()
        }

    def qos(self) -> Tree:
        """Each port has one queue that can fill."""
        return {
            "interfaces": {
                Entry("interface", "interface-id", name): {
                    "output": {
                        "queues": {
                            Entry("queue", "name", "0"): {
                                "state": {_QUEUE_DROPS: counts[_QUEUE_DROPS]}
                            }
                        }
                    }
                }
                for name, counts in self._counters().items()
            }
        }

    def _is_running(self, interface: str) -> bool:
        answer = fcntl.ioctl(self._netlink, _GET_FLAGS, _IFREQ.pack(interface.encode(), 0))
        return bool(_IFREQ.unpack(answer)[1] & _RUNNING)

    def _counters(self) -> _Counters:
        faults = {}
        with suppress(FileNotFoundError):
            faults = json.loads(self._faults_file.read_text())
        time.sleep(random.uniform(0, faults.get("skew_seconds", 0)))
        with self._reading:
            now = self._read_counters()
            if faults.get("cleared_at", 0) != self._cleared_at:
                self._cleared_at, self._zero = faults["cleared_at"], now
            zero = self._zero
        time.sleep(random.uniform(0, faults.get("skew_seconds", 0)))
        return {
            name: {leaf: count - zero.get(name, {}).get(leaf, 0) for leaf, count in counts.items()}
            for name, counts in now.items()
        }

    def _read_counters(self) -> _Counters:
        found = {}
        for line in Path("/proc/self/net/dev").read_text().splitlines()[2:]:
            name, _, numbers = line.strip().partition(":")
            row = numbers.split()
            counts = found[name] = {leaf: int(row[column]) for leaf, column in _COLUMNS.items()}
            counts[_QUEUE_DROPS] = queues.drops(self._netlink, socket.if_nametoindex(name))
            counts["out-discards"] += counts[_QUEUE_DROPS]
        return found


def network_instances() -> Tree:
    state = {"name": "default", "type": "openconfig-network-instance-types:DEFAULT_INSTANCE"}
    return {Entry("network-instance", "name", "default"): {"state": state, "afts": _forwarding}}


def _forwarding() -> Tree:
    """The main table's IPv4 routes. A next hop's index is that of its interface."""
    groups: dict[frozenset[str], int] = {}
    routes: dict[str | Entry, Tree] = {}
    listed = subprocess.run(["ip", "-json", "route"], capture_output=True, check=True)
    for route in json.loads(listed.stdout):
        prefix = route["dst"].replace("default", "0.0.0.0/0")
        prefix += "" if "/" in prefix else "/32"
        hops = route.get("nexthops", [route])
        live = frozenset(h["dev"] for h in hops if "dev" in h and "dead" not in h.get("flags", ()))
        state = {"prefix": prefix, "next-hop-group": groups.setdefault(live, len(groups) + 1)}
        routes.setdefault(Entry("ipv4-entry", "prefix", prefix), {"state": state})
    index = {name: socket.if_nametoindex(name) for group in groups for name in group}
    hop = {name: Entry("next-hop", "index", str(number)) for name, number in index.items()}
    return {
        "ipv4-unicast": routes,
        "next-hop-groups": {
            Entry("next-hop-group", "id", str(number)): {
                "state": {"id": number},
                "next-hops": {hop[name]: {"state": {"index": index[name]}} for name in group},
            }
            for group, number in groups.items()
        },
        "next-hops": {hop[name]: {"interface-ref": {"state": {"interface": name}}} for name in hop},
    }
