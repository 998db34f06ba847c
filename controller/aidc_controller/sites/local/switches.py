"""A site's switches: it gives the reconciler their Intents, and takes their reports."""

from collections.abc import Callable, Hashable, Mapping, Sequence

from aidc.fields import Port
from aidc.topology import node_of
from aidc_controller.forwarding.intent import Intent, IntentChange, Switch
from aidc_controller.sites.local.intents import Intents
from aidc_controller.sites.local.ownership import Ownership
from aidc_controller.sites.rows import Published
from aidc_controller.sites.withdrawal import surviving_pins
from aidc_controller.southbound.backend import Entries, Entry
from aidc_controller.southbound.device import Device, OutrankedError, Sample
from aidc_controller.southbound.reconciler import Reconciler


class FencedDevice:
    """A `Device` that is written to only while this process may take itself for the owner."""

    def __init__(self, device: Device, ownership: Ownership) -> None:
        self.device, self._ownership = device, ownership

    def __str__(self) -> str:
        return str(self.device)

    @property
    def id(self) -> Hashable:
        return self.device.id

    def port_states(self, switch: Switch) -> Mapping[Port, bool]:
        return self.device.port_states(switch)

    async def read(self) -> Entries:
        return await self.device.read()

    async def apply(self, put: Sequence[Entry], delete: Sequence[Entry]) -> None:
        await self._ownership.generation()
        try:
            await self.device.apply(put, delete)
        except OutrankedError:
            self._ownership.outranked()
            raise

    def caught_up(self) -> None:
        self.device.caught_up()


class LocalSwitches:
    """The `SwitchEvents` of a site process."""

    def __init__(
        self,
        intents: Intents,
        reconciler: Reconciler,
        ownership: Ownership,
        on_change: Callable[[], None],
        on_sample: Callable[[Sample], None],
    ) -> None:
        """`on_change` is called when the serial or the state of a port may have changed."""
        self.in_force = Published()
        """What the reconciler has been given."""
        self._intents, self._reconciler, self._ownership = intents, reconciler, ownership
        self._on_change, self._on_sample = on_change, on_sample
        self._devices: dict[Hashable, FencedDevice] = {}
        self._observed: dict[str, dict[Port, bool]] = {}
        self._states: dict[str, Mapping[Port, bool]] | None = None
        self._down: set[Port] = set()
        """A switch that is away keeps its last report."""
        self._given: Mapping[str, Intent] = {}
        self._revision = 0

    def connected(self, device: Device) -> None:
        self._devices[device.id] = FencedDevice(device, self._ownership)
        self._reconciler.connect(self._devices[device.id])
        self._note_ports()

    def disconnected(self, device: Device) -> None:
        if (fenced := self._devices.get(device.id)) and fenced.device is device:
            self._reconciler.disconnect(self._devices.pop(device.id))
            self._note_ports()

    def ports_changed(self, device: Device) -> None:
        self._note_ports()

    def sampled(self, device: Device, sample: Sample) -> None:
        self._on_sample(sample)

    def observed(self, states: Mapping[Port, bool]) -> None:
        """Take the state of every port that is known by watching, rather than from a device."""
        self._observed = {}
        for port, is_up in states.items():
            self._observed.setdefault(node_of(port), {})[port] = is_up
        self._note_ports()

    def port_states(self) -> Mapping[str, Mapping[Port, bool]]:
        """By switch. The same object is given until something has changed."""
        if self._states is None:
            own = self.in_force.site.switches if self.in_force.site else frozenset()
            self._states = {name: self._observed[name] for name in own & self._observed.keys()}
            for name, switch in self._reconciler.switches.items():
                if switch.device and (states := switch.device.port_states(switch.intent.switch)):
                    self._states[name] = states
            for states in self._states.values():
                for port, is_up in states.items():
                    (self._down.discard if is_up else self._down.add)(port)
        return self._states

    async def run(self) -> None:
        intents = self._intents
        async for _ in intents.changed.values(lambda: (intents.current, self.port_states())):
            self.follow()

    def follow(self) -> None:
        """Give the reconciler the present Intents, less the pins that lead to a failure."""
        old, new = self.in_force, self._intents.current
        self.in_force, self._revision = new, self._revision + 1
        is_new = new.site is not old.site or new.intents.keys() != old.intents.keys()
        if is_new or any(_fixed(i) != _fixed(old.intents[n]) for n, i in new.intents.items()):
            self._reconciler.replace(self._revision, new.intents)
            self._given, self._states = {}, None
        self.port_states()
        surviving = surviving_pins(new.intents, self._down).items()
        wanted = {**new.intents, **{n: new.intents[n]._replace(pins=p) for n, p in surviving}}
        changes = {
            name: IntentChange(intent.routes, intent.pins, intent.watches, intent.lossy_ports)
            for name, intent in wanted.items()
            if intent is not self._given.get(name) and name in self._reconciler.switches
        }
        self._given = wanted
        self._reconciler.want(self._revision, changes)
        self._on_change()

    def _note_ports(self) -> None:
        if self._states is not None:
            self._states = None
            self._intents.changed.notify()
            self._on_change()


def _fixed(intent: Intent) -> object:
    return intent.switch, intent.fences, intent.detour_marks, intent.detour_routes
