"""A controller process in each of three sites, killed, frozen and cut apart under traffic."""

import math
import signal
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import TypeVar

from aidc.formats import load_topology
from aidc.job import Flow, Job
from aidc.progress import Progress, silent
from aidc.status import ControllerError, SwitchState
from aidc.telemetry import Loss
from aidc.telemetry_client import TelemetryClient
from aidc_lab import counters, tables
from aidc_lab.directory import LabError
from aidc_lab.experiments.accounting import settled_totals
from aidc_lab.experiments.result import INPUTS, describe
from aidc_lab.experiments.sites.deployment import Deployment, require_etcd
from aidc_lab.experiments.sites.result import CutOff, Drops, Sites, Trial
from aidc_lab.hosts import Hosts, Outcome
from aidc_lab.lab import Lab
from aidc_lab.layout import Settings
from aidc_lab.transport import Transfer
from aidc_lab.waiting import wait_until

T = TypeVar("T")

SETTINGS = Settings(payload_bytes=256)
PACKETS_PER_SECOND = 200
"""Of each flow."""
CUT_SECONDS = 30.0

_FAR = "b"
"""The site that is cut off. It has no replica of the planner."""
_LEAD_SECONDS = 0.3


def _job(name: str, *pairs: tuple[str, str]) -> Job:
    return Job(name, flows=tuple(Flow(f"{src}:eth0", f"{dst}:eth0", 10**9) for src, dst in pairs))


_STEADY = _job("steady", ("a-h0", "b-h0"), ("b-h0", "c-h0"), ("c-h0", "a-h0"))
_ELSEWHERE, _HELD = _job("elsewhere", ("a-h1", "c-h1")), _job("held", ("c-h1", "b-h1"))


def run(progress: Progress = silent, *, is_short: bool = False) -> Sites:
    """The short form leaves out the two long cuts, the frozen planner and the way back."""
    require_etcd()
    progress("starting Mininet, Open vSwitch, etcd and the site processes")
    with Lab.start(load_topology(INPUTS / "sites-topology.yaml"), SETTINGS) as lab:
        lab.client.submit_job(_STEADY)
        lab.client.wait_installed()
        deployment = Deployment(lab)
        with closing(deployment.client), Hosts(lab) as hosts:
            deployment.prepare()
            bench = _Bench(lab, hosts, deployment, progress)
            events = [bench.trial("move from one controller to sites", deployment.move_to_sites)]
            drops = bench.drops()
            events += bench.kill(None), bench.kill(_FAR), bench.freeze("c")
            cut_off = bench.work_while_cut_off()
            if not is_short:
                events += bench.freeze(None), bench.cut(_FAR), bench.cut(*deployment.sites)
            events.append(bench.kill_etcd_leader())
            if not is_short:
                events.append(bench.trial("move back to one controller", deployment.move_back))
        rate = PACKETS_PER_SECOND * len(_STEADY.flows)
        return Sites(describe(lab), rate, tuple(events), cut_off, drops)


class _Bench:
    """Where a method takes a site, None stands for the planner."""

    def __init__(self, lab: Lab, hosts: Hosts, deployment: Deployment, progress: Progress) -> None:
        self._lab, self._hosts, self._progress = lab, hosts, progress
        self._deployment, self._client = deployment, deployment.client

    def trial(self, event: str, happen: Callable[[], float | None]) -> Trial:
        self._progress(event)
        before = tables.Before(self._lab)
        sent, seconds = self._sending(happen)
        return Trial(event, sent.sent_packets, sent.lost_packets, before.changed_rules(), seconds)

    def kill(self, site: str | None) -> Trial:
        daemon = self._daemon(site)
        kill = partial(self._replace, site, daemon, signal.SIGKILL)
        trial = self.trial(f"kill -9 {_described(site)}", kill)
        self._deployment.start(daemon)
        return trial

    def freeze(self, site: str | None) -> Trial:
        """The plan changes while it is frozen, so what it has in mind when it resumes is stale."""
        self._progress(event := f"freeze {_described(site)}, and resume it")
        deployment, daemon = self._deployment, self._daemon(site)
        self._client.submit_job(_HELD)
        self._client.wait_installed()

        def freeze() -> tuple[float, int, int]:
            seconds = self._replace(site, daemon, signal.SIGSTOP)
            self._client.delete_job(_HELD.name)
            self._client.wait_installed()
            rules, keys = tables.Before(self._lab), deployment.etcd_state(_FAR)["revisions"]
            logged = len(deployment.log(daemon))
            self._lab.signal_daemon(daemon, signal.SIGCONT)
            deployment.await_log(daemon, "stands by for", logged)
            after = deployment.etcd_state(_FAR)["revisions"]
            return seconds, rules.changed_rules(), _changed_keys(keys, after)

        sent, (seconds, rules, keys) = self._sending(freeze)
        return Trial(event, sent.sent_packets, sent.lost_packets, rules, seconds, keys)

    def cut(self, *sites: str) -> Trial:
        def cut() -> float:
            self._deployment.network.cut_off(*sites)
            time.sleep(CUT_SECONDS)
            self._deployment.network.mend()
            return wait_until(self._is_whole, "the sites have not come together again")

        what = "all sites apart" if sites[1:] else f"site {sites[0]} off"
        return self.trial(f"cut {what} for {CUT_SECONDS:g} s", cut)

    def kill_etcd_leader(self) -> Trial:
        """Recovery is measured to the first change that is stored, and which alters no rule."""
        deployment, telemetry = self._deployment, TelemetryClient(self._client)
        site = next(each for each in deployment.sites if deployment.etcd_state(each)["leads"])

        def kill() -> float:
            began = time.monotonic()
            self._lab.stop_daemon(f"etcd-{site}")
            telemetry.set_healing(not telemetry.accounting().healing)
            wait_until(self._is_whole, "the sites are not in touch without that member")
            seconds = time.monotonic() - began
            # Any lease that it has cost would have run out by now.
            time.sleep(max(5 - seconds, 0))
            if not self._is_whole():
                wait_until(self._is_whole, "a site has lost touch without that member")
                seconds = time.monotonic() - began
            return seconds

        return self.trial("kill -9 the etcd member that leads", kill)

    def work_while_cut_off(self) -> CutOff:
        self._progress(f"working while site {_FAR} is cut off")
        lab, client, network, switch = self._lab, self._client, self._deployment.network, "b-l1"
        rules = sorted(tables.forwarding_rules(lab, switch, "--no-stats"))

        def work() -> tuple[float, float, str, float]:
            network.cut_off(_FAR)
            wait_until(lambda: not self._deployment.owner(_FAR), "the cut has gone unnoticed")
            client.submit_job(_HELD)
            began = time.monotonic()
            client.submit_job(_ELSEWHERE)
            client.wait_job(_ELSEWHERE.name)
            install = time.monotonic() - began
            for verb in ("del-flows", "del-groups"):
                lab.ofctl(switch, verb)
            repair = wait_until(
                lambda: sorted(tables.forwarding_rules(lab, switch, "--no-stats")) == rules,
                f"{switch} has not been programmed again",
            )
            reason = client.get_job(_HELD.name).reason
            network.mend()
            catch_up = wait_until(
                lambda: self._is_whole() and not client.verify().differences,
                f"site {_FAR} has not caught up",
            )
            return repair, install, reason, catch_up

        sent, figures = self._sending(work)
        for job in (_HELD, _ELSEWHERE):
            client.delete_job(job.name)
        client.wait_installed()
        return CutOff(_FAR, sent.sent_packets, sent.lost_packets, switch, *figures)

    def drops(self) -> Drops:
        self._progress("dropping packets on a long link")
        lab, telemetry = self._lab, TelemetryClient(self._client)
        port = next(
            p for p in self._client.get_plan().flows[0].path if p in lab.topology.long_ports
        )

        def lost(loss: Loss) -> tuple[int, int]:
            of_link = sum(link.lost_packets for link in loss.links if link.port == port)
            return of_link, sum(flow.lost_packets for flow in loss.flows)

        telemetry.set_healing(False)
        before, really = lost(settled_totals(telemetry)), lab.counters()
        lab.drop_every(port, 25)
        sent, _ = self._sending(partial(time.sleep, 3))
        lab.drop_every(port, 0)
        after, really = lost(settled_totals(telemetry)), counters.since(really, lab.counters())
        telemetry.set_healing(True)
        reported = (now - then for now, then in zip(after, before, strict=True))
        injected = really[port].injected_drops
        return Drops(port, sent.sent_packets, sent.lost_packets, injected, *reported)

    def _daemon(self, site: str | None) -> str:
        daemon = self._deployment.owner(site) if site else self._deployment.planner()
        if daemon is None:
            raise LabError(f"site {site} has no owner")
        return daemon

    def _replace(self, site: str | None, daemon: str, how: signal.Signals) -> float:
        """Send a signal, and return the seconds until a standby has taken over in full."""

        def is_replaced() -> bool:
            now = self._deployment.owner(site) if site else self._deployment.planner()
            return now not in (None, daemon) and self._is_whole()

        self._lab.signal_daemon(daemon, how)
        return wait_until(is_replaced, f"no standby has taken over from {daemon}")

    def _is_whole(self) -> bool:
        try:
            fabric = self._client.get_fabric()
        except ControllerError:
            return False
        return fabric.installed and all(s.state is SwitchState.INSTALLED for s in fabric.switches)

    def _sending(self, happen: Callable[[], T]) -> tuple[Outcome, T]:
        """Send from before something happens until after it. No packet is sent twice."""

        def meanwhile() -> T:
            time.sleep(_LEAD_SECONDS)
            result = happen()
            time.sleep(_LEAD_SECONDS)
            return result

        rate = 8 * self._lab.layout.frame_bytes * PACKETS_PER_SECOND
        transfers = [Transfer(f.src, f.dst, f.bytes, rate, reliable=False) for f in _STEADY.flows]
        with ThreadPoolExecutor(1) as pool:
            happening = pool.submit(meanwhile)
            sent = self._hosts.send(transfers, math.inf, until=happening.done)
        return sent, happening.result()


def _described(site: str | None) -> str:
    return f"the process of site {site}" if site else "the planner"


def _changed_keys(before: dict[str, int], after: dict[str, int]) -> int:
    """The leader goes on storing its history, in entries that bear its generation."""
    generation = max(key for key in before if key.startswith("log/")).partition("-")[0]
    changed = (key for key, revision in after.items() if before.get(key) != revision)
    return sum(key != "head" and not key.startswith(generation) for key in changed)
