"""What a training job keeps in GPU memory."""

import numpy as np

from aidc.job import Sharding
from aidc.prediction import Memory
from aidc_te.flows import Floats
from aidc_te.prediction.step import pipeline_of
from aidc_te.traffic import transformer
from aidc_te.traffic.training import Iteration

USABLE_SHARE = 0.9
"""The rest is for the runtime, communication buffers and fragmentation."""
OPTIMISER_BYTES = 12
"""Per parameter: Adam's 32-bit copy of it and its two moments."""
_LOGIT_BYTES = 4


def memory(iteration: Iteration, gpu_memory: int) -> Memory:
    parts = np.array([*_state(iteration), _activations(iteration)])
    weights, gradients, optimiser, activations = parts[:, parts.sum(axis=0).argmax()].tolist()
    needed, usable = weights + gradients + optimiser + activations, USABLE_SHARE * gpu_memory
    return Memory(weights, gradients, optimiser, activations, needed, usable, needed <= usable)


def _state(iteration: Iteration) -> tuple[Floats, Floats, Floats]:
    """By stage, a rank's weights, gradients and optimiser state."""
    training, acts_as = iteration.training, iteration.acts_as
    dense, expert = iteration.rank_parameters()
    held = dense + expert
    shard = dense / iteration.shard_ranks("dp", "cp")
    if expert.any():
        shard += expert / iteration.shard_ranks("edp")
    # What is sharded is still whole for the layer at work and the next.
    passing = np.minimum(shard + 2 * held / np.maximum(iteration.by_stage(), 1), held)
    weights = passing if acts_as is Sharding.ZERO3 else held
    gradients = passing if acts_as in (Sharding.ZERO2, Sharding.ZERO3) else held
    return (
        weights * (training.parameter_precision or training.precision).bytes,
        gradients * training.gradient_precision.bytes,
        (held if acts_as is Sharding.DDP else shard) * OPTIMISER_BYTES,
    )


def _activations(iteration: Iteration) -> Floats:
    """By stage, what a rank keeps for the backward pass."""
    shape, training, tp = iteration.shape, iteration.training, iteration.layout.dense["tp"]
    block_input = shape.hidden / (tp if training.sequence_parallel else 1)
    layer = transformer.blocks(shape) * block_input + transformer.inner_widths(shape) / tp
    kept = np.where(iteration.recomputed, block_input, layer)
    numbers = iteration.by_stage(kept) * pipeline_of(iteration).in_flight()
    size = (numbers + training.recompute * float(layer.max())) * training.precision.bytes
    size[-1] += _LOGIT_BYTES * shape.vocabulary / tp
    return size * iteration.tokens
