"""Tells whether a revision is in force on the switches, and waits until it is."""

from aidc.status import FabricStatus, SwitchState
from aidc_controller.planning.reports import SwitchReports
from aidc_controller.southbound.reconciler import Reconciler
from aidc_controller.state.revision import Revisions
from aidc_controller.waiting import Notifier


class Rollout:
    def __init__(
        self,
        revisions: Revisions,
        reconciler: Reconciler,
        reports: SwitchReports,
        progress: Notifier,
    ) -> None:
        self.progress = progress
        """Notified when a switch's state changes, and when the plan has caught up with ports."""
        self._revisions, self._reconciler, self._reports = revisions, reconciler, reports

    def late_switches(self, revision: int) -> list[str]:
        """The switches that have not confirmed that revision, except for those that are dead."""
        revision = max(revision, self._reports.rerouted_at)
        late = (name for name, since in self._reconciler.behind().items() if since <= revision)
        return [name for name in late if not self._is_dead(name)]

    def is_installed(self, revision: int, *, reachable_only: bool = False) -> bool:
        """Rules that a port's report is about to change do not count as installed.

        With `reachable_only`, switches that are disconnected or degraded are not waited for.
        """
        late = self.late_switches(revision)
        if reachable_only:
            late = [n for n in late if self._reconciler.switches[n].state is SwitchState.SYNCING]
        return not (self._reports.is_pending or late)

    async def installed(self, timeout: float | None = None) -> bool:
        """Wait until the switches confirm the current revision. False if time runs out first."""
        revision = self._revisions.state.revision
        return await self.progress.until(lambda: self.is_installed(revision), timeout)

    async def status(self, wait_seconds: float = 0) -> FabricStatus:
        """The switches' status, once they have confirmed the current revision or time is up.

        A revision that is committed meanwhile is not waited for, and so not called installed.
        """
        revision = self._revisions.state.revision
        is_installed = await self.installed(wait_seconds)
        state = self._revisions.state
        if not is_installed or self.is_installed(state.revision):
            revision = state.revision
        down = tuple(sorted(state.down_ports - state.operations.dark_ports))
        return FabricStatus(revision, is_installed, self._reconciler.statuses(), down)

    def _is_dead(self, name: str) -> bool:
        """Whether a switch is not connected, and all its links to other switches are down."""
        switch, down = self._reconciler.switches[name], self._revisions.state.down_ports
        if switch.device or switch.intent.switch.ports.keys().isdisjoint(down):
            return False
        return bool(trunks := switch.intent.switch.trunks) and down.issuperset(trunks)
