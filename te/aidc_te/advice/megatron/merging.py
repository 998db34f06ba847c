"""The whole argument list: the job's own, with those replaced that say otherwise than the job."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from aidc import megatron, schema
from aidc.errors import InputError
from aidc.job import Dispatcher, Precision, Training
from aidc.megatron import flags
from aidc.models import Shape
from aidc_te.advice.megatron.layout import layout_flags
from aidc_te.advice.megatron.model import SHAPE_FLAGS, shape_flags
from aidc_te.traffic.training import Iteration

_LAYOUT_FLAGS = """
    tensor-model-parallel-size pipeline-model-parallel-size context-parallel-size
    expert-model-parallel-size expert-tensor-parallel-size use-tp-pp-dp-mapping micro-batch-size
    num-virtual-stages-per-pipeline-rank num-layers-per-virtual-pipeline-stage
    pipeline-model-parallel-layout decoder-first-pipeline-num-layers
    decoder-last-pipeline-num-layers account-for-embedding-in-pipeline-split
    account-for-loss-in-pipeline-split microbatch-group-size-per-virtual-pipeline-stage
    use-distributed-optimizer num-distributed-optimizer-instances use-megatron-fsdp
    use-custom-fsdp use-torch-fsdp2 data-parallel-sharding-strategy hybrid-layer-pattern
    hybrid-override-pattern
""".split()  # noqa: SIM905
_TRAINING_FLAGS = {
    ("global_batch",): "global-batch-size",
    ("sequence",): "seq-length",
    ("sequence_parallel",): "sequence-parallel",
    ("recompute", "recompute_layers"): (
        "recompute-granularity recompute-method recompute-num-layers recompute-modules"
        " recompute-activations"
    ),
    ("overlap",): "overlap-grad-reduce overlap-param-gather",
    ("dispatcher",): "moe-token-dispatcher-type",
    ("precision", "gradient_precision", "parameter_precision"): (
        "bf16 fp16 accumulate-allreduce-grads-in-fp32 grad-reduce-in-bf16 fp8-param-gather"
    ),
}
"""The flags behind each of a job's `training` keys that the layout leaves alone."""


def arguments(iteration: Iteration, own: Sequence[str] = ()) -> tuple[str, ...]:
    """Without `own` arguments, the model and its batch are spelt out too."""
    given = megatron.from_words(own)
    for flag in flags.ONLY_IN_DEEPSPEED.intersection(given.words):
        del given.words[flag]
    training, read = iteration.training, dict[str, Any]()
    replaced, added = set(_LAYOUT_FLAGS), list[str]()
    with suppress(InputError):  # What cannot be read is replaced.
        read["shape"] = _shape_of(given)
        read |= megatron.training(given)
    if given.missing or read.get("shape") != iteration.shape:
        replaced.update(SHAPE_FLAGS)
        added += shape_flags(iteration.shape)
    if training.sequence > (given.optional("max-position-embeddings") or 0):
        added.append(
            f"--max-position-embeddings={max(training.sequence, iteration.shape.positions)}"
        )
    predicts = "".join("".join(given.values("hybrid-layer-pattern")).partition("/")[1:])
    layout = list(layout_flags(iteration, given.optional("mtp-num-layers", least=0) or 0, predicts))
    wanted = list(_training_flags(iteration, "--use-distributed-optimizer" in layout))
    for keys, names in _TRAINING_FLAGS.items():
        if any(read.get(key, ...) != getattr(training, key) for key in keys):
            replaced.update(names.split())
            added += (word for word in wanted if _name(word) in names.split())
    added += layout
    replaced.update(map(_name, added), _unsupported(iteration, layout, given))
    kept = (word for flag, words in given.words.items() if flag not in replaced for word in words)
    return (*kept, *added)


def _shape_of(given: megatron.Arguments) -> Shape:
    found = megatron.shape(given)
    return schema.read(Shape, {key: value for key, value in found.items() if value is not None})


def _name(word: str) -> str:
    return word[2:].partition("=")[0]


def _training_flags(iteration: Iteration, is_sharded: bool) -> Iterator[str]:
    training = iteration.training
    yield f"--global-batch-size={training.global_batch}"
    yield f"--seq-length={training.sequence}"
    if training.sequence_parallel:
        yield "--sequence-parallel"
    if training.recompute:
        yield "--recompute-granularity=full"
        yield f"--recompute-method={'block' if training.recompute_layers else 'uniform'}"
        yield f"--recompute-num-layers={training.recompute_layers or 1}"
    if training.overlap:
        yield from ("--overlap-grad-reduce", "--overlap-param-gather")[: 1 + is_sharded]
    if iteration.shape.experts:
        yield f"--moe-token-dispatcher-type={training.dispatcher or Dispatcher.ALLTOALL}"
    yield from _precision_flags(training)


def _precision_flags(training: Training) -> Iterator[str]:
    """FP8 is laid over bf16, by a recipe that is the user's to choose."""
    is_wide = training.gradient_precision is Precision.FP32
    if training.precision is Precision.FP16:
        yield from ("--fp16", "--accumulate-allreduce-grads-in-fp32")[: 1 + is_wide]
    elif training.precision is not Precision.FP32:
        yield from ("--bf16", "--grad-reduce-in-bf16")[: 2 - is_wide]


def _unsupported(
    iteration: Iteration, layout: Sequence[str], given: megatron.Arguments
) -> Iterator[str]:
    """The flags that Megatron refuses in this layout, though they change nothing that is sent."""
    sizes, training = iteration.layout.degrees, iteration.training
    is_sharded, is_fsdp = "--use-distributed-optimizer" in layout, "--use-megatron-fsdp" in layout
    is_interleaved = training.virtual_stages > 1
    hides_experts = sizes["ep"] > 1 and (is_interleaved or sizes["pp"] == 1)
    allowed: Mapping[str, bool] = {
        "tp-comm-overlap": sizes["tp"] > 1 and training.sequence_parallel,
        "distribute-saved-activations": sizes["tp"] > 1 and training.recompute,
        "defer-embedding-wgrad-compute": sizes["pp"] > 1,
        "overlap-param-gather": is_sharded,
        "overlap-param-gather-with-optimizer-step": is_sharded and is_interleaved,
        "overlap-p2p-communication-warmup-flush": is_interleaved,
        "no-overlap-p2p-communication": not is_interleaved or sizes["pp"] > 2,
        "overlap-moe-expert-parallel-comm": hides_experts,
        "delay-wgrad-compute": hides_experts,
        "ckpt-format": is_fsdp or given.word("ckpt-format") not in ("fsdp_dtensor", "torch_dcp"),
    }
    return (flag for flag, is_allowed in allowed.items() if not is_allowed)
