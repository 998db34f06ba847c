"""A running controller: its store, its gRPC services and its switches, started and stopped."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from aidc.credentials import Credentials
from aidc.errors import AidcError
from aidc_controller.access.gate import Gate
from aidc_controller.access.settings import Security
from aidc_controller.access.switches import SwitchAdmission
from aidc_controller.access.tls import site_credentials
from aidc_controller.api.agents import AgentService
from aidc_controller.api.controller import ControllerService
from aidc_controller.api.health import Health
from aidc_controller.api.hosts import HostService
from aidc_controller.api.operations import OperationsService
from aidc_controller.api.placement import PlacementService
from aidc_controller.api.scheduling import SchedulingService
from aidc_controller.api.serving import Service, bound_server, started
from aidc_controller.api.standby import StandbyService
from aidc_controller.api.status import StatusService
from aidc_controller.api.telemetry import TelemetryService
from aidc_controller.controller import Controller
from aidc_controller.optical.wavelengths import HOLD_SECONDS
from aidc_controller.process.listening import reachable
from aidc_controller.sites import keys
from aidc_controller.sites.division import Division
from aidc_controller.sites.planner.processes import SiteSettings
from aidc_controller.southbound.bgp.settings import BgpSettings
from aidc_controller.southbound.bgp.undialled import stand_in
from aidc_controller.southbound.gnmi.settings import GnmiSettings
from aidc_controller.southbound.openflow.model import ModelFabric
from aidc_controller.store.etcd.cluster import Location
from aidc_controller.store.etcd.election import TERM_SECONDS
from aidc_controller.store.etcd.replica import Replica
from aidc_controller.store.sqlite import SqliteStore
from aidc_controller.web.site import Site

_MAX_SOCKET_PATH = 103


@dataclass(frozen=True)
class Settings:
    state: Path
    listen: str = "127.0.0.1:0"
    openflow: str | None = None
    """Default: a Unix socket in the state directory or, if that path is too long, a free port."""
    http: Sequence[str] = ()
    """For the console and the metrics, which take the first of these addresses that is free."""
    model_fabric: bool = False
    """Program in-process switches, and listen for no real ones."""
    observe_only: bool = False
    """Plan and compare, but write to no switch."""
    accounting: bool = True
    """Colour and count packets."""
    store: str | None = None
    """An etcd:// address, which makes this controller a replica. Default: SQLite in `state`."""
    advertise: str | None = None
    """Where other replicas send clients while this one leads. Default: `listen`."""
    store_credentials: Credentials = field(default_factory=Credentials)
    security: Security = field(default_factory=Security)
    optical_driver: str | None = None
    """The command that lights and releases wavelengths. The model fabric needs none."""
    wavelength_hold: float = HOLD_SECONDS
    bgp: BgpSettings = field(default_factory=BgpSettings)
    gnmi: GnmiSettings | None = None
    """Watch each switch that has a management address. Default: dial none."""
    sites: Division | None = None
    """Plan and serve the API, and leave the switches to site processes. It needs `store`."""
    site: str | None = None
    """Be the process of this site, which `site_server` runs. It needs `store`."""


@dataclass(frozen=True)
class Server:
    controller: Controller
    address: str
    openflow: str | None
    model: ModelFabric | None
    http: str | None


OnReady = Callable[[str, str | None, str | None], None]
"""Takes the addresses that were bound: for gRPC, OpenFlow and HTTP."""


@asynccontextmanager
async def running(
    settings: Settings, on_standby: OnReady = lambda *_: None
) -> AsyncIterator[Server]:
    """The stored state is loaded before any client is served or any switch is written to.

    A replica first stands by until it is elected. The end of its term ends the block.
    """
    gate = Gate(settings.security, settings.state)
    gate.grpc_tls(settings.listen)  # It refuses an unsafe address before anything is opened.
    async with AsyncExitStack() as stack:
        replica = None
        if settings.store:
            location = Location.parse(settings.store, settings.store_credentials)
            lease = keys.LEASE_SECONDS if settings.sites else TERM_SECONDS
            replica = stack.enter_context(closing(Replica(location, lease)))
        store = replica.store if replica else SqliteStore(settings.state)
        controller = Controller(
            stack.enter_context(closing(store)),
            observe_only=settings.observe_only,
            isolated=settings.security.isolated,
            model_fabric=settings.model_fabric,
            accounting=settings.accounting,
            gnmi=settings.gnmi,
            optical_driver=settings.optical_driver,
            wavelength_hold=settings.wavelength_hold,
            site_settings=_site_settings(settings, replica),
        )
        stack.push_async_callback(controller.close)
        writer, telemetry, openflow = controller.writer, controller.telemetry, None
        has_switches = not (controller.model or controller.sites)
        if has_switches:
            switches = _switches(settings, controller, replica, gate)
            openflow = await stack.enter_async_context(switches)

        site = Site(
            gate, controller.console, lambda: str(replica.refusal) if replica else "it is starting"
        )
        http = await stack.enter_async_context(site.listening(settings.http))

        address = settings.listen
        async with AsyncExitStack() as standby:
            if replica:
                redirecting = [StandbyService(lambda: replica.refusal)]
                api, address = await bound_server(
                    address, gate, redirecting, Health(is_serving=False)
                )
                await standby.enter_async_context(started(api))
                on_standby(address, openflow, http)
                known_as = settings.advertise or reachable(address)
                await stack.enter_async_context(replica.leading(known_as, writer.follow))
            await writer.load()
            if replica and not controller.sites:
                await asyncio.to_thread(replica.store.drop_intents)
        await telemetry.restore()
        stack.push_async_callback(telemetry.store_latest)
        stack.push_async_callback(controller.monitor.store_latest)
        checks = Health(is_serving=True)
        api, address = await bound_server(address, gate, _services(controller), checks)

        # If one of the controller's tasks fails, the group ends the server with that error.
        tasks = await stack.enter_async_context(asyncio.TaskGroup())
        stack.callback(tasks.create_task(controller.run()).cancel)
        stack.callback(tasks.create_task(checks.follow(writer)).cancel)
        if has_switches:
            stack.callback(tasks.create_task(_speak(settings, controller, replica)).cancel)
        await stack.enter_async_context(started(api))
        yield Server(controller, address, openflow, controller.model, http)


def _site_settings(settings: Settings, replica: Replica | None) -> SiteSettings | None:
    if not settings.sites:
        return None
    if not replica:
        raise AidcError("site processes get their Intents through etcd: add --store")
    if (tls := settings.security.tls) and tls.site_ca:
        site_credentials(tls)  # A bad file is refused now.
    return SiteSettings(settings.sites, replica.location, replica.term, settings.security)


def _services(controller: Controller) -> list[Service]:
    writer, revisions, questions = controller.writer, controller.revisions, controller.questions
    telemetry, operator = controller.telemetry, controller.operator
    return [
        ControllerService(writer, controller.jobs, controller.rollout, questions),
        OperationsService(writer, controller.drains, operator),
        PlacementService(revisions, questions),
        AgentService(controller.agents, revisions),
        HostService(controller.hosts, controller.sightings, revisions),
        StatusService(controller.monitor),
        SchedulingService(revisions, questions, telemetry.history),
        TelemetryService(telemetry, revisions, controller.events, operator),
    ]


def _switches(
    settings: Settings,
    controller: Controller,
    replica: Replica | None,
    gate: Gate,
) -> AbstractAsyncContextManager[str]:
    # os-ken takes a second to import, which the model fabric need not pay.
    from aidc_controller.southbound.openflow.listener import accepting_switches
    from aidc_controller.southbound.openflow.roles import SharedSwitch
    from aidc_controller.southbound.openflow.switch import OpenFlowSwitch

    address = settings.openflow or _default_openflow(settings.state)
    tls = gate.openflow_tls(address)
    checks_names = bool(settings.security.tls and settings.security.tls.switch_names)
    return accepting_switches(
        address,
        controller.reports,
        partial(SharedSwitch, generation=replica.generation) if replica else OpenFlowSwitch,
        read_only=settings.observe_only,
        tls=tls,
        observers=controller.openflow,
        admit=SwitchAdmission(controller.revisions.topologies, checks_names=checks_names).admit,
    )


async def _speak(settings: Settings, controller: Controller, replica: Replica | None) -> None:
    from aidc_controller.southbound.bgp.speaker import Speaker

    reports, topologies = controller.reports, controller.revisions.topologies()
    if settings.observe_only:
        await stand_in(reports, topologies)
    else:
        generation = await replica.generation() if replica else None
        await Speaker(settings.bgp, reports, controller.reconciler, generation).run(topologies)


def _default_openflow(state: Path) -> str:
    path = state.absolute() / "openflow.sock"
    return f"unix:{path}" if len(bytes(path)) <= _MAX_SOCKET_PATH else "127.0.0.1:0"
