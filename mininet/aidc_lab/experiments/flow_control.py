"""Four senders at line rate onto one long link with a short queue, under four kinds of control.

Every run has the same plan, paths, queue and NICs. Only the frames that reach the NICs differ.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from aidc.formats import load_topology
from aidc.job import Connection, Flow, Job
from aidc.progress import Progress, silent
from aidc.units import RATE
from aidc_flowctl import dcqcn, frames
from aidc_lab import counters
from aidc_lab.capture import Captured, capture, pcap
from aidc_lab.directory import LabError
from aidc_lab.experiments.result import INPUTS, Table, describe
from aidc_lab.hosts import Hosts
from aidc_lab.lab import Lab
from aidc_lab.layout import Settings
from aidc_lab.transport import Delivery, Transfer

SECONDS = 3.0
LONG_PORT, UPLINK = "a-g0:9", "a-l0:9"
QUEUE_PACKETS = 48
_FRAME_BYTES = 1024 + frames.DATA_OVERHEAD
SETTINGS = Settings(nic_rate=4e6, queue_bytes={LONG_PORT: QUEUE_PACKETS * _FRAME_BYTES})
PCAP = Path("flow-control.pcap")

_ENDLESS = 10**9
SENDERS = tuple(
    Transfer(f"a-h{n}:eth0", "b-h0:eth0", _ENDLESS, source_port=49152 + n, src_qp=0x100 + n)
    for n in range(4)
)
BYSTANDER = Transfer("a-h4:eth0", "a-h5:eth0", _ENDLESS)


@dataclass(frozen=True)
class EndToEnd:
    """The settings of end-to-end DCQCN: the best that `benchmarks/agent.py sweep` found.

    Intervals are in round trips, and the increase is a share of line rate.
    """

    mark_above_packets: int = 12
    gain: float = 1 / 64
    alpha_interval: float = 0.5
    cut_interval: float = 0.5
    increase_interval: float = 0.25
    increase: float = 0.0025


@dataclass(frozen=True)
class Run:
    control: str
    lost_packets: int
    """Dropped by any queue."""
    utilisation: float
    """The share of the long link that carried packets which the receiver could use."""
    bystander: float
    """Its rate, as a share of its line rate."""
    slowed_seconds: float | None
    """From the start until a CNP or a pause had reached the last of the senders."""
    least_share: float
    """The slowest sender's part of what arrived; a quarter is fair."""


@dataclass(frozen=True)
class FlowControl:
    method: str
    long_link_bps: float
    delay_seconds: float
    queue_packets: int
    period_seconds: float
    seconds: float
    runs: tuple[Run, ...]
    pcap: str

    def sections(self) -> Iterator[str | Table]:
        yield (
            f"Four NICs send at line rate for {self.seconds:g} s onto one long link of"
            f" {RATE.format(self.long_link_bps)}, with a delay of {self.delay_seconds * 1e3:g} ms"
            f" and a queue of {self.queue_packets} packets. A bystander shares their leaf's uplink."
        )
        yield self.method
        yield Table(
            ["control", "lost", "utilisation", "bystander", "slowed after", "least share"],
            [
                [
                    *(r.control, str(r.lost_packets), f"{r.utilisation:.1%}", f"{r.bystander:.1%}"),
                    "-" if r.slowed_seconds is None else f"{r.slowed_seconds * 1e3:.1f} ms",
                    f"{r.least_share:.1%}",
                ]
                for r in self.runs
            ],
        )
        yield f"{self.pcap} holds both first-hop runs, at one sender and at its leaf's uplink."


def run(progress: Progress = silent, seconds: float = SECONDS, path: Path = PCAP) -> FlowControl:
    progress("starting Mininet, Open vSwitch and the controller")
    topology = load_topology(INPUTS / "flow-control-topology.yaml")
    delay = topology.link[LONG_PORT].delay_seconds
    with Lab.start(topology, SETTINGS) as lab, Hosts(lab) as hosts:
        announce(lab, queue_pairs_known=False)
        progress("no control", 0)
        runs = [measure(lab, hosts, "none", seconds)]

        progress("end-to-end CNP", 1 / 4)
        runs.append(measure_end_to_end(lab, hosts, EndToEnd(), seconds))

        lab.agents.start()
        captured: list[Captured] = []
        for control, known in (("first hop by CNP", True), ("first hop by PFC", False)):
            progress(control, len(runs) / 4)
            announce(lab, queue_pairs_known=known)
            lab.agents.wait()
            with capture(lab, [SENDERS[0].src, UPLINK]) as passed:
                runs.append(measure(lab, hosts, control, seconds, reliable=known))
            captured += passed
        method, layout = describe(lab), lab.layout
    try:
        path.write_bytes(pcap(captured))
    except OSError as error:
        raise LabError(f"{path}: cannot write it: {error.strerror}") from None
    setting = (layout.rate(LONG_PORT), delay, QUEUE_PACKETS, layout.period, seconds)
    return FlowControl(method, *setting, tuple(runs), str(path))


def announce(lab: Lab, queue_pairs_known: bool) -> None:
    """Submit the senders' job. If it reports its queue pairs, CNPs need not wait for an ACK."""
    job = Job("incast", flows=tuple(Flow(t.src, t.dst, t.bytes) for t in SENDERS))
    if queue_pairs_known:
        known = (Connection(t.src, t.dst, src_qp=t.src_qp) for t in SENDERS)
        job = replace(job, connections=tuple(known))
    lab.client.update_job(job, allow_missing=True)
    lab.client.wait_installed()


def measure_end_to_end(lab: Lab, hosts: Hosts, settings: EndToEnd, seconds: float) -> Run:
    round_trip = 2 * lab.layout.delay(LONG_PORT)
    tuning = dcqcn.Tuning(
        gain=settings.gain,
        alpha_interval=settings.alpha_interval * round_trip,
        cut_interval=settings.cut_interval * round_trip,
        increase_interval=settings.increase_interval * round_trip,
        additive_increase=settings.increase,
        hyper_increase=2 * settings.increase,
    )
    lab.mark_above(LONG_PORT, settings.mark_above_packets * _FRAME_BYTES)
    try:
        return measure(lab, hosts, "end-to-end CNP", seconds, tuning)
    finally:
        lab.mark_above(LONG_PORT, None)


def measure(
    lab: Lab,
    hosts: Hosts,
    control: str,
    seconds: float,
    tuning: dcqcn.Tuning | None = None,
    *,
    reliable: bool = True,
) -> Run:
    """Senders that are not `reliable` get no ACKs, as with UC, so no queue pair is learnt."""
    layout, before = lab.layout, lab.counters()
    transfers = (replace(each, reliable=reliable) for each in SENDERS)
    *senders, bystander = hosts.send([*transfers, BYSTANDER], seconds, tuning).deliveries
    moved = counters.since(before, lab.counters())

    def rate(delivery: Delivery, delay: float) -> float:
        return 8 * layout.wire_bytes(delivery.delivered_bytes) / (seconds - delay)

    rates = [rate(delivery, layout.delay(LONG_PORT)) for delivery in senders]
    slowed = [d.slowed_seconds for d in senders if d.slowed_seconds is not None]
    return Run(
        control=control,
        lost_packets=sum(port.queue_drops for port in moved.values()),
        utilisation=sum(rates) / layout.rate(LONG_PORT),
        bystander=rate(bystander, 0) / layout.rate(BYSTANDER.src),
        slowed_seconds=max(slowed) if len(slowed) == len(senders) else None,
        least_share=min(rates) / (sum(rates) or 1),
    )
