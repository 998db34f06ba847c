"""The flags that describe the model."""

from collections.abc import Callable, Iterator
from typing import Any

from aidc import fields
from aidc.megatron import patterns
from aidc.megatron.arguments import Arguments
from aidc.megatron.flags import DEEPSPEED
from aidc.models import MAX_LAYERS, LinearKind

VOCABULARIES = {"GPT2BPETokenizer": 50257, "Llama2Tokenizer": 32000}


def shape(arguments: Arguments) -> dict[str, Any]:
    hidden, pattern = arguments.number("hidden-size"), "".join(hybrid_stages(arguments))
    # Only SwiGLU narrows the default MLP.
    usual = hidden // 24 * 64 if "swiglu" in arguments else 4 * hidden
    ffn = arguments.optional("ffn-hidden-size") or usual
    is_learned = arguments.word("position-embedding-type") in (None, "learned_absolute") and not (
        "use-rotary-position-embeddings" in arguments or "no-position-embedding" in arguments
    )
    is_latent = "multi-latent-attention" in arguments or {"D", "+"} & set(pattern)
    return {
        "layers": layer_count(arguments),
        "hidden": hidden,
        "heads": arguments.number("num-attention-heads"),
        "kv_heads": _key_value_heads(arguments),
        "head_dim": arguments.optional("kv-channels"),
        "ffn": ffn,
        "vocabulary": _vocabulary(arguments),
        "gated": "swiglu" in arguments or "quick-geglu" in arguments,
        "biases": "disable-bias-linear" not in arguments,
        "tied_embeddings": "untie-embeddings-and-output-weights" not in arguments,
        "positions": arguments.optional("max-position-embeddings") if is_learned else None,
        "experts": _experts(arguments, ffn, pattern) if has_experts(arguments) else None,
        "latent": _latent(arguments, pattern) if is_latent else None,
        "attention_gate": "attention-output-gate" in arguments,
        "window": _window(arguments),
        "linear": list(_linear(arguments, hidden, pattern)),
        "mlp_only_layers": _positions(pattern, "-E"),
        "attention_only_layers": _positions(pattern, "MG*D+"),
    }


def is_deepspeed(arguments: Arguments) -> bool:
    return not DEEPSPEED.isdisjoint(arguments.words)


def has_experts(arguments: Arguments) -> bool:
    """Megatron-DeepSpeed's scripts write a dense model as one with a single expert."""
    return "num-experts" in arguments and (
        arguments.optional("num-experts") != 1 or "moe-router-topk" in arguments
    )


def has_delta_net(arguments: Arguments) -> bool:
    named = ("experimental-attention-variant", "linear-attention-type")
    return "gated_delta_net" in map(arguments.word, named)


def hybrid_stages(arguments: Arguments) -> list[str]:
    for flag in ("hybrid-layer-pattern", "hybrid-override-pattern"):
        if stages := arguments.read(flag, patterns.hybrid_stages):
            return stages
    return []


def layer_count(arguments: Arguments) -> int:
    if stages := hybrid_stages(arguments):
        return sum(map(len, stages))
    return arguments.number("num-layers", most=MAX_LAYERS)


def _positions(pattern: str, kinds: str) -> list[int]:
    return [layer for layer, kind in enumerate(pattern) if kind in kinds]


def _layers_by(arguments: Arguments, flag: str, every: Callable[[int, int], bool]) -> list[int]:
    """The layers that a flag chooses, and all of them without it."""
    count = layer_count(arguments)
    chosen = arguments.read(flag, lambda text: patterns.layer_list(text, count, every))
    return [layer for layer in range(count) if chosen is None or chosen[layer]]


def _all_but_each_nth(layer: int, step: int) -> bool:
    return (layer + 1) % step != 0


def _key_value_heads(arguments: Arguments) -> int | None:
    if "group-query-attention" in arguments:
        return arguments.optional("num-query-groups") or 1
    return arguments.optional("num-key-value-heads")


def _vocabulary(arguments: Arguments) -> int:
    """0 if only the tokenizer's own files could tell."""
    if padded := arguments.optional("padded-vocab-size"):
        return padded
    known = VOCABULARIES.get(arguments.word("tokenizer-type") or "", 0)
    if not (size := arguments.optional("vocab-size") or known):
        return 0
    if "no-pad-vocab-size" in arguments or "disable-pad-vocab-size" in arguments:
        return size
    step = arguments.optional("make-vocab-size-divisible-by") or 128
    step *= arguments.optional("tensor-model-parallel-size") or 1
    return -(-size // step) * step


def _experts(arguments: Arguments, ffn: int, pattern: str) -> dict[str, Any]:
    layers, active = range(layer_count(arguments)), arguments.optional("moe-router-topk") or 2
    sparse = set(_layers_by(arguments, "moe-layer-freq", lambda layer, step: layer % step == 0))
    shared = arguments.optional("moe-shared-expert-intermediate-size", least=0)
    if is_deepspeed(arguments):
        step, active = arguments.optional("expert-interval") or 2, arguments.optional("topk") or 1
        sparse = set(layers[step - 1 :: step])
        shared = ffn if arguments.word("mlp-type") == "residual" else None
    return {
        "count": arguments.number("num-experts"),
        "active": active,
        "ffn": arguments.optional("moe-ffn-hidden-size") or ffn,
        "shared_ffn": shared,
        "dense_layers": _positions(pattern, "-") if pattern else sorted({*layers} - sparse),
        "width": arguments.optional("moe-latent-size"),
    }


def _latent(arguments: Arguments, pattern: str) -> dict[str, Any]:
    is_sparse = arguments.word("experimental-attention-variant") == "dsa" or "D" in pattern
    return {
        "kv_rank": arguments.optional("kv-lora-rank") or 32,
        "query_rank": arguments.optional("q-lora-rank"),
        "key_dim": arguments.optional("qk-head-dim") or 128,
        "rotary_dim": arguments.optional("qk-pos-emb-head-dim") or 64,
        "value_dim": arguments.optional("v-head-dim") or 128,
        "indexer": _indexer(arguments, pattern) if is_sparse else None,
    }


def _indexer(arguments: Arguments, pattern: str) -> dict[str, Any]:
    step = arguments.optional("dsa-indexer-topk-freq") or 1
    first = (arguments.optional("dsa-indexer-skip-topk-offset", least=0) or 1) - 1
    reusing = {layer for layer in range(first, layer_count(arguments)) if (layer - first) % step}
    return {
        "heads": arguments.number("dsa-indexer-n-heads"),
        "head_dim": arguments.number("dsa-indexer-head-dim"),
        "tokens": arguments.number("dsa-indexer-topk"),
        "skipped_layers": sorted({*reusing, *_positions(pattern, "+")}),
    }


def _window(arguments: Arguments) -> dict[str, Any] | None:
    """The flag gives the tokens before and after, such as ``(127,0)``. -1 stands for all."""
    number = fields.whole_number(-1, 2**31 - 2)
    before = arguments.read("window-size", lambda text: number(text.strip("()").split(",")[0]))
    if before is None or before < 0:
        return None
    layers = _layers_by(arguments, "window-attn-skip-freq", _all_but_each_nth)
    return {"layers": layers, "tokens": before + 1}


def _linear(arguments: Arguments, hidden: int, pattern: str) -> Iterator[dict[str, Any]]:
    if layers := _positions(pattern, "M"):
        width = arguments.optional("mamba-head-dim") or 64
        yield {
            "kind": LinearKind.MAMBA2.value,
            "layers": layers,
            "key_heads": arguments.optional("mamba-num-groups") or 8,
            "key_dim": arguments.optional("mamba-state-dim") or 128,
            "value_heads": arguments.optional("mamba-num-heads") or 2 * hidden // width,
            "value_dim": width,
        }
    layers = _positions(pattern, "G")
    if not pattern and has_delta_net(arguments):
        if "linear-attention-freq" not in arguments:
            raise arguments.refusal("--linear-attention-freq is missing")
        layers = _layers_by(arguments, "linear-attention-freq", _all_but_each_nth)
    if layers:
        yield {
            "kind": LinearKind.GATED_DELTA_NET.value,
            "layers": layers,
            "key_heads": arguments.optional("linear-num-key-heads") or 16,
            "key_dim": arguments.optional("linear-key-head-dim") or 128,
            "value_heads": arguments.optional("linear-num-value-heads") or 32,
            "value_dim": arguments.optional("linear-value-head-dim") or 128,
            "kernel": arguments.optional("linear-conv-kernel-dim") or 4,
        }
