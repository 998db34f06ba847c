"""Writes a site's report to etcd, whenever it changes and at the start of each term."""

import asyncio
import logging
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from typing import NoReturn

from aidc.fields import Port
from aidc.status import ControllerError
from aidc_controller.sites import site_pb2 as api
from aidc_controller.sites.keys import REPORT
from aidc_controller.sites.local.ownership import Ownership
from aidc_controller.sites.local.switches import LocalSwitches
from aidc_controller.sites.wire import pack_report
from aidc_controller.southbound.observer import Observers
from aidc_controller.southbound.reconciler import ManagedSwitch, Reconciler
from aidc_controller.store.etcd.cluster import Cluster, Location, put
from aidc_controller.store.etcd.election import ATTEMPT_SECONDS, POLL_SECONDS, Term
from aidc_controller.threads import SerialThread

log = logging.getLogger(__name__)

SETTLE_SECONDS = 0.7
"""How long the first report waits for the switches, which would all seem to be gone."""
GATHER_SECONDS = 0.005
"""Changes that come this close together share a report."""
LOOK_SECONDS = 1.0
"""An observer tells nobody that it has a fault."""


class Reporter:
    def __init__(
        self,
        keys: Location,
        ownership: Ownership,
        switches: LocalSwitches,
        reconciler: Reconciler,
        observers: Observers,
        has_changed: asyncio.Event,
        *,
        has_link_state: bool,
    ) -> None:
        self._ownership, self._switches, self._reconciler = ownership, switches, reconciler
        self._observers, self._has_changed = observers, has_changed
        self._has_link_state = has_link_state
        self._key, self._cluster = keys.key(REPORT), Cluster(keys, ATTEMPT_SECONDS)
        self._thread = SerialThread("report")
        self._ports: tuple[object, dict[str, api.SwitchReport]] = None, {}

    async def run(self) -> NoReturn:
        ownership, written = self._ownership, None
        await self._settle()
        while True:
            await ownership.changed.until(lambda: ownership.term)
            self._has_changed.clear()
            if (term := ownership.term) and (term, report := self.report()) != written:
                if not await self._write(term, report):
                    written = None
                    await asyncio.sleep(POLL_SECONDS)
                    continue
                written = term, report
            with suppress(TimeoutError):
                async with asyncio.timeout(LOOK_SECONDS):
                    await self._has_changed.wait()
            await asyncio.sleep(GATHER_SECONDS)

    def close(self) -> None:
        self._thread.finish(self._cluster.close)

    async def _settle(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(SETTLE_SECONDS):
                while self._reconciler.behind():
                    self._has_changed.clear()
                    await self._has_changed.wait()

    async def _write(self, term: Term, report: api.Report) -> bool:
        dated = api.Report(time=time.time())
        dated.MergeFrom(report)
        write = partial(self._cluster.transact, [put(self._key, pack_report(dated))], [term.fence])
        try:
            return (await self._thread.run(write)).succeeded
        except ControllerError as error:
            log.info("cannot write the site's report: %s", error)
            return False

    def report(self) -> api.Report:
        published = self._switches.in_force
        report = api.Report(serial=published.serial, has_link_state=self._has_link_state)
        if not (site := published.site):
            return report
        if (states := self._switches.port_states()) is not self._ports[0]:
            ports = site.topology.ports
            self._ports = states, {n: _of_ports(ports[n], own) for n, own in states.items()}
        observers, faults = self._observers.by_name(site.topology), self._observers.faults()
        for name in sorted(site.switches):
            each = report.switches.add(name=name, observer_fault=faults.get(name))
            if observer := observers.get(name):
                each.is_observed, each.counts_colours = True, bool(observer.colour_counter)
            if name in self._ports[1]:
                each.MergeFrom(self._ports[1][name])
            if switch := self._reconciler.switches.get(name):
                _describe(each, switch)
        return report


def _of_ports(ports: tuple[Port, ...], states: Mapping[Port, bool]) -> api.SwitchReport:
    return api.SwitchReport(
        knows_ports=True,
        down_ports=(port for port in ports if states.get(port) is False),
        unknown_ports=(port for port in ports if port not in states),
    )


def _describe(report: api.SwitchReport, switch: ManagedSwitch) -> None:
    lacking = switch.oldest_lacking
    report.is_connected, report.fault = switch.device is not None, switch.fault
    report.is_behind, report.lacks_all = lacking is not None, lacking == 0
    report.rules = switch.rules
    if switch.pins:
        report.pins.CopyFrom(type(report.pins)(**asdict(switch.pins)))
    if switch.graceful_restart is not None:
        report.graceful_restart = switch.graceful_restart
