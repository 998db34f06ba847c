"""Keeps a source port ready for each planned path of a host, and checks its live connections.

A queue pair's source port is fixed when it connects. So one that is off its path stays there, and
all that can be done is to say so.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import NoReturn

from aidc.fields import Address
from aidc_flowctl.host.labels import SOURCE_PORTS
from aidc_flowctl.host.search import NoPortError, PortSearch, Probe
from aidc_flowctl.host.values import Assignment, HostConnection, HostPath, PortChoice

RECHECK_SECONDS = 60.0
"""The controller may not know of a failure, and any failure can change where a port leads."""
RETRY_SECONDS = 10.0

_Ends = tuple[Address, Address]


class Steering:
    def __init__(
        self,
        probe: Probe,
        connections: Callable[[], Collection[HostConnection]],
        on_change: Callable[[], None],
    ) -> None:
        self.assignment = Assignment()
        self._connections, self._on_change = connections, on_change
        self._searches = defaultdict[Address, PortSearch](lambda: PortSearch(probe))
        self._paths: dict[_Ends, list[HostPath]] = {}
        self._ports: dict[HostPath, int] = {}
        """The port that each path was last found to have."""
        self._outcomes: dict[HostPath, PortChoice] = {}
        """For the paths that have been searched since the fabric last changed."""
        self._on_plan: dict[tuple[HostPath, int], bool] = {}
        self._turns: Counter[_Ends] = Counter()
        self._has_paths = asyncio.Event()
        self._has_connections = defaultdict[Address, asyncio.Event](asyncio.Event)

    def assign(self, assignment: Assignment) -> None:
        if assignment.fabric != self.assignment.fabric:
            self._outcomes.clear()
            for search in self._searches.values():
                search.forget()
        self.assignment, wanted = assignment, set(assignment.paths)
        self._paths = {}
        for path in assignment.paths:
            self._paths.setdefault((path.src, path.dst), []).append(path)
        self._ports = {path: port for path, port in self._ports.items() if path in wanted}
        self._outcomes = {path: each for path, each in self._outcomes.items() if path in wanted}
        self._on_plan = {key: is_on for key, is_on in self._on_plan.items() if key[0] in wanted}
        self._has_paths.set()
        self._on_change()

    def next_port(self, src: Address, dst: Address) -> int | None:
        """For a queue pair that is about to connect. The parts of a split pair take turns."""
        if not (paths := self._paths.get((src, dst))):
            return None
        self._turns[src, dst] += 1
        path = paths[(self._turns[src, dst] - 1) % len(paths)]
        return path.source_port if path.source_port in SOURCE_PORTS else self._ports.get(path)

    def connected(self, src: Address) -> None:
        if src in self._has_connections:
            self._has_connections[src].set()

    def choices(self) -> Iterator[PortChoice]:
        for path in self.assignment.paths:
            if path.hops:
                yield self._outcomes.get(path) or PortChoice(path.src, path.dst)
            elif path.source_port in SOURCE_PORTS:
                yield PortChoice(path.src, path.dst, path.source_port)
            else:
                problem = f"no flow label gives the source port {path.source_port}"
                yield PortChoice(path.src, path.dst, problem=problem)

    def is_on_plan(self, connection: HostConnection) -> bool | None:
        path = self._probed_path(connection)
        return self._on_plan.get((path, connection.source_port)) if path else None

    async def run(self) -> NoReturn:
        """Each NIC probes by itself, and all start again when the paths change."""
        while True:
            self._has_paths.clear()
            nics = {path.src for path in self.assignment.paths if path.hops}
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(self._keep(nic)) for nic in nics]
                await self._has_paths.wait()
                for task in tasks:
                    task.cancel()

    async def _keep(self, nic: Address) -> NoReturn:
        search, has_connections = self._searches[nic], self._has_connections[nic]
        paths = [path for path in self.assignment.paths if path.src == nic and path.hops]
        while True:
            for path in sorted(paths, key=self._outcomes.__contains__):
                await self._search(search, path)
            is_complete = all(path in self._ports for path in paths)
            pause = RECHECK_SECONDS if is_complete else RETRY_SECONDS
            due = asyncio.get_running_loop().time() + pause
            with suppress(TimeoutError):
                while True:
                    has_connections.clear()
                    await self._check_connections(search, nic)
                    async with asyncio.timeout_at(due):
                        await has_connections.wait()
            search.forget()

    async def _search(self, search: PortSearch, path: HostPath) -> None:
        try:
            port = self._ports[path] = await search.find(path, self._ports.get(path))
            self._outcomes[path] = PortChoice(path.src, path.dst, port)
        except NoPortError as error:
            self._ports.pop(path, None)
            self._outcomes[path] = PortChoice(path.src, path.dst, problem=str(error))
        self._on_change()

    async def _check_connections(self, search: PortSearch, nic: Address) -> None:
        own = (each for each in self._connections() if each.src == nic)
        paths = ((self._probed_path(each), each.source_port) for each in own)
        used = {(path, port) for path, port in paths if path and path in self._ports}
        for key in [key for key in self._on_plan if key[0].src == nic and key not in used]:
            del self._on_plan[key]
        for path, port in used:
            with suppress(NoPortError, OSError):
                self._on_plan[path, port] = await search.departure(path, port) is None
        self._on_change()

    def _probed_path(self, connection: HostConnection) -> HostPath | None:
        paths = self._paths.get((connection.src, connection.dst), ())
        return next((path for path in paths if path.hops), None)
