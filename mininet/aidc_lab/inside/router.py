"""A Mininet switch that is a Linux router, with an FRR of its own."""

import json
import os
import shlex
import subprocess
import zlib
from pathlib import Path

from aidc.fields import Port
from aidc_lab.directory import LabError
from aidc_lab.doctor import FRR_DAEMONS
from aidc_lab.inside.nodes import Namespace
from aidc_lab.layout import Layout
from aidc_lab.routed import CONTROLLER_ADDRESS, MANAGEMENT_INTERFACE, is_numbered, router_config

_HASH_ON_CHOSEN_FIELDS, _FIVE_TUPLE = 3, 0x37
_PROMPT_NICENESS = -10


class Router(Namespace):
    def __init__(self, name: str, layout: Layout, home: Path, **params: object) -> None:
        super().__init__(name, **params)
        self._layout, self._home = layout, home
        home.mkdir()

    def launch(self) -> None:
        """Start and configure the daemons, while the links are still down."""
        self._set_up_forwarding()
        self._join_management_network()
        self._give_private_directories()
        # No daemon opens a TCP port for its console. Each leaves crash logs in /var/tmp.
        options = "--daemon -P 0 -F datacenter -u root -g root -f /dev/null"
        script = ["mount -t tmpfs none /var/tmp"]
        script += (
            f"{daemon} {options} --log file:/etc/frr/{daemon.name}.log >/dev/null"
            for daemon in FRR_DAEMONS
        )
        # A busy machine must not pass for a failed link. Only root can raise a priority.
        nice = ("nice", "-n", str(_PROMPT_NICENESS))
        self._start(*nice, "unshare", "--mount", "sh", "-ec", "\n".join(script))
        self.configure(router_config(self._layout.topology, self.name))

    def configure(self, lines: str) -> None:
        self.run("vtysh", "-f", "/dev/stdin", feed=lines)

    def routes(self) -> dict[str, list[Port]]:
        """The kernel's routes, each with the ports that it sends by."""
        layout = self._layout
        port_at = {layout.interface(port): port for port in layout.topology.ports[self.name]}
        return {
            route["dst"] + ("" if "/" in route["dst"] else "/32"): sorted(
                port_at[hop["dev"]]
                for hop in route.get("nexthops", [route])
                if hop.get("dev") in port_at
            )
            for route in json.loads(self.run("ip", "-json", "route"))
        }

    def dpctl(self, *_: str) -> str:
        """For Mininet's prompt."""
        raise LabError(f"FRR has no flow tables: try `{self.name} ip route`")

    def _start(self, *command: str) -> None:
        """As `run`, for daemons, which would keep a pipe open."""
        output = self._home / "start.log"
        with output.open("w") as log:
            line = [*self.entrance, *command]
            done = subprocess.run(line, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        if done.returncode:
            raise LabError(f"FRR did not start in {self.name}: {output.read_text().strip()}")

    def _set_up_forwarding(self) -> None:
        layout, topology = self._layout, self._layout.topology
        sysctls = {
            "ipv4/ip_forward": 1,
            "ipv4/conf/all/ignore_routes_with_linkdown": 1,
            "ipv4/fib_multipath_hash_policy": _HASH_ON_CHOSEN_FIELDS,
            "ipv4/fib_multipath_hash_fields": _FIVE_TUPLE,
            # With one seed for all, each tier would make the same choices as the tier below.
            "ipv4/fib_multipath_hash_seed": zlib.crc32(self.name.encode()) >> 1 or 1,
            "ipv6/conf/all/forwarding": 1,
            # As on a switch, a probe's answer names the link that the probe came by.
            "ipv4/icmp_errors_use_inbound_ifaddr": 1,
        }
        commands = ["link set lo up"]
        for port in topology.ports[self.name]:
            device, peer = layout.interface(port), topology.peer(port)
            if layout.is_nic(peer):
                address = topology.address[peer]
                commands.append(f"neighbour add {address} lladdr {layout.mac(peer)} dev {device}")
            elif not is_numbered(topology, port):
                sysctls[f"ipv6/conf/{device}/accept_dad"] = 0
                sysctls[f"ipv6/conf/{device}/disable_ipv6"] = 0
            # The delay line would forward the checksums unfinished, and segments too large.
            self.run("ethtool", "--offload", device, "tx", "off", "gso", "off")
        self.set_sysctls(sysctls)
        self.batch("ip", commands)

    def _join_management_network(self) -> None:
        """A cable of its own to the controller, which runs in the keeper's network namespace."""
        address, far = self._layout.topology.node[self.name].management, f"mgmt{self.pid}"
        near = MANAGEMENT_INTERFACE
        self.batch(
            "ip",
            [
                f"link add name {near} type veth peer name {far} netns {os.getpid()}",
                f"address add {address} peer {CONTROLLER_ADDRESS} dev {near}",
                f"link set {near} up",
            ],
        )
        commands = f"address add {CONTROLLER_ADDRESS} peer {address} dev {far}\nlink set {far} up\n"
        subprocess.run(["ip", "-batch", "-"], input=commands, text=True, check=True)

    def _give_private_directories(self) -> None:
        """The node has its own mounts, so a plain `vtysh` finds this router's daemons.

        They run as root, the only user that a lab without real root has. FRR wants that user to
        be in the group of its console.
        """
        (self._home / "vtysh.conf").write_text("service integrated-vtysh-config\n")
        (self._home / "group").write_text("root:x:0:\nfrrvty:x:0:root\nfrr:x:0:root\n")
        script = (
            f"mount --bind {shlex.quote(str(self._home))} /etc/frr",
            "mount --bind /etc/frr/group /etc/group",
            "mount -t tmpfs none /run",
            "mkdir /run/frr",
        )
        self.run("sh", "-ec", "\n".join(script))
