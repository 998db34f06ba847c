"""The operator's commands that are more than a request to the writer."""

from collections.abc import Sequence
from typing import NoReturn

from aidc.errors import InputError, suggestion
from aidc.fields import Port
from aidc.operations import Verification
from aidc.status import SwitchState
from aidc.topology import Topology, node_of
from aidc_controller.events import EventLog
from aidc_controller.forwarding.intent import Intent
from aidc_controller.forwarding.underlay import has_host_route
from aidc_controller.operations.requests import SetHealing
from aidc_controller.operations.verify import Verifier
from aidc_controller.planning.rollout import Rollout
from aidc_controller.planning.writer import Writer
from aidc_controller.southbound.bgp.confirmation import Confirmer
from aidc_controller.southbound.reconciler import Reconciler

SETTLE_SECONDS = 2.0
"""How long `verify` lets an update that is under way finish."""


class Operator:
    def __init__(
        self,
        writer: Writer,
        reconciler: Reconciler,
        confirmer: Confirmer,
        rollout: Rollout,
        events: EventLog,
        *,
        observe_only: bool,
    ) -> None:
        self._writer, self._rollout, self._events = writer, rollout, events
        self._reconciler, self._verifier = reconciler, Verifier(reconciler, confirmer, events)
        self._settle_seconds = 0 if observe_only else SETTLE_SECONDS

    async def set_healing(self, on: bool) -> None:
        before, after, _ = await self._writer.submit(SetHealing(on))
        if after is not before:
            self._events.add("healing", "healing", f"turned {'on' if on else 'off'}")

    def intent(self, switch: str) -> Intent:
        """What a switch should do at the current revision."""
        self._writer.state.require_topology()
        if switch not in (switches := self._reconciler.switches):
            cause = f"no switch is named {switch!r:.260}{suggestion(switch, switches)}"
            if switch in self._writer.revisions.current.topology.node:
                cause = f"{switch} is not a switch that this controller steers: see its driver"
            raise InputError.at("switch", cause=cause)
        return switches[switch].intent

    def doubt(self, topology: Topology, path: Sequence[Port]) -> str:
        """Why a BGP switch on a NIC pair's path may not follow it. Empty if all should."""
        dst = topology.peer(path[-1])
        is_unaddressed = topology.has_own_addresses and dst not in topology.given_address
        for switch in filter(None, map(self._reconciler.switches.get, map(node_of, path))):
            if switch.backend.acknowledges:
                continue
            if is_unaddressed or has_host_route(topology, dst):
                return f"{switch.name} can be given no pin to {dst}: see `aidc status`"
            if switch.state is not SwitchState.INSTALLED:
                return f"{switch.name}: {switch.fault or 'its pins are not installed yet'}"
            if switch.pins and switch.pins.unconfirmed:
                return f"{switch.name} was sent its pins, but its forwarding table cannot be read"
        return ""

    async def verify(self, *, repair: bool) -> Verification:
        """Read every switch, and compare what it holds with what it should hold."""
        self._writer.state.require_topology()
        await self._rollout.installed(self._settle_seconds)
        return await self._verifier.verify(repair=repair)

    async def run(self) -> NoReturn:
        await self._verifier.run()
