"""In-process switches and optics that stand in for real ones, cabled as the topology says."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Protocol

from aidc.errors import AidcError
from aidc.fields import Port
from aidc.operations import Wavelength
from aidc.topology import Driver, Node, Topology
from aidc_controller.southbound.backend import Entries, Entry
from aidc_controller.southbound.device import SwitchEvents
from aidc_controller.southbound.openflow.model import ModelFabric, ModelSwitch, Packet, hashed
from aidc_controller.state.revision import Revisions, Update
from aidc_te.routing import Routes


class Reports(SwitchEvents, Protocol):
    def observed(self, states: Mapping[Port, bool]) -> None: ...


class ModelRouter(ModelSwitch):
    """A `Device` for a BGP switch. It holds host routes, and no rules."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.pins: dict[Hashable, Entry] = {}

    async def read(self) -> Entries:
        return dict(self.pins)

    async def apply(self, put: Sequence[Entry], delete: Sequence[Entry]) -> None:
        self.pins.update((entry.key, entry) for entry in put)
        for entry in delete:
            self.pins.pop(entry.key, None)


class ModelledNetwork(ModelFabric):
    """The model fabric, cabled anew by the time that a topology's `apply` is answered.

    Switches that run their own routing take every shortest path, and learn of a cut at once.
    """

    def __init__(self, reports: Reports, revisions: Revisions | None = None) -> None:
        """Without `revisions`, it is cabled by whoever calls `build`."""
        super().__init__(reports)
        self._reports = reports
        self._underlay: Routes | None = None
        if revisions:
            revisions.subscribe(self._follow)

    def build(self, topology: Topology) -> None:
        super().build(topology)
        self._note_links()

    def set_link(self, port: Port, *, up: bool) -> None:
        super().set_link(port, up=up)
        self._note_links()

    def _follow(self, update: Update) -> None:
        if update.has_new_topology:
            self.build(update.after.topology)

    def _note_links(self) -> None:
        """Report the ports of the switches that have no driver, as an observer would."""
        topology, self._underlay = self.topology, None
        unwritten = (s.name for s in topology.switches if not s.effective_driver.writes)
        watched = map(topology.ports.__getitem__, unwritten)
        self._reports.observed({port: port not in self._cut for ports in watched for port in ports})

    def _new_switch(self, node: Node) -> ModelSwitch:
        return ModelRouter(node.name) if node.driver is Driver.BGP else super()._new_switch(node)

    def _outputs(self, switch: str, packet: Packet, dst: Port) -> set[int]:
        topology, device = self.topology, self.switches[switch]
        if topology.node[switch].abilities.routes:
            return super()._outputs(switch, packet, dst)
        if not self._underlay:
            self._underlay = Routes(topology.with_lit().with_links_down(self._cut))
        ports = self._underlay.shortest.next_hops(switch, dst)
        pins = device.pins if isinstance(device, ModelRouter) else {}
        if (pin := pins.get(f"{topology.address[dst]}/32")) and pin.value.port in ports:
            ports = (pin.value.port,)
        return {hashed(packet, [topology.port_number[port] for port in ports])} if ports else set()


class ModelledOptics:
    """An `OpticalDriver` that mends and cuts the spare links of the modelled network."""

    def __init__(self, model: ModelledNetwork, revisions: Revisions) -> None:
        self._model = model
        self._dark: set[Port] = set()
        revisions.subscribe(self._follow)

    async def light(self, wavelength: Wavelength) -> None:
        self._dark.discard(wavelength.port)
        self._set(wavelength.port, up=True)

    async def release(self, wavelength: Wavelength) -> None:
        self._dark.add(wavelength.port)
        self._set(wavelength.port, up=False)

    def _follow(self, update: Update) -> None:
        if update.has_new_topology:
            lit = update.after.state.operations.lit_ports
            dark = {link.a for link in self._model.topology.spare_links} - lit
            for port in self._dark ^ dark:
                self._set(port, up=port not in dark)
            self._dark = dark

    def _set(self, port: Port, *, up: bool) -> None:
        with suppress(AidcError):  # The link has left the topology, and so the model.
            self._model.set_link(port, up=up)
