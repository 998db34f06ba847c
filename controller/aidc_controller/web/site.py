"""The HTTP server: the page's files for anyone, and the fabric for those whom the gate admits."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from ipaddress import ip_address

from aiohttp import web

from aidc.credentials import is_local
from aidc.errors import AidcError
from aidc.status import ControllerError, Reason
from aidc.telemetry import DEFAULT_WINDOW_SECONDS
from aidc_controller.access.gate import HTTP_STATUS, Gate
from aidc_controller.access.rules import VIEWERS
from aidc_controller.process.listening import bind_protocol
from aidc_controller.web.assets import TYPES, assets, content_policy
from aidc_controller.web.live import Live
from aidc_flowctl.accounting.history import RETENTION_SECONDS

UPDATE_SECONDS = 1.0
REST = 4
"""A view that is slow to make is followed by a pause this many times as long."""

_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_STATUS = {**HTTP_STATUS, Reason.NO_TOPOLOGY: 409}
_POLICY = content_policy(script="'self'", style="'self'", connect="'self'")
_HEADERS = {
    "Content-Security-Policy": f"{_POLICY}; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}

_Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


class Site:
    def __init__(self, gate: Gate, live: Live, refusal: Callable[[], str]) -> None:
        """Until `live` runs, as on a standby, it answers with `refusal`."""
        self._gate, self._live, self._refusal = gate, live, refusal
        self._checks_host = False

    @asynccontextmanager
    async def listening(self, addresses: Sequence[str]) -> AsyncIterator[str | None]:
        """On the first of them that is free, if there are any. Gives what was bound."""
        if not addresses:
            yield None
            return
        app = web.Application()
        app.on_response_prepare.append(_add_headers)
        app.router.add_get("/api/view", self._guarded(_view), allow_head=False)
        app.router.add_get("/api/page", self._guarded(_page))
        app.router.add_get("/metrics", self._guarded(_metrics))
        app.router.add_get("/{name:.*}", _asset)
        runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1
        )
        await runner.setup()
        assert runner.server
        try:
            server, bound = await self._bind(runner.server, *addresses)
            self._checks_host = not self._gate.security.users and is_local(bound)
            try:
                yield bound
            finally:
                server.close()
        finally:
            await runner.cleanup()

    async def _bind(self, http: web.Server, address: str, *rest: str) -> tuple[asyncio.Server, str]:
        tls = self._gate.http_tls(address)
        try:
            return await bind_protocol(http, address, tls)
        except AidcError:
            if not rest:
                raise
        return await self._bind(http, *rest)

    def _guarded(
        self, answer: Callable[[web.Request, Live], Awaitable[web.StreamResponse]]
    ) -> _Handler:
        async def handler(request: web.Request) -> web.StreamResponse:
            # Else any web page could read the fabric, by pointing a name of its own at loopback.
            if self._checks_host and not _names_this_machine(request):
                raise web.HTTPMisdirectedRequest(
                    text="A controller without users answers only to localhost or an IP address."
                )
            try:
                user = self._gate.admit_http(
                    request.path,
                    VIEWERS,
                    peer=request.remote or "",
                    authorization=request.headers.get("Authorization"),
                    certificate=request.get_extra_info("peercert"),
                )
                if not self._live.is_running:
                    return web.Response(status=503, text=self._refusal())
                with self._gate.allowances[user.name].open_call():
                    return await answer(request, self._live)
            except ControllerError as error:
                status = _STATUS.get(error.reason, 503)
                challenge = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
                return web.Response(status=status, text=str(error), headers=challenge)

        return handler


async def _view(request: web.Request, live: Live) -> web.StreamResponse:
    """Server-sent events, each with the parts that have changed."""
    seconds, ref = _window(request), dict(request.query)
    opened = ref.pop("open", "")
    ref.pop("seconds", None)
    response = web.StreamResponse(
        headers={"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}
    )
    await response.prepare(request)
    sent: dict[str, str] = {}
    with suppress(ConnectionError):
        while True:
            began = time.monotonic()
            parts = await _with_heartbeat(response, live.view(seconds, opened, ref))
            rest = max(UPDATE_SECONDS, REST * (time.monotonic() - began) if sent else 0)
            news = ",".join(f'"{name}":{text}' for name, text in parts.items() - sent.items())
            await response.write(f"data: {{{news}}}\n\n".encode())
            sent = parts
            await _with_heartbeat(response, asyncio.sleep(rest, sent))
    return response


async def _with_heartbeat(
    response: web.StreamResponse, work: Awaitable[dict[str, str]]
) -> dict[str, str]:
    """The page takes a long silence for a lost connection."""
    task = asyncio.ensure_future(work)
    try:
        while not (await asyncio.wait([task], timeout=2 * UPDATE_SECONDS))[0]:
            await response.write(b":\n\n")
        return task.result()
    finally:
        task.cancel()


async def _page(request: web.Request, live: Live) -> web.Response:
    return web.Response(
        text=await live.page(_window(request), dict(request.query)),
        content_type="text/html",
        headers={"Content-Disposition": 'attachment; filename="aidc.html"'},
    )


async def _metrics(_: web.Request, live: Live) -> web.Response:
    return web.Response(text=live.metrics.text(), headers={"Content-Type": _METRICS_TYPE})


async def _asset(request: web.Request) -> web.Response:
    name = request.match_info["name"] or "index.html"
    if name not in assets():
        raise web.HTTPNotFound(text="There is nothing here. Try / or /metrics.")
    return web.Response(text=assets()[name], content_type=TYPES[name.rpartition(".")[2]])


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


def _window(request: web.Request) -> float:
    with suppress(ValueError):
        seconds = float(request.query.get("seconds", DEFAULT_WINDOW_SECONDS))
        if 1 <= seconds <= RETENTION_SECONDS:
            return seconds
    raise web.HTTPBadRequest(text=f"seconds must be a number from 1 to {RETENTION_SECONDS}")


def _names_this_machine(request: web.Request) -> bool:
    try:
        host = request.url.host or ""
        return host == "localhost" or ip_address(host) is not None
    except ValueError:
        return False
