"""Unmodified RDMA programs under the switch agents and the controller's accounting."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from aidc.formats import load_topology
from aidc.telemetry_client import TelemetryClient
from aidc_flowctl import frames
from aidc_lab import counters
from aidc_lab.capture import capture
from aidc_lab.experiments.rdma.result import Drops, Slowed
from aidc_lab.experiments.result import INPUTS
from aidc_lab.guests.guest import Guest, guests
from aidc_lab.guests.perftest import perftest
from aidc_lab.lab import Lab
from aidc_lab.layout import Settings

PROGRAMS = ("ib_write_bw", "ib_read_bw", "ib_send_bw")
SENDER, RECEIVER, SLOW_PORT = "h0:eth0", "h1:eth0", "l0:2"
DSCP = 32
"""Not that of the lab's own NICs, so a pause must be for priority 4."""
MESSAGES = 10
# Soft-RoCE heeds no pause, so the queues must hold all that it has in flight.
SETTINGS = Settings(agents=True, queue_bytes=dict.fromkeys((SENDER, SLOW_PORT), 2**20))


@dataclass(frozen=True)
class Bench:
    lab: Lab
    sender: Guest
    receiver: Guest

    def send(self, program: str, timeout_exponent: int = 20) -> int:
        """Move data from the sender to the receiver. Returns the sender's queue pair."""
        address, is_read = self.lab.topology.address, program == "ib_read_bw"
        ends = (self.sender, self.receiver, address[RECEIVER])
        if is_read:
            ends = (self.receiver, self.sender, address[SENDER])
        more = "--tclass", str(DSCP << 2), "--tx-depth", "2"
        used = perftest(
            program, *ends, messages=MESSAGES, timeout_exponent=timeout_exponent, more=more
        )
        return used.server if is_read else used.client


@contextmanager
def bench() -> Iterator[Bench]:
    topology = load_topology(INPUTS / "rdma-topology.yaml")
    with Lab.start(topology, SETTINGS) as lab, guests(lab, ("h0", "h1")) as both:
        yield Bench(lab, *both)


def slowed(bench: Bench, program: str) -> Slowed:
    """No job is submitted, so the first hop knows only what it sees."""
    before = bench.lab.counters()
    with capture(bench.lab, [SENDER]) as passed:
        queue_pair = bench.send(program)
    cnps, pauses = list[int](), list[int]()
    for _, frame in passed:
        with suppress(frames.FrameError):
            if isinstance(packet := frames.parse(frame), frames.Pause):
                pauses += (n for n, quanta in enumerate(packet.quanta) if quanta is not None)
            elif packet.is_cnp:
                cnps.append(packet.dst_qp)
    lost = sum(c.queue_drops for c in counters.since(before, bench.lab.counters()).values())
    priorities = tuple(sorted(set(pauses)))
    return Slowed(
        program, queue_pair, len(cnps), cnps.count(queue_pair), len(pauses), priorities, lost
    )


def dropping(bench: Bench) -> Drops:
    lab, telemetry = bench.lab, TelemetryClient(bench.lab.client)

    def counted() -> int:
        return sum(
            k.lost_packets for k in telemetry.loss(3600, wait=True).links if k.port == SLOW_PORT
        )

    before, lost_before = lab.counters(), counted()
    lab.drop_every(SLOW_PORT, 211)
    bench.send("ib_write_bw", timeout_exponent=18)
    lab.drop_every(SLOW_PORT, 0)
    injected = counters.since(before, lab.counters())[SLOW_PORT].injected_drops
    return Drops(injected, counted() - lost_before)
