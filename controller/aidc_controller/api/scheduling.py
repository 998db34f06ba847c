"""SchedulingService: start offsets for jobs, and the ranking of endpoints."""

import asyncio
import math
import time
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import grpc

from aidc.endpoints import DEFAULT_TRANSFER_BYTES, MAX_CANDIDATES
from aidc.errors import InputError, suggestion
from aidc.fields import Port
from aidc.interleaving import Interleaving
from aidc.plan import Plan
from aidc.topology import Topology, node_of
from aidc.v1 import scheduling_pb2 as api
from aidc.v1 import scheduling_pb2_grpc
from aidc.wire import from_message, to_message
from aidc_controller.access.tenancy import caller, check_hosts, own_hosts
from aidc_controller.api.calls import subject, unary
from aidc_controller.planning import questions
from aidc_controller.planning.asking import QuestionQueue
from aidc_controller.planning.fabric import LiveFabric
from aidc_controller.state.revision import Revisions
from aidc_controller.state.stored import State
from aidc_controller.telemetry import queries
from aidc_flowctl.accounting.history import History
from aidc_flowctl.accounting.marking import INTERVAL_SECONDS
from aidc_te.endpoints import Ranker, Readings

MEASURED_SECONDS = 5.0
"""How far back a measurement counts as current."""


class _View(NamedTuple):
    """One revision, ready for questions."""

    state: State
    fabric: LiveFabric
    ranker: Ranker
    nics: Mapping[str, Port]
    """By each name that a NIC goes by."""


class SchedulingService:
    name = api.DESCRIPTOR.services_by_name["SchedulingService"].full_name

    def __init__(self, revisions: Revisions, queue: QuestionQueue, history: History) -> None:
        self._revisions, self._queue, self._history = revisions, queue, history
        self._view: _View | None = None
        self._offsets = -1, Interleaving()
        self._viewing, self._solving = asyncio.Lock(), asyncio.Lock()

    def add_to(self, server: grpc.aio.Server) -> None:
        servicer: Any = self
        scheduling_pb2_grpc.add_SchedulingServiceServicer_to_server(servicer, server)

    @unary
    async def InterleaveJobs(self, _: api.InterleaveJobsRequest) -> api.InterleaveJobsResponse:
        async with self._solving:
            state = subject(None, self._revisions.state)
            if self._offsets[0] != state.revision:
                found = await self._queue.ask(caller().name, questions.interleave, state)
                self._offsets = state.revision, found
            found = self._offsets[1]
        if (tenant := caller().tenant) is not None:
            found = _only(found, self._revisions.state.seen_by(tenant).jobs)
        return to_message(found, api.InterleaveJobsResponse)

    @unary
    async def RankEndpoints(self, request: api.RankEndpointsRequest) -> api.RankEndpointsResponse:
        if not 1 <= len(request.candidates) <= MAX_CANDIDATES:
            raise InputError.at("candidates", cause=f"give 1 to {MAX_CANDIDATES:,}")
        view = await self._current()
        source = _nic(view, request.source, "source")
        pairs = {}
        for index, name in enumerate(request.candidates):
            other = _nic(view, name, "candidates", index)
            pairs[name] = (other, source) if request.inbound else (source, other)
        size = request.bytes if request.HasField("bytes") else DEFAULT_TRANSFER_BYTES
        measure = partial(self._readings, view.ranker.topology)
        ranked = await asyncio.to_thread(view.ranker.rank, pairs, size, measure)
        return api.RankEndpointsResponse(endpoints=(to_message(e, api.Endpoint) for e in ranked))

    async def _current(self) -> _View:
        async with self._viewing:
            state = self._revisions.state
            state.require_topology()
            if self._view is None or self._view.state is not state:
                self._view = await asyncio.to_thread(_view_of, state, self._view)
            return self._view

    def _readings(self, topology: Topology, ports: Collection[Port]) -> Readings:
        if not (entries := self._history.between(time.time() - MEASURED_SECONDS, math.inf)):
            return Readings({}, {})
        seen = queries.of_ports(topology, entries, ports)
        known = [link for link in (*seen.links, *seen.edges) if link.known_periods]
        return Readings(
            {k.port: 8 * k.bytes / (k.known_periods * INTERVAL_SECONDS) for k in known},
            {k.port: k.delay_seconds for k in seen.links if k.delay_seconds is not None},
        )


def _view_of(state: State, old: _View | None) -> _View:
    def links_of(state: State) -> object:
        return state.topology_etag, state.down_ports, state.operations

    if old and links_of(old.state) == links_of(state):
        fabric, nics = old.fabric, old.nics
    else:
        fabric = LiveFabric.of(state)
        nics = _names(fabric.live)
    flows = from_message(state.plan(), Plan).flows
    return _View(state, fabric, Ranker(fabric.routes, flows, bypass=state.operations.bypass), nics)


def _names(topology: Topology) -> dict[str, Port]:
    """A host stands for its first NIC that is up."""
    best_first = sorted(topology.nics, key=lambda nic: not topology.link[nic].up)
    by_host = {node_of(nic): nic for nic in reversed(best_first)}
    return by_host | {name: nic for nic, ip in topology.address.items() for name in (nic, ip)}


def _nic(view: _View, name: str, *place: str | int) -> Port:
    nic, own = view.nics.get(name), own_hosts()
    if own is not None and (nic is None or node_of(nic) not in own):
        # By the name as given, so that a tenant learns nothing of other hosts.
        check_hosts([name[:260]])
    if nic is None:
        hint = suggestion(name, view.nics) if own is None else ""
        raise InputError.at(*place, cause=f"no NIC, host or address is {name!r:.260}{hint}")
    return nic


def _only(found: Interleaving, jobs: Collection[str]) -> Interleaving:
    parts = (replace(r, turns=tuple(t for t in r.turns if t.job in jobs)) for r in found.rotations)
    return replace(
        found,
        rotations=tuple(part for part in parts if part.turns),
        left_out=tuple(each for each in found.left_out if each.job in jobs),
    )
