"""Passes on the state of the ports, from the sites' reports to the planner."""

from collections.abc import Iterator

from aidc.fields import Port
from aidc.topology import node_of
from aidc_controller.planning.reports import SwitchReports
from aidc_controller.sites import site_pb2 as api
from aidc_controller.sites.planner.process import SiteProcess
from aidc_controller.sites.planner.processes import Processes
from aidc_controller.sites.planner.switches import RemoteDevice
from aidc_controller.state.revision import Revisions


class PortStates:
    """A site speaks only for its own switches, and only while it is in touch."""

    def __init__(self, processes: Processes, revisions: Revisions, reports: SwitchReports) -> None:
        self._processes, self._revisions, self._reports = processes, revisions, reports
        self._switches: dict[SiteProcess, dict[str, api.SwitchReport]] = {}
        """The reports of the switches that know the state of their ports."""
        self._down: dict[SiteProcess, set[Port]] = {}
        self._were_down: set[Port] = set()
        """Only these need to be reported as up."""
        processes.subscribe(self._follow)
        revisions.subscribe(lambda update: self._tell() if update.ports else None)

    def _follow(self, process: SiteProcess) -> None:
        topology, before = self._processes.topology, self._switches.get(process, {})
        reports = process.report.switches if process.owner and topology else ()
        known = {r.name: r for r in reports if r.knows_ports and r.name in process.switches}
        down = (p for r in known.values() for p in r.down_ports if node_of(p) == r.name)
        self._down[process] = {port for port in down if topology and port in topology.link}
        self._switches[process] = known
        self._tell()
        if known.keys() != before.keys():
            self._reports.ports_changed(RemoteDevice(process.name))

    def _tell(self) -> None:
        down = set[Port]().union(*self._down.values())
        self._were_down |= down | self._revisions.state.down_ports
        self._reports.observed(dict.fromkeys(self._up(down), True) | dict.fromkeys(down, False))

    def _up(self, down: set[Port]) -> Iterator[Port]:
        topology = self._processes.topology
        for port in filter(topology.link.__contains__, self._were_down) if topology else ():
            process = self._processes.owning(node_of(port))
            # While a site is out of touch, the near end of a link speaks for both.
            end = topology.peer(port) if topology and process and not process.owner else port
            if self._is_reported(end) and end not in down:
                yield port

    def _is_reported(self, port: Port) -> bool:
        process = self._processes.owning(node_of(port))
        report = self._switches.get(process, {}).get(node_of(port)) if process else None
        return report is not None and port not in report.unknown_ports
