"""Builds the parts of a site process, gives each what it needs, and runs them."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from aidc.errors import AidcError
from aidc.topology import Driver
from aidc_controller.events import EventLog
from aidc_controller.modelled import ModelledNetwork
from aidc_controller.operations.verify import Verifier
from aidc_controller.sites import keys
from aidc_controller.sites.local.counters import Counters
from aidc_controller.sites.local.intents import Intents
from aidc_controller.sites.local.ownership import Ownership
from aidc_controller.sites.local.relay import Relay
from aidc_controller.sites.local.reporter import Reporter
from aidc_controller.sites.local.switches import LocalSwitches
from aidc_controller.southbound.backend import Backend
from aidc_controller.southbound.bgp.backend import BgpBackend
from aidc_controller.southbound.bgp.confirmation import Confirmer
from aidc_controller.southbound.gnmi.observers import GnmiObservers
from aidc_controller.southbound.gnmi.settings import GnmiSettings
from aidc_controller.southbound.observer import AllObservers, Observer
from aidc_controller.southbound.openflow.backend import OpenFlowBackend
from aidc_controller.southbound.openflow.observer import OpenFlowObservers
from aidc_controller.southbound.reconciler import Reconciler
from aidc_controller.store.etcd.cluster import Location
from aidc_controller.store.etcd.election import POLL_SECONDS
from aidc_controller.waiting import Notifier

VERIFY_SECONDS = 5.0
"""How often each switch is read, in a site small enough for that. Nobody may be able to ask."""


class SiteController:
    """Everything of a site process that does not listen on a socket."""

    def __init__(
        self,
        site: str,
        store: Location,
        state: Path,
        *,
        model_fabric: bool = False,
        gnmi: GnmiSettings | None = None,
    ) -> None:
        progress, has_changed, events = Notifier(), asyncio.Event(), EventLog()

        def on_progress() -> None:
            progress.notify()
            has_changed.set()

        async def on_generation(generation: int) -> None:
            has_changed.set()
            await intents.keep_generation(generation)

        kept, own_keys = state / f"site-{quote(site, safe='')}", keys.written_by(store, site)
        self.intents = intents = Intents(keys.intent_of(store, site), kept)
        self.ownership = ownership = Ownership(site, own_keys, on_generation)
        backends: dict[Driver, Backend] = {
            Driver.OPENFLOW: OpenFlowBackend(),
            Driver.BGP: BgpBackend(),
        }
        self.reconciler = reconciler = Reconciler(backends, on_progress, ends_lossy_ports=False)
        self.relay = Relay(events)
        self.switches = switches = LocalSwitches(
            intents, reconciler, ownership, has_changed.set, self.relay.sampled
        )
        self.model = ModelledNetwork(switches) if model_fabric else None
        self.openflow = OpenFlowObservers()
        on_port_states = (lambda _: None) if model_fabric else switches.observed
        self._gnmi = GnmiObservers(gnmi, intents.topologies, on_port_states)
        self.observers = AllObservers(self.openflow, self._gnmi)
        self._confirmer = Confirmer(reconciler, progress, self._observers_by_name)
        self.verifier = Verifier(reconciler, self._confirmer, events, VERIFY_SECONDS)
        self.counters = Counters(switches, self.observers)
        self.reporter = Reporter(
            own_keys,
            ownership,
            switches,
            reconciler,
            self.observers,
            has_changed,
            has_link_state=model_fabric or gnmi is not None,
        )

    @property
    def is_anchored(self) -> bool:
        return bool((site := self.intents.current.site) and site.is_anchored)

    async def take_charge(self) -> None:
        """A new owner starts from what etcd holds now. One that has no lease has what it kept."""
        needs_etcd = self.ownership.term is not None
        while needs_etcd:
            with suppress(AidcError):  # `intents` logs the cause.
                await self.intents.catch_up()
                break
            await asyncio.sleep(POLL_SECONDS)
        self.switches.follow()

    async def run(self) -> None:
        """The parts that run only in the owner. If one fails, all of them end with its error."""
        parts = self.reconciler, self.switches, self._confirmer, self.verifier, self._gnmi
        async with asyncio.TaskGroup() as tasks:
            for part in (*parts, self.reporter):
                tasks.create_task(part.run())
            if self.model:
                async for topology in self.intents.topologies():
                    self.model.build(topology)

    async def close(self) -> None:
        await self.ownership.resign()
        self.ownership.close()
        self.reporter.close()
        await self.intents.close()

    async def _observers_by_name(self) -> Mapping[str, Observer]:
        site = self.switches.in_force.site
        return self.observers.by_name(site.topology) if site else {}
