"""The least long haul for a target efficiency, whole and after any one failure."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from aidc.errors import InputError
from aidc.job import Job
from aidc.prediction import MODELLED, Conditions
from aidc.topology import Link, Role, Topology
from aidc.units import RATE
from aidc_te.prediction import variants
from aidc_te.prediction.outline import Span, spans, with_link_counts
from aidc_te.prediction.predict import assumptions
from aidc_te.prediction.trials import Trials
from aidc_te.prediction.variants import Part

PRECISION = 1.01
MAX_LINKS = 1024
"""Between two sites."""
_LEAST_SHARE = 1e-6
"""Of ample capacity. A job that meets its target with this little hardly crosses sites."""
_NO_FAILURE = Part("", ())
_NOTES = (
    "Links are whole, and like the present ones. None can be left out, though another mix may do.",
    "The capacity is that of the present links which the job needs, scaled alike, within 1%.",
    "A failure takes a long link, a risk group, a gateway, an OTN node or a router.",
)

Failures = Callable[[Topology], Sequence[Part]]


@dataclass(frozen=True, slots=True)
class Need:
    met: bool
    capacity_bps: float | None = None
    """Of the long links that are used. If the target cannot be met, for the nearest that can."""
    efficiency: float | None = None
    worst_failure: str | None = None
    reason: str | None = None


@dataclass(frozen=True, slots=True)
class SitePair:
    """What to order between two sites. A count is None where none meets the target."""

    between: Span
    links: int | None
    links_with_one_failure: int | None
    link_bps: float
    """Of one link; the mean, if they differ."""
    present_links: int


@dataclass(frozen=True, slots=True)
class Sizing:
    target: float
    present_bps: float
    long_links: int
    healthy: Need
    any_one_failure: Need
    assumptions: tuple[str, ...]
    basis: str = MODELLED
    site_pairs: tuple[SitePair, ...] = ()


def size(topology: Topology, job: Job, target: float, conditions: Conditions) -> Sizing:
    if not 0 < target <= 1:
        raise InputError.at(cause=f"a target efficiency is above 0 and at most 1, got {target:g}")
    present = variants.long_haul_capacity(topology)
    trials = Trials(topology, job, conditions)
    (healthy, links), (damaged, spare) = (
        _Search(trials, target, failures).run() for failures in (_none, _failures)
    )
    pairs = tuple(
        SitePair(span, links.get(span), spare.get(span), _capacity(own) / len(own), len(own))
        for span, own in spans(topology).items()
    )
    notes = (*_NOTES, *assumptions(trials.job, conditions))
    count = len(variants.long_links(topology))
    return Sizing(target, present, count, healthy, damaged, notes, site_pairs=pairs)


def _none(_: Topology) -> list[Part]:
    return [_NO_FAILURE]


def _failures(topology: Topology) -> list[Part]:
    """One of each kind."""
    above = (node for node in topology.switches if node.role.tier >= Role.GATEWAY.tier)
    parts = variants.fibres(topology) + [variants.switch(topology, node.name) for node in above]
    return [group[0] for group in variants.alike(topology, parts)] or [_NO_FAILURE]


def _capacity(links: Sequence[Link]) -> float:
    return sum(link.capacity for link in links)


class _Search:
    def __init__(self, trials: Trials, target: float, failures: Failures) -> None:
        self._trials, self._target, self._failures = trials, target, failures
        self._spans = spans(trials.outline)

    def run(self) -> tuple[Need, Mapping[Span, int]]:
        trials, failures = self._trials, self._failures(self._trials.outline)
        best, limiting = min(
            (trials.efficiency(self._scaled(trials.ample, part)), part) for part in failures
        )
        if not best:
            reason = f"the loss of {limiting.name} cuts the job in two: it takes a second route"
            return Need(False, worst_failure=limiting.name, reason=reason), {}
        # Efficiency only nears its best, so the nearest target leaves a little room.
        aim = (
            self._target if best >= self._target else math.floor(best * 999) / 1000 or best * 0.999
        )
        total, worst = trials.ample * _LEAST_SHARE, limiting
        for part in failures:
            if not trials.reaches(self._scaled(total, part), aim):
                total, worst = self._least_capacity(aim, part, total), part
        scale = total / variants.long_haul_capacity(trials.outline)
        used = {span: _capacity(self._spans[span]) * scale for span in self._used(total, aim)}
        reached = trials.efficiency(self._scaled(total, worst))
        need = Need(True, sum(used.values()), reached, worst.name or None)
        if aim == self._target:
            return need, self._least_links(used)
        reason = (
            f"{trials.obstacle(limiting)} the job to {best:.2%} at any capacity;"
            f" {aim:.1%} takes {RATE.format(sum(used.values()))}"
        )
        return replace(need, met=False, reason=reason), {}

    def _scaled(self, total: float, failure: Part) -> Topology:
        return variants.with_capacity(self._trials.outline, total).with_links_down(failure.ports)

    def _least_capacity(self, aim: float, failure: Part, short: float) -> float:
        enough, tried = self._trials.ample, short * PRECISION
        while enough / short > PRECISION * (1 + 1e-9):
            is_enough = self._trials.reaches(self._scaled(tried, failure), aim)
            short, enough = (short, tried) if is_enough else (tried, enough)
            tried = math.sqrt(short * enough)
        return enough

    def _used(self, total: float, aim: float) -> list[Span]:
        """The spans that the job cannot do without, at this capacity."""
        scaled = variants.with_capacity(self._trials.outline, total)
        counts = {span: len(links) for span, links in self._spans.items()}
        for span in counts:
            if self._meets(with_link_counts(scaled, counts | {span: 0}), aim):
                counts[span] = 0
        return [span for span, count in counts.items() if count]

    def _least_links(self, capacities: Mapping[Span, float]) -> dict[Span, int]:
        """From these capacities, add links until they are enough, then take back spare ones."""

        @cache
        def is_enough(*counts: int) -> bool:
            wanted = dict(zip(self._spans, counts, strict=True))
            return self._meets(with_link_counts(self._trials.outline, wanted), self._target)

        counts = [
            min(math.ceil(capacities.get(span, 0) * len(links) / _capacity(links)), MAX_LINKS)
            for span, links in self._spans.items()
        ]
        step = 1
        while not is_enough(*counts):
            if min(counts) == MAX_LINKS:
                return {}
            counts, step = [min(count + step, MAX_LINKS) for count in counts], 2 * step
        for index, enough in enumerate(counts):
            short, step = -1, 1
            while enough - short > 1:
                counts[index] = fewer = max(enough - step, (short + enough) // 2)
                short, enough = (short, fewer) if is_enough(*counts) else (fewer, enough)
                step *= 2
            counts[index] = enough
        return dict(zip(self._spans, counts, strict=True))

    def _meets(self, topology: Topology, aim: float) -> bool:
        damaged = (topology.with_links_down(part.ports) for part in self._failures(topology))
        return all(self._trials.reaches(each, aim) for each in damaged)
