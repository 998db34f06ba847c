"""The keys of a job that arguments fill in, beneath those that the job gives itself."""

from collections.abc import Mapping
from typing import Any

from aidc import unresolved
from aidc.errors import InputError
from aidc.megatron.arguments import Arguments
from aidc.megatron.model import shape
from aidc.megatron.run import parallelism, training

_SECTIONS = {"shape": shape, "parallelism": parallelism, "training": training}
_SAME_NUMBER = {
    "layers": "num-layers",
    "hidden": "hidden-size",
    "heads": "num-attention-heads",
    "kv_heads": "num-query-groups num-key-value-heads",
    "head_dim": "kv-channels",
    "ffn": "ffn-hidden-size",
    "vocabulary": "vocab-size padded-vocab-size",
    "positions": "max-position-embeddings",
    "tp": "tensor-model-parallel-size",
    "pp": "pipeline-model-parallel-size",
    "cp": "context-parallel-size ds-sequence-parallel-size",
    "ep": "expert-model-parallel-size moe-expert-parallel-size",
    "etp": "expert-tensor-parallel-size",
    "global_batch": "global-batch-size",
    "micro_batch": "micro-batch-size",
    "sequence": "seq-length",
    "replicas": "num-distributed-optimizer-instances",
    "recompute_layers": "recompute-num-layers",
}
"""The flags whose value a job's key would be."""
_REPLACED = {
    "vocabulary": "tokenizer-type make-vocab-size-divisible-by",
    "experts": "moe-router-topk moe-ffn-hidden-size moe-shared-expert-intermediate-size"
    " moe-layer-freq moe-latent-size num-experts topk expert-interval",
    "latent": "kv-lora-rank q-lora-rank qk-head-dim qk-pos-emb-head-dim v-head-dim",
    "window": "window-size window-attn-skip-freq",
    "virtual_stages": "num-virtual-stages-per-pipeline-rank num-layers-per-virtual-pipeline-stage",
    "stage_layers": "pipeline-model-parallel-layout decoder-first-pipeline-num-layers"
    " decoder-last-pipeline-num-layers",
    "recompute": "recompute-granularity recompute-method recompute-num-layers",
    "sharding": "zero-stage data-parallel-sharding-strategy",
    "dispatcher": "moe-token-dispatcher-type",
}
"""The other flags that a job's key makes needless."""


def job_keys(
    arguments: Arguments, own: Mapping[str, Mapping[str, Any]]
) -> dict[str, dict[str, Any]]:
    """Each section that is in `own`, which has what the job itself says there.

    A flag whose value is not known takes the job's. If some remain, `arguments.missing` names them.
    """
    for key, value in (item for section in own.values() for item in section.items()):
        for table in (_SAME_NUMBER, _REPLACED):
            for flag in table.get(key, "").split():
                if unresolved.names("".join(arguments.values(flag))):
                    del arguments.words[flag]
                    if table is _SAME_NUMBER:
                        arguments.words[flag] = [f"--{flag}", str(value)]
    given = {key for section in own.values() for key in section}
    is_derived = "num-layers-per-virtual-pipeline-stage" in arguments and "training" in own
    if is_derived and given & {"pp", "layers"} and "virtual_stages" not in given:
        arguments.remarks.append("The virtual stages follow from the file's own layers and pp.")
    found, refusals = {}, []
    for name in own:
        try:
            found[name] = _SECTIONS[name](arguments)
        except InputError as refusal:
            refusals.append(refusal)
    if refusals and not arguments.missing:
        raise refusals[0]
    return found
