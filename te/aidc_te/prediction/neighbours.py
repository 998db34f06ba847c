"""A job among others: slowed while they send, and as fast as alone for the rest of the time."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from aidc.prediction import Neighbour
from aidc_te.prediction.iteration import times
from aidc_te.prediction.network import Network
from aidc_te.prediction.routing import Routing
from aidc_te.prediction.step import Times
from aidc_te.traffic import Workload, expand


class Shared(NamedTuple):
    times: Times
    """The mean iteration."""
    alone: float
    neighbours: tuple[Neighbour, ...]

    @classmethod
    def of(
        cls, network: Network, routing: Routing, workload: Workload, others: Sequence[Workload]
    ) -> "Shared":
        def timed(own: Workload, *sending: Workload) -> Times:
            traffic = [expand(routing.fabric.topology, each.job) for each in sending]
            return times(network.routed(routing.beside(traffic) if sending else routing), own)

        alone, found = timed(workload), []
        for other in others:
            slowed = timed(workload, other)
            busy = _contended(alone, slowed)[1] / max(slowed.total, workload.job.period or 0, 1e-30)
            share = _active_share(timed(other), timed(other, workload), other.job.period, busy)
            found.append((share if busy else 0.0, other, slowed))
        neighbours = (Neighbour(other.job.name, share, at.total) for share, other, at in found)

        # The one that is most often active sends alone, then with the next, and so on.
        ranked = sorted((each for each in found if each[0]), key=lambda each: -each[0])
        states = [alone, *(slowed for _, _, slowed in ranked[:1])]
        for count in range(2, len(ranked) + 1):
            states.append(timed(workload, *(other for _, other, _ in ranked[:count])))
        spans = [more - less for more, less in pairwise([1.0, *(each[0] for each in ranked), 0.0])]
        iterations = [span / (at.total or 1) for span, at in zip(spans, states, strict=True)]
        return cls(Times.mean(states, iterations), alone.total, tuple(neighbours))

    @classmethod
    def mean(cls, draws: Sequence["Shared"]) -> "Shared":
        neighbours = tuple(
            Neighbour(
                same[0].job,
                fmean(each.active_share for each in same),
                fmean(each.iteration_seconds for each in same),
            )
            for same in zip(*(draw.neighbours for draw in draws), strict=True)
        )
        mean = Times.mean([draw.times for draw in draws])
        return cls(mean, fmean(draw.alone for draw in draws), neighbours)


def _contended(alone: Times, together: Times) -> tuple[float, float]:
    """The seconds of the phases that another job slows: without it, and beside it."""
    before = {phase.phase: phase.seconds for phase in alone.phases}
    slowed = [p for p in together.phases if p.seconds > before.get(p.phase, 0) * (1 + 1e-6)]
    return sum(before.get(p.phase, 0) for p in slowed), sum(p.seconds for p in slowed)


def _active_share(alone: Times, together: Times, period: float | None, busy: float) -> float:
    """The part of its time that a neighbour spends on the links that it shares with a job.

    The job sends on them for the share `busy` of its own time, and slows the neighbour in turn.
    """
    quick, slow = _contended(alone, together)
    if not quick:
        quick = slow = sum(phase.seconds for phase in alone.phases)
    busy = min(busy, 1.0)
    sending = quick / (1 - busy + busy * quick / slow) if quick else 0.0
    return min(sending / max(period or 0, alone.total + sending - quick, 1e-30), 1.0)
