"""Two sites go from ordinary routers to steered ones and back, with traffic running."""

import socket
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

from aidc.addressing import BGP_PORT
from aidc.formats import load_topology
from aidc.job import Flow, Job
from aidc.topology import Driver, Role, Topology
from aidc_lab.experiments.bgp import steering
from aidc_lab.experiments.bgp.result import Adoption, Event, Steering, Watching
from aidc_lab.experiments.bgp.traffic import Traffic, wait
from aidc_lab.experiments.result import INPUTS
from aidc_lab.hosts import Hosts
from aidc_lab.lab import Lab
from aidc_lab.routed import MANAGEMENT_INTERFACE, as_routed

OUTAGE_SECONDS = 15.0
"""Longer than the hold time of FRR's profile for data centres."""

_SECONDS_TO_NAME = 60
_IPV4_ROUTE_EVENTS, _IPV4_ETHERTYPE = 0x40, 0x0800
_LONG_LINK = 2
"""Its place in the flow's path."""


def run(outage_seconds: float = OUTAGE_SECONDS) -> tuple[Adoption, Steering]:
    watched = _with_driver(load_topology(INPUTS / "bgp-sites.yaml"), Driver.NONE)
    with Lab.start(watched, steering.SETTINGS) as lab, Hosts(lab) as hosts:
        traffic = Traffic(lab, hosts, watched.nics[0], watched.nics[-1])
        original, watching = _contents(lab), _watch(traffic)
        steered = as_routed(_with_driver(lab.topology, Driver.BGP))
        changes = lab.routers.export(steered)

        def prepare() -> None:
            lab.routers.configure({name: change.apply for name, change in changes.items()})
            lab.routers.wait_converged(steered)
            lab.client.apply_topology(steered)
            lab.client.wait_installed()

        def restart() -> None:
            lab.stop_controller()
            time.sleep(outage_seconds)
            lab.start_controller()
            lab.client.wait_installed()

        def bypass(on: bool) -> None:
            lab.client.set_bypass(on)
            steering.wait_for_pins(lab)

        def remove() -> None:
            lab.stop_controller()
            lab.routers.configure({name: change.undo for name, change in changes.items()})

        events = [_event(traffic, "load the underlay export", prepare)]
        unpinned = _contents(lab)
        across_sites = steering.measure("parallel long links", traffic, steered)
        lab.start_controller()
        lab.client.wait_installed()
        events.append(_event(traffic, "kill -9 and restart", restart))
        events.append(_event(traffic, "move a pin by a drain, and undrain", lambda: _move(traffic)))
        events.append(_event(traffic, "bypass", lambda: bypass(True)))
        after_bypass = _contents(lab)
        bypass(False)
        events.append(_event(traffic, "remove aidc, with its pins in place", remove, settle=2))
        differences = len(unpinned ^ after_bypass), len(original ^ _contents(lab))
        return Adoption(watching, tuple(events), *differences), across_sites


def _watch(traffic: Traffic) -> Watching:
    """A job is submitted, and the busiest long link starts to lose one packet in a hundred."""
    lab, before = traffic.lab, _contents(traffic.lab)
    named: list[str] = []
    seconds: float | None = None

    def until_named() -> None:
        nonlocal seconds
        began = time.monotonic()
        lab.drop_every(lossy, 100)
        while not named and time.monotonic() < began + _SECONDS_TO_NAME:
            time.sleep(0.25)
            troubles = lab.client.get_status().troubles
            named.extend(t.subject for t in troubles if t.kind == "silent_loss")
        seconds = time.monotonic() - began if named else None

    with _route_events(lab) as route_events, _management_frames(lab) as frames:
        lab.client.submit_job(Job("watched", flows=(Flow(traffic.src, traffic.dst, 10**9),)))
        start = lab.counters()
        traffic.during(lambda: None)
        now = lab.counters()
        lossy = max(sorted(lab.topology.long_ports), key=lambda p: (now[p] - start[p]).sent_packets)
        traffic.during(until_named)
        lab.drop_every(lossy, 0)
        lab.client.delete_job("watched")
    changed, bgp = len(before ^ _contents(lab)), sum(map(_is_bgp, frames))
    return Watching(len(route_events), changed, bgp, lossy, tuple(named), seconds)


def _move(traffic: Traffic) -> None:
    lab, port = traffic.lab, steering.planned_path(traffic.lab)[_LONG_LINK]

    def is_idle() -> bool:
        before = lab.counters()[port].sent_packets
        time.sleep(0.2)
        return lab.counters()[port].sent_packets == before

    lab.client.drain(port, "an experiment")
    lab.client.wait_drains()
    wait(is_idle, f"the flow has not left {port}")
    lab.client.undrain(port)
    lab.client.wait_drains()


def _event(traffic: Traffic, name: str, happen: Callable[[], None], settle: float = 0.5) -> Event:
    with _route_events(traffic.lab) as route_events:
        loss = traffic.during(happen, settle)
    return Event(name, loss.sent_packets, loss.lost_packets, len(route_events))


def _with_driver(topology: Topology, driver: Driver) -> Topology:
    nodes = (n if n.role is Role.HOST else replace(n, driver=driver) for n in topology.nodes)
    return Topology(tuple(nodes), topology.links)


def _contents(lab: Lab) -> set[tuple[str, str, str]]:
    """Each router's kernel routes, and each line of its configuration under its heading."""
    found = set()
    for switch, routes in lab.routers.routes().items():
        found |= {(switch, prefix, " ".join(ports)) for prefix, ports in routes.items()}
        heading = ""
        for line in lab.routers.config(switch).splitlines():
            heading = heading if line.startswith(" ") else line
            found.add((switch, heading, line))
    return found


@contextmanager
def _route_events(lab: Lab) -> Iterator[list[bytes]]:
    """Once the block has ended: each notice of a changed IPv4 route, from any router's kernel."""
    netlink = (socket.AF_NETLINK, socket.SOCK_RAW)
    with _received(lab, netlink, (0, _IPV4_ROUTE_EVENTS)) as messages:
        yield messages


@contextmanager
def _management_frames(lab: Lab) -> Iterator[list[bytes]]:
    """Once the block has ended: the IPv4 packets that any router got from the controller."""
    packets = (socket.AF_PACKET, socket.SOCK_DGRAM)
    with _received(lab, packets, (MANAGEMENT_INTERFACE, _IPV4_ETHERTYPE)) as messages:
        yield messages


@contextmanager
def _received(
    lab: Lab, kind: tuple[int, int], address: tuple[int | str, int]
) -> Iterator[list[bytes]]:
    messages: list[bytes] = []
    with ExitStack() as stack:
        opened = [
            stack.enter_context(lab.open_socket(s.name, *kind)) for s in lab.topology.switches
        ]
        for each in opened:
            each.bind(address)
        yield messages
        for each in opened:
            with suppress(BlockingIOError):
                while True:
                    messages.append(each.recv(2**16, socket.MSG_DONTWAIT))


def _is_bgp(packet: bytes) -> bool:
    header = 4 * (packet[0] & 0xF)
    destination_port = int.from_bytes(packet[header + 2 : header + 4])
    return packet[9] == socket.IPPROTO_TCP and destination_port == BGP_PORT
