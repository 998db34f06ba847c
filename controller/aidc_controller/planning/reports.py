"""Takes the switches' reports. Ports that go down or up become edits, and samples are passed on."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass

from aidc.fields import Port
from aidc_controller.planning.edits import Edit
from aidc_controller.planning.rebalancing import Flaps
from aidc_controller.planning.requests import Request
from aidc_controller.planning.sightings import Sightings
from aidc_controller.planning.writer import Writer
from aidc_controller.southbound.device import Device, Sample
from aidc_controller.southbound.reconciler import Reconciler
from aidc_controller.state.revision import Update
from aidc_controller.state.stored import State
from aidc_controller.waiting import Notifier
from aidc_flowctl.accounting.sampling import Sampling


@dataclass(frozen=True)
class RecordPorts(Request):
    """Store which ports are down, as the switches report them when this request's turn comes."""

    is_urgent = True
    reconciler: Reconciler
    flaps: Flaps
    observed: Mapping[Port, bool]
    """What is known from watching switches. A device's own report comes first."""

    def edit(self, state: State) -> Edit:
        # A switch that is away keeps its last report: it may well be forwarding still.
        down, switches = set(state.down_ports), self.reconciler.switches.values()
        for port, is_up in self.observed.items():
            (down.discard if is_up else down.add)(port)
        for switch in switches:
            reported = switch.device.port_states(switch.intent.switch) if switch.device else {}
            for port, is_up in reported.items():
                (down.discard if is_up else down.add)(port)
        # But it may also be dead, and come back empty. So once a neighbour has reported one of its
        # links down, that link stays down until the switch itself reports it up.
        absent = (switch.intent.switch for switch in switches if switch.device is None)
        down |= {port for each in absent for port, peer in each.trunks.items() if peer in down}
        if down == state.down_ports:
            return Edit()
        is_flap = not self.flaps.flapping().isdisjoint(state.down_ports - down)
        return Edit(down_ports=frozenset(down), is_flap=is_flap)


class SwitchReports:
    """The `SwitchEvents` that every device reports to."""

    def __init__(
        self,
        writer: Writer,
        reconciler: Reconciler,
        progress: Notifier,
        sampling: Sampling,
        sightings: Sightings,
    ) -> None:
        """`progress` is notified whenever the plan has caught up with the ports."""
        self.rerouted_at = 0
        """The first revision that accounts for the latest port reports."""
        self._writer, self._reconciler, self._progress = writer, reconciler, progress
        self.flaps = Flaps(writer.revisions)
        self._sampling, self._sightings = sampling, sightings
        self._has_port_reports = asyncio.Event()
        self._is_rerouting = False
        self._observed: dict[Port, bool] = {}
        writer.revisions.subscribe(self._note_topology)

    @property
    def is_pending(self) -> bool:
        """Whether a port has been reported that the current revision may not account for."""
        return self._has_port_reports.is_set() or self._is_rerouting

    def connected(self, device: Device) -> None:
        self._reconciler.connect(device)
        self._has_port_reports.set()

    def disconnected(self, device: Device) -> None:
        self._reconciler.disconnect(device)
        self._has_port_reports.set()

    def ports_changed(self, device: Device) -> None:
        self._has_port_reports.set()

    def observed(self, states: Mapping[Port, bool]) -> None:
        """Take the state of every port that is known by watching, rather than from a device."""
        if states != self._observed:
            # A request that is waiting for its turn shares this dict.
            self._observed.clear()
            self._observed.update(states)
            self._has_port_reports.set()

    def sampled(self, device: Device, sample: Sample) -> None:
        self._sampling.heard(sample.src, sample.dst, is_data=sample.is_data)
        self._sightings.sampled(sample)

    def _note_topology(self, update: Update) -> None:
        if update.has_new_topology:
            self._has_port_reports.set()

    async def run(self) -> None:
        while await self._has_port_reports.wait():
            self._has_port_reports.clear()
            self._is_rerouting = True
            request = RecordPorts(self._reconciler, self.flaps, self._observed)
            if result := await self._writer.attempt(request):
                self.rerouted_at = result.after.revision
            else:
                self._has_port_reports.set()
            self._is_rerouting = False
            self._progress.notify()
