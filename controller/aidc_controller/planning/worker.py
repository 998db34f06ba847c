"""A planner in a child process, so that planning never holds the event loop.

A call is a pickled function with its arguments on the child's stdin, and the answer comes on its
stdout. The child ends when its stdin closes, and on Linux also the moment its parent dies.
"""

import asyncio
import ctypes
import gc
import logging
import os
import pickle
import signal
import struct
import sys
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar, cast

from aidc.errors import AidcError
from aidc.status import ControllerError, Reason
from aidc_controller.planning.engine import Engine

P = ParamSpec("P")
T = TypeVar("T")

log = logging.getLogger(__name__)

_LENGTH = struct.Struct("!Q")
_PR_SET_PDEATHSIG = 1


class Call(NamedTuple):
    function: Callable[..., object]
    args: tuple[object, ...]
    kwargs: dict[str, Any]
    is_method: bool = False

    def run(self, engine: Engine) -> object:
        args = (engine, *self.args) if self.is_method else self.args
        return self.function(*args, **self.kwargs)


class Worker:
    """Runs one call at a time in a child process, which is started whenever it is missing."""

    def __init__(self) -> None:
        self._process: asyncio.subprocess.Process | None = None
        self._turn = asyncio.Lock()
        # Its own, so that a repair does not queue behind clients' queries.
        self._reader = ThreadPoolExecutor(1, "answers")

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

    async def _run(self, call: Call) -> object:
        async with self._turn:
            try:
                answer = await self._exchange(pickle.dumps(call))
            except (OSError, EOFError):
                await self.stop()
                message = "the planner's process ended, perhaps for lack of memory; nothing changed"
                raise ControllerError(Reason.PLANNER_FAILED, message) from None
            except asyncio.CancelledError:
                # Its answer would be taken for that of the next call.
                await self.stop()
                raise
        result = await asyncio.wrap_future(self._reader.submit(pickle.loads, answer))
        if isinstance(result, AidcError):
            for trace in getattr(result, "__notes__", ()):
                log.error("the planner failed: %s", trace)
            raise result
        return result

    async def _exchange(self, request: bytes) -> bytes:
        if self._process is None or self._process.returncode is not None:
            # -P keeps the working directory off the path; a new session keeps Ctrl-C away.
            self._process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", __name__),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                start_new_session=True,
                limit=2**24,
            )
        requests, answers = self._process.stdin, self._process.stdout
        assert requests
        assert answers
        requests.write(_LENGTH.pack(len(request)) + request)
        await requests.drain()
        (length,) = _LENGTH.unpack(await answers.readexactly(_LENGTH.size))
        return await answers.readexactly(length)


def _serve() -> None:
    parent = os.getppid()
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    # Whatever a library prints must not land among the answers.
    requests, answers = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    # Plans are millions of small values without cycles.
    gc.set_threshold(500_000, 20, 20)

    engine = Engine()
    while os.getppid() == parent and (header := requests.read(_LENGTH.size)):
        call: Call = pickle.loads(requests.read(*_LENGTH.unpack(header)))
        try:
            result = call.run(engine)
        except AidcError as error:
            result = error
        except Exception as error:
            result = ControllerError(Reason.PLANNER_FAILED, f"the planner failed: {error!r}")
            result.add_note(traceback.format_exc())
        answer = pickle.dumps(result, pickle.HIGHEST_PROTOCOL)
        answers.write(_LENGTH.pack(len(answer)) + answer)
        answers.flush()


if __name__ == "__main__":
    # A parent that is killed closes its pipes a moment before the signal comes.
    with suppress(BrokenPipeError):
        _serve()
