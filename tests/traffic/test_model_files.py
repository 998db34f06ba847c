from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aidc import megatron
from aidc.errors import InputError
from aidc.formats import load_job
from aidc.formats.jobs import open_job
from aidc.formats.launches import read_launch
from aidc.models import PRESETS
from tests.support.traffic_cases import refusal

LLAMA = {
    "model_type": "llama",
    "num_hidden_layers": 32,
    "hidden_size": 4096,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "intermediate_size": 14336,
    "vocab_size": 128256,
}
MIXTRAL = LLAMA | {
    "model_type": "mixtral",
    "vocab_size": 32000,
    "num_local_experts": 8,
    "num_experts_per_tok": 2,
}
DEEPSEEK = {
    "model_type": "deepseek_v3",
    "num_hidden_layers": 61,
    "hidden_size": 7168,
    "num_attention_heads": 128,
    "intermediate_size": 18432,
    "vocab_size": 129280,
    "first_k_dense_replace": 3,
    "moe_intermediate_size": 2048,
    "n_routed_experts": 256,
    "n_shared_experts": 1,
    "num_experts_per_tok": 8,
    "kv_lora_rank": 512,
    "q_lora_rank": 1536,
    "qk_nope_head_dim": 128,
    "qk_rope_head_dim": 64,
    "v_head_dim": 128,
}
GPT = {
    "model_type": "gpt2",
    "n_layer": 96,
    "n_embd": 12288,
    "n_head": 96,
    "n_inner": None,
    "n_positions": 2048,
    "vocab_size": 50257,
}
SMALL = "--num-layers 12 --hidden-size 96 --num-attention-heads 4"
BATCH = "--seq-length 64 --global-batch-size 8"


@pytest.fixture
def job_file(write):
    def job_file(content, name="model.txt", **fields):
        write(content, name)
        return write({"name": "job", "hosts": "h0", "model": name, **fields})

    return job_file


@pytest.fixture
def shape_of(job_file):
    training = {"global_batch": 8, "sequence": 64}
    return lambda config: load_job(job_file(config, "config.json", training=training)).shape


@pytest.mark.parametrize(
    ("config", "preset"),
    [
        (LLAMA, "llama3-8b"),
        ({"model_type": "mllama", "text_config": LLAMA}, "llama3-8b"),
        (MIXTRAL, "mixtral-8x7b"),
        (DEEPSEEK, "deepseek-v3"),
        (GPT, "gpt3-175b"),
    ],
)
def test_a_config_gives_the_presets_shape(shape_of, config, preset):
    assert shape_of(config) == PRESETS[preset]


def test_llama_4_interleaves_its_experts_and_shares_one(shape_of):
    extra = {"num_hidden_layers": 4, "interleave_moe_layer_step": 2, "intermediate_size_mlp": 999}
    text = MIXTRAL | extra | {"model_type": "llama4_text"}
    shape = shape_of({"text_config": text, "tie_word_embeddings": True})
    assert (shape.ffn, shape.experts.shared_ffn, shape.experts.dense_layers) == (999, 14336, (0, 2))
    assert shape.tied_embeddings


def test_qwen_names_its_experts_otherwise(shape_of):
    extra = {"num_experts": 60, "moe_intermediate_size": 1408, "mlp_only_layers": [5]}
    experts = shape_of(
        LLAMA | extra | {"model_type": "qwen3_moe", "num_experts_per_tok": 4}
    ).experts
    assert (experts.count, experts.ffn, experts.dense_layers) == (60, 1408, (5,))


def test_a_folder_stands_for_its_config(write, tmp_path):
    (tmp_path / "weights").mkdir()
    write(LLAMA, "weights/config.json")
    path = write({"name": "job", "hosts": "h0", "model": "weights", "storage": {"hosts": "h1"}})
    assert load_job(path).shape == PRESETS["llama3-8b"]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (
            LLAMA | {"model_type": "mamba"},
            "config.json:2: model_type: unknown model family 'mamba'",
        ),
        (LLAMA | {"hidden_size": None}, "'hidden_size' or 'n_embd' is missing"),
        (LLAMA | {"hidden_size": "wide"}, "config.json:4: hidden_size: expected a number"),
        (DEEPSEEK | {"num_hidden_layers": 10**9}, "num_hidden_layers: must be at most 4,096"),
        ({"hidden_size": 1}, "'model_type' is missing"),
        ("hello", "expected a Hugging Face config.json"),
    ],
)
def test_a_config_that_cannot_be_read_is_refused_by_name(shape_of, config, message):
    assert message in refusal(shape_of, config)


def test_a_launch_script_gives_model_parallelism_and_training(job_file):
    script = """#!/bin/bash
    # --num-layers 1
    ARGS=(--num-layers 32 --hidden-size=4096 --ffn_hidden_size 14336 \\
        --num-attention-heads 32 --group-query-attention --num-query-groups 8 --swiglu
        --disable-bias-linear --untie-embeddings-and-output-weights --vocab-size 128256
        --position-embedding-type rope --max-position-embeddings 8192 --split '9, 1, 0' \\
        --tensor-model-parallel-size 1 --tensor-model-parallel-size 2 --bf16 --save $DIR
        --seq-length 8192 --global-batch-size "128")
    MORE="
        --use-distributed-optimizer"
    """
    job = load_job(job_file(script, training={"Global-Batch": 64}))
    assert job.shape == PRESETS["llama3-8b"]
    assert (job.parallelism.tp, job.training.global_batch, job.training.sequence) == (2, 64, 8192)
    assert (job.training.sharding, job.training.gradient_precision) == ("zero1", "fp32")
    assert not job.training.sequence_parallel


def test_arguments_may_stand_in_the_job_itself(write, job_file):
    from_file = load_job(job_file(f"{SMALL} {BATCH}"))
    for model in (f"{SMALL} {BATCH}", f"{SMALL} {BATCH}".split(), [SMALL, BATCH]):
        assert load_job(write({"name": "job", "hosts": "h0", "model": model})) == from_file
    gpt = {"layers": 12, "hidden": 96, "heads": 4, "ffn": 384, "vocabulary": 0, "positions": 0}
    assert from_file.shape == replace(PRESETS["gpt3-175b"], **gpt)


@pytest.mark.parametrize(
    ("flags", "chunks", "layers"),
    [
        ('--pipeline-model-parallel-layout "Et*2|(tt|)*5mL"', 2, (2, 2, 2, 2, 2, 2, 0)),
        ("--num-layers-per-virtual-pipeline-stage 2", 2, ()),
        ("--decoder-first-pipeline-num-layers 2", 1, (2, 5, 5)),
        (
            "--decoder-first-pipeline-num-layers 2 --decoder-last-pipeline-num-layers 3",
            1,
            (2, 7, 3),
        ),
    ],
)
def test_pipeline_stages(job_file, flags, chunks, layers):
    job = load_job(job_file(f"{SMALL} {BATCH} --pipeline-model-parallel-size 3 {flags}"))
    assert (job.training.virtual_stages, job.training.stage_layers) == (chunks, layers)


@pytest.mark.parametrize(
    ("pattern", "dense"),
    [("([0]*3+[1]*9)", (0, 1, 2)), ("2", (1, 3, 5, 7, 9, 11)), ("2*([1,0]+[1]*4)", (1, 7))],
)
def test_expert_layer_patterns(job_file, pattern, dense):
    job = load_job(job_file(f'{SMALL} {BATCH} --num-experts 4 --moe-layer-freq "{pattern}"'))
    assert job.shape.experts.dense_layers == dense


def test_what_the_job_cannot_hold_is_noted(job_file):
    source = open_job(job_file(f"{SMALL} {BATCH} --mtp-num-layers 1 --cp-comm-type a2a"))
    assert [note.split()[0] for note in source.notes] == ["--mtp-num-layers:", "--cp-comm-type:"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (
            "--moe-layer-freq \"__import__('os').getpid()\"",
            "model.txt:2: --moe-layer-freq: expected",
        ),
        ("--moe-layer-freq [1]*999999999999", "lists more than 4,096 layers"),
        ("--moe-layer-freq [1]*5", "it lists 5 layers, but the model has 12"),
        ("--pipeline-model-parallel-layout '((t*999)*999)*999'", "more than 4,096 layers"),
        ("--pipeline-model-parallel-layout 'E(t|L'", "expected stages of E, t, m and L"),
        (
            "--hidden-size ${WIDTH}",
            "model.txt:2: no value is known for WIDTH, so none for --hidden-size",
        ),
        ("--split '1,2", "model.txt:2: no closing quotation"),
    ],
)
def test_bad_arguments_are_refused_and_never_run(job_file, flags, message):
    assert message in refusal(load_job, job_file(f"{SMALL} {BATCH} --num-experts 4\n{flags}"))


def test_a_missing_argument_is_refused_by_name(job_file):
    assert "nor Megatron arguments" in refusal(load_job, job_file("hello"))
    assert "--hidden-size is missing" in refusal(load_job, job_file("--num-layers 2"))
    assert "'global_batch' is missing" in refusal(load_job, job_file(f"{SMALL} --seq-length 1"))


@given(st.text("[]()01*+-|,tEL9 \\\0", max_size=20))
def test_mangled_expressions_give_a_refusal_or_a_value(text):
    flags = f"--num-experts 4 --moe-layer-freq '{text}' --pipeline-model-parallel-layout '{text}'"
    for read in (megatron.shape, megatron.training):
        try:
            assert read(read_launch(f"{SMALL} {flags}", "file", {}).arguments)
        except InputError as error:
            assert error.problems[0].line == 1  # noqa: PT017
