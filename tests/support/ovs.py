"""A private Open vSwitch on its dummy datapath: the real OpenFlow stack, with no root or kernel."""

import os
import re
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager

from aidc.topology import node_of
from aidc_controller.southbound.openflow.cookies import COUNTING_COOKIE

PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"


def is_installed():
    return shutil.which("ovs-vswitchd", path=PATH) is not None


@contextmanager
def dummy_ovs(directory):
    ovs = Ovs(directory)
    with ExitStack() as stack:

        def start(*command):
            process = subprocess.Popen([*command, "--pidfile", "-vconsole:off"], env=ovs.env)
            stack.callback(process.wait)
            stack.callback(process.kill)

        ovs.run("ovsdb-tool", "create")
        start("ovsdb-server", f"--remote=punix:{directory}/db.sock")
        _wait_for_socket(directory / "db.sock")
        ovs.run("ovs-vsctl", "--no-wait", "init")
        start("ovs-vswitchd", "--enable-dummy=override", "--disable-system")
        yield ovs


def _wait_for_socket(path):
    for _ in range(1000):
        with socket.socket(socket.AF_UNIX) as probe:
            if probe.connect_ex(str(path)) == 0:
                return
        time.sleep(0.02)
    raise TimeoutError(f"nothing listens on {path}")


class Ovs:
    def __init__(self, directory):
        places = ("OVS_RUNDIR", "OVS_DBDIR", "OVS_LOGDIR", "OVS_SYSCONFDIR")
        self.env = {"PATH": PATH, **dict.fromkeys(places, str(directory))}
        self.bridge = {}

    def run(self, *command):
        done = subprocess.run(
            [*map(str, command)], env=self.env, capture_output=True, text=True, timeout=120
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def build(self, topology, controller, switches=None):
        """A bridge for each switch. Its ports are not cabled: `walk` goes from one to the next."""
        self.topology, commands = topology, []
        target = controller if controller.startswith(("unix:", "ssl:")) else f"tcp:{controller}"
        for index, switch in enumerate(switches or topology.switches):
            bridge = self.bridge[switch.name] = f"s{index}"
            commands += [
                f"-- add-br {bridge} -- --id=@c{index} create controller max_backoff=1000",
                f'target="{target}" connection_mode=out-of-band',
                f"-- set bridge {bridge} fail_mode=secure protocols=OpenFlow13",
                f"controller=@c{index} other-config:datapath-id={switch.datapath_id:016x}",
            ]
            for port in topology.ports[switch.name]:
                name, number = self._interface(port), topology.port_number[port]
                commands += [
                    f"-- add-port {bridge} {name}",
                    f"-- set interface {name} type=dummy ofport_request={number}",
                ]
        self.run("ovs-vsctl", *" ".join(commands).split())

    def set_controllers(self, sockets):
        """Connect every bridge to each of these Unix sockets, as for replicas."""
        targets, commands = list(sockets), []
        for bridge in self.bridge.values():
            rows = [f"@{bridge}c{index}" for index in range(len(targets))]
            for row, target in zip(rows, targets, strict=True):
                commands += [
                    f'-- --id={row} create controller max_backoff=1000 target="{target}"',
                    "connection_mode=out-of-band",
                ]
            commands.append(f"-- set bridge {bridge} controller={','.join(rows)}")
        self.run("ovs-vsctl", *" ".join(commands).split())

    def ofctl(self, command, switch, *arguments):
        return self.run("ovs-ofctl", "-O", "OpenFlow13", command, self.bridge[switch], *arguments)

    def tables(self):
        """Without accounting's rules, which come and go in their own time."""

        def lines(switch):
            flows = self.ofctl("dump-flows", switch, "--no-stats").splitlines()
            flows = [flow for flow in flows if f"cookie={COUNTING_COOKIE:#x}" not in flow]
            return sorted(flows + self.ofctl("dump-groups", switch).splitlines()[1:])

        return {switch: lines(switch) for switch in self.bridge}

    def set_port(self, port, *, up):
        state = "up" if up else "down"
        self.run("ovs-appctl", "netdev-dummy/set-admin-state", self._interface(port), state)

    def set_bfd(self, port, *, enable):
        """No peer answers, so BFD holds the port down while it has a carrier."""
        setting = f"bfd:enable={'true' if enable else 'false'}"
        self.run("ovs-vsctl", "set", "interface", self._interface(port), setting)

    def receive(self, port, src, dst, source_ports):
        """Have RoCEv2 packets between two NICs arrive at a switch's port."""
        address = self.topology.address
        packets = (
            "eth(src=02:00:00:00:00:01,dst=02:00:00:00:00:02),eth_type(0x0800),"
            f"ipv4(src={address[src]},dst={address[dst]},proto=17,tos=0,ttl=64,frag=no),"
            f"udp(src={source_port},dst=4791)"
            for source_port in source_ports
        )
        self.run("ovs-appctl", "netdev-dummy/receive", self._interface(port), *packets)

    def sent(self, switch):
        """How many packets each of a switch's ports has sent."""
        found = re.findall(r"port +(\d+):.*?tx pkts=(\d+)", self.ofctl("dump-ports", switch), re.S)
        counts = {int(number): int(count) for number, count in found}
        topology = self.topology
        return {port: counts[topology.port_number[port]] for port in topology.ports[switch]}

    def forward(self, port, src, dst, source_ports):
        """How many of those packets leave by each port."""
        before = self.sent(node_of(port))
        self.receive(port, src, dst, source_ports)
        for _ in range(200):
            after = self.sent(node_of(port))
            if sum(after.values()) - sum(before.values()) == len(source_ports):
                return {out: after[out] - before[out] for out in after if after[out] > before[out]}
            time.sleep(0.02)
        raise TimeoutError(f"{node_of(port)} did not forward what came in by {port}")

    def walk(self, src, dst, source_port=49152):
        """The ports by which a packet leaves, as in a plan."""
        path = [src]
        while node_of(entry := self.topology.peer(path[-1])) in self.bridge:
            path += self.forward(entry, src, dst, [source_port])
        return tuple(path)

    def _interface(self, port):
        return f"{self.bridge[node_of(port)]}p{self.topology.port_number[port]}"
