"""Advice that launches: megatron-core judges the arguments, and brute force the choice."""

import json
import shlex
from dataclasses import replace

import pytest

from aidc.formats import load_job, load_topology
from aidc.formats.jobs import open_job
from aidc.models import PRESETS
from aidc.prediction import Conditions
from aidc.topology import Topology
from aidc_te.advice import advise
from aidc_te.prediction import predict
from tests.support import advice_cases, megatron
from tests.support.megatron import needs_megatron
from tests.support.traffic_cases import everywhere, fabric

EQUAL = fabric(2, 2, rails=8)
OWN = (
    "--num-layers 32 --hidden-size 4096 --num-attention-heads 32 --seq-length 8192 --bf16"
    " --max-position-embeddings 8192 --vocab-size 32000 --micro-batch-size 1 --lr 3e-4"
    " --global-batch-size 64 --use-distributed-optimizer --tensor-model-parallel-size 4"
)
BATCH = {"global_batch": 256, "sequence": 8192}


@pytest.fixture
def own(write):
    """Advice for a job that is described by Megatron's arguments."""

    def advised(more, search=None, **keys):
        hosts = [host.name for host in EQUAL.hosts]
        source = open_job(write({"name": "own", "hosts": hosts, "model": f"{OWN} {more}", **keys}))
        return advise(EQUAL, source.job, search, megatron_arguments=source.megatron_arguments)

    return advised


def llama(topology, parallelism, model="llama3-70b", **training):
    return everywhere(topology, model=model, parallelism=parallelism, training=BATCH | training)


@pytest.mark.slow
@needs_megatron
@pytest.mark.parametrize("seed", range(12))
def test_megatron_takes_the_advice_and_builds_the_planned_groups(seed):
    topology, advice, _ = advice_cases.advised(seed)
    assert megatron.check(topology, advice).num_layers == advice.job.shape.layers


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_the_advice_is_the_best_that_brute_force_finds(seed):
    topology, source = advice_cases.case(seed, rails=2)
    advice = advise(topology, source.job)
    seconds = advice.predicted_after.iteration_seconds
    assert seconds <= advice.predicted_before.iteration_seconds * (1 + 1e-9)
    assert seconds <= 1.01 * advice_cases.brute_force(topology, source.job)


@pytest.mark.slow
@needs_megatron
@pytest.mark.parametrize(
    ("more", "search", "gone"),
    [
        ("--context-parallel-size 2", Conditions(), "2"),
        (
            "--pipeline-model-parallel-size 2 --use-tp-pp-dp-mapping --global-batch-size 4",
            None,
            "--use-tp-pp-dp-mapping",
        ),
        (
            "--pipeline-model-parallel-size 4 --num-layers-per-virtual-pipeline-stage 2",
            None,
            "--num-layers-per-virtual-pipeline-stage",
        ),
    ],
)
def test_the_jobs_own_flags_are_undone_and_the_rest_are_kept(own, more, search, gone):
    advice = own(more, search)
    assert gone not in advice.launch.megatron_arguments
    assert megatron.check(EQUAL, advice).lr == 3e-4


@needs_megatron
def test_what_the_job_file_overrides_is_overridden_in_the_arguments(own):
    advice = own("", training={"global_batch": 128, "recompute": True}, shape={"layers": 16})
    found = megatron.check(EQUAL, advice)
    assert (found.global_batch_size, found.recompute_granularity, found.num_layers) == (
        128,
        "full",
        16,
    )


@pytest.mark.slow
@needs_megatron
@pytest.mark.parametrize(
    ("parallelism", "training", "flag"),
    [
        ({"tp": 4, "cp": 2, "pp": 2}, {"sharding": "zero1"}, "--context-parallel-size=2"),
        ({"tp": 1}, {"sharding": "fsdp"}, "--ckpt-format=fsdp_dtensor"),
        ({"tp": 8, "pp": 2}, {"virtual_stages": 3}, "--pipeline-model-parallel-layout="),
        ({"tp": 8, "pp": 4}, {"stage_layers": [19, 21, 21, 19]}, "=Et*19|t*21|t*21|t*19L"),
    ],
)
def test_layouts_are_spelt_as_megatron_wants_them(parallelism, training, flag):
    advice = advise(EQUAL, llama(EQUAL, parallelism, **training))
    assert flag in " ".join(advice.launch.megatron_arguments)
    megatron.check(EQUAL, advice)


@pytest.mark.slow
@needs_megatron
@pytest.mark.parametrize("model", PRESETS)
def test_each_presets_arguments_describe_it(model, write):
    advice = advise(EQUAL, llama(EQUAL, {"tp": 1, "pp": 2}, model, sequence=2048, sharding="zero1"))
    megatron.check(EQUAL, advice)
    words = list(advice.launch.megatron_arguments)
    read = load_job(write({"name": "read", "hosts": "a-h0", "model": words})).shape
    assert replace(read, vocabulary=PRESETS[model].vocabulary) == PRESETS[model]


def test_a_layout_that_megatron_refuses_gets_no_arguments_but_the_reason():
    one_site = fabric(2, rails=8)
    odd = llama(one_site, {"tp": 8, "pp": 2}, "llama3-8b", global_batch=3, virtual_stages=2)
    launch = advise(one_site, odd).launch
    assert (launch.megatron, launch.megatron_arguments) == ((), ())
    assert any("multiples of pp" in note for note in launch.notes)


def test_a_scripts_launcher_and_shell_words_are_not_megatrons(tmp_path):
    script = (
        f"torchrun --nproc_per_node 8 train.py \\\n{OWN} \\\n--data-path 1 x 2 y 2>&1 | tee log\n"
    )
    (tmp_path / "run.sh").write_text(f"mkdir --parents out\nsrun --mpi=pmix {script}")
    (tmp_path / "job.json").write_text(json.dumps({"name": "j", "hosts": "h", "model": "run.sh"}))
    words = open_job(tmp_path / "job.json").megatron_arguments
    assert words == (*shlex.split(OWN), "--data-path", "1", "x", "2", "y")


@pytest.mark.parametrize(("hosts", "replicas"), [((8, 4), 3), ((8, 4, 2), 7)])
def test_replicas_end_at_the_borders_of_unequal_sites(hosts, replicas):
    links = [
        {"between": ["a", b], "delay": "5ms", "capacity": "25.6T"} for b in "bc"[: len(hosts) - 1]
    ]
    topology = fabric(*hosts, rails=8, long_links=links)
    train = llama(topology, {"tp": 8}, "llama3-8b", global_batch=84, sharding="zero1", overlap=True)
    advice = advise(topology, train)
    assert (advice.job.training.replicas, advice.job.hosts) == (replicas, train.hosts)
    assert advice.after.long_haul_steps < advice.before.long_haul_steps


def test_a_host_is_left_out_where_it_keeps_a_job_from_ending_at_a_border():
    topology = fabric(8, 1, long_links=[{"delay": "5ms", "capacity": "10Gbps"}])
    advice = advise(topology, llama(topology, {"tp": 1}, "gpt3-1.3b", global_batch=72))
    assert advice.changes[0].startswith("hosts: b-h0 left out")
    assert advice.after.long_haul_bytes == 0


def test_a_site_with_slower_gpus_gets_fewer_layers():
    plain = fabric(1, 1, rails=4)
    nodes = (replace(n, gpu_tflops=200) if n.name == "b-h0" else n for n in plain.nodes)
    topology = Topology(tuple(nodes), plain.links)
    advice = advise(topology, llama(topology, {"tp": 4, "pp": 2}, "llama3-8b"))
    assert advice.job.training.stage_layers == (21, 11)


def test_the_advice_assumes_the_buffer_that_it_prints_and_nccl_can_hold_it(examples):
    topology = load_topology(examples / "two-sites.yaml")
    advice = advise(topology, load_job(examples / "train.yaml"))
    settings = advice.launch.environment
    buffer, chunk = int(settings["NCCL_BUFFSIZE"]), int(settings["NCCL_P2P_NET_CHUNKSIZE"])
    assert buffer < 2**29
    assert 64 * 16 * chunk < 2**31
    printed = Conditions(window=2 * buffer, send_window=2 * 8 * chunk)
    assert predict(topology, advice.job, printed) == advice.predicted_after


def test_the_command_writes_arguments_as_a_shell_reads_them(aidc, examples, tmp_path):
    files = examples / "two-sites.yaml", examples / "train.yaml"
    advice = aidc.json("advise", *files, "--write", tmp_path / "out")
    written = shlex.split((tmp_path / "out" / "megatron.args").read_text())
    assert written == advice["launch"]["megatron_arguments"]


@needs_megatron
def test_experts_get_megatrons_default_dispatcher(own):
    advice = own("--num-experts 8 --sequence-parallel --disable-bias-linear")
    default = megatron.check(EQUAL, advice).moe_token_dispatcher_type
    assert advice.job.training.dispatcher == default == "allgather"


SMALL = {"layers": 8, "hidden": 2048, "heads": 16, "ffn": 4096, "vocabulary": 32000}
SIZES = {"key_heads": 8, "key_dim": 128, "value_heads": 16, "value_dim": 64}
LATENT = {"kv_rank": 256, "key_dim": 128, "rotary_dim": 64, "value_dim": 128, "query_rank": 512}
INDEXER = {"heads": 8, "head_dim": 128, "tokens": 512, "skipped_layers": [2, 4, 6]}
EXPERTS = {"count": 8, "active": 2, "ffn": 512, "dense_layers": [1], "width": 1024}


@pytest.mark.slow
@needs_megatron
@pytest.mark.parametrize(
    "keys",
    [
        {"attention_gate": True, "window": {"layers": [0, 1, 5], "tokens": 128}},
        {"linear": [{"kind": "gated-delta-net", "layers": [0, 1, 2, 4], **SIZES}]},
        {"latent": LATENT | {"indexer": INDEXER}},
        {
            "linear": [{"kind": "mamba2", "layers": [0, 2, 6], **SIZES}],
            "experts": EXPERTS,
            "attention_only_layers": [0, 2, 4, 6],
            "mlp_only_layers": [1, 3, 5, 7],
        },
    ],
    ids=lambda keys: next(iter(keys)),
)
def test_megatron_takes_todays_kinds_of_layer_and_they_read_back(keys, write):
    training = BATCH | {"recompute": True, "recompute_layers": 1, "sharding": "zero1"}
    job = everywhere(EQUAL, shape=SMALL | keys, parallelism={"tp": 2, "pp": 2}, training=training)
    advice = advise(EQUAL, job)
    assert megatron.check(EQUAL, advice).recompute_method == "block"
    words = list(advice.launch.megatron_arguments)
    assert open_job(write({"name": "j", "hosts": "h", "model": words})).job.shape == job.shape


@needs_megatron
def test_deepspeeds_flags_are_translated(own):
    advice = own("--deepspeed --zero-stage 1 --checkpoint-activations --no-pipeline-parallel")
    found = megatron.check(EQUAL, advice)
    assert (found.use_distributed_optimizer, found.recompute_granularity) == (True, "full")
