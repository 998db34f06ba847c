"""The model families, each as its parts and its defaults in transformers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from aidc.formats.huggingface import parts
from aidc.formats.huggingface.config import Config
from aidc.formats.huggingface.parts import Keys, decoder, latent, mlp, window


@dataclass(frozen=True)
class Family:
    made_of: tuple[Callable[[Config], Keys], ...]
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """Of the keys that a config may leave out."""
    fixed: Mapping[str, bool] = field(default_factory=dict)
    """Keys of the shape that no config changes."""
    more_norms: int = 0
    """How many more vectors of `hidden` numbers a layer's norms have than the shape counts."""
    query_key_norm: Literal["", "head", "all"] = ""
    biases: Mapping[str, str] = field(default_factory=dict)
    """By the key that turns them on: those of the query, key, value, output, MLP or logits."""

    def shape(self, config: Config) -> Keys:
        found: Keys = {}
        for part in self.made_of:
            found |= part(config)
        return found | {"other_parameters": self._other_parameters(config, found)}

    def _other_parameters(self, config: Config, shape: Keys) -> int:
        hidden, layers = shape["hidden"], shape["layers"]
        width = shape["head_dim"] or hidden // shape["heads"]
        query, key = shape["heads"] * width, (shape["kv_heads"] or shape["heads"]) * width
        sizes = {"q": query, "k": key, "v": key, "o": hidden, "m": 2 * shape["ffn"] + hidden}
        on = "".join(places for flag, places in self.biases.items() if config.flag(flag))
        attention = sum(sizes.get(place, 0) for place in on)
        attention += {"": 0, "head": 2 * width, "all": query + key}[self.query_key_norm]
        others = [each["layers"] for each in shape.get("linear", ())]
        attending = layers - sum(map(len, [*others, shape.get("mlp_only_layers", ())]))
        logits = shape["vocabulary"] * ("l" in on)
        return int(attending * attention + layers * self.more_norms * hidden + logits)

    def having(self, **defaults: Any) -> "Family":
        return replace(self, defaults={**self.defaults, **defaults})


_ATTENTION_BIAS = {"attention_bias": "qkvo"}
_PLAIN_MLP = {"gated": False, "biases": True}
_QWEN_WINDOW = {"use_sliding_window": False, "sliding_window": 4096, "max_window_layers": 28}

_LLAMA = Family((decoder, mlp), biases=_ATTENTION_BIAS | {"mlp_bias": "m"})
_WINDOWED = Family((decoder, mlp, window), biases=_ATTENTION_BIAS)
_MIXTRAL = Family((decoder, parts.mixtral_experts, window), {"num_key_value_heads": 8})
_QWEN2 = Family(
    (decoder, mlp, window), _QWEN_WINDOW | {"qkv_bias": True}, biases={"qkv_bias": "qkv"}
)
_QWEN3 = replace(_WINDOWED, query_key_norm="head").having(**_QWEN_WINDOW)
_QWEN3_MOE = replace(_QWEN3, made_of=(decoder, parts.qwen_experts, window))
_QWEN3_NEXT = Family(
    (decoder, parts.qwen_experts, parts.gated_delta_net),
    {"num_key_value_heads": 2, "head_dim": 256, "shared_expert_intermediate_size": 512},
    query_key_norm="head",
    biases={"attention_bias": "qqkvo"},
).having(
    linear_num_key_heads=16,
    linear_key_head_dim=128,
    linear_num_value_heads=32,
    linear_value_head_dim=128,
)
_DEEPSEEK = Family((decoder, parts.deepseek_experts, latent)).having(
    q_lora_rank=1536, n_shared_experts=1, first_k_dense_replace=3
)
_SPARSE_DEEPSEEK = replace(
    _DEEPSEEK, made_of=(decoder, parts.deepseek_experts, parts.sparse_latent)
)
_GLM = Family((decoder, mlp), biases={"attention_bias": "qkv"}).having(
    num_key_value_heads=2, head_dim=128, attention_bias=True
)
_GLM_MOE = Family(
    (decoder, parts.deepseek_experts),
    {"num_key_value_heads": 8, "n_shared_experts": 1, "first_k_dense_replace": 1},
    biases=_GLM.biases,
)
_MINIMAX = replace(_MIXTRAL, made_of=(decoder, parts.mixtral_experts, parts.lightning))
_GEMMA2 = replace(_WINDOWED, more_norms=2).having(
    tie_word_embeddings=True,
    head_dim=256,
    num_key_value_heads=4,
    sliding_window=4096,
    sliding_window_pattern=2,
)

FAMILIES: Mapping[str, Family] = {
    "deepseek_v2": _DEEPSEEK.having(n_shared_experts=2, first_k_dense_replace=0),
    "deepseek_v3": _DEEPSEEK,
    "deepseek_v32": _SPARSE_DEEPSEEK,
    "gemma": _LLAMA.having(tie_word_embeddings=True, head_dim=256, num_key_value_heads=16),
    "gemma2": _GEMMA2,
    # Its multimodal configs leave out every key that has its default value.
    "gemma3_text": replace(_GEMMA2, query_key_norm="head").having(
        sliding_window_pattern=6, vocab_size=262208, num_attention_heads=8
    ),
    "glm": _GLM,
    "glm4": replace(_GLM, more_norms=2),
    "glm4_moe": _GLM_MOE,
    "glm4_moe_lite": _DEEPSEEK.having(q_lora_rank=768, first_k_dense_replace=1),
    "glm4v_moe_text": _GLM_MOE.having(attention_bias=True),
    "glm_moe_dsa": _SPARSE_DEEPSEEK.having(q_lora_rank=2048, index_skip_topk_offset=2),
    "gpt2": Family((decoder, parts.gpt2), {"tie_word_embeddings": True}, _PLAIN_MLP),
    "gpt_oss": replace(_MIXTRAL, fixed={"biases": True}, more_norms=-2).having(
        head_dim=64, sliding_window=128, sliding_window_pattern=2
    ),
    "kimi_k2": _DEEPSEEK,
    "llama": _LLAMA,
    "llama4_text": Family((decoder, parts.llama4_experts), biases=_ATTENTION_BIAS).having(
        num_key_value_heads=8, head_dim=128
    ),
    "minimax": _MINIMAX.having(alternates=True),
    "minimax_m1": _MINIMAX,
    "minimax_m2": replace(_MINIMAX, query_key_norm="all").having(head_dim=128),
    "minimax_text_01": _MINIMAX,
    "mistral": _WINDOWED.having(num_key_value_heads=8, sliding_window=4096),
    "mixtral": _MIXTRAL,
    "nemotron_h": Family(
        (parts.nemotron_h,),
        {"num_key_value_heads": 8, "head_dim": 128},
        {"gated": False, "tied_embeddings": False},
    ),
    "phi": Family(
        (decoder, mlp), {"lm_head_bias": True}, _PLAIN_MLP, -2, "", {"lm_head_bias": "l"}
    ),
    "phi3": _WINDOWED,
    "phimoe": replace(_MIXTRAL, more_norms=2, biases=_ATTENTION_BIAS | {"lm_head_bias": "l"}),
    "qwen2": _QWEN2.having(num_key_value_heads=32),
    "qwen2_5_vl_text": _QWEN2.having(num_key_value_heads=8),
    "qwen2_moe": replace(_QWEN2, made_of=_QWEN3_MOE.made_of).having(
        num_key_value_heads=16, shared_expert_intermediate_size=5632
    ),
    "qwen2_vl_text": _QWEN2.having(num_key_value_heads=8),
    "qwen3": _QWEN3.having(num_key_value_heads=32, head_dim=128),
    "qwen3_5_moe_text": _QWEN3_NEXT,
    "qwen3_5_text": replace(_QWEN3_NEXT, made_of=(decoder, mlp, parts.gated_delta_net)).having(
        num_key_value_heads=4
    ),
    "qwen3_moe": _QWEN3_MOE.having(num_key_value_heads=4),
    "qwen3_next": _QWEN3_NEXT,
    "qwen3_vl_moe_text": _QWEN3_MOE.having(num_key_value_heads=16, tie_word_embeddings=True),
    "qwen3_vl_text": _QWEN3.having(num_key_value_heads=32, head_dim=128),
}
"""By `model_type`. The ending ``_text`` may be left out."""
