"""The flags that lay a job out over its GPUs, and the layouts that Megatron refuses."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate, pairwise

from aidc.errors import InputError
from aidc.job import NAMED_ORDERS, Algorithm, Parallelism, Sharding
from aidc.megatron import FSDP_STRATEGIES
from aidc.models import LinearKind
from aidc_te.advice.megatron.model import hybrid_pattern, shape_conflicts
from aidc_te.advice.options import data_parallel_sites, replicas_within_sites
from aidc_te.traffic.layout import Layout, lay_out
from aidc_te.traffic.training import Iteration

_FSDP = {acts_as: name for name, acts_as in list(FSDP_STRATEGIES.items())[2:]}
"""The distributed optimiser does the stages below these without FSDP."""


def layout_flags(
    iteration: Iteration, prediction_layers: int = 0, prediction_pattern: str = ""
) -> Iterator[str]:
    """The last stage gets the layers for multi-token prediction: a count, or a hybrid's pattern."""
    sizes, training = iteration.layout.degrees, iteration.training
    yield f"--tensor-model-parallel-size={sizes['tp']}"
    yield f"--pipeline-model-parallel-size={sizes['pp']}"
    yield f"--micro-batch-size={training.micro_batch}"
    layers = iteration.chunk_layers.tolist()
    if pattern := hybrid_pattern(iteration.shape):
        stages = "|".join(pattern[a:b] for a, b in pairwise([0, *accumulate(layers)]))
        yield f"--hybrid-layer-pattern={stages}{prediction_pattern}"
    elif len(set(layers)) > 1:
        stages = "|".join(f"t*{count}" if count > 1 else "t" * count for count in layers)
        yield f"--pipeline-model-parallel-layout=E{stages}{'m' * prediction_layers}L"
    elif training.virtual_stages > 1:
        yield f"--num-virtual-stages-per-pipeline-rank={training.virtual_stages}"
    if sizes["cp"] > 1:
        yield f"--context-parallel-size={sizes['cp']}"
    if iteration.shape.experts:
        yield f"--expert-model-parallel-size={sizes['ep']}"
        yield f"--expert-tensor-parallel-size={sizes['etp']}"
    if _order(iteration) == "llama3":
        yield "--use-tp-pp-dp-mapping"
    if strategy := _FSDP.get(iteration.acts_as):
        yield "--use-megatron-fsdp"
        yield f"--data-parallel-sharding-strategy={strategy}"
        yield "--ckpt-format=fsdp_dtensor"
    if training.sharding is not Sharding.DDP or _instances(iteration) > 1:
        yield "--use-distributed-optimizer"
    if _instances(iteration) > 1:
        yield f"--num-distributed-optimizer-instances={_instances(iteration)}"


def environment(iteration: Iteration) -> Iterator[tuple[str, str]]:
    """Megatron insists on this for tensor and context parallelism, and forbids it with FSDP."""
    sizes = iteration.layout.degrees
    if sizes["tp"] * sizes["cp"] > 1 and iteration.acts_as not in _FSDP:
        yield "CUDA_DEVICE_MAX_CONNECTIONS", "1"


def refusal(iteration: Iteration) -> str | None:
    """Why Megatron cannot run the job as it is laid out, if it cannot."""
    return next((cause for cause, holds in _conflicts(iteration).items() if holds), None)


def _conflicts(iteration: Iteration) -> dict[str, object]:
    shape, training, order = iteration.shape, iteration.training, _order(iteration)
    tp, cp, dp, pp, _, etp, edp = iteration.layout.degrees.values()
    groups, experts = shape.kv_heads or shape.heads, shape.experts
    is_hierarchical = training.algorithm is Algorithm.HIERARCHICAL
    return {
        **shape_conflicts(shape),
        "tp x cp does not divide the heads of linear attention": any(
            each.value_heads % (tp * cp)
            or each.key_heads % (tp * cp if each.kind is not LinearKind.MAMBA2 else tp)
            for each in shape.linear
        ),
        "it has no flag for this order of the axes": not order,
        "with data parallelism last, it needs etp x ep to equal tp x cp, in dense models too": (
            order == "llama3" and dp != edp
        ),
        f"tp {tp} does not go with {groups} key-value heads": groups % tp and tp % groups,
        "tp does not divide an MLP's width": shape.ffn % tp or (experts and experts.ffn % etp),
        "2 x cp does not divide the sequence": cp > 1 and training.sequence % (2 * cp),
        "tp x cp does not divide the sequence": (
            training.sequence_parallel and training.sequence % (tp * cp)
        ),
        "virtual stages take micro-batches in multiples of pp": (
            training.virtual_stages > 1 and iteration.micro_batches % pp
        ),
        "experts with tp need sequence_parallel": (
            experts and tp > 1 and not training.sequence_parallel
        ),
        "experts with biases need etp 1": experts and shape.biases and etp > 1,
        "its optimiser's instances must divide the experts' copies": edp % _instances(iteration),
        "it reduces hierarchically only over equal sites": is_hierarchical
        and data_parallel_sites(iteration) != {replicas_within_sites(iteration)},
    }


def _instances(iteration: Iteration) -> int:
    """Megatron has no hook. One optimiser instance in each site reduces hierarchically instead."""
    if iteration.training.algorithm is Algorithm.HIERARCHICAL:
        return max(*data_parallel_sites(iteration), iteration.training.replicas)
    return iteration.training.replicas


def _order(iteration: Iteration) -> str | None:
    """The name of the one of Megatron's two orders that gives this layout, if any."""
    sizes, has_experts = iteration.layout.degrees, iteration.shape.experts is not None

    def axes(layout: Layout) -> list[list[str]]:
        grids = (layout.dense, layout.expert)[: 1 + has_experts]
        return [[axis for axis, size in grid.items() if size > 1] for grid in grids]

    degrees = {axis: sizes[axis] for axis in ("tp", "cp", "pp", "ep", "etp")}
    for name in ("megatron", "llama3"):
        with suppress(InputError):
            named = Parallelism(**degrees, order=NAMED_ORDERS[name])
            if axes(lay_out(named, iteration.layout.world, has_experts)) == axes(iteration.layout):
                return name
    return None
