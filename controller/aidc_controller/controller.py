"""Builds the parts of a controller, gives each what it needs, and runs them."""

import asyncio
from collections.abc import Mapping

from aidc.topology import Driver
from aidc_controller.agents.sessions import Agents
from aidc_controller.events import EventLog
from aidc_controller.forwarding.fences import NOBODY, Tenants
from aidc_controller.hosts.hosts import Hosts
from aidc_controller.jobs.commands import Jobs
from aidc_controller.modelled import ModelledNetwork, ModelledOptics
from aidc_controller.operations.commands import Operator
from aidc_controller.operations.drains import Drains
from aidc_controller.operations.verify import Verifier
from aidc_controller.optical.driver import CommandDriver, OpticalDriver
from aidc_controller.optical.wavelengths import HOLD_SECONDS, Wavelengths
from aidc_controller.planning.asking import QuestionQueue
from aidc_controller.planning.fabric import SwitchSettings
from aidc_controller.planning.rebalancing import Rebalancer
from aidc_controller.planning.reports import SwitchReports
from aidc_controller.planning.rollout import Rollout
from aidc_controller.planning.sightings import Sightings
from aidc_controller.planning.writer import Writer
from aidc_controller.sites.planner.daemons import Daemons
from aidc_controller.sites.planner.processes import SiteSettings
from aidc_controller.sites.planner.sites import Sites
from aidc_controller.southbound.backend import Backend
from aidc_controller.southbound.bgp.backend import BgpBackend
from aidc_controller.southbound.bgp.confirmation import Confirmer
from aidc_controller.southbound.gnmi.observers import GnmiObservers
from aidc_controller.southbound.gnmi.settings import GnmiSettings
from aidc_controller.southbound.observer import AllObservers, Observer
from aidc_controller.southbound.openflow.backend import OpenFlowBackend
from aidc_controller.southbound.openflow.observer import OpenFlowObservers
from aidc_controller.southbound.reconciler import Reconciler
from aidc_controller.state.revision import Revisions
from aidc_controller.state.stored import State
from aidc_controller.status.monitor import Monitor
from aidc_controller.store import Store
from aidc_controller.telemetry.telemetry import Telemetry
from aidc_controller.waiting import Notifier
from aidc_controller.web.live import Live
from aidc_flowctl.accounting.sampling import Sampling


class Controller:
    """Everything that does not listen on a socket. `server.Settings` explains the options."""

    def __init__(
        self,
        store: Store,
        *,
        backends: Mapping[Driver, Backend] | None = None,
        observe_only: bool = False,
        isolated: Tenants = NOBODY,
        model_fabric: bool = False,
        accounting: bool = True,
        gnmi: GnmiSettings | None = None,
        optical_driver: str | None = None,
        wavelength_hold: float = HOLD_SECONDS,
        site_settings: SiteSettings | None = None,
    ) -> None:
        progress = Notifier()
        self.events = events = EventLog()
        self.revisions = revisions = Revisions()
        backends = backends or {Driver.OPENFLOW: OpenFlowBackend(), Driver.BGP: BgpBackend()}
        abilities = {driver: backend.abilities for driver, backend in backends.items()}
        sites = Sites(site_settings, backends, revisions, progress) if site_settings else None
        self.reconciler = reconciler = (
            sites.switches
            if sites
            else Reconciler(backends, progress.notify, observe_only=observe_only)
        )
        self.sites, site_statuses = sites, sites.processes.statuses if sites else tuple
        self.writer = writer = Writer(
            store, revisions, reconciler, events, SwitchSettings(isolated, abilities)
        )
        self.questions = QuestionQueue(events)
        self.sightings, sampling = Sightings(writer), Sampling()
        self.reports = SwitchReports(writer, reconciler, progress, sampling, self.sightings)
        self.rebalancer = Rebalancer(writer, self.reports.flaps, events)
        self.rollout = rollout = Rollout(revisions, reconciler, self.reports, progress)
        self.model = ModelledNetwork(self.reports, revisions) if model_fabric else None
        self._confirmer = Confirmer(reconciler, progress, self._observers_by_name)
        self.hosts = Hosts(
            revisions, reconciler, self.sightings, progress, observe_only=observe_only
        )
        self.jobs = Jobs(writer, reconciler, self.hosts, progress, events)
        self.agents = Agents(revisions)
        self._verifier = Verifier(reconciler, self._confirmer, events)
        verifier = sites.verifier if sites else self._verifier
        self.operator = Operator(
            writer, reconciler, verifier, rollout, events, observe_only=observe_only
        )
        self.drains = Drains(writer, rollout, self.agents)
        optics = None if observe_only else self._optics(optical_driver)
        self.wavelengths = Wavelengths(
            writer, self.drains, rollout, events, optics, wavelength_hold
        )
        self.openflow = OpenFlowObservers()
        # The model fabric reports its own ports.
        on_port_states = (lambda _: None) if model_fabric else self.reports.observed
        self._gnmi = GnmiObservers(gnmi, revisions.topologies, on_port_states)
        self.observers = sites.observers if sites else AllObservers(self.openflow, self._gnmi)
        self.telemetry = Telemetry(
            writer,
            self.drains,
            events,
            self.observers,
            reconciler.rules_used,
            sampling,
            self.sightings,
            is_on=accounting,
            observe_only=observe_only,
            sites=site_statuses,
        )
        self.monitor = Monitor(
            writer,
            rollout,
            self.jobs.feed,
            events,
            self.telemetry,
            self.hosts,
            has_link_state=lambda: (
                sites.processes.has_link_state if sites else model_fabric or gnmi is not None
            ),
            sites=site_statuses,
            site_findings=lambda: sites.processes.findings if sites else (),
        )
        self._progress = progress
        self.console = Live(
            revisions,
            events,
            self.telemetry,
            self.monitor,
            self.agents,
            self.sightings,
            self.questions,
        )

    @property
    def state(self) -> State:
        return self.revisions.state

    async def run(self) -> None:
        """If one part fails, all of them end with its error."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._run_sites(self.sites) if self.sites else self._run_switches())
            for part in (
                self.writer,
                self.reports,
                self.sightings,
                self.hosts,
                self.rebalancer,
                self.jobs,
                self.drains,
                self.wavelengths,
                self.telemetry,
                self.monitor,
                self.console,
            ):
                tasks.create_task(part.run())

    async def close(self) -> None:
        await self.writer.close()
        await self.questions.close()
        await self.rebalancer.close()
        await self.wavelengths.close()
        if self.sites:
            self.sites.processes.close()

    async def _run_switches(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for part in (self.reconciler, self._confirmer, self._verifier, self._gnmi):
                tasks.create_task(part.run())

    async def _run_sites(self, sites: Sites) -> None:
        daemons = Daemons(
            sites.processes,
            self.revisions,
            self.agents,
            self.hosts,
            self.reports,
            self.telemetry,
            self.events,
            self._progress,
        )
        await sites.run(self.reports, daemons)

    async def _observers_by_name(self) -> Mapping[str, Observer]:
        return self.observers.by_name(await self.revisions.current.read_topology())

    def _optics(self, command: str | None) -> OpticalDriver | None:
        if command is not None:
            return CommandDriver(command)
        return ModelledOptics(self.model, self.revisions) if self.model else None
