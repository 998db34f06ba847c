"""A job's iteration on a fabric, set against the same job in one ideal site."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from aidc.errors import InputError
from aidc.job import Job
from aidc.prediction import Conditions, Memory, PhaseTime, Prediction
from aidc.topology import Driver, Topology
from aidc.units import DURATION, RATE, SIZE
from aidc_te.flows import Traffic
from aidc_te.prediction.layouts import remedy
from aidc_te.prediction.memory import USABLE_SHARE, memory
from aidc_te.prediction.network import Network
from aidc_te.prediction.serving import serving, serving_assumptions
from aidc_te.prediction.step import Step, Times
from aidc_te.traffic import Workload, expand
from aidc_te.traffic.rows import Rows

MAX_STARTS = 8
"""Of a phase's different start times, this many are looked at, the first and last among them."""


def predict(topology: Topology, job: Job, conditions: Conditions | None = None) -> Prediction:
    """Raises InputError, with a path into the job, if the job cannot run on the fabric."""
    conditions = conditions or Conditions()
    network = Network.of(topology, conditions)
    job = calibrated(network, job, conditions)
    workload = Workload(network.stopwatch.long_haul, job)
    real, ideal = times(network, job), times(network.ideal(), job).total
    iteration = workload.iteration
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
        assumptions=(*assumptions(job, conditions), *_fabric_assumptions(topology)),
    )


def calibrated(network: Network, job: Job, conditions: Conditions) -> Job:
    """The job, checked, and with the `gpu_tflops` that a measured step implies."""
    expand(network.stopwatch.long_haul.topology, job)
    if not conditions.measured_step:
        return job
    if not job.training:
        raise InputError.at(
            cause="a measured step sets the speed of compute, and only training has any"
        )
    where = network.ideal() if conditions.measured_in_one_site else network
    step = Step.of(where, Workload(network.stopwatch.long_haul, job))
    tflops = step.tflops_for(conditions.measured_step)
    return replace(job, training=replace(job.training, gpu_tflops=tflops))


def times(network: Network, job: Job) -> Times:
    """A job that does not train is all communication: its phases, one after another."""
    workload = Workload(network.stopwatch.long_haul, job)
    if job.training:
        return Step.of(network, workload).times(job.training.gpu_tflops)
    flows = expand(workload.long_haul.topology, job)
    seconds = {name: _phase(network, workload, flows, name) for name in flows.phases}
    for exchange in workload.exchanges:
        call = network.call(workload, exchange)
        seconds[exchange.phase] = max(seconds.get(exchange.phase, 0.0), call)
    return Times(phases=tuple(PhaseTime(name, each, each) for name, each in seconds.items()))


def _phase(network: Network, workload: Workload, flows: Traffic, name: str) -> float:
    """A phase cannot end before the flows that start at any one time or later have had theirs."""
    members = flows.phase == flows.phases.index(name)
    starts = np.unique(flows.start[members])
    ends = []
    for start in starts[np.unique(np.linspace(0, len(starts) - 1, MAX_STARTS).astype(int))]:
        later = members & (flows.start >= start)
        rows = Rows("", flows.src[later], flows.dst[later], flows.bytes[later])
        ends.append(float(start) + network.at_once(workload, rows))
    return max(ends)


def _memory(workload: Workload, conditions: Conditions) -> Memory | None:
    if not workload.iteration:
        return None
    use = memory(workload.iteration, conditions.gpu_memory)
    return use if use.fits else replace(use, remedy=remedy(workload, conditions.gpu_memory))


def assumptions(job: Job, conditions: Conditions) -> tuple[str, ...]:
    """What a figure for this job rests on."""
    window = SIZE.format(conditions.window) if conditions.window else "enough to fill its path"
    last = "acknowledgement is back" if conditions.acknowledged else "byte arrives"
    found = [
        "The job is alone on a lossless fabric, on planned paths. Headers take no time.",
        f"A NIC pair's window is {window}. A step ends when its last {last}.",
        "The ideal site has the same NICs and schedules, all on one switch.",
    ]
    if job.training or job.collectives:
        found += [
            "A collective's steps run in lockstep, so each that crosses sites pays the delay.",
            f"Inside a host, a GPU sends {RATE.format(conditions.gpu_link)}.",
        ]
    found += _training_assumptions(job, conditions)
    return (*found, *(serving_assumptions(job, conditions) if job.inference else ()))


def _fabric_assumptions(topology: Topology) -> Iterator[str]:
    if any(switch.driver is Driver.NONE for switch in topology.switches):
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
