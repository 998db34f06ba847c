"""The fastest of many ways to run a job, with as few of them timed in full as can be.

A way has three times, each at least the one before: with nothing between hosts taking any time,
on balanced paths, and on planned paths. The way with the least time so far is always timed next,
so once that passes the best planned time, no other can win.
"""

import heapq
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import count
from typing import NamedTuple

from aidc.errors import InputError
from aidc_te.prediction.iteration import times
from aidc_te.prediction.network import Network
from aidc_te.prediction.step import Step
from aidc_te.traffic import Workload

MAX_BALANCED_RANKS = 1_500_000
MAX_PLANNED_RANKS = 30_000
"""Each is summed over the ways that are so timed. They bound the search without a clock."""
LEAST_PLANNED = 3

_BOUND, _BALANCED = range(2)


class Timed(NamedTuple):
    seconds: float
    workload: Workload


class Ranking(NamedTuple):
    timed: list[Timed]
    """On planned paths, in the order in which the ways were offered."""
    tried: int
    bound: float | None
    """If the search reached a limit, the least that a way which it left could take."""


def rank(
    network: Network,
    bases: Iterable[Workload],
    ways: Callable[[Workload], Iterable[Workload]],
    margin: float,
) -> Ranking:
    """Every way within `margin` times the best. A base's `ways` compute no faster than it does."""
    order = count()
    queue = [(_bound(network, base), (next(order), 0), _BOUND, base) for base in bases]
    heapq.heapify(queue)
    found: dict[tuple[int, int], Timed] = {}
    best, left, tried = float("inf"), list[float](), 0
    while queue and queue[0][0] <= best * margin:
        seconds, place, level, workload = heapq.heappop(queue)
        ranks = len(workload.gpus)
        if level == _BOUND and tried * ranks < MAX_BALANCED_RANKS:
            for index, way in enumerate(ways(workload)):
                with suppress(InputError):  # Its sites may have no route between them.
                    seconds, tried = times(network.balanced(), way).total, tried + 1
                    heapq.heappush(queue, (seconds, (place[0], index), _BALANCED, way))
        elif level == _BALANCED and len(found) < max(MAX_PLANNED_RANKS // ranks, LEAST_PLANNED):
            with suppress(InputError):
                found[place] = Timed(times(network, workload).total, workload)
                best = min(best, found[place].seconds)
        else:
            left.append(seconds)
    bound = min(left) if left and min(left) < best else None
    return Ranking([found[place] for place in sorted(found)], tried, bound)


def _bound(network: Network, workload: Workload) -> float:
    if not (training := workload.job.training):
        return 0.0
    return Step.at_best(network, workload).times(training.gpu_tflops).total
