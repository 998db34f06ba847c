"""Real FRR in a network namespace per switch. Run it inside fresh network, mount and PID spaces.

It reads a request on stdin, and prints the ports by which each probe's packets left.
"""

import json
import subprocess
import sys
import time
from ipaddress import IPv4Network
from pathlib import Path

from aidc import schema
from aidc.topology import Topology, node_of
from aidc_controller.southbound.exports.addressing import link_addresses
from aidc_controller.southbound.exports.frr import interface_names

DAEMONS = Path("/usr/lib/frr")
PACKETS = 20
FRAME_BYTES = 1042
"""Far more than the ARP that goes with a probe."""

LISTEN = """
import socket, time
sink = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
sink.bind(("", 4791))
print(flush=True)
time.sleep(300)
"""
SEND = """
import socket, sys
src, dst, count = sys.argv[1:]
for index in range(int(count)):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        sender.bind((src, 50000 + index))
        sender.sendto(bytes(1000), (dst, 4791))
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=30, **options)
    assert done.returncode == 0, (command, done.stdout, done.stderr)
    return done.stdout


def wait_for(what, condition):
    deadline = time.monotonic() + 15
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)


class FrrNetwork:
    def __init__(self, topology):
        self.topology = topology
        self.space = {node.name: f"n{index}" for index, node in enumerate(topology.nodes)}
        self.interface = {nic: nic.partition(":")[2] for nic in topology.nics}
        for switch in topology.switches:
            self.interface |= interface_names(topology, switch.name)

    def inside(self, node, *command, **options):
        return run("ip", "netns", "exec", self.space[node], *command, **options)

    def ip(self, node, *lines):
        return run("ip", "-n", self.space[node], "-json", "-batch", "-", input="\n".join(lines))

    def cable(self):
        for folder in ("/run", "/etc/frr", "/var/tmp"):
            run("mount", "-t", "tmpfs", "none", folder)
        Path("/etc/frr/vtysh.conf").touch()
        for name, space in self.space.items():
            run("ip", "netns", "add", space)
            settings = ["net.ipv4.fib_multipath_hash_policy=1"]
            settings += [f"net.ipv4.conf.{scope}.rp_filter=0" for scope in ("all", "default")]
            self.inside(name, "sysctl", "-qe", "net.ipv6.conf.default.disable_ipv6=1", *settings)
        for link in self.topology.links:
            a, b = (
                f"name {self.interface[p]} netns {self.space[node_of(p)]}" for p in (link.a, link.b)
            )
            run(*f"ip link add {a} type veth peer {b}".split())
        for name, ports in self.topology.ports.items():
            self.ip(name, "link set lo up", *(f"link set {self.interface[p]} up" for p in ports))

    def listen(self):
        """A bound socket on each host, so that no ICMP error comes back to be counted."""
        for host in self.topology.hosts:
            command = ["ip", "netns", "exec", self.space[host.name], sys.executable, "-Sc", LISTEN]
            subprocess.Popen(command, stdout=subprocess.PIPE).stdout.readline()

    def address_hosts(self, gateways):
        """As docs/exports.md asks: each NIC sends by its own link, to the switch's address."""
        for table, nic in enumerate(self.topology.nics, start=1):
            address, name = self.topology.address[nic], self.interface[nic]
            gateway = gateways[self.topology.peer(nic)]
            self.ip(
                node_of(nic),
                f"address add {address}/32 dev {name}",
                f"route add default via {gateway} dev {name} onlink table {table}",
                f"rule add from {address} table {table}",
            )

    def start_frr(self, switch):
        space = self.space[switch]
        folder = Path("/run/frr", space)
        run("install", "-d", "-o", "frr", "-g", "frr", "/run/frr", str(folder), f"/etc/frr/{space}")
        Path("/etc/frr", space, "vtysh.conf").touch()
        for daemon in ("zebra", "staticd", "pbrd"):
            # No vty port: the daemons listen on Unix sockets alone.
            command = [DAEMONS / daemon, "-N", space, "-P", "0", "-f", "/dev/null"]
            quiet = subprocess.DEVNULL
            subprocess.Popen(["ip", "netns", "exec", space, *command], stdout=quiet, stderr=quiet)
            wait_for(f"{daemon} on {switch}", (folder / f"{daemon}.vty").exists)
        clients = ("vtysh", "-N", space, "-c", "show zebra client summary")
        wait_for(f"zebra on {switch}", lambda: {"static", "pbr"} <= {*run(*clients).split()})

    def load(self, switch, path):
        said = self.inside(switch, "vtysh", "-N", self.space[switch], "-f", path)
        assert "%" not in said, said

    def has_installed(self, switch, config):
        """Whether the kernel has every route, policy rule and next-hop table of the file."""
        lines = [line.split() for line in config.splitlines()]
        routes = json.loads(self.ip(switch, "route show table all"))
        hops = sum(
            len(r.get("nexthops", "1")) for r in routes if r.get("protocol") in ("static", "196")
        )
        tables = {route["table"] for route in routes if route.get("table", "").isdigit()}
        rules = [rule for rule in json.loads(self.ip(switch, "rule")) if "iif" in rule]
        count = lambda *start: sum(line[: len(start)] == [*start] for line in lines)  # noqa: E731
        return (
            hops == count("ip", "route")
            and len(tables) == count("nexthop-group")
            and len(rules) == count("pbr-map") * count("pbr-policy")
        )

    def sent(self):
        """Bytes by port."""
        found = {}
        for name, ports in self.topology.ports.items():
            shown = json.loads(run("ip", "-n", self.space[name], "-json", "-stats", "link"))
            sent = {link["ifname"]: link["stats64"]["tx"]["bytes"] for link in shown}
            found |= {port: sent[self.interface[port]] for port in ports}
        return found

    def probe(self, src, dst):
        """How many packets left by each port. Each has its own source port, for ECMP to hash."""
        addresses = (self.topology.address[nic] for nic in (src, dst))
        arguments = (*addresses, str(PACKETS))
        before, counts = self.sent(), {}
        self.inside(node_of(src), sys.executable, "-Sc", SEND, *arguments)

        def has_arrived():
            counts.update(
                {port: (now - before[port]) // FRAME_BYTES for port, now in self.sent().items()}
            )
            return counts[self.topology.peer(dst)] >= PACKETS

        wait_for(f"packets from {src} to {dst}", has_arrived)
        return {port: count for port, count in counts.items() if count}


def main():
    request = json.load(sys.stdin)
    topology = schema.read(Topology, request["topology"])
    fabric = FrrNetwork(topology)
    fabric.cable()
    fabric.listen()
    fabric.address_hosts(link_addresses(topology, IPv4Network(request["link_network"])))
    for switch, path in request["files"].items():
        fabric.start_frr(switch)
        fabric.load(switch, path)
    for switch, path in request["files"].items():
        config = Path(path).read_text()
        wait_for(f"the rules of {switch}", lambda s=switch, c=config: fabric.has_installed(s, c))
    json.dump([fabric.probe(*probe) for probe in request["probes"]], sys.stdout)


if __name__ == "__main__":
    main()
