"""The operator's commands that are more than a request to the writer."""

from collections.abc import Sequence

from aidc.errors import InputError, suggestion
from aidc.fields import Port
from aidc.operations import Verification
from aidc.topology import Topology, node_of
from aidc_controller.events import EventLog
from aidc_controller.forwarding.intent import Intent
from aidc_controller.operations.doubt import doubt
from aidc_controller.operations.requests import SetHealing
from aidc_controller.operations.verify import Verifying
from aidc_controller.planning.rollout import Rollout
from aidc_controller.planning.writer import Writer
from aidc_controller.southbound.reconciler import Reconciler

SETTLE_SECONDS = 2.0
"""How long `verify` lets an update that is under way finish."""


class Operator:
    def __init__(
        self,
        writer: Writer,
        reconciler: Reconciler,
        verifier: Verifying,
        rollout: Rollout,
        events: EventLog,
        *,
        observe_only: bool,
    ) -> None:
        self._writer, self._rollout, self._events = writer, rollout, events
        self._reconciler, self._verifier = reconciler, verifier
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
        """Why a switch on a NIC pair's path may not follow it. Empty if all should."""
        names = self._reconciler.switches.keys() & set(map(node_of, path))
        return doubt(topology, path, {name: self._reconciler.status(name) for name in names})

    async def verify(self, *, repair: bool) -> Verification:
        """Read every switch, and compare what it holds with what it should hold."""
        self._writer.state.require_topology()
        await self._rollout.installed(self._settle_seconds)
        return await self._verifier.verify(repair=repair)
