"""What stands in the reconciler's place at the planner, when site processes drive the switches."""

import asyncio
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from aidc.fields import Port
from aidc.status import PinCounts, SwitchStatus
from aidc.topology import Driver
from aidc_controller.forwarding.intent import Intent, IntentChange, Switch
from aidc_controller.sites import site_pb2 as api
from aidc_controller.sites.planner.process import SiteProcess
from aidc_controller.sites.planner.processes import Processes
from aidc_controller.southbound.backend import Backend, Entries, Entry
from aidc_controller.southbound.device import SwitchError
from aidc_controller.southbound.reconciler import ManagedSwitch, Reconciler

_MOST_CHARACTERS = 1000


class RemoteDevice(NamedTuple):
    """A `Device` that only shows that a site process has the switch's connection."""

    id: Hashable

    def port_states(self, switch: Switch) -> dict[Port, bool]:
        return {}

    async def read(self) -> Entries:
        raise SwitchError("only its site process reads it")

    async def apply(self, put: Sequence[Entry], delete: Sequence[Entry]) -> None:
        raise SwitchError("only its site process writes to it")

    def caught_up(self) -> None:
        pass


class _Sent(NamedTuple):
    """A switch that has this serial's Intent has all that it can have of this revision."""

    serial: int
    revision: int


class SiteSwitches(Reconciler):
    """It takes the Intents and answers for the switches as a reconciler does, from the reports.

    It is not run: the `Publisher` does its work. A site that is out of touch keeps its last report,
    so only what has changed since then counts as not installed.
    """

    def __init__(
        self,
        backends: Mapping[Driver, Backend],
        on_progress: Callable[[], None],
        processes: Processes,
    ) -> None:
        super().__init__(backends, on_progress)
        self.unpublished: set[str] = set()
        """The switches whose Intents may differ from those that are published."""
        self.has_changed = asyncio.Event()
        self._processes = processes
        self._sent: dict[str, _Sent] = {}
        processes.subscribe(self._follow)

    def replace(self, revision: int, intents: Mapping[str, Intent]) -> None:
        old, self.switches, self._sent = self.switches, {}, {}
        nodes = (intent.switch.node for intent in intents.values())
        self.steered_by_hosts = frozenset(n.name for n in nodes if n.driver is Driver.HOSTS)
        for name, intent in intents.items():
            if backend := self._backends.get(intent.switch.node.effective_driver):
                switch = old.get(name) or ManagedSwitch(intent, backend, changed_at=revision)
                switch.backend, self.switches[name] = backend, switch
                switch.want(revision, intent._replace(lossy_ports=switch.intent.lossy_ports))
        self.unpublished = set(self.switches)
        self.want(revision, {})

    def want(self, revision: int, changes: Mapping[str, IntentChange]) -> None:
        for name, change in changes.items():
            self.switches[name].want(revision, change.applied_to(self.switches[name].intent))
        self.unpublished.update(changes)
        self.has_changed.set()
        self._on_progress()

    def behind(self) -> dict[str, int]:
        lacking = ((name, switch.oldest_lacking) for name, switch in self.switches.items())
        return {name: revision for name, revision in lacking if revision is not None}

    def status(self, name: str) -> SwitchStatus:
        status, process = super().status(name), self._processes.owning(name)
        if process is None or process.owner:
            return status
        return replace(status, out_of_touch=process.name)

    def published(self, process: SiteProcess, names: Iterable[str], revision: int) -> None:
        """Note that the latest serial gives these switches all that they can have of a revision."""
        self._sent |= dict.fromkeys(names, _Sent(process.serial, revision))
        self._follow(process)
        self._on_progress()

    def _follow(self, process: SiteProcess) -> None:
        reports, nothing = {r.name: r for r in process.report.switches}, api.SwitchReport()
        absence = "" if process.owner else process.status.absence
        for name in process.switches & self.switches.keys():
            switch, report = self.switches[name], reports.get(name, nothing)
            switch.device = RemoteDevice(name) if report.is_connected and process.owner else None
            switch.fault, switch.rules = absence or printable(report.fault), report.rules
            switch.unconfirmed_since = 0 if report.lacks_all or report is nothing else None
            switch.pins, switch.graceful_restart = _pins(report), None
            if report.HasField("graceful_restart"):
                switch.graceful_restart = report.graceful_restart
            sent = self._sent.get(name)
            if sent and process.report.serial >= sent.serial and not report.is_behind:
                is_newer = switch.changed_at > sent.revision
                switch.behind_since = sent.revision + 1 if is_newer else None
                del self._sent[name]


def printable(text: str) -> str:
    return "".join(each if each.isprintable() else " " for each in text[:_MOST_CHARACTERS])


def _pins(report: api.SwitchReport) -> PinCounts | None:
    pins = report.pins
    counts = PinCounts(pins.sent, pins.installed, pins.fallen_back, pins.missing)
    return counts if report.HasField("pins") else None
