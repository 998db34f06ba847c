"""The other ways to divide a training job over its GPUs, and the nearest that fits in memory."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields, replace
from itertools import product

import numpy as np

from aidc.errors import InputError
from aidc.job import Job, Parallelism, Sharding
from aidc.prediction import Memory
from aidc.units import SIZE
from aidc_te.prediction.memory import memory
from aidc_te.traffic import Workload
from aidc_te.traffic.training import Iteration

MICRO_BATCHES = (1, 2, 4, 8)
VIRTUAL_STAGES = (1, 2, 3, 4, 6, 8)
MAX_STAGES = 128
MAX_EXPERT_RANKS = 64
LEAST_CONTEXT = 4096
"""Tokens on a context-parallel rank. With fewer, kernels slow down, which is not modelled."""


def layouts(workload: Workload) -> Iterator[tuple[Job, Iteration]]:
    """The job with each choice of degrees, micro-batch and virtual stages that can run."""
    job, training, world = workload.job, workload.job.training, len(workload.gpus)
    assert training
    for parallelism in _degrees(workload):
        dp = world // (parallelism.tp * parallelism.cp * parallelism.pp)
        for size, chunks in product(MICRO_BATCHES, VIRTUAL_STAGES if parallelism.pp > 1 else (1,)):
            # Megatron interleaves whole rounds of micro-batches.
            if training.global_batch % (size * dp * (parallelism.pp if chunks > 1 else 1)):
                continue
            changed = replace(training, micro_batch=size, virtual_stages=chunks, stage_layers=())
            with suppress(InputError):
                other = replace(job, parallelism=parallelism, training=changed)
                yield other, Iteration.of(other, workload.gpus)


def _degrees(workload: Workload) -> Iterator[Parallelism]:
    """Tensor parallelism stays inside a host."""
    assert workload.iteration
    shape, world = workload.iteration.shape, len(workload.gpus)
    per_host = int(np.gcd.reduce(np.bincount(workload.gpus.host)))
    given = workload.job.parallelism or Parallelism()
    experts = math.gcd(shape.experts.count, world) if shape.experts else 1
    for tp, cp, pp, ep in product(
        _divisors(math.gcd(per_host, shape.kv_heads or shape.heads), per_host),
        _divisors(world, workload.iteration.training.sequence // LEAST_CONTEXT),
        _divisors(world, min(shape.layers, MAX_STAGES)),
        _divisors(experts, MAX_EXPERT_RANKS),
    ):
        if world % (tp * cp * pp) == 0:
            sizes = {"tp": tp, "cp": cp, "pp": pp, "ep": ep, "dp": world // (tp * cp * pp)}
            is_listed = all(axis in given.order for axis, size in sizes.items() if size > 1)
            order = given.order if is_listed else Parallelism().order
            yield Parallelism(tp=tp, pp=pp, cp=cp, ep=ep, order=order)


def _divisors(number: int, most: int) -> list[int]:
    return [each for each in range(1, max(min(most, number), 1) + 1) if number % each == 0]


def remedy(workload: Workload, gpu_memory: int) -> str:
    """For a job that does not fit: the fewest changes with which it does, or else what it lacks."""
    job, world = workload.job, len(workload.gpus)
    same = [(other, Iteration.of(other, workload.gpus)) for other in _thriftier(job)]
    others = (pair for other, _ in same for pair in layouts(workload.with_job(other)))
    tried: list[tuple[list[str], Memory]] = []
    for group in (same, others):
        tried = [(changes(job, other), memory(laid, gpu_memory)) for other, laid in group] or tried
        if fitting := [pair for pair in tried if pair[1].fits]:
            what, use = min(fitting, key=lambda pair: len(pair[0]))
            return f"it fits, in {SIZE.format(use.needed_bytes)}, with {'; '.join(what)}"
    what, use = min(tried, key=lambda pair: pair[1].needed_bytes)
    factor = use.needed_bytes / use.usable_bytes
    return (
        f"no layout fits on {world:,} GPUs. The smallest needs {SIZE.format(use.needed_bytes)}"
        f" ({'; '.join(what) or 'as given'}), so it takes {factor:.3g} times the memory,"
        f" or at least {math.ceil(world * factor):,} GPUs"
    )


def _thriftier(job: Job) -> Iterator[Job]:
    """The same degrees with each way to save memory, the cheapest in speed first."""
    training = job.training
    assert training
    shardings = [training.sharding]
    shardings += [Sharding.ZERO1] * (training.sharding is Sharding.DDP) + [Sharding.ZERO3]
    for recompute, sharding, size in product(
        dict.fromkeys([training.recompute, True]),
        dict.fromkeys(shardings),
        dict.fromkeys([training.micro_batch, 1]),
    ):
        with suppress(InputError):
            changed = replace(training, recompute=recompute, sharding=sharding, micro_batch=size)
            yield replace(job, training=changed)


def changes(old: Job, new: Job) -> list[str]:
    """What differs between two training jobs' parallelism and training, in words."""
    pairs = {
        "parallelism": (old.parallelism or Parallelism(), new.parallelism or Parallelism()),
        "training": (old.training, new.training),
    }
    return [
        f"{part}.{key.name}: {_shown(getattr(now, key.name))}, not {_shown(getattr(was, key.name))}"
        for part, (was, now) in pairs.items()
        if was and now
        for key in fields(was)
        if getattr(was, key.name) != getattr(now, key.name)
    ]


def _shown(value: object) -> str:
    return "the default" if value in (None, ()) else str(value).lower()
