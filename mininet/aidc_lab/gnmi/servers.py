"""The routers' gNMI servers, seen from outside: starting them, and making them misbehave."""

import json
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from aidc_lab.lab import Lab

DEFAULT_PORT = 9339


class GnmiServers:
    """`Lab.gnmi`. Each listens without TLS at its router's management address, inside the lab."""

    def __init__(self, lab: "Lab") -> None:
        self._lab = lab

    def start(self, *switches: str) -> None:
        """Start the servers of these routers, or of all."""
        layout, topology = self._lab.layout, self._lab.topology
        for name in switches or [switch.name for switch in topology.switches]:
            trunks = [p for p in topology.ports[name] if not layout.is_nic(topology.peer(p))]
            command = [sys.executable, "-P", "-m", "aidc_lab.gnmi", name, self.address(name)]
            command += [str(self._faults_file(name)), *map(layout.interface, trunks)]
            self._lab.start_daemon(self._daemon(name), command, node=name)

    def stop(self, switch: str) -> None:
        self._lab.stop_daemon(self._daemon(switch))

    def address(self, switch: str) -> str:
        self._lab.layout.require_node(switch)
        node = self._lab.topology.node[switch]
        return f"{node.management}:{node.gnmi_port or DEFAULT_PORT}"

    def skew(self, switch: str, seconds: float) -> None:
        """Wait for a random time of up to so long before each reading, and again after it."""
        self._set_fault(switch, skew_seconds=seconds)

    def clear_counters(self, switch: str) -> None:
        """Have the server count from zero again, without saying so."""
        self._set_fault(switch, cleared_at=time.time())

    def _set_fault(self, switch: str, **faults: float) -> None:
        file = self._faults_file(switch)
        earlier = json.loads(file.read_text()) if file.exists() else {}
        (new := file.with_suffix(".new")).write_text(json.dumps(earlier | faults))
        new.replace(file)

    def _faults_file(self, switch: str) -> Path:
        return self._lab.directory.switch(self._lab.topology, switch) / "gnmi-faults.json"

    def _daemon(self, switch: str) -> str:
        return f"gnmi-{self._lab.directory.switch(self._lab.topology, switch).name}"
