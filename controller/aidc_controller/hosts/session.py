"""One call of one host's daemon: what it was last sent, and what it last reported.

Reports stay protobuf messages, because thousands may arrive at once. They are held in memory only:
a daemon sends its whole report again whenever it connects.
"""

import asyncio
from collections.abc import Iterator, Mapping

from aidc.topology import Topology
from aidc.v1 import host_pb2 as api
from aidc_controller.planning.edits import Seen
from aidc_flowctl.accounting.health import Finding
from aidc_flowctl.host.counters import ERRORS

ERROR_SECONDS = 60.0
"""A NIC's errors are a trouble for this long after its counter last rose."""
_MOST_PROBLEMS = 8
_MOST_CHARACTERS = 300


class Session:
    def __init__(self, host: str) -> None:
        self.host, self.report = host, api.AttachHostRequest()
        self.assignment: api.Assignment | None = None
        """None while the topology has no such host."""
        self.has_news = asyncio.Event()
        self.problems: Mapping[tuple[str, str], str] = {}
        """Why a path has no source port, by the addresses at its ends."""
        self._is_searching = False
        self._off_plan: list[api.HostConnection] = []
        self._errors: tuple[float, str] | None = None

    @property
    def is_settled(self) -> bool:
        wanted = self.assignment
        return wanted is not None and self.report.serial == wanted.serial and not self._is_searching

    def hear(self, report: api.AttachHostRequest, now: float) -> None:
        before = {(each.nic, each.name): each.value for each in self.report.counters}
        for each in report.counters:
            rise = each.value - before.get((each.nic, each.name), each.value)
            if rise > 0 and ERRORS.search(each.name):
                self._errors = now, _printable(f"{each.name} rose by {rise:,} at {each.nic}")
        self.report, choices = report, report.choices
        self.problems = {(c.src, c.dst): _printable(c.problem) for c in choices if c.problem}
        self._is_searching = any(not (each.source_port or each.problem) for each in choices)
        self._off_plan = [c for c in report.connections if c.HasField("on_plan") and not c.on_plan]

    def samples(self, topology: Topology) -> set[Seen]:
        """A host speaks only for the connections that start at its own NICs."""
        own = {topology.address.get(port) for port in topology.ports.get(self.host, ())}
        found = ((each.src, each.dst, each.source_port) for each in self.report.connections)
        return {
            (src, dst, port)
            for src, dst, port in found
            if src in own and dst in topology.nic_at and port < 2**16
        }

    def status(self, *, is_current: bool, in_detail: bool) -> api.HostStatus:
        report, wanted = self.report, self.assignment
        unknown = [] if wanted or not is_current else ["the topology has no host of this name"]
        return api.HostStatus(
            host=self.host,
            settled=is_current and self.is_settled,
            path_count=len(wanted.paths) if wanted else 0,
            steered_path_count=sum(bool(choice.source_port) for choice in report.choices),
            connection_count=len(report.connections),
            off_plan_count=len(self._off_plan),
            problems=unknown or sorted(set(self.problems.values()))[:_MOST_PROBLEMS],
            counters=report.counters if in_detail else (c for c in report.counters if c.value),
            connections=report.connections if in_detail else (),
            choices=report.choices if in_detail else (),
        )

    def findings(self, now: float) -> Iterator[Finding]:
        if self.assignment and self._off_plan:
            first = self._off_plan[0]
            said = (
                f"{len(self._off_plan):,} connection(s) are off their planned paths, and cannot be"
                f" moved until they reconnect, such as queue pair {first.src_qp} to {first.dst}"
            )
            yield Finding("off_plan", self.host, _printable(said))
        if self.assignment and self._errors and now < self._errors[0] + ERROR_SECONDS:
            yield Finding("nic_errors", self.host, self._errors[1])


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() else " " for each in text[:_MOST_CHARACTERS])
