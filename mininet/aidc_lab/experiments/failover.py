"""A steady flow between two sites, while its links are cut and drained and the controller dies."""

import math
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from aidc.fields import Port
from aidc.formats import load_topology
from aidc.job import Flow, Job
from aidc.progress import Progress, silent
from aidc.topology import node_of
from aidc_lab import tables
from aidc_lab.directory import LabError
from aidc_lab.experiments.result import INPUTS, Table, describe
from aidc_lab.hosts import Hosts
from aidc_lab.lab import Lab
from aidc_lab.layout import Settings
from aidc_lab.transport import Transfer
from aidc_lab.waiting import wait_until

SETTINGS = Settings(payload_bytes=256)
FLOW = Flow("a-h0:eth0", "b-h0:eth0", 10**9)
PACKETS_PER_SECOND = 1000
OUTAGE_SECONDS = 30.0

_LEAD_PACKETS = 200
_STRAY_PACKETS = 20
"""What a port may send besides the flow."""
_TAIL_SECONDS = 0.3
# Places in the flow's path.
_UPLINK, _LONG_LINK, _DOWNLINK = 1, 3, 5


@dataclass(frozen=True)
class Trial:
    event: str
    target: str
    sent_packets: int
    lost_packets: int
    interruption_seconds: float
    """Lost packets divided by their rate, less the one-way delay of a link that is cut."""


@dataclass(frozen=True)
class Failover:
    method: str
    packets_per_second: int
    cuts: tuple[Trial, ...]
    drains: tuple[Trial, ...]
    restart: Trial
    outage_seconds: float
    changed_rules: int
    """Rules and groups that differ after the restart, and rules that it wrote again."""

    def sections(self) -> Iterator[str | Table]:
        yield (
            f"One planned flow of {self.packets_per_second:,} packets a second between two sites."
            " No packet is sent twice. An interruption is the packets lost divided by the rate,"
            " less the one-way delay of the link that was cut."
        )
        yield self.method
        yield Table(
            ["event", "target", "sent", "lost", "interruption"],
            [
                [
                    *(trial.event, trial.target, str(trial.sent_packets), str(trial.lost_packets)),
                    f"{trial.interruption_seconds * 1e3:.0f} ms",
                ]
                for trial in (*self.cuts, *self.drains, self.restart)
            ],
        )
        yield (
            f"The controller was down for {self.outage_seconds:g} s, and changed"
            f" {self.changed_rules} rules on its return."
        )


def run(progress: Progress = silent, outage_seconds: float = OUTAGE_SECONDS) -> Failover:
    progress("starting Mininet, Open vSwitch and the controller")
    topology = load_topology(INPUTS / "failover-topology.yaml")
    with Lab.start(topology, SETTINGS) as lab, Hosts(lab) as hosts:
        lab.client.submit_job(Job("steady", flows=(FLOW,)))
        lab.client.wait_installed()
        bench = _Bench(lab, hosts)
        progress("cutting links")
        cuts = (
            bench.cut("cut a leaf's uplink", _UPLINK),
            bench.cut("cut a spine's link down", _DOWNLINK),
            bench.cut("cut a long link", _LONG_LINK),
            bench.cut("cut a long link, with no controller", _LONG_LINK, alone=True),
        )
        progress("draining")
        drains = (
            bench.drain("drain and undrain a long link", _LONG_LINK),
            bench.drain("drain and undrain a gateway", _LONG_LINK + 1, whole_switch=True),
        )
        progress(f"killing the controller for {outage_seconds:g} s")
        restart, changed = bench.restart(outage_seconds)
        return Failover(
            describe(lab), PACKETS_PER_SECOND, cuts, drains, restart, outage_seconds, changed
        )


@dataclass(frozen=True)
class _Bench:
    lab: Lab
    hosts: Hosts

    def path(self) -> tuple[Port, ...]:
        return self.lab.client.get_plan().flows[0].path

    def cut(self, event: str, hop: int, *, alone: bool = False) -> Trial:
        lab, port = self.lab, self.path()[hop]

        def cut() -> None:
            lab.set_link(port, up=False)
            if not alone:
                self._wait_for_replan(port, is_down=True)

        if alone:
            lab.stop_controller()
        trial = self._trial(event, port, cut, port, lab.topology.link[port].delay_seconds)
        lab.set_link(port, up=True)
        if alone:
            lab.start_controller()
        self._wait_for_replan(port, is_down=False)
        return trial

    def drain(self, event: str, hop: int, *, whole_switch: bool = False) -> Trial:
        client, port = self.lab.client, self.path()[hop]
        target = node_of(port) if whole_switch else port

        def drain() -> None:
            client.drain(target, "an experiment")
            client.wait_drains()
            time.sleep(_TAIL_SECONDS)
            before = self._sent_by(port)
            time.sleep(_TAIL_SECONDS)
            if self._sent_by(port) > before + _STRAY_PACKETS:
                raise LabError(f"the flow has not left {target}")
            client.undrain(target)
            client.wait_drains()

        return self._trial(event, target, drain, port)

    def restart(self, outage_seconds: float) -> tuple[Trial, int]:
        lab, before = self.lab, tables.Before(self.lab)

        def restart() -> None:
            lab.stop_controller()
            time.sleep(outage_seconds)
            lab.start_controller()
            lab.client.wait_installed()

        trial = self._trial("kill -9 and restart", "controller", restart, self.path()[_LONG_LINK])
        return trial, before.changed_rules()

    def _trial(
        self, event: str, target: str, happen: Callable[[], None], port: Port, delay: float = 0
    ) -> Trial:
        """Send from before an event until after it. It begins once the flow is seen at `port`."""
        before = self._sent_by(port)

        def meanwhile() -> None:
            wait_until(lambda: self._sent_by(port) > before + _LEAD_PACKETS, f"no flow uses {port}")
            happen()
            time.sleep(_TAIL_SECONDS)

        rate = 8 * self.lab.layout.frame_bytes * PACKETS_PER_SECOND
        transfer = Transfer(FLOW.src, FLOW.dst, FLOW.bytes, rate, reliable=False)
        with ThreadPoolExecutor(1) as pool:
            began, happened = time.monotonic(), pool.submit(_ended_at, meanwhile)
            (sent,) = self.hosts.send([transfer], math.inf, until=happened.done).deliveries
        # A busy machine sends less than it was asked to, which must not flatter the result.
        reached = sent.sent_packets / (happened.result() - began)
        interruption = max(sent.lost_packets / reached - delay, 0)
        return Trial(event, target, sent.sent_packets, sent.lost_packets, interruption)

    def _sent_by(self, port: Port) -> int:
        number = self.lab.topology.port_number[port]
        counters = self.lab.ofctl(node_of(port), "dump-ports", str(number))
        return int(re.findall(r"tx pkts=(\d+)", counters)[0])

    def _wait_for_replan(self, port: Port, *, is_down: bool) -> None:
        down = {port, self.lab.topology.peer(port)} if is_down else set()
        wait_until(
            lambda: set(self.lab.client.wait_installed().down_ports) == down,
            f"the controller has not noticed the change at {port}",
        )


def _ended_at(work: Callable[[], None]) -> float:
    work()
    return time.monotonic()
