"""What the controller reports of loss and delay, held against what the lab really did.

The controller is told of no fault. The truth is the wire's own count of what it dropped.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from aidc.fields import Port
from aidc.formats import load_topology
from aidc.job import Flow, Job
from aidc.progress import Progress, silent
from aidc.telemetry import Loss
from aidc.telemetry_client import TelemetryClient
from aidc_flowctl.accounting.marking import INTERVAL_SECONDS
from aidc_lab import counters
from aidc_lab.capture import capture
from aidc_lab.directory import LabError
from aidc_lab.experiments.accounting_result import (
    Accounting,
    DelayCase,
    Flapping,
    Healing,
    LinkCount,
    LossCase,
)
from aidc_lab.experiments.result import INPUTS, describe
from aidc_lab.hosts import Hosts, Outcome
from aidc_lab.lab import Lab
from aidc_lab.layout import Settings
from aidc_lab.transport import Transfer

TOPOLOGY = INPUTS / "accounting-topology.yaml"
SETTINGS = Settings(payload_bytes=256)
PAIRS = (("a-h0:eth0", "b-h0:eth0"), ("a-h1:eth0", "b-h1:eth0"))
JOB = Job("copy", flows=tuple(Flow(src, dst, 10**9) for src, dst in PAIRS))
PACKETS_PER_SECOND = 1000
"""Of each flow."""
CLEAN_PACKETS = 100_000
UPLINK, FIBRE, LAST_FIBRE = 1, 3, 4
"""Places on a path: inside site a, 20 ms, and 5 ms."""
_PATIENCE_SECONDS = 60
_TAG_BYTES = 4


def run(progress: Progress = silent) -> Accounting:
    progress("starting Mininet, Open vSwitch and the controller")
    with Lab.start(load_topology(TOPOLOGY), SETTINGS) as lab, Hosts(lab) as hosts:
        trial = Trial(lab, hosts)
        path, other = trial.paths()
        cases: list[LossCase] = []
        for case, drops in {
            "one packet": {path[FIBRE]: 1500},
            "1%, inside a site": {path[UPLINK]: 100},
            "10%": {path[LAST_FIBRE]: 10},
            "two links": {path[UPLINK + 1]: 50, other[FIBRE]: 30},
        }.items():
            progress(f"loss: {case}", len(cases) / 20)
            cases.append(trial.loss(case, 4000, drops))
        progress(f"no loss: {CLEAN_PACKETS:,} packets, rerouted on the way", 0.2)
        cases.append(trial.loss("none", CLEAN_PACKETS, {}, reroutes=4))
        progress("silent loss, with healing on", 0.6)
        healing = trial.healing()
        progress("a flapping link", 0.7)
        flapping = trial.flapping()
        progress("probing both links", 0.8)
        restored = trial.restored()
        progress("delay", 0.9)
        delays = trial.delays()
        return Accounting(
            describe(lab), INTERVAL_SECONDS, tuple(cases), delays, healing, flapping, restored
        )


def settled_totals(telemetry: TelemetryClient) -> Loss:
    """Since the start, once a block of each colour has closed with nothing unknown."""
    now, known = time.time(), 0
    for interval in telemetry.watch_loss(timeout=_PATIENCE_SECONDS):
        unknown = [k.unknown_periods for k in interval.links]
        unknown += (flow.unknown_periods for flow in interval.flows)
        known = 0 if any(unknown) else known + 1
        if known >= 2 and interval.end_time >= now:
            break
    return telemetry.loss(3600)


class Trial:
    """The experiment's steps, on a lab of TOPOLOGY."""

    def __init__(self, lab: Lab, hosts: Hosts) -> None:
        self.telemetry = TelemetryClient(lab.client)
        self._lab, self._hosts = lab, hosts
        lab.client.submit_job(JOB)
        lab.client.wait_installed()

    def paths(self) -> list[tuple[Port, ...]]:
        return [flow.path for flow in self._lab.client.get_plan().flows]

    def send(self, packets: int, pace: int = PACKETS_PER_SECOND) -> Outcome:
        layout, each = self._lab.layout, packets // len(PAIRS)
        size, rate = each * SETTINGS.payload_bytes, 8 * layout.frame_bytes * pace
        transfers = [Transfer(*pair, size, rate, reliable=False) for pair in PAIRS]
        return self._hosts.send(transfers, each / pace + _PATIENCE_SECONDS)

    def totals(self) -> Loss:
        return settled_totals(self.telemetry)

    def loss(
        self, case: str, packets: int, drop_every: Mapping[Port, int], reroutes: int = 0
    ) -> LossCase:
        lab = self._lab
        self.telemetry.set_healing(False)
        before, really = self.totals(), lab.counters()
        seconds, moves = packets / len(PAIRS) / PACKETS_PER_SECOND, 0
        with self._dropping(drop_every), ThreadPoolExecutor(1) as pool:
            sending = pool.submit(self.send, packets)
            for _ in range(reroutes):
                time.sleep(seconds / (reroutes + 2))
                moves += self._reroute() and not sending.done()
            sent = sending.result()
        after, really = self.totals(), counters.since(really, lab.counters())

        reported = Counter({link.port: link.lost_packets for link in after.links})
        reported.subtract({link.port: link.lost_packets for link in before.links})
        dropped = {p: c.injected_drops + c.queue_drops + c.overruns for p, c in really.items()}
        links = tuple(LinkCount(p, dropped[p], n) for p, n in reported.items() if n or dropped[p])
        flows = tuple(
            now - then for now, then in zip(*map(_of_flows, (after, before)), strict=True)
        )
        hosts = sent.sent_packets, sent.lost_packets
        tagged_bytes = lab.layout.frame_bytes + _TAG_BYTES
        # A link that counted nothing would report no loss, too.
        counted = Counter({link.port: link.packets for link in after.links})
        counted.subtract({link.port: link.packets for link in before.links})
        exact = (
            flows == hosts
            and _lost_bytes(after) - _lost_bytes(before) == 2 * flows[1] * tagged_bytes
            and all(k.dropped_packets == k.reported_packets for k in links)
            and all(n == really[p].sent_packets + really[p].queue_drops for p, n in counted.items())
        )
        return LossCase(case, *hosts, flows[0], flows[1], links, moves, exact)

    def healing(self, seconds: float = 8) -> Healing:
        """Lose 1% on a fibre that is in use, for that long."""
        self.telemetry.set_healing(True)
        fibres = {path[FIBRE] for path in self.paths()}
        earlier = self.telemetry.events()
        # A trouble is told once while it lasts, so take a link that has had none, if there is one.
        port = min(fibres, key=lambda port: [e.time for e in earlier if e.subject == port][-1:])
        with capture(self._lab, [port]) as passed, ThreadPoolExecutor(1) as pool:
            sending = pool.submit(self.send, round(seconds * PACKETS_PER_SECOND * len(PAIRS)))
            time.sleep(1.5)
            began = time.time()
            with self._dropping({port: 100}):
                sending.result()
        last = max(at for at, frame in passed if len(frame) > SETTINGS.payload_bytes) / 1e9
        told = (e for e in self.telemetry.events() if e.kind == "silent_loss" and e.time > began)
        if event := next(told, None):
            return Healing(port, event.subject, event.time - began, last - began)
        return Healing(port, None, None, last - began)

    def flapping(self, flaps: int = 10) -> Flapping:
        self.telemetry.set_healing(True)
        client, paths = self._lab.client, self.paths()
        port, moves, quarantined_at = paths[0][UPLINK], Counter[bool](), None
        for flap in range(1, flaps + 1):
            for up in (False, True):
                self._lab.set_link(port, up)
                self._await_link(port, up)
                client.wait_drains()
                before, paths = paths, self.paths()
                moves[quarantined_at is not None] += paths != before
                if not quarantined_at and port in self.telemetry.accounting().quarantined:
                    quarantined_at = flap
        return Flapping(port, flaps, moves.total(), quarantined_at, moves[True])

    def restored(self) -> float | None:
        return _seconds_until(lambda: not self.telemetry.accounting().quarantined)

    def delays(self, packets: int = 600) -> tuple[DelayCase, ...]:
        """At a gentle pace, as the wire and the agents share the machine with the switches."""
        self._lab.agents.start()
        self._lab.agents.wait()
        self.send(packets, pace=50)
        self.totals()
        cases = []
        for first, second, injected in (
            ("otn0", "b-g0", 0.005),
            ("a-g0", "otn0", 0.020),
            ("a-l0", "b-g0", 0.025),
        ):
            found = self.telemetry.delay(first, second)
            timing = found.delay_seconds, found.jitter_seconds
            cases.append(DelayCase(first, second, injected, *timing, found.packets))
        return tuple(cases)

    def _await_link(self, port: Port, up: bool) -> None:
        client, ends = self._lab.client, {port, self._lab.topology.peer(port)}
        down = set() if up else ends
        if _seconds_until(lambda: ends & {*client.wait_installed().down_ports} == down) is None:
            raise LabError(f"the controller has not noticed the link at {port} change")

    def _reroute(self) -> bool:
        """Move the first flow to the other fibre. Returns whether it has moved."""
        client, fibre = self._lab.client, self.paths()[0][FIBRE]
        client.drain(fibre)
        client.wait_drains()
        has_moved = self.paths()[0][FIBRE] != fibre
        client.undrain(fibre)
        client.wait_drains()
        return has_moved

    @contextmanager
    def _dropping(self, every: Mapping[Port, int]) -> Iterator[None]:
        for port, n in every.items():
            self._lab.drop_every(port, n)
        yield
        for port in every:
            self._lab.drop_every(port, 0)


def _of_flows(loss: Loss) -> tuple[int, int]:
    return sum(f.packets for f in loss.flows), sum(f.lost_packets for f in loss.flows)


def _lost_bytes(loss: Loss) -> int:
    """Twice over: by the links, and by the flows."""
    return sum(k.lost_bytes for k in loss.links) + sum(flow.lost_bytes for flow in loss.flows)


def _seconds_until(condition: Callable[[], bool]) -> float | None:
    began = time.monotonic()
    while (waited := time.monotonic() - began) < _PATIENCE_SECONDS:
        if condition():
            return waited
        time.sleep(0.05)
    return None
