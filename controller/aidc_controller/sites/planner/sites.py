"""Builds the planner's parts that deal with site processes, and runs them."""

import asyncio
from collections.abc import Mapping

from aidc.topology import Driver
from aidc_controller.planning.reports import SwitchReports
from aidc_controller.sites.planner.calls import Connections
from aidc_controller.sites.planner.daemons import Daemons
from aidc_controller.sites.planner.observers import RemoteObservers
from aidc_controller.sites.planner.ports import PortStates
from aidc_controller.sites.planner.processes import Processes, SiteSettings
from aidc_controller.sites.planner.publisher import Publisher
from aidc_controller.sites.planner.switches import SiteSwitches
from aidc_controller.sites.planner.verify import SiteVerifier
from aidc_controller.southbound.backend import Backend
from aidc_controller.state.revision import Revisions
from aidc_controller.waiting import Notifier


class Sites:
    """Its `switches`, `observers` and `verifier` take the places of the controller's own."""

    def __init__(
        self,
        settings: SiteSettings,
        backends: Mapping[Driver, Backend],
        revisions: Revisions,
        progress: Notifier,
    ) -> None:
        self._revisions = revisions
        self.processes = processes = Processes(settings, progress)
        self.switches = SiteSwitches(backends, progress.notify, processes)
        self._publisher = Publisher(self.switches, processes, revisions, progress)
        self._connections = connections = Connections(processes, progress)
        self.observers = RemoteObservers(processes, connections)
        self.verifier = SiteVerifier(self.switches, processes, connections, progress)

    async def run(self, reports: SwitchReports, daemons: Daemons) -> None:
        """Both of these need the parts above, and so are built after them."""
        PortStates(self.processes, self._revisions, reports)
        async with asyncio.TaskGroup() as tasks:
            for part in (self.processes, self._publisher, daemons):
                tasks.create_task(part.run())
            tasks.create_task(self._connections.run(daemons.listen))
