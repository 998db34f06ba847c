"""Try each way to run a job, and keep the one with the shortest predicted iteration."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from aidc.advice import Advice, Cost, Launch
from aidc.errors import InputError
from aidc.hostlist import fold
from aidc.job import Job
from aidc.prediction import Conditions, Paths
from aidc.topology import Topology
from aidc_te.advice import megatron, nccl, options
from aidc_te.advice.launch import launch
from aidc_te.advice.ranking import Ranking, Timed, rank
from aidc_te.prediction import predict
from aidc_te.prediction.iteration import times
from aidc_te.prediction.layouts import changes, layouts, remedy
from aidc_te.prediction.memory import memory
from aidc_te.prediction.network import Network
from aidc_te.prediction.predict import calibrated
from aidc_te.traffic import Workload, expand
from aidc_te.traffic.timing import Stopwatch, Timing

AS_FAST = 1.005
"""Within this factor of the best time, less on the long haul wins, and then the smaller change."""


def advise(
    topology: Topology,
    job: Job,
    search: Conditions | None = None,
    *,
    conditions: Conditions | None = None,
    megatron_arguments: Sequence[str] = (),
) -> Advice:
    """With `search`, a training job's degrees and micro-batch may change too, under those
    conditions. `megatron_arguments` are the job's own, if it was described by them.

    Raises InputError, with a path into the job, if the job cannot run as it is given.
    """
    if megatron_arguments and not job.training:
        raise InputError.at("megatron_arguments", cause="only a training job has any")
    conditions = search or conditions or Conditions()
    network = Network.of(topology, conditions)
    stopwatch, given = network.stopwatch, calibrated(network, job, conditions)
    before = cost(stopwatch, job)
    if not (job.training or job.collectives):
        note = "Only training and collectives have an order and algorithms to choose."
        return Advice(job, before, before, Launch(notes=(note,)))

    conditions = replace(
        conditions, measured_step=None, measured_in_one_site=False, paths=Paths.PLANNED
    )
    network = network.with_windows(nccl.with_buffer(conditions, nccl.largest_buffer(conditions)))
    adviser = _Adviser(network, network.workload(given), conditions, bool(megatron_arguments))
    best, notes = adviser.fastest_layout() if search and job.training else adviser.best_order()
    if best.job != given:
        # What was seen of the old job says nothing of the new one's NIC pairs.
        best = best.with_job(replace(best.job, observed=(), connections=()))

    buffer = nccl.least_buffer(network, best, conditions)
    settings = launch(best, buffer, megatron_arguments)
    notes = [*settings.notes, *nccl.notes(network, best, conditions, buffer), *notes]
    conditions = nccl.with_buffer(conditions, buffer)
    predicted = predict(topology, given, conditions)
    return Advice(
        best.job,
        before,
        cost(stopwatch, best.job),
        replace(settings, notes=tuple(notes)),
        tuple(_changes(job, best.job)),
        predicted,
        predicted if best.job == given else predict(topology, best.job, conditions),
    )


def cost(stopwatch: Stopwatch, job: Job) -> Cost:
    """The job's collectives one after another; for any other job, its phases."""
    if job.training or job.collectives:
        return _cost(stopwatch, Workload(stopwatch.long_haul, job))
    flows = expand(stopwatch.long_haul.topology, job)
    phases = (flows.phase == index for index in range(len(flows.phases)))
    size = flows.bytes.astype(np.float64)
    return Cost(
        *Timing.total(stopwatch.at_once(flows.src[p], flows.dst[p], size[p]) for p in phases)
    )


def _cost(stopwatch: Stopwatch, workload: Workload) -> Cost:
    scheduler, site = workload.scheduler(), workload.gpus.site
    timing = Timing.total(stopwatch.exchange(scheduler, each) for each in workload.exchanges)
    return Cost(*timing, site_crossings=int(np.count_nonzero(site != np.roll(site, 1))))


@dataclass(frozen=True)
class _Adviser:
    network: Network
    given: Workload
    conditions: Conditions
    needs_megatron: bool
    """Whether the job is known to run on Megatron. Otherwise it may stay as Megatron refuses it."""

    def best_order(self) -> tuple[Workload, list[str]]:
        """With the degrees as they are. No way may need more memory than there is, or than now."""
        given, limit = self.given, self.conditions.gpu_memory
        if not given.iteration:
            orders = map(self.network.workload, options.host_orders(given))
            found = rank(self.network, orders, self._with_best_algorithms, AS_FAST)
        else:
            use = memory(given.iteration, limit)
            room = max(use.needed_bytes, use.usable_bytes)
            found = self._rank(options.bases(given), room, AS_FAST)
        start = [self._timed(given)]
        return self._leanest(start if self._may_stay() or not found.timed else [], found.timed), []

    def fastest_layout(self) -> tuple[Workload, list[str]]:
        """Never slower than the job as given, if that fits. Raises InputError if nothing fits."""
        given, limit = self.given, self.conditions.gpu_memory
        assert given.iteration
        use, (*_, ordered) = memory(given.iteration, limit), options.host_orders(given)
        base = self.network.workload(ordered)
        fitting = [base.with_job(job) for job, laid in layouts(base) if memory(laid, limit).fits]
        balanced = (each for workload in fitting for each in options.stage_sizes(workload))
        found = self._rank([*options.bases(given), *balanced], use.usable_bytes, 1.0)
        start = [self._timed(given)] if use.fits and (self._may_stay() or not found.timed) else []
        if not (timed := start + found.timed):
            cause = f"no choice of degrees fits in GPU memory: {remedy(given, limit)}"
            if fitting:
                cause = "Megatron-LM refuses every choice of degrees that fits in GPU memory"
            raise InputError.at("training", cause=cause)
        end = "no other can be faster"
        if found.bound is not None:
            end = f"the search reached its limit, and no other can be under {found.bound:.4g} s"
        note = f"{len(fitting):,} layouts fit in memory. {found.tried:,} ways were timed; {end}."
        return min(timed, key=lambda each: each.seconds).workload, [note]

    def _rank(self, bases: Iterable[Workload], room: float, margin: float) -> Ranking:
        def ways(base: Workload) -> Iterator[Workload]:
            for way in options.reductions(base):
                assert way.iteration
                fits = memory(way.iteration, self.conditions.gpu_memory).needed_bytes <= room
                if fits and not megatron.refusal(way.iteration):
                    yield way

        return rank(self.network, bases, ways, margin)

    def _may_stay(self) -> bool:
        iteration = self.given.iteration
        return not (self.needs_megatron and iteration and megatron.refusal(iteration))

    def _with_best_algorithms(self, workload: Workload) -> list[Workload]:
        job, chosen = workload.job, []
        for collective in job.collectives:
            alone = [replace(job, collectives=(each,)) for each in options.algorithms(collective)]
            timed = rank(self.network, map(workload.with_job, alone), lambda w: [w], AS_FAST).timed
            chosen.append(self._leanest([], timed).job.collectives[0] if timed else collective)
        return [workload.with_job(replace(job, collectives=tuple(chosen)))]

    def _timed(self, workload: Workload) -> Timed:
        return Timed(times(self.network, workload).total, workload)

    def _leanest(self, start: list[Timed], others: list[Timed]) -> Workload:
        """Never slower than `start`, if there is one, and the earliest among equals."""
        timed, stopwatch = start + others, self.network.stopwatch
        limit = min([AS_FAST * min(each.seconds for each in timed), *(s for s, _ in start)])
        fast = [(w, _cost(stopwatch, w)) for seconds, w in timed if seconds <= limit * (1 + 1e-9)]
        least = AS_FAST * min(found.long_haul_bytes for _, found in fast)
        lean = [pair for pair in fast if pair[1].long_haul_bytes <= least]
        return min(lean, key=lambda pair: pair[1].site_crossings)[0]


def _changes(old: Job, new: Job) -> Iterator[str]:
    kept = set(new.hosts)
    if left_out := [host for host in old.hosts if host not in kept]:
        yield f"hosts: {fold(left_out)} left out, so that stages or replicas end at site borders"
    if (tuple(h for h in old.hosts if h in kept), old.rank_map) != (new.hosts, new.rank_map):
        yield "hosts: reordered, so that neighbours in rank are neighbours in the fabric"
    yield from changes(old, new)
    for index, (before, after) in enumerate(zip(old.collectives, new.collectives, strict=True)):
        if before != after:
            yield f"collectives[{index}].algorithm: {after.algorithm}, not {before.algorithm}"
