"""A child process that plans, so that planning never holds the event loop.

A child that hangs is replaced. `child.py` describes its side, and how a hang is told from work.
"""

import asyncio
import logging
import pickle
import signal
import socket
import sys
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Concatenate, ParamSpec, TypeVar, cast

from aidc.errors import AidcError
from aidc.status import ControllerError, Reason
from aidc_controller.events import EventLog
from aidc_controller.planning.child import LENGTH, Call
from aidc_controller.planning.engine import Engine
from aidc_controller.threads import SerialThread

P = ParamSpec("P")
T = TypeVar("T")

log = logging.getLogger(__name__)

HANG_SECONDS = 60.0
"""A child has hung if it is silent for this long, or uses this much CPU time on one step."""


class Worker:
    """Runs one call at a time in a child process, which is started whenever it is missing."""

    def __init__(self, purpose: str, events: EventLog) -> None:
        """`purpose` is a plural noun for what waits on this worker, such as "questions"."""
        self._purpose, self._events = purpose, events
        self._process: asyncio.subprocess.Process | None = None
        self._heartbeats: tuple[socket.socket, ...] = ()
        """This process's end of the socket, and the child's."""
        self._heard_at: float | None = None
        self._turn = asyncio.Lock()
        # It has a thread of its own, so that a repair does not queue behind clients' queries.
        self._reader = SerialThread("answers")

    @property
    def silent_seconds(self) -> float:
        """How long the present call has gone without a heartbeat. It is 0 between calls."""
        return 0.0 if self._heard_at is None else time.monotonic() - self._heard_at

    async def call(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run a function in the child. An AidcError that it raises is raised here."""
        return cast(T, await self._run(Call(function, args, kwargs)))

    async def call_engine(
        self, method: Callable[Concatenate[Engine, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run a method of the `Engine` that the child keeps from one call to the next."""
        return cast(T, await self._run(Call(method, args, kwargs, is_method=True)))

    async def stop(self) -> None:
        if process := self._process:
            self._process = None
            with suppress(ProcessLookupError):
                process.kill()
            await process.communicate()
        for end in self._heartbeats:
            end.close()

    async def _run(self, call: Call) -> object:
        async with self._turn:
            answer = await self._attempt(call) or await self._attempt(call)
        if not answer:
            raise _failed("the planner's process hung twice")
        result = await self._reader.run(pickle.loads, answer)
        if isinstance(result, AidcError):
            for trace in getattr(result, "__notes__", ()):
                log.error("the planner failed: %s", trace)
            raise result
        return result

    async def _attempt(self, call: Call) -> bytes | None:
        """Return None if the child fell silent. The call is not to blame, so it may be retried."""
        try:
            return await self._exchange(pickle.dumps(call))
        except TimeoutError:
            await self.stop()
            self._replaced(f"made no progress for {HANG_SECONDS:g} s")
            return None
        except (OSError, EOFError):
            # Its pipes close as it exits. To kill it now could lose the exit status.
            if not self._process or await self._process.wait() != -signal.SIGPROF:
                raise _failed("the planner's process ended, perhaps for lack of memory") from None
            self._replaced(why := f"ran for at least {HANG_SECONDS:g} s without progress")
            raise _failed(f"the planner's process {why}") from None
        except asyncio.CancelledError:
            # Nobody wants the answer, and it would be taken for that of the next call.
            await self.stop()
            raise

    async def _exchange(self, request: bytes) -> bytes:
        process = await self._running_process()
        assert process.stdin
        assert process.stdout
        process.stdin.write(LENGTH.pack(len(request)) + request)
        async with self._while_it_beats():
            (length,) = LENGTH.unpack(await process.stdout.readexactly(LENGTH.size))
            return await process.stdout.readexactly(length)

    async def _running_process(self) -> asyncio.subprocess.Process:
        if self._process is None or self._process.returncode is not None:
            await self.stop()
            self._heartbeats = socket.socketpair()
            theirs = self._heartbeats[1].fileno()
            # -P keeps the working directory off the path; a new session keeps Ctrl-C away.
            self._process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", Call.__module__, str(theirs), str(HANG_SECONDS)),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                pass_fds=[theirs],
                start_new_session=True,
                limit=2**24,
            )
        return self._process

    @asynccontextmanager
    async def _while_it_beats(self) -> AsyncIterator[None]:
        """End the block with a TimeoutError once the child has been silent for too long."""
        loop, ours = asyncio.get_running_loop(), self._heartbeats[0]

        def hear() -> None:
            ours.recv(4096)
            self._heard_at = time.monotonic()
            if not limit.expired():
                limit.reschedule(loop.time() + HANG_SECONDS)

        async with asyncio.timeout(HANG_SECONDS) as limit:
            self._heard_at = time.monotonic()
            loop.add_reader(descriptor := ours.fileno(), hear)
            try:
                yield
            finally:
                loop.remove_reader(descriptor)
                self._heard_at = None

    def _replaced(self, why: str) -> None:
        message = f"its process {why}, and is replaced; {self._purpose} waited for it meanwhile"
        self._events.add("planner_replaced", "planner", message)


def _failed(why: str) -> ControllerError:
    return ControllerError(Reason.PLANNER_FAILED, f"{why}; nothing changed")
