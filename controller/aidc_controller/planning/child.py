"""The main loop of a worker's process. It runs the calls that arrive on stdin, one at a time.

Every message is a length and a pickle, and answers go to stdout. While the process uses CPU time,
it sends heartbeats on a socket of their own. So one that is stopped or deadlocked falls silent.
One that spins is ended by `watchdog.py`.

The process also ends when its stdin closes, and on Linux the moment that its parent dies.
"""

import ctypes
import gc
import os
import pickle
import signal
import struct
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from aidc.errors import AidcError
from aidc.status import ControllerError, Reason
from aidc_controller.planning import watchdog

LENGTH = struct.Struct("!Q")
_BEAT_SECONDS = 0.02
_PR_SET_PDEATHSIG = 1


class Call(NamedTuple):
    function: Callable[..., object]
    args: tuple[object, ...]
    kwargs: dict[str, Any]
    is_method: bool = False

    def run(self, engine: object) -> object:
        args = (engine, *self.args) if self.is_method else self.args
        return self.function(*args, **self.kwargs)


def _send_heartbeats(descriptor: int) -> None:
    # Python writes to this descriptor the moment that a signal comes, even during native code.
    os.set_blocking(descriptor, False)
    signal.set_wakeup_fd(descriptor, warn_on_full_buffer=False)
    signal.signal(signal.SIGVTALRM, lambda *_: None)
    signal.siginterrupt(signal.SIGVTALRM, False)
    signal.setitimer(signal.ITIMER_VIRTUAL, _BEAT_SECONDS, _BEAT_SECONDS)


def _serve(step_seconds: float) -> None:
    parent = os.getppid()
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    # Whatever a library prints must not land among the answers.
    requests, answers = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    # Plans are millions of small values without cycles.
    gc.set_threshold(500_000, 20, 20)

    # This import is slow, so it comes after the heartbeats have begun.
    from aidc_controller.planning.engine import Engine

    engine = Engine()
    while os.getppid() == parent and (header := requests.read(LENGTH.size)):
        call: Call = pickle.loads(requests.read(*LENGTH.unpack(header)))
        watchdog.start(step_seconds)
        try:
            result = call.run(engine)
        except AidcError as error:
            result = error
        except Exception as error:
            result = ControllerError(Reason.PLANNER_FAILED, f"the planner failed: {error!r}")
            result.add_note(traceback.format_exc())
        watchdog.long_step()
        answer = pickle.dumps(result, pickle.HIGHEST_PROTOCOL)
        answers.write(LENGTH.pack(len(answer)) + answer)
        answers.flush()


if __name__ == "__main__":
    _send_heartbeats(int(sys.argv[1]))
    # A parent that is killed closes its pipes a moment before the signal comes.
    with suppress(BrokenPipeError):
        _serve(float(sys.argv[2]))
