"""Goodput, its confidence interval, and which part costs most."""

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from aidc.errors import InputError
from aidc.job import Job
from aidc.prediction import MODELLED, Conditions
from aidc.topology import Topology
from aidc_sim.availability.failures import DEFAULTS, YEAR, Failures, Recovery
from aidc_sim.availability.impact import Impact
from aidc_sim.availability.markov import CHECKPOINTS, Group, Run
from aidc_te.prediction.network import Network
from aidc_te.prediction.predict import assumptions, calibrated

BATCHES = 30
_STUDENT_95 = 2.045
"""For BATCHES - 1 degrees of freedom."""
USUAL_FAULTS = 30_000
MAX_FAULTS = 2_000_000
_DAY = 86_400


@dataclass(frozen=True, slots=True)
class Loss:
    cause: str
    """A kind of part, or the writing of checkpoints."""
    share: float
    """Of all time."""
    parts: int
    failures_per_year: float


@dataclass(frozen=True, slots=True)
class Availability:
    goodput: float
    """Training that was kept, as a share of what the healthy fabric gives without checkpoints."""
    confidence_interval: tuple[float, float]
    """At 95%. It covers the simulation's chance, and no error in the failure rates."""
    costliest_part: str | None
    losses: tuple[Loss, ...]
    iteration_seconds: float
    checkpoint_interval_seconds: float
    simulated_seconds: float
    seed: int
    assumptions: tuple[str, ...]
    basis: str = MODELLED


def availability(
    topology: Topology,
    job: Job,
    failures: Failures,
    conditions: Conditions,
    duration: float | None = None,
    seed: int = 1,
) -> Availability:
    """The same arguments give the same result. By default it runs for USUAL_FAULTS faults."""
    if not job.training:
        raise InputError.at(cause="availability needs a training job, with steps and checkpoints")
    job = calibrated(Network.of(topology, conditions), job, conditions)
    impact = Impact(topology, job, conditions, failures)
    groups, step = impact.groups, impact.step_seconds
    rate = sum(group.faults_per_second for group in groups)
    duration = duration or (USUAL_FAULTS / rate if rate else YEAR)
    if duration * rate > MAX_FAULTS:
        cause = f"that duration would hold over {MAX_FAULTS:,} faults"
        raise InputError.at(cause=f"{cause}: simulate {MAX_FAULTS / rate / _DAY:.3g}d at most")
    interval = failures.checkpoint_interval or young_daly(groups, failures.checkpoint_write)

    run, goodputs = Run(groups, impact.speed, failures, step, interval, seed), []
    for _ in range(BATCHES):
        before = sum(run.lost.values())
        run.advance(duration / BATCHES)
        goodputs.append(1 - (sum(run.lost.values()) - before) * BATCHES / duration)
    mean = max(statistics.fmean(goodputs), 0.0)
    margin = _STUDENT_95 * statistics.stdev(goodputs) / math.sqrt(BATCHES)
    losses = sorted(_losses(run, groups, duration), key=lambda loss: -loss.share)
    return Availability(
        goodput=mean,
        confidence_interval=(max(mean - margin, 0.0), min(mean + margin, 1.0)),
        costliest_part=next((x.cause for x in losses if x.share and x.cause != CHECKPOINTS), None),
        losses=tuple(losses),
        iteration_seconds=step,
        checkpoint_interval_seconds=interval,
        simulated_seconds=duration,
        seed=seed,
        assumptions=(*_assumptions(failures), *assumptions(job, conditions)),
    )


def young_daly(groups: Sequence[Group], write: float) -> float:
    """The root of twice the writing time and the mean time between returns to a checkpoint."""
    rate = sum(
        group.count / group.kind.fails_every
        for group in groups
        if group.kind.recovery is Recovery.CHECKPOINT and group.kind.fails_every
    )
    return math.sqrt(2 * write / rate) if rate else YEAR


def _losses(run: Run, groups: Sequence[Group], duration: float) -> Iterator[Loss]:
    for cause, seconds in run.lost.items():
        parts = sum(group.count for group in groups if group.cause == cause)
        yield Loss(cause, seconds / duration, parts, run.failed[cause] * YEAR / duration)


def _assumptions(failures: Failures) -> Iterator[str]:
    for name in DEFAULTS:
        if (kind := failures.kind(name)).perfect:
            yield f"A {name} never fails."
            continue
        fails, degrades = ((mean or 0) / _DAY for mean in (kind.fails_every, kind.degrades_every))
        source = " (placeholder)" * (getattr(failures, name).fails_every is None)
        yield (
            f"A {name} fails every {fails:,.5g} days{source}, degrades every {degrades:,.5g}, is"
            f" repaired in {(kind.repair or 0) / 3600:.3g} h, and costs a {kind.recovery}."
        )
    yield "A spare host is always ready. A job that is cut in two waits for the repair."
    yield "Faults are independent, but for risk groups. One part stands for all that are like it."
    yield "Fibre faults are planned together; of other faults, the worst alone sets the pace."
