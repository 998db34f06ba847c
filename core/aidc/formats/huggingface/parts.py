"""The parts that model families are made of. Each adds keys to a shape."""

from collections.abc import Collection
from typing import Any

from aidc.errors import InputError
from aidc.formats.huggingface.config import Config
from aidc.models import LinearKind

Keys = dict[str, Any]

_FULL, _SLIDING, _LINEAR = "full_attention", "sliding_attention", "linear_attention"
_BLOCKS = {
    **dict.fromkeys(("M", "mamba", _LINEAR), "M"),
    **dict.fromkeys(("*", "attention", _FULL), "*"),
    **dict.fromkeys(("-", "mlp"), "-"),
    **dict.fromkeys(("E", "moe"), "E"),
}


def decoder(config: Config) -> Keys:
    hidden = config.number("hidden_size", "n_embd")
    heads = config.number("num_attention_heads", "n_head")
    uneven = hidden // heads if hidden % heads else None
    return {
        "layers": len(config.layers),
        "hidden": hidden,
        "heads": heads,
        "kv_heads": config.optional("num_key_value_heads"),
        "head_dim": config.optional("head_dim") or uneven,
        "vocabulary": config.number("vocab_size"),
        "tied_embeddings": config.flag("tie_word_embeddings"),
    }


def mlp(config: Config) -> Keys:
    return {"ffn": config.number("intermediate_size")}


def gpt2(config: Config) -> Keys:
    return {
        "ffn": config.optional("n_inner") or 4 * config.number("n_embd", "hidden_size"),
        "positions": config.number("n_positions", "max_position_embeddings"),
    }


def _all_but_each(config: Config, step: int | None) -> set[int]:
    return {layer for layer in config.layers if not step or (layer + 1) % step}


# Experts


def _experts(config: Config, ffn: int, shared_ffn: int, sparse: Collection[int]) -> Keys:
    config.ignore("experts_per_token")
    dense = [layer for layer in config.layers if layer not in sparse]
    experts = {
        "count": config.number("num_local_experts", "n_routed_experts", "num_experts"),
        "active": config.number("num_experts_per_tok"),
        "ffn": ffn,
        "shared_ffn": shared_ffn,
        "dense_layers": dense,
    }
    plain = config.number("intermediate_size") if dense else config.optional("intermediate_size")
    return {"experts": experts, "ffn": plain or ffn}


def mixtral_experts(config: Config) -> Keys:
    return _experts(config, config.number("intermediate_size"), 0, config.layers)


def llama4_experts(config: Config) -> Keys:
    ffn = config.number("intermediate_size")
    step = config.optional("interleave_moe_layer_step") or 1
    if (sparse := config.layer_numbers("moe_layers")) is None:
        sparse = set(config.layers[step - 1 :: step])
    return _experts(config, ffn, ffn, sparse) | {"ffn": config.number("intermediate_size_mlp")}


def qwen_experts(config: Config) -> Keys:
    step = config.optional("decoder_sparse_step") or 1
    sparse = set(config.layers[step - 1 :: step]) - (
        config.layer_numbers("mlp_only_layers") or set()
    )
    shared = config.optional("shared_expert_intermediate_size", least=0) or 0
    return _experts(config, config.number("moe_intermediate_size"), shared, sparse)


def deepseek_experts(config: Config) -> Keys:
    ffn = config.number("moe_intermediate_size")
    shared = ffn * (config.optional("n_shared_experts", least=0) or 0)
    first = config.optional("first_k_dense_replace", least=0) or 0
    usual = set(config.layers[first:]) & set(config.layers[:: config.optional("moe_layer_freq")])
    sparse = config.layers_of("mlp_layer_types", "sparse", "dense")
    return _experts(config, ffn, shared, usual if sparse is None else sparse)


# Attention


def latent(config: Config) -> Keys:
    found = {
        "kv_rank": config.number("kv_lora_rank"),
        "query_rank": config.optional("q_lora_rank", least=0) or None,
        "key_dim": config.number("qk_nope_head_dim"),
        "rotary_dim": config.number("qk_rope_head_dim"),
        "value_dim": config.number("v_head_dim"),
    }
    return {"latent": found, "kv_heads": None, "head_dim": None}


def sparse_latent(config: Config) -> Keys:
    step = config.optional("index_topk_freq", least=0) or 1
    first = (config.optional("index_skip_topk_offset", least=0) or 0) - 1
    choices = (
        config.layers_of("indexer_types", "shared", "full"),
        config.layers_of("index_topk_pattern", "S", "F"),
        {layer for layer in config.layers if max(layer - first, 0) % step},
    )
    keys = latent(config)
    keys["latent"]["indexer"] = {
        "heads": config.number("index_n_heads"),
        "head_dim": config.number("index_head_dim"),
        "tokens": config.number("index_topk"),
        "skipped_layers": sorted(next(layers for layers in choices if layers is not None)),
    }
    return keys


def window(config: Config) -> Keys:
    tokens = config.optional("sliding_window", least=0)
    usual = _all_but_each(config, config.optional("sliding_window_pattern"))
    if "use_sliding_window" in config.defaults:
        first = config.optional("max_window_layers", least=0) or 0
        usual = set(config.layers[first:] if config.flag("use_sliding_window") else ())
    if (layers := config.layers_of("layer_types", _SLIDING, _FULL)) is None:
        layers = usual
    return {"window": {"layers": sorted(layers), "tokens": tokens}} if tokens and layers else {}


def gated_delta_net(config: Config) -> Keys:
    usual = _all_but_each(config, config.optional("full_attention_interval") or 4)
    layers = config.layers_of("layer_types", _LINEAR, _FULL)
    config.ignore("attn_output_gate")
    linear = {
        "kind": LinearKind.GATED_DELTA_NET.value,
        "layers": sorted(usual if layers is None else layers),
        "key_heads": config.number("linear_num_key_heads"),
        "key_dim": config.number("linear_key_head_dim"),
        "value_heads": config.number("linear_num_value_heads"),
        "value_dim": config.number("linear_value_head_dim"),
        "kernel": config.optional("linear_conv_kernel_dim"),
    }
    return {"linear": [linear] if linear["layers"] else [], "attention_gate": True}


def lightning(config: Config) -> Keys:
    heads = config.number("num_attention_heads")
    width = config.optional("head_dim") or config.number("hidden_size") // heads
    choices = (
        config.layers_of("layer_types", _LINEAR, _FULL),
        config.layers_of("attn_type_list", "0", "1"),
        set(config.layers[1::2]) if config.defaults.get("alternates") else set(),
    )
    layers = sorted(next(layers for layers in choices if layers is not None))
    sizes = {"key_heads": heads, "key_dim": width, "value_heads": heads, "value_dim": width}
    linear = {"kind": LinearKind.LIGHTNING.value, "layers": layers, "kernel": 0} | sizes
    return {"linear": [linear] if layers else []}


def nemotron_h(config: Config) -> Keys:
    """Each layer is a single block: Mamba, attention, an MLP or experts."""
    keys = ("layer_types", "layers_block_type", "hybrid_override_pattern")
    if not (listed := next(filter(None, [config.kinds(key, *_BLOCKS) for key in keys]), None)):
        raise InputError.at(*config.path, cause=f"{keys[-1]!r} is missing")
    config.data = config.data | {"num_hidden_layers": len(listed)}

    def layers(blocks: str) -> list[int]:
        return [layer for layer, kind in enumerate(listed) if _BLOCKS[kind] in blocks]

    mamba = {
        "kind": LinearKind.MAMBA2.value,
        "layers": layers("M"),
        "key_heads": config.number("mamba_n_groups", "n_groups"),
        "key_dim": config.number("ssm_state_size"),
        "value_heads": config.number("mamba_num_heads"),
        "value_dim": config.number("mamba_head_dim"),
        "kernel": config.optional("mamba_d_conv", "conv_kernel"),
    }
    found: Keys = decoder(config) | mlp(config) | {"linear": [mamba] if layers("M") else []}
    config.ignore("use_conv_bias", "n_shared_experts", "moe_latent_size")
    if layers("E"):
        sizes = map(config.number, ("moe_intermediate_size", "moe_shared_expert_intermediate_size"))
        found |= _experts(config, next(sizes), next(sizes), layers("EM*"))
        found["experts"]["width"] = config.optional("moe_latent_size")
    return found | {"mlp_only_layers": layers("-E"), "attention_only_layers": layers("M*")}
