"""Predictions over a range of distances, long-haul capacities or GPU counts."""

import io
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import StrEnum

from aidc.errors import InputError
from aidc.job import Job
from aidc.prediction import MODELLED, Conditions
from aidc.topology import Topology
from aidc_te.prediction import variants
from aidc_te.prediction.network import Network
from aidc_te.prediction.predict import assumptions, calibrated, predict
from aidc_te.traffic import Workload

MAX_POINTS = 64


class Axis(StrEnum):
    DISTANCE = "distance"
    BANDWIDTH = "bandwidth"
    GPUS = "gpus"


_SCALES = {
    Axis.DISTANCE: ("distance (km)", 1e3),
    Axis.BANDWIDTH: ("long-haul capacity (Gbit/s)", 1e9),
    Axis.GPUS: ("GPUs", 1),
}


@dataclass(frozen=True, slots=True)
class Point:
    value: float
    """Metres, bit/s or GPUs."""
    iteration_seconds: float | None = None
    efficiency: float | None = None
    remark: str | None = None
    """Why the job cannot run here, or does not fit."""


@dataclass(frozen=True, slots=True)
class Sweep:
    axis: Axis
    points: tuple[Point, ...]
    assumptions: tuple[str, ...]
    basis: str = MODELLED


def sweep(
    topology: Topology,
    job: Job,
    conditions: Conditions,
    axis: Axis,
    values: Sequence[float] = (),
    beside: Sequence[Job] = (),
) -> Sweep:
    """A measured step is of the job as given, and sets the speed of compute at every point."""
    if len(values) > MAX_POINTS:
        raise InputError.at(cause=f"a sweep has at most {MAX_POINTS} points")
    job = calibrated(Network.of(topology, conditions), job, conditions)
    fixed = replace(conditions, measured_step=None, measured_in_one_site=False)
    usual, points = _usual_values(topology, job, axis), []
    for value in sorted(set(values or usual)):
        try:
            found = predict(*_varied(topology, job, axis, value), fixed, beside)
        except InputError as error:
            points.append(Point(value, remark=error.problems[0].cause))
            continue
        remark = "does not fit in GPU memory" if found.memory and not found.memory.fits else None
        points.append(Point(value, found.iteration_seconds, found.efficiency, remark))
    return Sweep(axis, tuple(points), assumptions(job, conditions, bool(beside)))


def _usual_values(topology: Topology, job: Job, axis: Axis) -> list[float]:
    """Raises InputError if there is nothing to vary along this axis."""
    if axis is Axis.GPUS:
        if not (job.training or job.collectives) or job.rank_map:
            raise InputError.at(
                cause="only training or collectives over whole hosts can be resized"
            )
        gpus, possible = len(Workload.of(topology, job).gpus), []
        for count in (gpus // 8, gpus // 4, gpus // 2, 2 * gpus, 4 * gpus):
            with suppress(InputError):
                _resized(topology, job, count)
                possible.append(count)
        return [gpus, *filter(None, possible)]
    capacity = variants.long_haul_capacity(topology)
    if axis is Axis.BANDWIDTH:
        return [capacity * 2.0**power for power in range(-5, 3)]
    return [km * 1e3 for km in (0, 100, 250, 500, 1000, 2000, 4000)]


def _varied(topology: Topology, job: Job, axis: Axis, value: float) -> tuple[Topology, Job]:
    if axis is Axis.DISTANCE:
        return variants.with_distance(topology, value), job
    if axis is Axis.BANDWIDTH:
        return variants.with_capacity(topology, value), job
    return topology, _resized(topology, job, int(value))


def _resized(topology: Topology, job: Job, gpus: int) -> Job:
    """The job's sites keep their shares, and data parallelism takes up the change."""
    own: dict[str | None, list[str]] = defaultdict(list)
    for host in job.hosts:
        own[topology.node[host].site].append(host)
    had, taken, hosts = sum(map(topology.gpus, job.hosts)), set(job.hosts), []
    for site, names in own.items():
        spare = [h.name for h in topology.hosts if h.site == site and h.name not in taken]
        hosts += (names + spare)[: len(names) * gpus // had]
    if (found := sum(map(topology.gpus, hosts))) != gpus:
        nearest = f", but {found:,}" if found else ""
        raise InputError.at(cause=f"whole hosts in the job's sites do not give that many{nearest}")
    parallelism = replace(job.parallelism, dp=None) if job.parallelism else None
    return replace(job, hosts=tuple(hosts), parallelism=parallelism, observed=(), connections=())


def to_plot(result: Sweep, image_format: str) -> bytes:
    from matplotlib.figure import Figure

    label, unit = _SCALES[result.axis]
    points = [point for point in result.points if point.iteration_seconds is not None]
    values = [point.value / unit for point in points]
    figure = Figure(figsize=(7, 6), layout="constrained")
    figure.suptitle(f"The job by {result.axis} ({result.basis})")
    above, below = figure.subplots(2, sharex=True)
    above.plot(values, [point.iteration_seconds for point in points], marker="o")
    below.plot(values, [100 * (point.efficiency or 0) for point in points], marker="o")
    above.set(ylabel="iteration (s)", ylim=(0, None))
    below.set(ylabel="efficiency (% of one ideal site)", xlabel=label)
    if points and result.axis is not Axis.DISTANCE:
        below.set_xscale("log")
    image = io.BytesIO()
    figure.savefig(image, format=image_format)
    return image.getvalue()
