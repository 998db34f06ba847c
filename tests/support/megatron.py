"""The installed megatron-core, made to run without a GPU, so that it can judge our work.

Importing it takes about five seconds, so call these inside tests and not while they are collected.
"""

import contextlib
import io
import os
import random
import sys
import typing
import warnings
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from itertools import product
from unittest import mock

import pytest
import typing_extensions

from aidc_te.traffic import Workload

HOPPER = 9
GPU_KERNELS = "megatron.core.transformer.moe.ops.paged_stash"
WITHOUT_GPU_KERNELS = ["--no-rope-fusion"]

needs_megatron = pytest.mark.skipif(
    not find_spec("megatron") and not os.environ.get("CI"), reason="needs megatron-core"
)


@cache
def arguments_module():
    """`megatron.training.arguments`. After this call, the rest of Megatron can be imported too."""
    if not hasattr(typing, "override"):  # It came with Python 3.12.
        typing.override = typing_extensions.override
    # This module holds only Triton kernels, and is the only one that insists on Triton.
    sys.modules[GPU_KERNELS] = mock.MagicMock()
    with warnings.catch_warnings(action="ignore"):
        return import_module("megatron.training.arguments")


def validated(words, world_size, environment):
    """The arguments after Megatron has parsed them, checked them and filled in its defaults."""
    module = arguments_module()
    with (
        mock.patch.object(sys, "argv", ["pretrain_gpt.py", *words, *WITHOUT_GPU_KERNELS]),
        mock.patch.object(module, "get_device_arch_version", return_value=HOPPER),
        mock.patch.dict(os.environ, {"WORLD_SIZE": str(world_size), "RANK": "0", **environment}),
    ):
        return module.validate_args(module.parse_args())


def check(topology, advice, ranks=2):
    """Megatron takes the advised arguments, and lays the job out as aidc does."""
    iteration, launch = Workload.of(topology, advice.job).iteration, advice.launch
    world, pp = iteration.layout.world, iteration.layout.dense["pp"]
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        found = validated(launch.megatron_arguments, world, launch.environment)
        assert (found.global_batch_size, found.micro_batch_size, found.seq_length) == (
            iteration.training.global_batch,
            iteration.training.micro_batch,
            iteration.training.sequence,
        )
        for rank in random.Random(world).sample(range(world), min(ranks, world)):
            with _started(found, world, rank) as state:
                assert _layers(found, state, pp) == iteration.chunk_layers.tolist()
                for axes, members in _groups(found, state).items():
                    assert members in _planned_groups(iteration, axes), (axes, members)
    return found


def _layers(found, state, pp):
    from megatron.core.transformer.transformer_block import get_num_layers_to_build

    config = arguments_module().core_transformer_config_from_args(found)
    if found.hybrid_layer_pattern:
        return list(map(len, found.hybrid_layer_pattern.split("|")))
    chunks = found.virtual_pipeline_model_parallel_size
    layers = []
    for chunk, stage in product(range(chunks) if chunks else [None], range(pp)):
        state.set_pipeline_model_parallel_rank(stage)
        layers.append(get_num_layers_to_build(config, chunk))
    return layers


@contextlib.contextmanager
def _started(found, world, rank):
    """One rank, with its process groups built as Megatron's own start-up builds them."""
    import torch.distributed as dist
    from megatron.core import parallel_state as state
    from torch.testing._internal.distributed.fake_pg import FakeStore

    with mock.patch.object(sys, "excepthook"):  # PyTorch would put a hook of its own there.
        dist.init_process_group("fake", store=FakeStore(), rank=rank, world_size=world)
    try:
        state.initialize_model_parallel(
            found.tensor_model_parallel_size,
            found.pipeline_model_parallel_size,
            found.virtual_pipeline_model_parallel_size,
            context_parallel_size=found.context_parallel_size,
            expert_model_parallel_size=found.expert_model_parallel_size,
            expert_tensor_parallel_size=found.expert_tensor_parallel_size,
            num_distributed_optimizer_instances=found.num_distributed_optimizer_instances,
            order="tp-cp-ep-pp-dp" if found.use_tp_pp_dp_mapping else "tp-cp-ep-dp-pp",
            create_gloo_process_groups=False,
        )
        yield state
    finally:
        state.destroy_model_parallel()
        dist.destroy_process_group()


def _groups(found, state):
    import torch.distributed as dist

    groups = {
        "tp": state.get_tensor_model_parallel_group(),
        "cp": state.get_context_parallel_group(),
        "pp": state.get_pipeline_model_parallel_group(),
        "dp cp": state.get_data_parallel_group(with_context_parallel=True),
        "shard": state.get_data_parallel_group(True, partial_data_parallel=True),
    }
    if found.num_experts:
        groups["ep"] = state.get_expert_model_parallel_group()
        groups["etp"] = state.get_expert_tensor_parallel_group()
        groups["edp"] = state.get_expert_data_parallel_group()
    return {axes: dist.get_process_group_ranks(group) for axes, group in groups.items()}


def _planned_groups(iteration, axes):
    if axes != "shard":
        return iteration.layout.groups(*axes.split()).tolist()
    groups = iteration.layout.groups("dp", "cp")
    if iteration.training.algorithm == "hierarchical":
        return [
            g[iteration.gpus.site[g] == s].tolist()
            for g in groups
            for s in {*iteration.gpus.site[g]}
        ]
    return groups.reshape(-1, groups.shape[1] // iteration.training.replicas).tolist()
