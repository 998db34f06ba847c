"""Ends a worker's process if it uses too much CPU time on one step of its work.

The kernel keeps the timer, and ends the process with SIGPROF. So a loop that spins is caught even
in native code, and a busy machine makes no difference. Until `start`, the other calls do nothing.
"""

import signal

LONG_STEP = 30
"""Work that cannot report its progress may take as long as this many steps."""


def start(step_seconds: float) -> None:
    """Begin with a long step."""
    signal.setitimer(signal.ITIMER_PROF, LONG_STEP * step_seconds, step_seconds)


def step(what: str = "", share_done: float | None = None, /) -> None:
    """Note that the work has advanced. This is the `Progress` to give to the planner."""
    seconds = _step_seconds()
    signal.setitimer(signal.ITIMER_PROF, seconds, seconds)


def long_step() -> None:
    start(_step_seconds())


def _step_seconds() -> float:
    return signal.getitimer(signal.ITIMER_PROF)[1]
