"""Machine code for the inner loops, which allocate nothing and use only what numba can run."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from types import FunctionType
from typing import Any

from aidc_te.planning.effort import Effort

log = logging.getLogger(__name__)

COMPILING_SECONDS = 15.0
"""More than any kernel takes to compile. That cannot be interrupted."""
WORTH_COMPILING = 60_000
"""Arcs that plain Python tries in the time that the compiled kernel takes to load."""

_ARCS_PER_SECOND = {False: 5e4, True: 5e6}
"""About half of what a kernel tries, by whether it is compiled."""
_ALL_ARCS = 2**62


class _NoTimeError(Exception):
    pass


@cache
def compiled(entry: Callable[..., Any]) -> Any:
    """Half a second to load, and some seconds to compile once."""
    import numba

    # Twins of the module's functions that call each other. They count no references, which
    # would cost more than the arithmetic.
    twins = dict(entry.__globals__)
    for name, function in entry.__globals__.items():
        if isinstance(function, FunctionType) and function.__module__ == entry.__module__:
            inner = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
            options = {"cache": True, "nogil": True} if function is entry else inner
            twin = FunctionType(function.__code__, twins)
            twins[name] = numba.njit(twin, _nrt=False, error_model="numpy", **options)
    return twins[entry.__name__]


def is_ready(entry: Callable[..., Any], effort: Effort, *arguments: Any) -> bool:
    """Whether `compiled(entry)` can take these arguments without breaking the time limit."""
    if effort.seconds_left > COMPILING_SECONDS or compiled(entry).signatures:
        return True
    if effort.lacks_machine_code:
        return False
    import numba
    from numba.core import event

    class Refusal(event.Listener):  # type: ignore[misc]
        def on_start(self, _: event.Event) -> None:
            raise _NoTimeError

        on_end = on_start

    # The event comes only if numba's cache lacks the code.
    with suppress(_NoTimeError), event.install_listener("numba:compile", Refusal()):
        compiled(entry).compile(tuple(map(numba.typeof, arguments)))
        return True
    effort.lacks_machine_code = True
    log.warning("the time limit leaves no time to compile the search: run once without it")
    return False


def arcs_in_time(effort: Effort, is_compiled: bool) -> int:
    """How many arcs a kernel may try before the clock is read again."""
    return int(min(max(effort.seconds_left, 0) * _ARCS_PER_SECOND[is_compiled], _ALL_ARCS))
