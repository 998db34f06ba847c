"""In-process switches and optics that stand in for real ones, cabled as the topology says."""

from contextlib import suppress

from aidc.errors import AidcError
from aidc.fields import Port
from aidc.operations import Wavelength
from aidc_controller.southbound.device import SwitchEvents
from aidc_controller.southbound.openflow.model import ModelFabric
from aidc_controller.state.revision import Revisions, Update


class ModelledNetwork(ModelFabric):
    """The model fabric, cabled anew by the time that a topology's `apply` is answered."""

    def __init__(self, events: SwitchEvents, revisions: Revisions) -> None:
        super().__init__(events)
        revisions.subscribe(self._follow)

    def _follow(self, update: Update) -> None:
        if update.has_new_topology:
            self.build(update.after.topology)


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
