"""Each of Megatron's flags is used, harmless, or named in a note."""

import argparse
from itertools import combinations

import pytest

from aidc.formats.jobs import open_job
from aidc.megatron import flags, from_words, job_keys
from aidc.models import LinearKind
from aidc_te.traffic import explain, transformer
from tests.support.megatron import arguments_module, needs_megatron

HIDDEN, LAYERS = 256, 4
MODEL = (
    f"--hidden-size {HIDDEN} --num-attention-heads 8 --ffn-hidden-size 1024 --vocab-size 1024"
    " --disable-bias-linear --position-embedding-type rope --bf16 --seq-length 512"
    " --global-batch-size 8"
)
PLAIN = f"{MODEL} --num-layers {LAYERS}"


@pytest.fixture
def read(write):
    def read(text, **keys):
        write(text, "model.args")
        return open_job(write({"name": "job", "hosts": "a-h[0-1]", "model": "model.args", **keys}))

    return read


@needs_megatron
def test_every_flag_of_the_installed_megatron_is_classified_with_its_number_of_values():
    parser = arguments_module().add_megatron_arguments(argparse.ArgumentParser(add_help=False))
    for action in parser._actions:
        for flag in (option[2:].replace("_", "-") for option in action.option_strings):
            assert flag in flags.KNOWN
            assert min(flags.most_values(flag), 2) == {0: 0, None: 1}.get(action.nargs, 2), flag


def test_no_flag_is_both_harmless_and_something_else():
    noted = frozenset().union(*flags.NOT_MODELLED.values())
    kinds = flags.USED | noted, flags.HARMLESS, flags.HARMLESS_IN_DEEPSPEED, flags.LAUNCHER
    assert not any(a & b for a, b in combinations(kinds, 2))
    assert flags.MODELLED.keys() <= noted


def test_the_flags_called_used_are_those_that_are_read():
    asked = set()

    class Watched(dict):
        def __contains__(self, flag):
            asked.add(flag)
            return super().__contains__(flag)

    indexer = "--dsa-indexer-n-heads 1 --dsa-indexer-head-dim 1 --dsa-indexer-topk 1"
    for more in (
        f"--hybrid-override-pattern MGDE --num-experts 4 --window-size 7,0 {indexer}",
        "--deepspeed --num-experts 4 --use-custom-fsdp --group-query-attention",
        "--recompute-granularity full --recompute-method block",
        "--experimental-attention-variant gated_delta_net --linear-attention-freq 2",
    ):
        for text in (
            f"{PLAIN} {more}",
            PLAIN.replace("--bf16", "").replace("rope", "learned_absolute"),
        ):
            arguments = from_words(text.split())
            arguments.words = Watched(arguments.words)
            job_keys(arguments, {"shape": {}, "parallelism": {}, "training": {}})
    assert asked == flags.USED


@pytest.mark.parametrize(
    ("more", "added"),
    [
        ("--quick-geglu", HIDDEN * 1024),
        ("--swiglu", HIDDEN * 1024),
        ("--attention-output-gate", HIDDEN * HIDDEN),
        ("--zero-stage 1 --num-key-value-heads 2 --num-experts 1", -2 * HIDDEN * HIDDEN * 3 // 4),
    ],
)
def test_gates_and_groups_change_each_layers_parameters(read, more, added):
    plain, changed = read(PLAIN), read(f"{PLAIN} {more}")
    counts = [transformer.parameters(source.job.shape) for source in (plain, changed)]
    assert (counts[1] - counts[0], changed.notes) == (LAYERS * added, ())


@pytest.mark.parametrize(
    "flag", ["--hybrid-layer-pattern", "--num-layers 6 --hybrid-override-pattern"]
)
def test_a_hybrid_pattern_gives_the_layers_and_their_stages(read, flag, two_sites):
    job = read(f"{MODEL} {flag} M-|M*G- --pipeline-model-parallel-size 2 --mamba-num-heads 4").job
    mamba, delta = job.shape.linear
    assert (mamba.kind, mamba.layers, mamba.value_heads) == (LinearKind.MAMBA2, (0, 2), 4)
    assert (delta.layers, job.shape.mlp_only_layers, job.training.stage_layers) == (
        (4,),
        (1, 5),
        (2, 4),
    )
    said = "1 with attention, 2 with mamba2, 1 with gated-delta-net, 2 with an MLP"
    assert any(said in line for line in explain.explain(two_sites, job).assumptions)


def calls(topology, job):
    return {(c.axis, c.what, c.op): c.calls for c in explain.explain(topology, job).collectives}


def test_a_hybrid_sends_for_each_block_and_passes_keys_only_where_it_attends(read, two_sites):
    degrees = "--tensor-model-parallel-size 2 --context-parallel-size 2"
    plain, hybrid = (
        calls(two_sites, read(f"{PLAIN} {degrees} {more}").job)
        for more in ("", "--hybrid-layer-pattern M-*-")
    )
    summed, keys = ("tp", "activations", "all-reduce"), ("cp", "keys and values", "send-receive")
    assert (plain[summed], plain[keys]) == (2 * hybrid[summed], 4 * hybrid[keys])
    assert hybrid["cp", "mamba2 heads", "all-to-all"] == 2 * hybrid[keys]


def test_windows_and_linear_attention_shorten_the_cache_and_the_compute(read):
    plain, window, linear = (
        read(f"{PLAIN} {more}").job.shape
        for more in (
            "",
            "--window-size 99,0 --window-attn-skip-freq 2",
            "--experimental-attention-variant gated_delta_net --linear-attention-freq 4",
        )
    )
    per_token, state = 2 * HIDDEN, 32 * 128 * 128
    assert transformer.cache_numbers(plain, 1000) == 4000 * per_token
    assert transformer.cache_numbers(window, 1000) == 2200 * per_token
    assert transformer.cache_numbers(linear, 1000) == 1000 * per_token + 3 * state
    longer = transformer.layer_flops(window, 10**6) - transformer.layer_flops(window, 0)
    assert longer[:2] == pytest.approx([6 * 100 * per_token, 3e6 * per_token], rel=1e-4)


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ("--deepspeed --zero-stage 3 --checkpoint-activations", ("zero3", True, None)),
        ("--deepspeed --zero-stage=1", ("zero1", False, None)),
        ("--deepspeed --zero-stage 0", ("zero1", False, None)),
        ("--use-megatron-fsdp", ("zero3", False, None)),
        ("--recompute-granularity full --recompute-activations", ("ddp", False, None)),
        (
            "--recompute-granularity full --recompute-method block --recompute-num-layers 1",
            ("ddp", True, 1),
        ),
    ],
)
def test_sharding_and_recomputation(read, more, expected):
    training = read(f"{PLAIN} {more}").job.training
    assert (training.sharding, training.recompute, training.recompute_layers) == expected


def test_only_the_recomputed_layers_cost_more(read, two_sites):
    text = f"{PLAIN} --pipeline-model-parallel-size 2"
    none, half, full = (
        explain.explain(two_sites, read(text, training=keys).job).period_seconds
        for keys in ({}, {"recompute": True, "recompute_layers": 1}, {"recompute": True})
    )
    assert none < half == pytest.approx((none + full) / 2)


def test_deepspeed_shards_nothing_by_itself_in_fp16(read):
    source = read(f"{PLAIN.replace('bf16', 'fp16')} --deepspeed")
    assert (source.job.training.sharding, source.notes) == ("ddp", ())


def test_deepspeeds_experts_have_its_defaults(read):
    job = read(f"{PLAIN} --deepspeed --num-experts 8 --moe-expert-parallel-size 4").job
    assert (job.shape.experts.active, job.shape.experts.dense_layers) == (1, (0, 2))
    assert (job.parallelism.ep, job.parallelism.etp, job.training.dispatcher) == (4, 1, "alltoall")


@pytest.mark.parametrize(
    ("more", "note"),
    [
        ("--new-idea 3", "--new-idea: not known to aidc"),
        ("--sequence-paralel", "did you mean 'sequence-parallel'?"),
        ("--seq-length 256", "--seq-length: given twice"),
        ("--optimizer muon", "--optimizer: the optimiser is modelled as Adam"),
        ("--recompute-modules core_attn moe", "only whole layers"),
        ("--swiglu false", "No flag takes the words 'false'"),
        ("--num-query-groups 2", "ignores it without --group-query-attention"),
        ("--deepspeed_config ds.json", "give its ZeRO stage"),
        ("--deepspeed", "so zero1 is taken"),
        (
            "--deepspeed --zero-stage 1 --tensor-model-parallel-size 2"
            " --pipeline-model-parallel-size 2",
            "tp times too large",
        ),
    ],
)
def test_a_flag_that_is_not_used_in_full_gets_a_note(read, more, note):
    assert not read(f"{PLAIN} --optimizer adam --lr 1e-4 --data-path 1 a 2 b").notes
    (found,) = read(f"{PLAIN} {more}").notes
    assert note in found


def test_flags_may_be_the_keys_of_yaml(read):
    text = "ENV: {A: 1}\nMODEL_ARGS:\n  --num-layers: ${DEPTH}\n  --swiglu: true\n"
    text += "  --fp16: ${HALF:-false}\n  --num-experts: null\n"
    text += "  --hidden-size: 64\n  --num-attention-heads: 2\n  --seq-length: 8\n"
    job = read(text, variables={"DEPTH": 3}, training={"global_batch": 8}).job
    assert (job.shape.layers, job.shape.gated, job.training.precision) == (3, True, "fp32")


@pytest.mark.parametrize("command", ["plan", "predict", "advise"])
def test_every_command_prints_the_notes(aidc, read, examples, command):
    path = read(f"{PLAIN} --new-idea").document.file
    assert "--new-idea: not known" in aidc.run(command, examples / "two-sites.yaml", path).stderr


def test_simulate_prints_each_note_once(aidc, read, examples):
    path = read(f"{PLAIN} --new-idea").document.file
    done = aidc.run("simulate", examples / "two-sites.yaml", path, "--duration", "10us")
    assert done.stderr.count("--new-idea: not known") == 1
