"""A topology as a Mininet network: its nodes, its links, and the queue at every port."""

import json
import socket
import subprocess
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from mininet.link import Link
from mininet.log import output
from mininet.net import Mininet

from aidc.fields import Port
from aidc.topology import node_of
from aidc.units import SIZE
from aidc_flowctl.agent import queues
from aidc_lab.counters import PortCounters
from aidc_lab.directory import Directory
from aidc_lab.inside import linux
from aidc_lab.inside.nodes import Host, Namespace
from aidc_lab.inside.router import Router
from aidc_lab.inside.switch import Switch
from aidc_lab.inside.wire import Wire
from aidc_lab.layout import Layout

_WORKERS = 4
_ROUTING = ((6, "sport 179"), (6, "dport 179"), (17, "dport 3784"))
"""The IP protocols and ports of BGP and BFD."""
_KERNEL_BYTES_PER_BYTE = 2.2
"""What a queued frame costs its socket, with the kernel's rounding and bookkeeping."""


class Cable(Link):  # type: ignore[misc]
    @classmethod
    def makeIntfPair(cls, *_: object, **__: object) -> None:
        """The wire has made the interfaces already."""


class Network(Mininet):  # type: ignore[misc]
    def __init__(self, layout: Layout, directory: Directory) -> None:
        Mininet.inited = True  # its one-time initialisation would write the host's sysctls
        kind = Router if layout.is_routed else Switch
        super().__init__(host=Host, switch=kind, link=Cable, controller=None, build=False)
        self._layout, self._topology, self._directory = layout, layout.topology, directory
        self._wire = Wire(layout)

    def build(self) -> None:
        layout, topology = self._layout, self._topology
        for host in topology.hosts:
            daemon = self._directory.host_socket(topology, host.name)
            self.addHost(host.name).variables = {"AIDC_HOST_SOCKET": str(daemon)}
        for switch in topology.switches:
            home = self._directory.switch(topology, switch.name)
            self.addSwitch(switch.name, layout=layout, home=home)
        self._wire.lay({name: node.pid for name, node in self.items()})
        for link in topology.links:
            self.addLink(
                *(self[node_of(port)] for port in (link.a, link.b)),
                *(self._number(port) for port in (link.a, link.b)),
                intfName1=layout.interface(link.a),
                intfName2=layout.interface(link.b),
                addr1=None,
                addr2=None,
                up=None,
            )
        with ThreadPoolExecutor(_WORKERS) as pool:
            list(pool.map(self._prepare, self.values()))
            self._wire.set_links((link.a for link in topology.links if link.up), up=True)
            list(pool.map(Switch.connect, self._open_vswitches))
        self.built = True

    def notes(self) -> list[str]:
        notes = [] if self._wire.keeps_order else ["without root, two packets may change places"]
        for switch in self._open_vswitches:
            longest = max(
                map(self._layout.queue_bytes, self._topology.ports[switch.name]), default=0
            )
            room = switch.send_buffer / _KERNEL_BYTES_PER_BYTE
            if room < 2 * longest:
                return [
                    *notes,
                    f"a switch's queues hold only {SIZE.format(room)} together, so it may drop "
                    "early; run as root, or raise net.core.wmem_max and net.core.rmem_max",
                ]
        return notes

    def entrance(self, node: str) -> list[str]:
        return self._node(node).entrance

    def open_socket(self, node: str, family: int, kind: int, protocol: int) -> socket.socket:
        with linux.network_of(self._node(node).pid):
            opened = socket.socket(family, kind, protocol)
        linux.enlarge_buffers(opened)
        return opened

    def configure_routers(self, files: Mapping[str, str]) -> None:
        with ThreadPoolExecutor(_WORKERS) as pool:
            list(pool.map(Router.configure, map(self._node, files), files.values()))

    def routes(self) -> dict[str, dict[str, list[Port]]]:
        return {router.name: router.routes() for router in self.switches}

    def set_link(self, port: Port, up: bool) -> None:
        self._wire.set_links([port], up)

    def drop_every(self, port: Port, n: int) -> None:
        self._wire.drop_every(port, n)

    def mark_above(self, port: Port, queue_bytes: int | None) -> None:
        """In the wire, since the kernel may have no queue that marks."""
        if queue_bytes is None:
            self._wire.mark_when(port, None)
            return
        interface = self._layout.interface(port)
        with linux.network_of(self._node(node_of(port)).pid):
            netlink, index = queues.open_netlink(), socket.if_nametoindex(interface)
        self._wire.mark_when(port, lambda: queues.backlog(netlink, index) > queue_bytes)

    def shape(self, port: Port, rate: float | None, queue_bytes: int | None) -> None:
        commands = self._shaping(port, rate, queue_bytes)
        self._node(node_of(port)).batch("tc", commands)

    def counters(self) -> dict[Port, PortCounters]:
        layout, overruns = self._layout, self._wire.overruns()
        counters = {}
        for name, ports in self._topology.ports.items():
            listed = json.loads(self[name].run("tc", "-json", "-stats", "qdisc", "show"))
            # A router's root also counts BGP and BFD, which have a queue of their own.
            handle = "2:" if isinstance(self[name], Router) else "1:"
            by_device = {queue["dev"]: queue for queue in listed if queue["handle"] == handle}
            for port in ports:
                queue, peer = by_device[layout.interface(port)], self._topology.peer(port)
                if isinstance(self[node_of(peer)], Switch):
                    overruns[port] += self[node_of(peer)].overruns(layout.interface(peer))
                counters[port] = PortCounters(
                    sent_packets=queue["packets"],
                    sent_bytes=queue["bytes"],
                    queue_drops=queue["drops"],
                    injected_drops=self._wire.injected_drops(port),
                    overruns=overruns[port],
                )
        return counters

    def configLinkStatus(self, src: str, dst: str, status: str) -> None:
        """For the prompt's `link` command."""
        near, far = self._node(src).name, self._node(dst).name
        ports = [p for p in self._topology.ports[near] if node_of(self._topology.peer(p)) == far]
        self._wire.set_links(ports, up=status == "up")

    def iperf(self, hosts: Sequence[Host] = (), l4Type: str = "TCP", udpBw: str = "10M") -> None:
        """For the prompt. Mininet's own kills processes by name, and hangs with iperf 2.1."""
        client, server = hosts or (self.hosts[0], self.hosts[-1])
        udp = ["--udp", "--bandwidth", udpBw] if l4Type == "UDP" else []
        listen = [*server.entrance, "iperf", "--server", *udp[:1]]
        with subprocess.Popen(listen, stdout=subprocess.PIPE) as listener:
            try:
                assert listener.stdout
                listener.stdout.readline()  # its banner: it is listening
                output(client.run("iperf", "--client", str(server.IP()), "--time", "5", *udp))
            finally:
                listener.kill()

    @property
    def _open_vswitches(self) -> list[Switch]:
        return [switch for switch in self.switches if isinstance(switch, Switch)]

    def _prepare(self, node: Namespace) -> None:
        ports = self._topology.ports[node.name]
        node.keep_order(map(self._layout.interface, ports))
        node.batch("ip", (f"link set {self._layout.interface(port)} up" for port in ports))
        if isinstance(node, Switch):
            node.launch(self._directory.openflow)
        elif isinstance(node, Router):
            node.launch()
            node.batch("tc", (command for port in ports for command in self._priorities(port)))
        else:
            node.configure(self._layout)
            node.take_name(self._directory.path / f"uts{node.pid}")
        node.batch("tc", (command for port in ports for command in self._shaping(port)))

    def _shaping(
        self, port: Port, rate: float | None = None, queue_bytes: int | None = None
    ) -> list[str]:
        """A token bucket over a queue that drops its oldest packet when full.

        Dropping the newest would fail Open vSwitch's send. It then repeats one packet and discards
        the rest of its batch, and the queue's drop count is wrong in both directions.
        """
        layout, device = self._layout, self._layout.interface(port)
        packets = max((queue_bytes or layout.queue_bytes(port)) // layout.frame_bytes, 1)
        bucket = f"rate {rate or layout.rate(port):.0f}bit burst {layout.burst_bytes(port)}"
        parent = "3:2" if layout.is_routed and not layout.is_nic(port) else "1:1"
        return [
            f"qdisc replace dev {device} root handle 1: tbf {bucket} limit {packets}",
            f"qdisc replace dev {device} parent {parent} handle 2: pfifo_head_drop limit {packets}",
        ]

    def _priorities(self, port: Port) -> list[str]:
        """Under a router's token bucket, BGP and BFD go before the data, as on a real switch.

        The classes only choose between two queues: their own rates are too high to matter.
        """
        device = f"dev {self._layout.interface(port)}"
        unlimited = "htb rate 100gbit burst 10m cburst 10m quantum 65536"
        to_first = [f"match ip protocol {p} 0xff match ip {m} 0xffff" for p, m in _ROUTING]
        return [
            self._shaping(port)[0],
            f"qdisc add {device} parent 1:1 handle 3: htb default 1",
            f"class add {device} parent 3: classid 3:1 {unlimited} prio 0",
            f"class add {device} parent 3: classid 3:2 {unlimited} prio 1",
            f"qdisc add {device} parent 3:1 handle 4: pfifo limit 1000",
            *(f"filter add {device} parent 3: protocol ip u32 {m} flowid 3:1" for m in to_first),
            f"filter add {device} parent 3: protocol ip prio 65535 u32 match u32 0 0 flowid 3:2",
        ]

    def _number(self, port: Port) -> int:
        """Mininet's number for a port: a NIC's rail, or else the OpenFlow number."""
        topology = self._topology
        return topology.port_number.get(port) or topology.ports[node_of(port)].index(port)

    def _node(self, name: str) -> Namespace:
        self._layout.require_node(name)
        node: Namespace = self[name]
        return node
