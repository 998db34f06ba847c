"""Real FRR in a network namespace per switch. Run it inside fresh network, mount and PID spaces.

It reads a request on stdin, and takes its steps in turn: each may load files, cut a link and send
probes. It prints, for each step, the ports by which each probe's packets left. A topology that has
addresses gets them first, with an ordinary eBGP underlay.
"""

import json
import subprocess
import sys
import time
from functools import partial
from ipaddress import IPv4Network
from pathlib import Path

from aidc import schema
from aidc.topology import Topology, node_of
from aidc_controller.southbound.exports.static import DEFAULT_LINK_NETWORK, link_addresses
from aidc_controller.southbound.interface_names import interface_names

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
    deadline = time.monotonic() + 40
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)


class FrrNetwork:
    def __init__(self, topology):
        self.topology, self.runs_bgp = topology, topology.has_own_addresses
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
            settings.append(f"net.ipv6.conf.default.disable_ipv6={int(not self.runs_bgp)}")
            self.inside(name, "sysctl", "-qe", "net.ipv6.conf.default.accept_dad=0", *settings)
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
        for daemon in ("zebra", "staticd", "pbrd", *["bgpd"] * self.runs_bgp):
            # No vty port: the daemons listen on Unix sockets alone.
            command = [DAEMONS / daemon, "-N", space, "-P", "0", "-f", "/dev/null"]
            quiet = subprocess.DEVNULL
            subprocess.Popen(["ip", "netns", "exec", space, *command], stdout=quiet, stderr=quiet)
            wait_for(f"{daemon} on {switch}", (folder / f"{daemon}.vty").exists)
        clients = ("vtysh", "-N", space, "-c", "show zebra client summary")
        wait_for(f"zebra on {switch}", lambda: {"static", "pbr"} <= {*run(*clients).split()})

    def load(self, switch, config):
        Path("/run/next.conf").write_text(config)
        said = self.inside(switch, "vtysh", "-N", self.space[switch], "-f", "/run/next.conf")
        assert "%" not in said, said

    def underlay(self, switch):
        """What the operator has configured before aidc comes."""
        topology, node = self.topology, self.topology.node[switch]
        lines = ["ip forwarding", "interface lo", f"ip address {node.loopback}/32", "exit"]
        bgp = [f"router bgp {node.asn}", f"bgp router-id {node.loopback}"]
        bgp += ["no bgp ebgp-requires-policy", "bgp bestpath as-path multipath-relax"]
        networks = [f"network {node.loopback}/32"]
        for port in topology.ports[switch]:
            name, peer = self.interface[port], topology.peer(port)
            if address := topology.link[port].address_at(port):
                lines += [f"interface {name}", f"ip address {address}", "exit"]
            if peer in topology.nic_index:
                networks.append(f"network {IPv4Network(address, strict=False)}")
            else:
                who = topology.given_address.get(peer, name)
                bgp.append(f"neighbor {who} {'' if address else 'interface '}remote-as external")
                bgp.append(f"neighbor {who} timers connect 1")
        return "\n".join([*lines, *bgp, "address-family ipv4 unicast", *networks, ""])

    def has_converged(self, switch, routes):
        """Whether BGP has given the kernel these next hops: interfaces, by prefix."""
        found = json.loads(self.ip(switch, "route show proto bgp"))
        hops = {r["dst"]: sorted(hop["dev"] for hop in r.get("nexthops", [r])) for r in found}
        return all(hops.get(prefix) == sorted(names) for prefix, names in routes.items())

    def has_installed(self, switch, config):
        """Whether the kernel has just the file's static routes, rules and next-hop tables."""
        lines = [line.split() for line in config.splitlines()]
        routes = json.loads(self.ip(switch, "route show table all"))
        hops = sum(
            len(r.get("nexthops", "1")) for r in routes if r.get("protocol") in ("static", "196")
        )
        rules = [rule for rule in json.loads(self.ip(switch, "rule")) if "iif" in rule]
        count = lambda *start: sum(line[: len(start)] == [*start] for line in lines)  # noqa: E731
        return (
            hops == count("ip", "route")
            and len(self.policy_routes(switch)) == count("nexthop-group")
            and len(rules) == count("pbr-map") * count("pbr-policy")
        )

    def policy_routes(self, switch):
        routes = json.loads(self.ip(switch, "route show table all"))
        return [route for route in routes if route.get("table", "").isdigit()]

    def cut(self, port):
        """Take the far end down, and wait until no route of the port's switch leaves by it."""
        switch, peer = node_of(port), self.topology.peer(port)
        self.ip(node_of(peer), f"link set {self.interface[peer]} down")

        def is_unused():
            routes = json.loads(self.ip(switch, "route show table all"))
            learnt = (r for r in routes if r.get("protocol") not in ("kernel", "ra"))
            hops = (hop.get("dev") for r in learnt for hop in r.get("nexthops", [r]))
            return self.interface[port] not in hops

        wait_for(f"{switch} to leave {port}", is_unused)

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
    gateways = topology.given_address or link_addresses(topology, DEFAULT_LINK_NETWORK)
    fabric.address_hosts(gateways)
    for switch in topology.switches:
        fabric.start_frr(switch.name)
        if fabric.runs_bgp:
            fabric.load(switch.name, fabric.underlay(switch.name))
    json.dump([take_step(fabric, step) for step in request["steps"]], sys.stdout)


def take_step(fabric, step):
    if "cut" in step:
        fabric.cut(step["cut"])
    for switch, routes in step.get("routes", {}).items():
        wait_for(f"BGP on {switch}", partial(fabric.has_converged, switch, routes))
    for switch, config in step.get("load", {}).items():
        fabric.load(switch, config)
    for switch, config in step.get("load", {}).items():
        wait_for(f"the rules of {switch}", partial(fabric.has_installed, switch, config))
    return [fabric.probe(*probe) for probe in step.get("probes", ())]


if __name__ == "__main__":
    main()
