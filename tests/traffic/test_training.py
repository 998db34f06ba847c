import pytest

from aidc import schema
from aidc.models import PRESETS, Shape
from aidc_te.traffic import Workload, expand
from aidc_te.traffic.transformer import parameters
from tests.support.traffic_cases import TINY, everywhere, fabric, flows, leaving, refusal

WEIGHTS = parameters(schema.read(Shape, TINY))
ACTIVATION = 32 * 64 * 2
MOE = TINY | {"experts": {"count": 8, "active": 2, "ffn": 32}}


def train(topology, parallelism=None, shape=TINY, **training):
    training = {"global_batch": 4, "sequence": 32} | training
    return everywhere(topology, parallelism=parallelism, shape=shape, training=training)


def sent(topology, job, phase=None, host="a-h0"):
    found = flows(topology, job, phase)
    return sum(size for (src, _), size in found.items() if src.startswith(f"{host}:"))


@pytest.mark.parametrize(
    ("name", "billions"),
    [
        ("gpt3-13b", 12.85),
        ("gpt3-175b", 174.60),
        ("llama3-8b", 8.03),
        ("llama3-70b", 70.55),
        ("llama3-405b", 405.85),
        ("mixtral-8x7b", 46.70),
        ("mixtral-8x22b", 140.62),
        ("deepseek-v3", 671.03),
    ],
)
def test_presets_have_their_published_sizes(name, billions):
    assert parameters(PRESETS[name]) / 1e9 == pytest.approx(billions, abs=0.005)


@pytest.mark.parametrize(
    ("training", "bytes_per_weight"),
    [
        ({}, 2 * 4),
        ({"gradient_precision": "bf16"}, 2 * 2),
        ({"global_batch": 12}, 2 * 4),
        ({"sharding": "zero1", "global_batch": 12}, 4 + 2),
        ({"sharding": "zero1", "parameter_precision": "fp8"}, 4 + 1),
        ({"sharding": "zero2", "global_batch": 12}, 3 * 4 + 2),
        ({"sharding": "zero3", "gradient_precision": "bf16"}, 1.5 * 2 * 2),
        ({"sharding": "fsdp", "global_batch": 12}, 3 * (4 + 2 + 2)),
    ],
)
def test_data_parallel_bytes(training, bytes_per_weight):
    topology = fabric(4)
    assert sent(topology, train(topology, **training)) == WEIGHTS * bytes_per_weight * 3 / 4


def test_hsdp_sends_only_gradient_shards_between_its_replicas():
    topology = fabric(2, 2)
    job = train(topology, sharding="hsdp", replicas=2, global_batch=12)
    assert leaving(topology, job) == {"a": 4 * WEIGHTS, "b": 4 * WEIGHTS}
    assert flows(topology, job)["a-h0:eth0", "a-h1:eth0"] == 3 * 8 * WEIGHTS / 2


def test_fsdp_in_a_pipeline_gathers_once():
    topology = fabric(4)
    fsdp, zero1 = (train(topology, {"pp": 2}, sharding=name) for name in ("fsdp", "zero1"))
    assert flows(topology, fsdp) == flows(topology, zero1)


@pytest.mark.parametrize(("sequence_parallel", "gigabytes"), [(True, 77.3), (False, 618.5)])
def test_gpt_3_over_a_pipeline_cut(sequence_parallel, gigabytes):
    topology = fabric(16, 16, rails=8)
    training = {"global_batch": 1536, "sequence": 2048, "sequence_parallel": sequence_parallel}
    job = everywhere(
        topology, model="gpt3-175b", parallelism={"tp": 8, "pp": 16}, training=training
    )
    each_way = pytest.approx(gigabytes * 1e9, rel=1e-3)
    assert leaving(topology, job, "pp") == {"a": each_way, "b": each_way}
    assert leaving(topology, job, "embeddings")["a"] == 2 * 50257 * 12288 * 4
    assert not leaving(topology, job, "dp")


def test_interleaving_multiplies_pipeline_traffic_and_closes_the_loop():
    topology = fabric(4)
    found = flows(topology, train(topology, {"pp": 4}, virtual_stages=2))
    assert found["a-h0:eth0", "a-h1:eth0"] == found["a-h1:eth0", "a-h0:eth0"] == 8 * ACTIVATION
    assert found["a-h3:eth0", "a-h0:eth0"] == found["a-h0:eth0", "a-h3:eth0"] == 4 * ACTIVATION


@pytest.mark.parametrize("stages", [{"stage_layers": [1, 7]}, {"stage_layers": [0, 3, 1, 4]}])
def test_uneven_stages_reduce_what_they_hold(stages):
    topology = fabric(4)
    job = train(topology, {"pp": 2}, virtual_stages=len(stages["stage_layers"]) // 2, **stages)
    layer, words = 4 * 64 * 64 + 3 * 64 * 256 + 2 * 64, 1000 * 64
    assert sent(topology, job, "dp") == 4 * (layer + words)
    assert sent(topology, job, "dp", host="a-h2") == 4 * (7 * layer + words + 64)


def test_layers_that_pp_does_not_divide_leave_the_ends_short():
    topology = fabric(16)
    iteration = Workload.of(topology, train(topology, {"pp": 16}, TINY | {"layers": 126})).iteration
    assert iteration.by_stage().tolist() == [7, *[8] * 14, 7]


@pytest.mark.parametrize(
    ("training", "halves_per_layer"),
    [({"sequence_parallel": False}, 8), ({}, 10), ({"recompute": True}, 14)],
)
def test_tensor_parallelism_across_hosts(training, halves_per_layer):
    topology = fabric(2)
    job = train(topology, {"tp": 2}, **training)
    assert sent(topology, job, "tp") == 8 * 4 * halves_per_layer * ACTIVATION / 2


def test_context_parallelism_passes_keys_on_and_gradients_back():
    topology = fabric(4)
    job = train(topology, {"cp": 4}, TINY | {"kv_heads": 2})
    block, turns = 32 // 4 * 2 * 2 * 8 * 2, 8 * 4 * 3
    found = flows(topology, job, "cp")
    assert found["a-h0:eth0", "a-h1:eth0"] == block * turns
    assert found["a-h0:eth0", "a-h3:eth0"] == 2 * block * turns
    assert sent(topology, job, "dp") == parameters(job.shape) * 4 * 2 * 3 / 4


def test_expert_parallelism_is_four_all_to_alls_a_layer():
    topology = fabric(4)
    found = flows(topology, train(topology, {"ep": 4}, MOE), "ep")
    assert len(found) == 12
    assert set(found.values()) == {8 * 4 * 2 * ACTIVATION / 4}


def test_expert_gradients_are_reduced_only_among_ranks_with_the_same_experts():
    topology = fabric(4)
    found = flows(topology, train(topology, {"ep": 2}, MOE), "dp")
    assert found["a-h0:eth0", "a-h2:eth0"] == 8 * 4 * (3 * 64 * 32) * 4


def test_overlapped_traffic_shares_a_phase():
    topology = fabric(4)
    assert expand(topology, train(topology, {"pp": 2})).phases == ("pp", "dp")
    assert expand(topology, train(topology, {"pp": 2}, overlap=True)).phases == ("overlapped",)


def test_a_job_within_one_host_has_no_flows():
    topology = fabric(1, rails=8)
    traffic = expand(topology, train(topology, {"tp": 2, "pp": 2}))
    assert (len(traffic), traffic.phases) == (0, ())


def test_the_period_follows_from_flops():
    topology = fabric(8, rails=8)
    job = everywhere(topology, model="llama3-70b", training={"global_batch": 64, "sequence": 128})
    six_n = 6 * 70.55e9 * 64 * 128 / (64 * 400e12)
    assert Workload.of(topology, job).period == pytest.approx(six_n, rel=0.02)


@pytest.mark.parametrize(
    ("parallelism", "training", "message"),
    [
        ({"tp": 16}, {}, "parallelism.tp: tp 16 does not divide the model's 8 heads"),
        ({"tp": 4, "ep": 2}, {}, "parallelism.ep: the model has no experts"),
        ({"pp": 16}, {}, "parallelism.pp: 16 stages are too many"),
        ({"tp": 2}, {}, "training.global_batch: 4 is not a multiple of micro_batch 1 x dp 8"),
        ({"cp": 4}, {"sequence": 30}, "training.sequence: cp 4 does not divide"),
        ({"pp": 4}, {"stage_layers": [4, 4]}, "training.stage_layers: 2 stages hold 8 layers"),
        ({"tp": 4}, {"virtual_stages": 2}, "training.virtual_stages: interleaving needs pp"),
        ({"tp": 4}, {"sharding": "hsdp", "replicas": 3}, "training.replicas: 3 does not divide 4"),
    ],
)
def test_what_cannot_run_is_refused_by_name(parallelism, training, message):
    topology = fabric(16)
    assert message in refusal(expand, topology, train(topology, parallelism, **training))
