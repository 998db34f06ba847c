"""A job's iteration on a fabric, set against the same job in one ideal site."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from aidc.errors import InputError
from aidc.job import Job
from aidc.prediction import Conditions, Memory, Paths, Prediction, check_neighbours
from aidc.topology import Driver, Topology
from aidc.units import DURATION, RATE, SIZE, count_of
from aidc_te.prediction.iteration import times
from aidc_te.prediction.layouts import remedy
from aidc_te.prediction.memory import USABLE_SHARE, memory
from aidc_te.prediction.neighbours import Shared
from aidc_te.prediction.network import Network
from aidc_te.prediction.routing import Fabric, Routing
from aidc_te.prediction.serving import serving, serving_assumptions
from aidc_te.prediction.step import Step
from aidc_te.traffic import Workload, expand

SEEDS = 100
FEW_SEEDS = 20
LARGE = 4096
"""Queue pairs. With more, each seed takes longer and differs less from the others."""
_FIRST_PORT = 49152
_PATHS = {
    Paths.PLANNED: "on planned paths",
    Paths.ECMP: "under ECMP",
    Paths.SPRAY: "with its packets sprayed",
}


def predict(
    topology: Topology,
    job: Job,
    conditions: Conditions | None = None,
    beside: Sequence[Job] = (),
) -> Prediction:
    """Raises InputError, with a path into the job, if the job cannot run on the fabric.

    For a job that it runs `beside`, the path starts with that word and the job's index.
    """
    conditions = conditions or Conditions()
    network, fabric = Network.of(topology, conditions), Fabric(topology)
    job = calibrated(network, job, conditions)
    workload, others = network.workload(job), neighbours_of(network, job, beside, conditions)
    draws = [
        Shared.of(network, routing, workload, others)
        for routing in routings(fabric, conditions.paths, seed_count(topology, job, conditions))
    ]
    shared, totals = Shared.mean(draws), [draw.times.total for draw in draws]
    real, ideal, iteration = (
        shared.times,
        times(network.ideal(), workload).total,
        workload.iteration,
    )
    is_hashed, planned = conditions.paths is Paths.ECMP, None
    if conditions.paths is not Paths.PLANNED:
        planned = Shared.of(network, Routing(fabric), workload, others).times.total
    network = network.routed(Routing.of(fabric, conditions.paths))
    return Prediction(
        iteration_seconds=real.total,
        ideal_seconds=ideal,
        efficiency=ideal / real.total if real.total else 1.0,
        compute_seconds=real.compute,
        bubble_seconds=real.bubble,
        phases=real.phases,
        gpu_tflops=iteration.training.gpu_tflops if iteration else None,
        overall_tflops=iteration.flops / len(workload.gpus) / real.total / 1e12
        if iteration
        else None,
        memory=_memory(workload, conditions),
        serving=serving(network, job, conditions) if job.inference else None,
        assumptions=(
            *assumptions(job, conditions, bool(others)),
            *_fabric_assumptions(topology, conditions, len(draws)),
        ),
        best_seconds=min(totals) if is_hashed else None,
        worst_seconds=max(totals) if is_hashed else None,
        planned_seconds=planned,
        alone_seconds=shared.alone if others else None,
        neighbours=shared.neighbours,
    )


def seed_count(topology: Topology, job: Job, conditions: Conditions) -> int:
    if conditions.paths is not Paths.ECMP:
        return 1
    is_large = len(expand(topology, job)) * job.queue_pairs > LARGE
    return conditions.seeds or (FEW_SEEDS if is_large else SEEDS)


def routings(fabric: Fabric, paths: Paths, seeds: int) -> list[Routing]:
    return [Routing.of(fabric, paths, seed) for seed in range(seeds)]


def with_queue_pairs(job: Job, count: int | None) -> Job:
    """The planner splits a NIC pair only once it knows the source ports, so they count as known."""
    if not count or count == job.queue_pairs:
        return job
    ports = tuple(range(_FIRST_PORT, _FIRST_PORT + count))
    return replace(job, queue_pairs=count, source_ports=ports, connections=())


def neighbours_of(
    network: Network, job: Job, beside: Sequence[Job], conditions: Conditions
) -> list[Workload]:
    check_neighbours(len(beside))
    names, found = {job.name}, []
    for index, other in enumerate(beside):
        try:
            if other.name in names:
                raise InputError.at("name", cause=f"another of the jobs is named {other.name!r}")
            expand(network.stopwatch.long_haul.topology, other)
            found.append(network.workload(with_queue_pairs(other, conditions.queue_pairs)))
            times(network.balanced(), found[-1])
        except InputError as error:
            raise error.under("beside", index) from None
        names.add(other.name)
    return found


def calibrated(network: Network, job: Job, conditions: Conditions) -> Job:
    """The job, checked, with the conditions' queue pairs and a measured step's `gpu_tflops`."""
    topology = network.stopwatch.long_haul.topology
    expand(topology, job)
    job = with_queue_pairs(job, conditions.queue_pairs)
    if not conditions.measured_step:
        return job
    if not job.training:
        raise InputError.at(
            cause="a measured step sets the speed of compute, and only training has any"
        )
    where, workload = (
        [network.ideal() if conditions.measured_in_one_site else network],
        network.workload(job),
    )
    if conditions.paths is not Paths.PLANNED and not conditions.measured_in_one_site:
        seeds = seed_count(topology, job, conditions)
        where = [*map(network.routed, routings(Fabric(topology), conditions.paths, seeds))]
    step = Step.mean([Step.of(each, workload) for each in where])
    tflops = step.tflops_for(conditions.measured_step)
    return replace(job, training=replace(job.training, gpu_tflops=tflops))


def _memory(workload: Workload, conditions: Conditions) -> Memory | None:
    if not workload.iteration:
        return None
    use = memory(workload.iteration, conditions.gpu_memory)
    return use if use.fits else replace(use, remedy=remedy(workload, conditions.gpu_memory))


def assumptions(job: Job, conditions: Conditions, is_shared: bool = False) -> tuple[str, ...]:
    """What a figure for this job rests on."""
    window = SIZE.format(conditions.window) if conditions.window else "enough to fill its path"
    last = "acknowledgement is back" if conditions.acknowledged else "byte arrives"
    if conditions.send_window:
        window += f", and {SIZE.format(conditions.send_window)} for direct sends"
    company = "shares" if is_shared else "is alone on"
    found = [
        f"The job {company} a lossless fabric, {_PATHS[conditions.paths]}. Headers take no time.",
        f"A NIC pair's window is {window}. A step ends when its last {last}.",
        "The ideal site has the same NICs and schedules, all on one switch.",
    ]
    if is_shared:
        found.append(
            "A neighbour sends its heaviest phase whenever it sends. Neighbours send at the same"
            " times, as far as they can, and not in step with the job."
        )
    if job.training or job.collectives:
        found += [
            "A collective's steps run in lockstep, so each that crosses sites pays the delay.",
            f"Inside a host, a GPU sends {RATE.format(conditions.gpu_link)}.",
        ]
    found += _training_assumptions(job, conditions)
    return (*found, *(serving_assumptions(job, conditions) if job.inference else ()))


def _fabric_assumptions(topology: Topology, conditions: Conditions, seeds: int) -> Iterator[str]:
    if conditions.paths is Paths.ECMP:
        drawn = count_of(seeds, "seed")
        yield f"Each queue pair draws each hop at random. Figures are means over {drawn}."
    elif conditions.paths is Paths.SPRAY:
        yield "Spraying is perfectly even, and reordering costs nothing."
    elif any(switch.driver is Driver.NONE for switch in topology.switches):
        yield "Switches that take no pins spread traffic evenly. Hashing does worse than that."


def _training_assumptions(job: Job, conditions: Conditions) -> Iterator[str]:
    if not (training := job.training):
        return
    source = "gpu_tflops"
    if conditions.measured_step:
        source = f"from a measured step of {DURATION.format(conditions.measured_step)}"
    yield (
        f"A GPU computes at {training.gpu_tflops:.4g} TFLOP/s ({source}) whatever the layout."
        " There are no stragglers, and the optimiser takes no time."
    )
    yield "The pipeline follows Megatron's 1F1B schedule, and its sends do not block compute."
    yield "tp and ep are never hidden, and cp hides behind attention."
    yield "dp hides only with overlap or sharded parameters, and then slows no other traffic."
    yield (
        f"{USABLE_SHARE:.0%} of {SIZE.format(conditions.gpu_memory)} is usable. The optimiser is"
        " Adam. Attention scores, norms and activation functions are recomputed, not kept."
    )
