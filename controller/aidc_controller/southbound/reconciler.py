"""The one reconciler: it makes the entries that each switch holds equal to those of its Intent.

It knows no protocol. A `Backend` says what the entries are, and a `Device` reads and writes them.

Invariants:
- A switch is written to only once it is in the topology and its entries have been read. So a
  start, a reconnect and a change are the same case, and entries that are right are left alone.
- `held` has only what the switch has confirmed. After any failure the switch is read again.
- A pass works towards one revision. It puts entries stage by stage, and only then deletes.
- A switch has one request under way. One that outlasts PATIENCE_SECONDS drops out of the pass,
  and of later ones until it ends.
- A switch that acknowledges nothing lacks a revision until `confirm` says that it has it.
- An Intent keeps its `lossy_ports` until every connected switch has caught up.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Coroutine, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from aidc.status import PinCounts, SwitchState, SwitchStatus
from aidc.topology import Driver
from aidc_controller.forwarding.intent import Intent, IntentChange
from aidc_controller.southbound.backend import (
    GROUPS_STAGE,
    Backend,
    Difference,
    Entries,
    Entry,
    compare,
)
from aidc_controller.southbound.device import Device, SwitchError

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 2.0
READ_PATIENCE_SECONDS = 10.0
"""This is longer, as all switches are read at once after a restart, and none waits for another."""
RETRY_SECONDS = 2.0


@dataclass(eq=False)
class ManagedSwitch:
    """One switch of the topology: what it should hold, and what it is known to hold."""

    intent: Intent
    backend: Backend
    wanted: Entries = field(default_factory=dict)
    """The entries of the Intent that the latest pass worked towards."""
    rules: int = 0
    """How many of `wanted` are not groups."""
    lowered: Intent | None = None
    device: Device | None = None
    held: dict[Hashable, Entry] | None = None
    """None until the device has been read."""
    request: asyncio.Task[None] | None = None
    fault: str = ""
    behind_since: int | None = 0
    """The oldest revision that it has not confirmed."""
    changed_at: int = 0
    """The revision that last changed its Intent."""
    unconfirmed_since: int | None = None
    """If it acknowledges nothing: the oldest revision that was sent, and is not seen installed."""
    pins: PinCounts | None = None
    """If it acknowledges nothing: what its forwarding table last showed."""
    graceful_restart: bool | None = None
    """If it has a BGP session: whether its entries outlive that."""

    @property
    def name(self) -> str:
        return self.intent.switch.node.name

    @property
    def device_id(self) -> Hashable:
        return self.backend.device_id(self.intent.switch.node)

    @property
    def oldest_lacking(self) -> int | None:
        """The oldest revision that it is not known to have installed."""
        return self.behind_since if self.unconfirmed_since is None else self.unconfirmed_since

    @property
    def progress(self) -> Hashable:
        """This changes whenever the switch is to hold something else, or has caught up."""
        return self.changed_at, self.behind_since

    @property
    def state(self) -> SwitchState:
        if self.device is None:
            return SwitchState.DISCONNECTED
        if self.oldest_lacking is None:
            return SwitchState.INSTALLED
        return SwitchState.DEGRADED if self.fault else SwitchState.SYNCING

    def want(self, revision: int, intent: Intent) -> None:
        if intent != self.intent:
            self.intent, self.changed_at = intent, revision
            if self.behind_since is None:
                self.behind_since = revision


class Reconciler:
    def __init__(
        self,
        backends: Mapping[Driver, Backend],
        on_progress: Callable[[], None],
        *,
        observe_only: bool = False,
        ends_lossy_ports: bool = True,
    ) -> None:
        """One that has only some of the switches cannot tell when lossy ports may end."""
        self._ends_lossy_ports = ends_lossy_ports
        self._backends, self._on_progress = backends, on_progress
        self._observe_only = observe_only
        self._devices: dict[Hashable, Device] = {}
        """The connected devices by id, also those that the topology does not have."""
        self.switches: dict[str, ManagedSwitch] = {}
        """Those whose driver has a backend, by name. Only the reconciler changes them."""
        self.steered_by_hosts: frozenset[str] = frozenset()
        """The switches whose pins it is the hosts' job to keep."""
        self._by_device: dict[Hashable, ManagedSwitch] = {}
        self._revision = 0
        self._has_work = asyncio.Event()

    def replace(self, revision: int, intents: Mapping[str, Intent]) -> None:
        """Take the Intents of a new topology. The switches that it drops are left as they are."""
        old, self.switches, self._by_device = self.switches, {}, {}
        nodes = (intent.switch.node for intent in intents.values())
        self.steered_by_hosts = frozenset(n.name for n in nodes if n.driver is Driver.HOSTS)
        for name, intent in intents.items():
            if not (backend := self._backends.get(intent.switch.node.effective_driver)):
                continue
            switch = ManagedSwitch(intent, backend, changed_at=revision)
            if name in old and (old[name].backend, old[name].device_id) == (
                backend,
                switch.device_id,
            ):
                switch = old.pop(name)
                switch.want(revision, intent._replace(lossy_ports=switch.intent.lossy_ports))
            self.switches[name] = self._by_device[switch.device_id] = switch
        for switch in old.values():
            self._attach(switch, None)
        for device_id, switch in self._by_device.items():
            if switch.device is None:
                self._attach(switch, self._devices.get(device_id))
        self.want(revision, {})

    def want(self, revision: int, changes: Mapping[str, IntentChange]) -> None:
        """Take what a revision changes in the Intents."""
        self._revision = revision
        for name, change in changes.items():
            switch = self.switches[name]
            switch.want(revision, change.applied_to(switch.intent))
        self._has_work.set()

    def connect(self, device: Device) -> None:
        self._devices[device.id] = device
        if switch := self._by_device.get(device.id):
            self._attach(switch, device)
        elif self.switches:
            log.warning("%s is not in the topology with this driver, and is left alone", device)

    def disconnect(self, device: Device) -> None:
        if self._devices.get(device.id) is device:
            del self._devices[device.id]
            if switch := self._by_device.get(device.id):
                self._attach(switch, None)

    def explain_absence(self, name: str, cause: str) -> None:
        """Note why a switch that the controller dials is not connected."""
        if (switch := self.switches.get(name)) and switch.device is None:
            self._blame(switch, cause)

    def note_graceful_restart(self, device: Device, has_it: bool) -> None:
        if switch := self._by_device.get(device.id):
            switch.graceful_restart = has_it

    def confirm(
        self, switch: ManagedSwitch, pins: PinCounts, lacking: int | None, fault: str = ""
    ) -> None:
        """Note what a switch's forwarding table shows, and the oldest revision that it lacks."""
        switch.pins, switch.unconfirmed_since = pins, lacking
        if switch.behind_since is None:
            self._blame(switch, fault)
        self._on_progress()

    async def inspect(self, name: str) -> tuple[Difference, bool]:
        """Read a switch now. Returns how it differs, and whether it had confirmed otherwise."""
        while (switch := self.switches.get(name)) and (device := switch.device):
            before = switch.progress
            held = await device.read()
            if before == switch.progress:
                difference = compare(held, switch.backend.lower(switch.intent))
                return difference, bool(difference) and switch.behind_since is None
        raise SwitchError((switch and switch.fault) or "it is not connected")

    def read_again(self, name: str) -> None:
        """Forget what a switch has confirmed, so that it is read and repaired."""
        if switch := self.switches.get(name):
            self._attach(switch, switch.device)

    def rules_used(self) -> dict[str, int]:
        """How much of its `max_rules` each switch needs for forwarding."""
        return {name: switch.intent.rules_used for name, switch in self.switches.items()}

    def behind(self) -> dict[str, int]:
        """The switches that lack something, each with the oldest revision that it lacks."""
        lacking = ((name, switch.oldest_lacking) for name, switch in self.switches.items())
        return {name: revision for name, revision in lacking if revision is not None}

    def status(self, name: str) -> SwitchStatus:
        switch = self.switches[name]
        return SwitchStatus(
            name, switch.state, switch.fault, switch.rules, switch.pins, switch.graceful_restart
        )

    def statuses(self) -> tuple[SwitchStatus, ...]:
        return tuple(map(self.status, self.switches))

    async def run(self) -> NoReturn:
        try:
            while True:
                await self._has_work.wait()
                self._has_work.clear()
                await self._pass()
        finally:
            for switch in self.switches.values():
                self._attach(switch, None)

    async def _pass(self) -> None:
        revision = self._revision
        await self._lower()
        members: dict[ManagedSwitch, Entries] = {}
        puts: dict[int, dict[ManagedSwitch, list[Entry]]] = defaultdict(lambda: defaultdict(list))
        deletes: dict[ManagedSwitch, list[Entry]] = {}
        for switch in self.switches.values():
            if switch.behind_since is None or switch.held is None or switch.request:
                continue
            if switch.lowered is None:
                continue  # a topology brought it after this pass began
            if (difference := compare(switch.held, switch.wanted)) and self._observe_only:
                self._blame(switch, "its rules differ, and the controller only observes")
                continue
            members[switch], deletes[switch] = switch.held, difference.delete
            for entry in difference.put:
                puts[entry.stage][switch].append(entry)

        for stage in sorted(puts):
            await self._write_all(members, puts[stage], {})
        await self._write_all(members, {}, deletes)

        for switch, held in members.items():
            if switch.device and held is switch.held:
                switch.device.caught_up()
                if not switch.backend.acknowledges:
                    switch.unconfirmed_since = switch.oldest_lacking
                switch.behind_since = revision + 1 if switch.changed_at > revision else None
                switch.fault = ""
        if self._ends_lossy_ports:
            self._end_lossy_ports()
        self._on_progress()

    def _end_lossy_ports(self) -> None:
        switches = self.switches.values()
        if self._observe_only or not any(s.device and s.behind_since is not None for s in switches):
            lossy = [switch.name for switch in switches if switch.intent.lossy_ports]
            if lossy:
                self.want(self._revision, dict.fromkeys(lossy, IntentChange(lossy_ports=())))

    async def _lower(self) -> None:
        """Work out the entries of the present Intents, and let the event loop run meanwhile."""
        stale = [(s, s.intent) for s in self.switches.values() if s.lowered is not s.intent]
        for switch, intent in stale:
            switch.wanted, switch.lowered = switch.backend.lower(intent), intent
            switch.rules = sum(entry.stage > GROUPS_STAGE for entry in switch.wanted.values())
            await asyncio.sleep(0)

    async def _write_all(
        self,
        members: dict[ManagedSwitch, Entries],
        puts: Mapping[ManagedSwitch, Sequence[Entry]],
        deletes: Mapping[ManagedSwitch, Sequence[Entry]],
    ) -> None:
        """One step of a pass. A switch that failed or reconnected has other `held` by now."""
        requests = {
            self._start(s, self._write(s, puts.get(s, ()), deletes.get(s, ()))): s
            for s, entries in (*puts.items(), *deletes.items())
            if entries and s in members and members[s] is s.held
        }
        if requests:
            _, late = await asyncio.wait(requests, timeout=PATIENCE_SECONDS)
            for request in late:
                del members[requests[request]]
                self._blame(requests[request], "it is slow to confirm its rules")

    def _attach(self, switch: ManagedSwitch, device: Device | None) -> None:
        if switch.request:
            switch.request.cancel()
        switch.device, switch.held, switch.request = device, None, None
        switch.behind_since, switch.fault = 0, ""
        switch.unconfirmed_since = switch.pins = switch.graceful_restart = None
        if device:
            self._start(switch, self._read(switch, after=0))
        self._on_progress()

    def _start(self, switch: ManagedSwitch, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        def ended(request: asyncio.Task[None]) -> None:
            if request is not switch.request or request.cancelled():
                return
            switch.request = None
            if error := request.exception():
                self._blame(switch, str(error) if isinstance(error, SwitchError) else repr(error))
                switch.held = None
                self._start(switch, self._read(switch, after=RETRY_SECONDS))
            else:
                self._has_work.set()

        switch.request = asyncio.create_task(work)
        switch.request.add_done_callback(ended)
        return switch.request

    async def _read(self, switch: ManagedSwitch, after: float) -> None:
        await asyncio.sleep(after)
        assert switch.device
        alarm = asyncio.get_running_loop().call_later(
            READ_PATIENCE_SECONDS, self._blame, switch, "it is slow to list its rules"
        )
        try:
            switch.held = dict(await switch.device.read())
        finally:
            alarm.cancel()

    async def _write(
        self, switch: ManagedSwitch, put: Sequence[Entry], delete: Sequence[Entry]
    ) -> None:
        assert switch.device
        assert switch.held is not None
        await switch.device.apply(put, delete)
        switch.held.update({entry.key: entry for entry in put})
        for entry in delete:
            del switch.held[entry.key]

    def _blame(self, switch: ManagedSwitch, fault: str) -> None:
        if switch.fault != fault:
            if fault:
                log.warning("%s: %s", switch.name, fault)
            switch.fault = fault
            self._on_progress()
