"""The processes of three sites in a lab: an etcd member and two site processes in each.

The two replicas of the planner are in the first site and the last.
"""

import json
import shutil
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from aidc.client import Client
from aidc_lab.directory import LabError
from aidc_lab.experiments.sites.network import ControlNetwork
from aidc_lab.lab import Lab
from aidc_lab.waiting import wait_until

_AIDC = (sys.executable, "-P", "-m", "aidc_cli")
_FIRST_PORT = 50051
_REPLICAS = (0, 1)


def require_etcd() -> None:
    if not shutil.which("etcd"):
        raise LabError("this experiment needs etcd: install the package etcd-server")


class Deployment:
    def __init__(self, lab: Lab) -> None:
        self._lab, self.sites = lab, lab.topology.sites
        self.network = network = ControlNetwork(lab, self.sites)
        self._commands: dict[str, list[str]] = {}
        self._daemon_at: dict[str, str] = {}
        """By the address that it listens on."""
        for site in self.sites:
            self._commands[f"etcd-{site}"] = network.inside(site, self._etcd(site))
            for number in _REPLICAS:
                address = f"{network.address[site]}:{_FIRST_PORT + number}"
                switches = f"unix:{self._socket(site, number)}"
                self._add(f"{site}{number}", site, address, "--site", site, "--openflow", switches)
        self._planners = [f"unix:{self._path(f'p{number}.sock')}" for number in _REPLICAS]
        for number, site in enumerate((self.sites[0], self.sites[-1])):
            self._add(f"planner{number}", site, self._planners[number], "--sites")
        self.client = Client(",".join(self._planners))

    def prepare(self) -> None:
        """Start all but the planner. Without an Intent, the site processes do nothing."""
        self.start(*(name for name in self._commands if not name.startswith("planner")))
        for address, name in self._daemon_at.items():
            if address not in self._planners:
                self.await_log(name, "serving on")

    def move_to_sites(self) -> None:
        lab, first = self._lab, self.sites[0]
        self._path("backup").write_bytes(lab.client.backup().archive)
        lab.stop_controller(signal.SIGTERM)
        self._restore("--store", self._store(first))
        self.start("planner0", "planner1")
        for switch in lab.topology.switches:
            self._connect(switch.name, [self._socket(str(switch.site), n) for n in _REPLICAS])
        for name in ("planner0", "planner1"):
            self.await_log(name, "serving on")
        self.client.wait_installed()
        for switch in lab.topology.switches:
            self._shorten_backoff(switch.name)

    def move_back(self) -> None:
        lab = self._lab
        self._path("backup").write_bytes(self.client.backup().archive)
        for name in self._daemon_at.values():
            lab.signal_daemon(name, signal.SIGTERM)
        wait_until(lambda: not any(map(lab.is_running, self._daemon_at.values())), "none stops")
        self._restore("--state", str(lab.directory.state), "--replace")
        lab.start_controller()
        for switch in lab.topology.switches:
            self._connect(switch.name, [lab.directory.openflow])
        lab.client.wait_installed()

    def start(self, *daemons: str) -> None:
        for name in daemons:
            self._lab.directory.log(name).unlink(missing_ok=True)
            self._lab.start_daemon(name, self._commands[name])

    def log(self, daemon: str) -> str:
        return self._lab.directory.log(daemon).read_text(errors="replace")

    def await_log(self, daemon: str, words: str, after: int = 0) -> None:
        wait_until(lambda: words in self.log(daemon)[after:], f"{daemon} has not said {words!r}")

    def planner(self) -> str:
        """The daemon that leads."""
        return self._daemon_at[self.client.leader()]

    def owner(self, site: str) -> str | None:
        """The daemon that the planner takes to own a site."""
        found = (each.address for each in self.client.get_status().sites if each.name == site)
        return self._daemon_at.get(next(found, ""))

    def etcd_state(self, site: str) -> Any:
        module = "aidc_lab.experiments.sites.etcd_state"
        command = [sys.executable, "-P", "-m", module, self._store(site)]
        return json.loads(self.network.run(site, command))

    def _add(self, name: str, site: str, address: str, *flags: str) -> None:
        serve = [*_AIDC, "serve", "--insecure", "--store", self._store(site), "--listen", address]
        serve += ["--state", str(self._path(f"state-{name}")), *flags]
        self._commands[name], self._daemon_at[address] = self.network.inside(site, serve), name

    def _etcd(self, site: str) -> list[str]:
        address = self.network.address
        client, peer = f"http://{address[site]}:2379", f"http://{address[site]}:2380"
        return [
            *("etcd", "--name", site, "--data-dir", str(self._path(f"etcd-{site}")), "--pre-vote"),
            *("--listen-client-urls", client, "--advertise-client-urls", client),
            *("--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer),
            *("--initial-cluster", ",".join(f"{s}=http://{address[s]}:2380" for s in self.sites)),
        ]

    def _store(self, site: str) -> str:
        """Each site asks its own member first."""
        nearest = sorted(self.sites, key=lambda other: other != site)
        return f"etcd://{','.join(f'{self.network.address[each]}:2379' for each in nearest)}"

    def _restore(self, *flags: str) -> None:
        self.network.run(self.sites[0], [*_AIDC, "restore", str(self._path("backup")), *flags])

    def _connect(self, switch: str, sockets: Sequence[Path]) -> None:
        """All in one step, as a bridge that loses its last controller drops its rules."""
        lab, words = self._lab, []
        for number, socket in enumerate(sockets):
            # Open vSwitch connects only to Unix sockets that lie in its own run directory.
            (link := lab.directory.switch(lab.topology, switch) / socket.name).symlink_to(socket)
            words += ["--", f"--id=@{number}", "create", "controller", f'target="unix:{link}"']
            words.append("connection_mode=out-of-band")
        rows = ",".join(f"@{number}" for number in range(len(sockets)))
        words += ["--", "set", "bridge", lab.layout.bridge(switch), f"controller={rows}"]
        lab.run(switch, ["ovs-vsctl", *words])

    def _shorten_backoff(self, switch: str) -> None:
        """Open vSwitch 3.1.0 takes this setting only while the controller is connected."""
        listing = ["ovs-vsctl", "--bare", "--columns=_uuid", "list", "controller"]
        for row in self._lab.run(switch, listing).split():
            self._lab.run(switch, ["ovs-vsctl", "set", "controller", row, "max_backoff=1000"])

    def _socket(self, site: str, number: int) -> Path:
        return self._path(f"{site}{number}.sock")

    def _path(self, name: str) -> Path:
        return self._lab.directory.path / name
