"""The flags that describe how the model is trained: its parallelism, batches and precision."""

from typing import Any

from aidc.job import NAMED_ORDERS, Sharding
from aidc.megatron import patterns
from aidc.megatron.arguments import Arguments
from aidc.megatron.model import has_experts, hybrid_stages, is_deepspeed, layer_count
from aidc.models import MAX_LAYERS

FSDP_STRATEGIES = {
    "no_shard": Sharding.DDP,
    "optim": Sharding.ZERO1,
    "optim_grads": Sharding.ZERO2,
    "optim_grads_params": Sharding.ZERO3,
}
"""In the order of ZeRO's stages."""


def parallelism(arguments: Arguments) -> dict[str, Any]:
    number = arguments.optional
    keeps_experts_whole = (
        is_deepspeed(arguments)
        and has_experts(arguments)
        and "enable-expert-tensor-parallelism" not in arguments
    )
    return {
        "tp": number("tensor-model-parallel-size"),
        "pp": number("pipeline-model-parallel-size"),
        "cp": number("context-parallel-size") or number("ds-sequence-parallel-size"),
        "ep": number("expert-model-parallel-size") or number("moe-expert-parallel-size"),
        "etp": 1 if keeps_experts_whole else number("expert-tensor-parallel-size"),
        "order": NAMED_ORDERS["llama3"] if "use-tp-pp-dp-mapping" in arguments else None,
    }


def training(arguments: Arguments) -> dict[str, Any]:
    precision = next((name for name in ("bf16", "fp16") if name in arguments), "fp32")
    in_fp32 = "accumulate-allreduce-grads-in-fp32" in arguments or (
        precision == "bf16" and "grad-reduce-in-bf16" not in arguments
    )
    chunks, stage_layers = _pipeline(arguments)
    recomputes = "checkpoint-activations" in arguments or (
        arguments.word("recompute-granularity") == "full"
        and "recompute-activations" not in arguments
    )
    is_partial = recomputes and arguments.word("recompute-method") == "block"
    return {
        "global_batch": arguments.optional("global-batch-size"),
        "micro_batch": arguments.optional("micro-batch-size"),
        "sequence": arguments.optional("seq-length"),
        "virtual_stages": chunks,
        "stage_layers": stage_layers,
        "sequence_parallel": "sequence-parallel" in arguments,
        "recompute": recomputes,
        "recompute_layers": arguments.optional("recompute-num-layers") if is_partial else None,
        "precision": precision,
        "gradient_precision": "fp32" if in_fp32 else precision,
        "parameter_precision": "fp8" if "fp8-param-gather" in arguments else None,
        "sharding": _sharding(arguments).value,
        "replicas": arguments.optional("num-distributed-optimizer-instances"),
        "overlap": "overlap-grad-reduce" in arguments,
        "dispatcher": _dispatcher(arguments) if has_experts(arguments) else None,
    }


def _dispatcher(arguments: Arguments) -> str:
    gathers = arguments.word("moe-token-dispatcher-type") in (None, "allgather")
    return "allgather" if gathers and not is_deepspeed(arguments) else "alltoall"


def _pipeline(arguments: Arguments) -> tuple[int, list[int]]:
    """The virtual stages, and the layers of each stage if they are not even."""
    layers = layer_count(arguments)
    pp = arguments.optional("pipeline-model-parallel-size", most=MAX_LAYERS) or 1
    layout = arguments.read("pipeline-model-parallel-layout", patterns.stage_layout)
    if len(stages := hybrid_stages(arguments)) > 1:
        layout = list(map(len, stages))
    if layout:
        return max(len(layout) // pp, 1), layout
    ends = sum(f"account-for-{end}-in-pipeline-split" in arguments for end in ("embedding", "loss"))
    chunks = arguments.optional("num-virtual-stages-per-pipeline-rank") or 1
    if each := arguments.optional(flag := "num-layers-per-virtual-pipeline-stage"):
        chunks, rest = divmod(layers + ends, pp * each)
        if rest:
            raise arguments.refusal(f"{layers} layers do not fill virtual stages of {each}", flag)
    first, last = (
        arguments.optional(f"decoder-{end}-pipeline-num-layers") for end in ("first", "last")
    )
    if first is None and last is None:
        # The default split already leaves room for the embedding and the loss.
        return chunks, []
    head, tail = [first] if first else [], [last] if last else []
    middle = pp - len(head + tail)
    return chunks, head + [(layers - sum(head + tail)) // max(middle, 1)] * middle + tail


def _sharding(arguments: Arguments) -> Sharding:
    if stage := arguments.optional("zero-stage", least=0, most=3):
        return list(FSDP_STRATEGIES.values())[stage]
    if "use-torch-fsdp2" in arguments:
        return Sharding.FSDP
    if "use-megatron-fsdp" in arguments or "use-custom-fsdp" in arguments:
        flag = "data-parallel-sharding-strategy"
        if (strategy := arguments.word(flag) or "optim_grads_params") not in FSDP_STRATEGIES:
            raise arguments.refusal(f"--{flag} must be one of {', '.join(FSDP_STRATEGIES)}", flag)
        return FSDP_STRATEGIES[strategy]
    is_sharded = "use-distributed-optimizer" in arguments or has_bf16_optimizer(arguments)
    return Sharding.ZERO1 if is_sharded else Sharding.DDP


def has_bf16_optimizer(arguments: Arguments) -> bool:
    """DeepSpeed's optimiser for bf16 without ZeRO, which shards its 32-bit state all the same."""
    is_bf16 = "deepspeed" in arguments and "bf16" in arguments
    return is_bf16 and not arguments.optional("zero-stage", least=0, most=3)


def partitions_pipeline_tensors(arguments: Arguments) -> bool:
    """Whether DeepSpeed's pipeline engine divides among tensor ranks what Megatron sends whole."""
    degrees = (f"{axis}-model-parallel-size" for axis in ("tensor", "pipeline"))
    return (
        "deepspeed" in arguments
        and arguments.words.keys().isdisjoint(("no-pipeline-parallel", "sequence-parallel"))
        and all(arguments.values(flag) not in ([], ["1"]) for flag in degrees)
    )
