"""Watching FRR routers by gNMI alone, with no driver: the steps of a test and of a benchmark."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

from aidc.events import Event
from aidc.fields import Port
from aidc.formats import load_topology
from aidc.telemetry_client import TelemetryClient
from aidc.topology import Driver, Role, Topology
from aidc_lab import counters
from aidc_lab.experiments import accounting
from aidc_lab.hosts import Hosts
from aidc_lab.lab import Lab
from aidc_lab.layout import Settings, Switches
from aidc_lab.transport import Transfer

PACKETS_PER_SECOND = 500
"""Of each of the two flows."""


def start_lab() -> Lab:
    """The accounting experiment's fabric, as routers that the controller cannot write to."""
    topology = load_topology(accounting.TOPOLOGY)
    nodes = (n if n.role is Role.HOST else replace(n, driver=Driver.NONE) for n in topology.nodes)
    return Lab.start(Topology(tuple(nodes), topology.links), Settings(switches=Switches.FRR))


@contextmanager
def traffic(lab: Lab, hosts: Hosts, seconds: float) -> Iterator[None]:
    """Steady traffic from site a to site b, until the block ends or for at most so long."""
    size = round(seconds * PACKETS_PER_SECOND) * lab.layout.settings.payload_bytes
    rate = 8 * lab.layout.frame_bytes * PACKETS_PER_SECOND
    transfers = [Transfer(*pair, size, rate, reliable=False) for pair in accounting.PAIRS]
    has_ended = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(hosts.send, transfers, seconds, until=has_ended.is_set)
        try:
            yield
        finally:
            has_ended.set()
        sending.result()


def busiest(lab: Lab, ports: tuple[Port, ...], packets: int = 200, timeout: float = 30) -> Port:
    """Wait until one of the ports has sent so many packets from now on, and return that one."""
    before, deadline = lab.counters(), time.monotonic() + timeout
    while time.monotonic() < deadline:
        sent = counters.since(before, lab.counters())
        if sent[port := max(ports, key=lambda p: sent[p].sent_packets)].sent_packets >= packets:
            return port
        time.sleep(0.2)
    raise TimeoutError(f"no traffic passes {', '.join(ports)}")


def drop_until(lab: Lab, port: Port, kind: str, timeout: float) -> tuple[Event, float]:
    """Drop 1% at a port until there is an event of that kind. Returns it, and the seconds taken."""
    telemetry, began = TelemetryClient(lab.client), time.time()
    lab.drop_every(port, 100)
    try:
        events = telemetry.watch_events(timeout=timeout)
        event = next(e for e in events if e.kind == kind and e.time > began)
    finally:
        lab.drop_every(port, 0)
    return event, event.time - began
