"""What the arguments say, but the job does not hold."""

from collections.abc import Iterable, Iterator

from aidc import unresolved
from aidc.errors import few, suggestion
from aidc.megatron import flags
from aidc.megatron.arguments import Arguments
from aidc.megatron.model import VOCABULARIES, has_delta_net, hybrid_stages
from aidc.megatron.run import has_bf16_optimizer, partitions_pipeline_tensors


def notes(arguments: Arguments) -> Iterator[str]:
    for effect, names in flags.NOT_MODELLED.items():
        if given := [
            flag for flag in arguments.words if flag in names and _matters(arguments, flag)
        ]:
            yield f"{_listed(given)}: {effect}."
    yield from _partly_modelled(arguments)
    yield from _of_deepspeed(arguments)
    if unknown := [flag for flag in arguments.words if flag not in flags.KNOWN]:
        hint = suggestion(unknown[0], sorted(flags.USED), cutoff=0.9) if len(unknown) == 1 else ""
        yield f"{_listed(unknown)}: not known to aidc, and passed over{hint or '.'}"
    yield from arguments.remarks
    if arguments.repeated:
        yield f"{_listed(arguments.repeated)}: given twice, and the last one counts."
    for flag, variables in arguments.guessed.items():
        yield f"--{flag}: its default is taken, since {unresolved.listed(variables)} has no value."
    if variables := unresolved.names("".join(arguments.stray)):
        yield f"Any flags in {unresolved.listed(variables)} are missed, since no value is known."
    if plain := [f"{word!r:.40}" for word in arguments.stray if not unresolved.names(word)]:
        yield f"No flag takes the words {few(plain)}, which are passed over."


def _listed(names: Iterable[str]) -> str:
    return few([f"--{name:.60}" for name in names], most=200)


def _matters(arguments: Arguments, flag: str) -> bool:
    return not (values := arguments.values(flag)) or not {*values} <= flags.MODELLED.get(
        flag, set()
    )


def _partly_modelled(arguments: Arguments) -> Iterator[str]:
    if "num-query-groups" in arguments and "group-query-attention" not in arguments:
        yield "--num-query-groups: Megatron ignores it without --group-query-attention."
    if any("/" in value for value in arguments.values("hybrid-layer-pattern")):
        yield "--hybrid-layer-pattern: multi-token prediction layers are left out."
    mamba = [flag for flag in arguments.words if flag.startswith("mamba-") and flag in flags.USED]
    if mamba and not hybrid_stages(arguments):
        yield f"{_listed(mamba)}: no pattern says which layers are Mamba's, so none is."
    linear = [flag for flag in arguments.words if flag.startswith("linear-") and flag in flags.USED]
    if linear and not has_delta_net(arguments) and not hybrid_stages(arguments):
        yield f"{_listed(linear)}: no flag turns linear attention on, so no layer has it."
    size = VOCABULARIES.get("".join(arguments.values("tokenizer-type")))
    if size and "vocab-size" not in arguments and "padded-vocab-size" not in arguments:
        yield f"--tokenizer-type: its usual {size:,} tokens are assumed as shape.vocabulary."


def _of_deepspeed(arguments: Arguments) -> Iterator[str]:
    if has_bf16_optimizer(arguments):
        yield "--bf16: DeepSpeed shards the optimiser's state even without ZeRO, so zero1 is taken."
    if partitions_pipeline_tensors(arguments):
        yield (
            "--deepspeed: its pipeline divides each send among the tensor ranks. Sends are"
            " modelled whole, and so tp times too large."
        )
    if "deepspeed-config" in arguments and "zero-stage" not in arguments:
        yield "--deepspeed_config: it is not opened, so give its ZeRO stage as training.sharding."
