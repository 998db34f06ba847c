"""The planner's gRPC connections to the owners of the sites."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any

import grpc

from aidc.credentials import is_local, is_unix
from aidc.errors import AidcError
from aidc.keepalive import keepalive
from aidc.status import MAX_MESSAGE_BYTES
from aidc_controller.access.settings import Security
from aidc_controller.access.tls import site_credentials
from aidc_controller.process.listening import place_of
from aidc_controller.sites import site_pb2 as api
from aidc_controller.sites import site_pb2_grpc
from aidc_controller.sites.planner.process import Owner, SiteProcess
from aidc_controller.sites.planner.processes import Processes
from aidc_controller.sites.planner.switches import printable
from aidc_controller.southbound.device import SilentSiteError, SwitchError
from aidc_controller.waiting import Notifier

RETRY_SECONDS = 0.5
ASK_SECONDS = 30.0
PATIENCE_SECONDS = 4.0
"""Calls must fail for this long to be a trouble. An owner that has died is replaced sooner."""
CALL_ERRORS = grpc.RpcError, grpc.aio.BaseError

_OPTIONS = (
    *keepalive(),
    ("grpc.enable_http_proxy", 0),
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # A new term must not inherit the failed connection of the one before.
    ("grpc.use_local_subchannel_pool", 1),
)


class Connection:
    """To one owner of one site, for one of its terms."""

    def __init__(
        self, process: SiteProcess, owner: Owner, channel: grpc.aio.Channel, generation: int
    ) -> None:
        self.process, self.owner = process, owner
        self.stub: Any = site_pb2_grpc.SiteServiceStub(channel)
        self.planner = api.Planner(generation=generation, site=process.name)
        self._questions: list[tuple[api.Question, asyncio.Future[api.Answer]]] = []
        self._calls: set[asyncio.Task[None]] = set()

    async def ask(self, question: api.Question) -> api.Answer:
        """The questions that are asked at the same time share one call."""
        if not self._questions:
            self._calls.add(call := asyncio.create_task(self._call()))
            call.add_done_callback(self._calls.discard)
        self._questions.append((question, future := asyncio.Future[api.Answer]()))
        if (answer := await future).fault:
            raise SwitchError(printable(answer.fault))
        return answer

    async def _call(self) -> None:
        await asyncio.sleep(0)
        asked, self._questions = self._questions, []
        waiting = dict(enumerate(future for _, future in asked))
        request = api.AskRequest(planner=self.planner, questions=(each for each, _ in asked))
        try:
            with suppress(*CALL_ERRORS):
                async for response in self.stub.Ask(request, timeout=ASK_SECONDS):
                    for index, answer in response.answers.items():
                        if (future := waiting.pop(index, None)) and not future.done():
                            future.set_result(answer)
        finally:
            for future in (future for future in waiting.values() if not future.done()):
                future.set_exception(SilentSiteError(f"site {self.process.name} does not answer"))


Listener = Callable[[Connection, Callable[[], None]], Coroutine[Any, Any, None]]
"""Follows a site's news until the call ends. It calls the function once the site has answered."""


class Connections:
    """Keeps a connection to each site that is in touch."""

    def __init__(self, processes: Processes, progress: Notifier) -> None:
        self.open: dict[SiteProcess, Connection] = {}
        """Those on which the site has answered."""
        self.faults: dict[str, str] = {}
        """Why a site that is in touch through etcd cannot be called."""
        self._processes, self._progress = processes, progress

    async def run(self, listen: Listener) -> None:
        running: dict[SiteProcess, tuple[Owner, asyncio.Task[None]]] = {}

        def owners() -> dict[SiteProcess, Owner]:
            return {each: each.owner for each in self._processes if each.owner}

        async with asyncio.TaskGroup() as tasks:
            async for wanted in self._progress.values(owners):
                for process in [p for p, (owner, _) in running.items() if wanted.get(p) != owner]:
                    running[process][1].cancel()
                    await asyncio.wait([running.pop(process)[1]])
                for process in wanted.keys() - running.keys():
                    keeping = self._keep(process, wanted[process], listen)
                    running[process] = wanted[process], tasks.create_task(keeping)

    async def _keep(self, process: SiteProcess, owner: Owner, listen: Listener) -> None:
        settings, failures = self._processes.settings, 0

        def answered() -> None:
            nonlocal failures
            self.open[process], failures = connection, 0
            self.faults.pop(process.name, None)

        try:
            while True:
                cause = "it hung up"
                try:
                    async with _channel(owner.address, settings.security) as channel:
                        connection = Connection(process, owner, channel, settings.term().generation)
                        await listen(connection, answered)
                except grpc.aio.AioRpcError as error:
                    cause = str(error.details())
                except (AidcError, grpc.aio.BaseError) as error:
                    cause = str(error)
                self.open.pop(process, None)
                if (failures := failures + 1) * RETRY_SECONDS > PATIENCE_SECONDS:
                    said = f"its counters, agents and hosts are not heard: {owner.address}: {cause}"
                    self.faults.setdefault(process.name, printable(said))
                await asyncio.sleep(RETRY_SECONDS)
        finally:
            self.open.pop(process, None)
            self.faults.pop(process.name, None)


@asynccontextmanager
async def _channel(address: str, security: Security) -> AsyncIterator[grpc.aio.Channel]:
    place_of(address)
    if security.tls and security.tls.site_ca and not is_unix(address):
        channel = grpc.aio.secure_channel(address, site_credentials(security.tls), _OPTIONS)
    elif security.insecure or await asyncio.to_thread(is_local, address):
        channel = grpc.aio.insecure_channel(address, _OPTIONS)
    else:
        raise AidcError("that is no loopback address: set tls.site_ca, or pass --insecure")
    async with channel:
        yield channel
