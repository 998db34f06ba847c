"""What a site process serves: SiteService to the planner, and the calls of agents and hosts."""

from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from typing import Any

import grpc

from aidc.errors import InputError
from aidc.status import ControllerError, Reason
from aidc.v1 import agent_pb2, controller_pb2, host_pb2, operations_pb2, telemetry_pb2
from aidc.wire import to_message
from aidc_controller.api.calls import sending, unary
from aidc_controller.api.errors import refusals
from aidc_controller.api.hosts import check_host, check_size
from aidc_controller.hosts.assignments import NO_PATHS
from aidc_controller.operations.verify import Verifier
from aidc_controller.sites import rows, site_pb2_grpc
from aidc_controller.sites import site_pb2 as api
from aidc_controller.sites.local.counters import Counters
from aidc_controller.sites.local.intents import Intents
from aidc_controller.sites.local.relay import Relay
from aidc_controller.southbound.observer import Observers


class SiteService:
    name = api.DESCRIPTOR.services_by_name["SiteService"].full_name

    def __init__(
        self,
        site: str,
        intents: Intents,
        counters: Counters,
        relay: Relay,
        verifier: Verifier,
        observers: Observers,
    ) -> None:
        self._site, self._intents, self._counters, self._relay = site, intents, counters, relay
        self._verifier, self._observers = verifier, observers
        self._generation = 0

    def add_to(self, server: grpc.aio.Server) -> None:
        servicer: Any = self
        site_pb2_grpc.add_SiteServiceServicer_to_server(servicer, server)

    async def Ask(self, request: api.AskRequest, context: Any) -> AsyncIterator[api.AskResponse]:
        self._admit(request.planner)
        async for answers in self._counters.answers(request.questions):
            yield answers

    async def Follow(self, request: api.FollowRequest, context: Any) -> AsyncIterator[api.News]:
        self._admit(request.planner)
        feed: Any = self._relay.news(request, lambda: self._intents.current.site)
        async with aclosing(feed):
            async for news in feed:
                yield news

    @unary
    async def Verify(self, request: api.VerifyRequest) -> operations_pb2.VerifyResponse:
        self._admit(request.planner)
        found = await self._verifier.verify(repair=request.repair)
        return to_message(found, operations_pb2.VerifyResponse)

    @unary
    async def RefreshNeighbours(self, request: api.Planner) -> api.Nothing:
        self._admit(request)
        await self._observers.refresh_neighbours()
        return api.Nothing()

    def _admit(self, planner: api.Planner) -> None:
        if planner.site != self._site:
            raise InputError.at("site", cause=f"this is {self._site}, not {planner.site!r:.260}")
        if planner.generation < self._generation:
            raise ControllerError(Reason.NOT_LEADER, "a later planner has called this site")
        self._generation = planner.generation


class DaemonService(grpc.GenericRpcHandler):
    """The calls that `aidc agent` and `aidc host run` make. It refuses the rest of the API."""

    name = agent_pb2.DESCRIPTOR.services_by_name["AgentService"].full_name

    def __init__(self, site: str, intents: Intents, relay: Relay) -> None:
        self._site, self._intents, self._relay = site, intents, relay
        stream, call = grpc.stream_stream_rpc_method_handler, grpc.unary_unary_rpc_method_handler
        # Policies and paths are stored as the very bytes that are sent.
        self._handlers: dict[str, Any] = {
            "AgentService/Attach": stream(self._agent, agent_pb2.AttachRequest.FromString),
            "HostService/AttachHost": stream(self._host, host_pb2.AttachHostRequest.FromString),
            "TelemetryService/ReportStamps": call(
                self._stamps, telemetry_pb2.ReportStampsRequest.FromString
            ),
            "ControllerService/GetLeader": call(
                self._leader, controller_pb2.GetLeaderRequest.FromString
            ),
        }

    def add_to(self, server: grpc.aio.Server) -> None:
        server.add_generic_rpc_handlers([self])

    def service(self, handler_call_details: grpc.HandlerCallDetails) -> Any:
        if not (method := handler_call_details.method).startswith("/aidc.v1."):
            return None
        known = self._handlers.get(method.removeprefix("/aidc.v1."))
        return known or grpc.stream_stream_rpc_method_handler(self._refuse)

    async def _agent(self, reports: AsyncIterator[agent_pb2.AttachRequest], context: Any) -> None:
        if (first := await anext(reports := aiter(reports), None)) is None:
            return
        with self._relay.agents.session(name := first.switch) as hear:

            def named(report: agent_pb2.AttachRequest) -> None:
                report.switch = name
                hear(report)

            def policy() -> bytes | None:
                return self._intents.current.rows.get(rows.POLICY + name)

            await self._attach(first, reports, named, policy, context)

    async def _host(self, reports: AsyncIterator[host_pb2.AttachHostRequest], context: Any) -> None:
        if (first := await anext(reports := aiter(reports), None)) is None:
            return
        check_host(name := first.host)
        with self._relay.hosts.session(name) as hear:

            def named(report: host_pb2.AttachHostRequest) -> None:
                check_size(report)
                report.host = name
                hear(report)

            def paths() -> bytes | None:
                published = self._intents.current.rows
                if rows.PATHS not in published:
                    return None
                return published.get(rows.PATHS + name) or _NO_PATHS

            await self._attach(first, reports, named, paths, context)

    async def _attach(
        self,
        first: Any,
        reports: AsyncIterator[Any],
        hear: Callable[[Any], None],
        answer: Callable[[], bytes | None],
        context: Any,
    ) -> None:
        """Take a daemon's reports, and send it each new answer, for as long as it reports."""

        async def send() -> None:
            async for message in self._intents.changed.values(answer):
                if message is not None:
                    await context.write(message)

        hear(first)
        async with sending(context, send):
            async for report in reports:
                hear(report)

    @unary
    async def _stamps(self, request: telemetry_pb2.ReportStampsRequest) -> bytes:
        self._relay.stamped(request)
        return b""

    @unary
    async def _leader(self, _: controller_pb2.GetLeaderRequest) -> bytes:
        return b""

    async def _refuse(self, requests: object, context: Any) -> None:
        async with refusals(context):
            cause = f"this is the process of site {self._site}: give --server the planner's address"
            raise InputError.at(cause=cause)


_NO_PATHS = host_pb2.AttachHostResponse(assignment=NO_PATHS).SerializeToString()
