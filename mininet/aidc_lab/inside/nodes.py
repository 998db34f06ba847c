"""Mininet nodes that take argument lists, so that no name ever meets a shell."""

import os
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path

from mininet.node import Node

from aidc_lab.directory import LabError
from aidc_lab.inside import linux
from aidc_lab.inside.names import is_host_name
from aidc_lab.layout import Layout


class Namespace(Node):  # type: ignore[misc]
    """A node with a network namespace of its own, in which nothing speaks unasked."""

    def __init__(self, name: str, **params: object) -> None:
        super().__init__(name, **{**params, "inNamespace": True})
        self.variables: dict[str, str] = {}
        self._own_name: list[str] = []
        self.set_sysctls(
            {
                "ipv6/conf/default/disable_ipv6": 1,
                "ipv4/ip_forward": 0,
                "ipv4/conf/all/rp_filter": 0,
                "ipv4/conf/default/rp_filter": 0,
            }
        )

    @property
    def entrance(self) -> list[str]:
        """What goes before a command to run it in this node."""
        variables = (f"{name}={value}" for name, value in self.variables.items())
        return ["mnexec", "-a", str(self.pid), *self._own_name, "env", *variables]

    def run(self, *command: str, feed: str = "") -> str:
        line = [*self.entrance, *command]
        done = subprocess.run(line, input=feed, capture_output=True, text=True, timeout=60)
        if done.returncode:
            said = (done.stderr or done.stdout).strip()
            raise LabError(f"{command[0]} failed in {self.name}: {said}")
        return done.stdout

    def batch(self, tool: str, commands: Iterable[str]) -> None:
        """Run many `ip` or `tc` commands in one process."""
        self.run(tool, "-batch", "-", feed="".join(f"{command}\n" for command in commands))

    def keep_order(self, devices: Iterable[str]) -> bool:
        """Have one CPU take all that these devices receive. Returns whether that is allowed.

        A veth queues a frame at whichever CPU sent it, where a later one can overtake it.
        """
        cpu = min(os.sched_getaffinity(0))
        mask = f"{1 << cpu % 32:x}" + ",00000000" * (cpu // 32)
        try:
            for device in devices:
                queue = Path(f"/proc/{self.pid}/root/sys/class/net", device, "queues/rx-0")
                (queue / "rps_cpus").write_text(mask)
        except OSError:
            return False
        return True

    def set_sysctls(self, values: Mapping[str, int]) -> None:
        """Only settings under ``net``, of which each network namespace has its own."""
        with linux.network_of(self.pid):
            for name, value in values.items():
                if (path := Path("/proc/sys/net", name)).exists():
                    path.write_text(str(value))


class Host(Namespace):
    def take_name(self, file: Path) -> None:
        """Make the node's name its host name. The file holds the namespace that this needs."""
        if is_host_name(self.name):
            file.touch()
            self.run("unshare", f"--uts={file}", "hostname", self.name)
            self._own_name = ["nsenter", f"--uts={file}"]

    def configure(self, layout: Layout) -> None:
        """Give each NIC its address, and make a packet leave by the NIC whose address it bears."""
        address = layout.topology.address
        nics = layout.topology.ports[self.name]
        commands = ["link set lo up"]
        for rail, nic in enumerate(nics):
            device, own, table = layout.interface(nic), address[nic], 1000 + rail
            commands += [
                f"address add {own}/32 dev {device}",
                f"route add default dev {device} src {own} metric {table}",
                f"route add default dev {device} table {table}",
                f"rule add from {own} table {table}",
            ]
            # The fabric routes IPv4 and carries no ARP.
            commands += (
                f"neighbour add {address[other]} dev {device}"
                f" lladdr {layout.destination_mac(nic, other)}"
                for other in address
                if other not in nics
            )
            self.set_sysctls({f"ipv4/conf/{device}/ignore_routes_with_linkdown": 1})
            # Open vSwitch in user space would forward the checksums unfinished.
            self.run("ethtool", "--offload", device, "tx", "off", "gso", "off")
            self.intf(device).ip = own
        self.batch("ip", commands)
