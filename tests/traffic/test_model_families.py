"""Hugging Face configs, judged by the models that transformers builds from them."""

import os
import random
import warnings
from importlib.util import find_spec

import pytest

from aidc.errors import InputError
from aidc.formats import Document
from aidc.formats.huggingface import read_config
from aidc.formats.huggingface.families import FAMILIES
from aidc_te.traffic import transformer
from tests.support.traffic_cases import refusal

needs_transformers = pytest.mark.skipif(
    not find_spec("transformers") and not os.environ.get("CI"), reason="needs transformers"
)
BUILT_AS = {"kimi_k2": "deepseek_v3"}
"""Its published config names this architecture."""
NOT_IN_TRANSFORMERS = {"minimax_text_01", "minimax_m1"}
JUDGED = sorted(FAMILIES.keys() - NOT_IN_TRANSFORMERS)
BY_LAYER = ("layer_types", "mlp_layer_types", "indexer_types", "moe_layers", "no_rope_layers")


def read(config):
    return read_config(Document("config.json", config))


def completed(family, **keys):
    """The config as transformers saves it, and as it holds it."""
    from transformers import AutoConfig

    with warnings.catch_warnings(action="ignore"):
        config = AutoConfig.for_model(BUILT_AS.get(family, family), **keys)
    return config.to_dict() | {"model_type": family}, config


def built_parameters(config):
    import torch
    from transformers import AutoModel, AutoModelForCausalLM

    with torch.device("meta"), warnings.catch_warnings(action="ignore"):
        if type(config) in AutoModelForCausalLM._model_mapping:
            return AutoModelForCausalLM.from_config(config).num_parameters()
        # The text part of a multimodal model has no head of its own.
        is_tied = getattr(config, "tie_word_embeddings", False)
        head = 0 if is_tied else config.vocab_size * config.hidden_size
        return AutoModel.from_config(config).num_parameters() + head


def random_keys(family, rng):
    pick, usual = rng.choice, completed(family)[0]
    layers, heads, kv_heads = rng.randint(3, 9), pick((4, 8, 16)), pick((1, 2, 4))
    hidden, experts = heads * pick((32, 64, 128)), pick((4, 8, 32))
    keys = {
        **dict.fromkeys(("num_hidden_layers", "n_layer"), layers),
        **dict.fromkeys(("hidden_size", "n_embd"), hidden),
        **dict.fromkeys(("num_attention_heads", "n_head"), heads),
        **dict.fromkeys(("num_local_experts", "n_routed_experts", "num_experts"), experts),
        "num_key_value_heads": heads if "kv_lora_rank" in usual else kv_heads,
        "vocab_size": rng.randint(1000, 50_000),
        "num_experts_per_tok": pick((1, 2, 4)),
        "pad_token_id": 0,
        "n_shared_experts": rng.randint(1, 2),
        "first_k_dense_replace": rng.randint(0, 2),
        "q_lora_rank": pick((96, 256, *[None] * ("index_topk" not in usual))),
        "moe_latent_size": pick((None, 128)),
        "mlp_only_layers": pick(([], [1])),
        "linear_num_key_heads": pick((2, 4)),
        "n_groups": pick((1, 4)),
        "layers_block_type": [pick(("mamba", "attention", "mlp", "moe")) for _ in range(layers)],
    }
    for key, value in usual.items():
        if key in keys or key in ("rope_interleave", "qk_head_dim"):
            continue
        if key.endswith(("intermediate_size", "intermediate_size_mlp", "_rank", "state_size")):
            keys[key] = 64 * rng.randint(2, 30)
        elif key.endswith("head_dim") and "rope" not in key and value:
            keys[key] = pick((64, 128))
        elif key.endswith("_heads") or key == "linear_conv_kernel_dim":
            keys[key] = pick((4, 8))
        elif key.endswith("_step"):
            keys[key] = rng.randint(1, 3)
        elif key in ("tie_word_embeddings", "attention_bias", "lm_head_bias", "qkv_bias"):
            keys[key] = pick((True, False))
    keys = {key: value for key, value in keys.items() if key in usual}
    if family == "glm_moe_dsa":
        keys["index_topk_freq"] = rng.randint(1, 3)
    return keys


@pytest.mark.slow
@needs_transformers
@pytest.mark.parametrize("family", JUDGED)
def test_the_parameters_are_those_that_transformers_builds(family):
    for seed in range(6):
        saved, config = completed(family, **random_keys(family, random.Random(f"{family}{seed}")))
        counted = transformer.parameters(read(saved)[0])
        assert counted == pytest.approx(built_parameters(config), rel=1e-3), saved


@needs_transformers
@pytest.mark.parametrize("family", JUDGED)
def test_a_key_that_is_left_out_has_its_default_or_is_asked_for(family):
    saved = {k: v for k, v in completed(family)[0].items() if k not in ("model_type", *BY_LAYER)}
    for left_out in saved:
        keys = {key: value for key, value in saved.items() if key != left_out}
        try:
            shape, _ = read(keys | {"model_type": family})
        except InputError as error:
            assert "is missing" in str(error)  # noqa: PT017
        else:
            expected, _ = read(completed(family, **keys)[0])
            assert transformer.parameters(shape) == transformer.parameters(expected), left_out
            assert (shape.window, shape.linear) == (expected.window, expected.linear), left_out


@needs_transformers
@pytest.mark.parametrize("family", JUDGED)
def test_every_key_that_transformers_saves_is_used_harmless_or_one_of_these(family):
    noted = {"n_group", "topk_group", "attention_chunk_size"}
    for note in read(completed(family, **random_keys(family, random.Random(0)))[0])[1]:
        assert "prediction" in note or set(note.rstrip(".").split(": ")[1].split(", ")) <= noted


@needs_transformers
@pytest.mark.parametrize(
    "family", ["gemma3", "llama4", "mistral3", "qwen2_5_vl", "qwen3_vl_moe", "qwen3_5", "kimi_k25"]
)
def test_of_a_multimodal_model_the_text_part_is_read(family):
    saved, config = completed(family)
    shape, notes = read(saved)
    text = config.get_text_config()
    text.tie_word_embeddings = shape.tied_embeddings
    assert transformer.parameters(shape) == pytest.approx(built_parameters(text), rel=1e-3)
    assert "only the language model" in notes[0]


@pytest.mark.parametrize("family", sorted(NOT_IN_TRANSFORMERS))
def test_minimax_01_has_its_published_456_billion_parameters(family):
    config = {
        "model_type": family,
        "num_hidden_layers": 80,
        "attn_type_list": ([0] * 7 + [1]) * 10,
        "hidden_size": 6144,
        "num_attention_heads": 64,
        "num_key_value_heads": 8,
        "head_dim": 128,
        "intermediate_size": 9216,
        "num_local_experts": 32,
        "num_experts_per_tok": 2,
        "vocab_size": 200064,
    }
    assert transformer.parameters(read(config)[0]) == pytest.approx(456e9, rel=1e-3)


SMALL = {
    "num_hidden_layers": 2,
    "hidden_size": 64,
    "num_attention_heads": 4,
    "intermediate_size": 128,
    "vocab_size": 1000,
}


def test_qwens_linear_attention_has_its_default_sizes():
    sizes = {"hidden_size": 256, "num_hidden_layers": 4, "num_attention_heads": 8}
    keys = {"model_type": "qwen3_5_text", "intermediate_size": 512, "vocab_size": 1000}
    (linear,) = read(keys | sizes)[0].linear
    assert (linear.key_heads, linear.value_heads, linear.key_dim) == (16, 32, 128)


def test_an_unknown_family_gets_no_hint_but_a_way_to_give_its_shape():
    message = refusal(read, SMALL | {"model_type": "llama9_text"})
    assert "did you mean" not in message
    assert "shape: {layers:" in message


def test_an_unknown_key_is_named_unless_it_is_off():
    _, notes = read(SMALL | {"model_type": "llama", "num_towers": 3, "use_bridge": False})
    assert notes == ["These keys of the model's config are not modelled: num_towers."]
