"""TelemetryService: from messages to the parts of telemetry, and back."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import grpc

from aidc.errors import InputError, suggestion
from aidc.telemetry import DEFAULT_WINDOW_SECONDS, Trace
from aidc.topology import Topology, node_of
from aidc.v1 import telemetry_pb2 as api
from aidc.v1 import telemetry_pb2_grpc
from aidc.wire import to_message
from aidc_controller.api.calls import unary
from aidc_controller.api.errors import refusals
from aidc_controller.events import EventLog
from aidc_controller.operations.commands import Operator
from aidc_controller.state.revision import Revisions
from aidc_controller.telemetry import queries
from aidc_controller.telemetry.telemetry import Telemetry
from aidc_flowctl.accounting.marking import INTERVAL_SECONDS

DEFAULT_LIMIT = 10_000
DEFAULT_CAPACITY = 400e9
MAX_CHARTED_PORTS = 100
MAX_WAIT_SECONDS = 10 * INTERVAL_SECONDS


class TelemetryService:
    name = api.DESCRIPTOR.services_by_name["TelemetryService"].full_name

    def __init__(
        self, telemetry: Telemetry, revisions: Revisions, events: EventLog, operator: Operator
    ) -> None:
        self._telemetry, self._revisions = telemetry, revisions
        self._events, self._operator = events, operator

    def add_to(self, server: grpc.aio.Server) -> None:
        servicer: Any = self
        telemetry_pb2_grpc.add_TelemetryServiceServicer_to_server(servicer, server)

    @unary
    async def GetLoss(self, request: api.GetLossRequest) -> api.GetLossResponse:
        topology, limit = await self._topology(), _limit(request.limit)
        entries = self._telemetry.history.between(*await self._span(request.window))
        job = self._revisions.current.jobs.get(request.job)
        loss = await asyncio.to_thread(
            lambda: queries.loss(
                topology, entries, limit, request.job, job.share.flows if job else ()
            )
        )
        if request.job and not loss.flows:
            self._revisions.state.job(request.job)
        return api.GetLossResponse(loss=await asyncio.to_thread(to_message, loss, api.Loss))

    @unary
    async def ListLoss(self, request: api.ListLossRequest) -> api.ListLossResponse:
        topology, ports = await self._topology(), set(request.ports)
        if not 1 <= len(ports) <= MAX_CHARTED_PORTS:
            raise InputError.at("ports", cause=f"give 1 to {MAX_CHARTED_PORTS}")
        for port in ports - topology.link.keys():
            cause = f"no link at {port!r:.260}{suggestion(port, topology.link)}"
            raise InputError.at("ports", cause=cause)
        entries = self._telemetry.history.between(*await self._span(request.window))
        steps = (to_message(queries.of_ports(topology, [e], ports), api.Loss) for e in entries)
        return await asyncio.to_thread(lambda: api.ListLossResponse(steps=steps))

    async def WatchLoss(
        self, request: api.WatchLossRequest, context: Any
    ) -> AsyncIterator[api.WatchLossResponse]:
        async with refusals(context):
            limit = _limit(request.limit)
            while figures := await self._telemetry.next_figures():
                loss = await asyncio.to_thread(
                    queries.loss, await self._topology(), [figures], limit
                )
                yield api.WatchLossResponse(loss=to_message(loss, api.Loss))

    @unary
    async def GetDelay(self, request: api.GetDelayRequest) -> api.GetDelayResponse:
        topology = await self._topology()
        first = queries.switch_named(topology, "from_node", request.from_node)
        second = queries.switch_named(topology, "to_node", request.to_node)
        if first == second:
            raise InputError.at("to_node", cause=f"both ends are at {first}: name two switches")
        journeys = self._telemetry.journeys(topology, *await self._span(request.window))
        delay = await asyncio.to_thread(queries.delay, topology, journeys, first, second)
        return to_message(delay, api.GetDelayResponse)

    @unary
    async def GetTrace(self, request: api.GetTraceRequest) -> api.GetTraceResponse:
        topology = await self._topology()
        src = queries.nic_named(topology, "src", request.src)
        pair = src, queries.nic_named(topology, "dst", request.dst)
        if pair[0] == pair[1]:
            raise InputError.at("dst", cause="a packet goes from one NIC to another")
        span = await self._span(request.window)
        entries = self._telemetry.history.between(*span)
        journeys = self._telemetry.journeys(topology, *span)
        revision = None if request.window.HasField("end_time") else self._revisions.current

        def answer() -> Trace:
            path, source = queries.path_of(topology, revision, entries, journeys, pair)
            return queries.trace(topology, entries, pair, path, source)

        found = await asyncio.to_thread(answer)
        if revision:
            path = [hop.link.port for hop in found.hops]
            found = replace(found, caveat=self._operator.doubt(topology, path))
        return to_message(found, api.GetTraceResponse)

    @unary
    async def ListPorts(self, request: api.ListPortsRequest) -> api.ListPortsResponse:
        topology, down = await self._topology(), self._revisions.state.down_ports
        switch = request.switch and queries.switch_named(topology, "switch", request.switch)
        return api.ListPortsResponse(
            ports=(
                to_message(queries.port_status(port, port not in down, counts), api.PortStatus)
                for port, counts in sorted(self._telemetry.source.port_counts.items())
                if switch in ("", node_of(port))
            )
        )

    @unary
    async def ListEvents(self, request: api.ListEventsRequest) -> api.ListEventsResponse:
        events = self._events.after(request.after)
        return api.ListEventsResponse(events=(to_message(event, api.Event) for event in events))

    async def WatchEvents(
        self, request: api.WatchEventsRequest, context: Any
    ) -> AsyncIterator[api.WatchEventsResponse]:
        async for event in self._events.follow(request.after):
            yield api.WatchEventsResponse(event=to_message(event, api.Event))

    @unary
    async def Discover(self, request: api.DiscoverRequest) -> api.DiscoverResponse:
        if not 0 <= request.capacity_bps < math.inf:
            raise InputError.at("capacity_bps", cause="must be a rate")
        capacity, declared = (
            request.capacity_bps or DEFAULT_CAPACITY,
            self._telemetry.source.topology,
        )
        found = await self._telemetry.discovery.discover(declared, capacity)
        return to_message(found, api.DiscoverResponse)

    @unary
    async def GetAccounting(self, _: api.GetAccountingRequest) -> api.GetAccountingResponse:
        return api.GetAccountingResponse(accounting=self._status())

    @unary
    async def GetMetrics(self, _: api.GetMetricsRequest) -> api.GetMetricsResponse:
        return api.GetMetricsResponse(text=self._telemetry.metrics.text())

    @unary
    async def SetHealing(self, request: api.SetHealingRequest) -> api.SetHealingResponse:
        await self._operator.set_healing(request.on)
        return api.SetHealingResponse(accounting=self._status())

    @unary
    async def ReportStamps(self, request: api.ReportStampsRequest) -> api.ReportStampsResponse:
        self._telemetry.hear_stamps(request)
        return api.ReportStampsResponse()

    def _status(self) -> api.Accounting:
        return to_message(self._telemetry.status(), api.Accounting)

    async def _topology(self) -> Topology:
        return await self._revisions.current.read_topology()

    async def _span(self, window: api.Window) -> tuple[float, float]:
        if not 0 <= window.seconds < math.inf or not math.isfinite(window.end_time):
            raise InputError.at("window", cause="needs a length that is not negative, and a time")
        seconds = window.seconds or DEFAULT_WINDOW_SECONDS
        if window.HasField("end_time"):
            return window.end_time - seconds, window.end_time
        start = time.time() - seconds
        if window.wait:
            with suppress(TimeoutError):
                async with asyncio.timeout(MAX_WAIT_SECONDS):
                    await self._telemetry.catch_up()
        return start, math.inf


def _limit(given: int) -> int:
    if given < 0:
        raise InputError.at("limit", cause="must not be negative")
    return given or DEFAULT_LIMIT
