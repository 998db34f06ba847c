"""A running site process: it stands by, comes to own its site, and drives it until replaced."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from functools import partial

from aidc.status import ControllerError
from aidc_controller.access.gate import Gate
from aidc_controller.access.switches import SwitchAdmission
from aidc_controller.api.health import Health
from aidc_controller.api.serving import Service, bound_server, started
from aidc_controller.api.site import DaemonService, SiteService
from aidc_controller.api.standby import StandbyService
from aidc_controller.process.listening import reachable
from aidc_controller.server import OnReady, Settings
from aidc_controller.site_controller import SiteController
from aidc_controller.store.etcd.cluster import Location


@asynccontextmanager
async def running_site(
    settings: Settings, on_standby: OnReady = lambda *_: None
) -> AsyncIterator[SiteController]:
    """The block runs while this process owns the site. If another takes it, NOT_LEADER ends it."""
    try:
        async with _owning(settings, on_standby) as controller:
            yield controller
    except* ControllerError as errors:
        raise errors.exceptions[0] from None


@asynccontextmanager
async def _owning(settings: Settings, on_standby: OnReady) -> AsyncIterator[SiteController]:
    assert settings.site
    assert settings.store
    gate = Gate(settings.security, settings.state)
    gate.grpc_tls(settings.listen)  # It refuses an unsafe address before anything is opened.
    controller = SiteController(
        settings.site,
        Location.parse(settings.store, settings.store_credentials),
        settings.state,
        model_fabric=settings.model_fabric,
        gnmi=settings.gnmi,
    )
    intents, ownership = controller.intents, controller.ownership
    async with AsyncExitStack() as stack:
        stack.push_async_callback(controller.close)
        await intents.load()
        is_in_charge, openflow = asyncio.Event(), None
        if settings.openflow:
            listening = _switches(settings.openflow, gate, controller, is_in_charge)
            openflow = await stack.enter_async_context(listening)
        redirecting = [StandbyService(lambda: ownership.refusal)]
        standby, address = await bound_server(
            settings.listen, gate, redirecting, Health(is_serving=False)
        )

        tasks = await stack.enter_async_context(asyncio.TaskGroup())
        stack.callback(tasks.create_task(intents.run()).cancel)
        async with started(standby):
            on_standby(address, openflow, None)
            await ownership.take(settings.advertise or reachable(address), intents.kept_generation)
            stack.callback(tasks.create_task(ownership.run()).cancel)
            await controller.take_charge()
            is_in_charge.set()
        services = _services(settings.site, controller)
        api, _ = await bound_server(address, gate, services, Health(is_serving=True))
        await stack.enter_async_context(started(api))
        stack.callback(tasks.create_task(controller.run()).cancel)
        if not settings.model_fabric:
            stack.callback(tasks.create_task(_speak(settings, controller)).cancel)
        yield controller


def _services(site: str, parts: SiteController) -> list[Service]:
    intents, relay = parts.intents, parts.relay
    return [
        SiteService(site, intents, parts.counters, relay, parts.verifier, parts.observers),
        DaemonService(site, intents, relay),
    ]


def _switches(
    address: str, gate: Gate, controller: SiteController, is_in_charge: asyncio.Event
) -> AbstractAsyncContextManager[str]:
    # os-ken takes a second to import, which the model fabric need not pay.
    from aidc_controller.southbound.openflow.listener import accepting_switches
    from aidc_controller.southbound.openflow.roles import SharedSwitch

    ownership, tls = controller.ownership, gate.security.tls

    async def generation() -> int:
        await is_in_charge.wait()
        return await ownership.generation()

    # A switch may be connected to the other processes of a divided site too, which leave it alone.
    checks_names = tls is not None and tls.switch_names is not False
    admission = SwitchAdmission(
        controller.intents.topologies, checks_names=checks_names, only_known=True
    )
    return accepting_switches(
        address,
        controller.switches,
        partial(SharedSwitch, generation=generation, on_outranked=ownership.outranked),
        tls=gate.openflow_tls(address),
        observers=controller.openflow,
        admit=admission.admit,
    )


async def _speak(settings: Settings, controller: SiteController) -> None:
    from aidc_controller.southbound.bgp.speaker import Speaker

    speaker = Speaker(
        settings.bgp,
        controller.switches,
        controller.reconciler,
        await controller.ownership.generation(),
        is_anchored=lambda _: controller.is_anchored,
    )
    await speaker.run(controller.intents.topologies())
