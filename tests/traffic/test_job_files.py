import pytest

from aidc import schema, wire
from aidc.formats import load_job, load_jobs, load_topology, to_yaml
from aidc.job import Job
from aidc.v1 import job_pb2
from aidc_te.traffic import expand
from tests.support.manual import ROOT, blocks
from tests.support.traffic_cases import TINY, collective, fabric, job, refusal

TRAINING = {"global_batch": 8, "sequence": 16}
FLOWS = [{"src": "a-h0:eth0", "dst": "b-h0:eth0", "bytes": 1}]
EXAMPLES = ["all-reduce", "checkpoint", "copy", "inference", "train"]
LARGE_EXAMPLES = ["deepseek-v3", "llama3-405b"]

EVERYTHING = {
    "rank_map": ["a-h0:1", "b-h0:0"],
    "parallelism": {"cp": 2, "etp": 1, "dp": 1, "order": "llama3"},
    "shape": TINY
    | {
        "vocabulary": 0,
        "gated": False,
        "experts": {"count": 4, "active": 1, "ffn": 8, "dense_layers": [0]},
        "latent": {"kv_rank": 4, "key_dim": 4, "rotary_dim": 2, "value_dim": 4},
    },
    "training": TRAINING | {"sequence_parallel": False, "parameter_precision": "fp8"},
    "observed": [{"src": {"host": "a-h0", "index": 0}, "dst": {"host": "b-h0", "index": 1}}],
    "pxn": False,
    "library": "gloo",
    "queue_pairs": 2,
    "source_ports": [50000, 50001],
}


def test_the_manuals_jobs_run_and_may_share_a_file(write):
    pages = (ROOT / "docs/jobs.md", ROOT / "docs/models.md")
    jobs = [code for page in pages for _, code in blocks(page, "yaml")]
    topology = fabric(64, 64, rails=8)
    traffic = [expand(topology, source.job) for source in load_jobs(write("---\n".join(jobs)))]
    assert [each.phases for each in traffic] == [
        ("pp", "dp"),
        ("all-reduce", "broadcast"),
        ("main",),
        ("checkpoint", "dataset"),
        ("cache",),
        ("dp",),
    ]


@pytest.mark.parametrize("name", [*EXAMPLES, None])
def test_a_job_reads_back_equal_from_a_file_and_from_a_message(examples, write, name):
    given = load_job(examples / f"{name}.yaml") if name else job(**EVERYTHING)
    assert load_job(write(to_yaml(schema.plain(given)))) == given
    assert load_job(write(schema.plain(given), "job.json")) == given
    assert wire.from_message(wire.to_message(given, job_pb2.Job), Job) == given


def test_the_examples_fit_their_fabrics(examples, two_sites):
    large = load_topology(examples / "large" / "fabric.yaml")
    assert all(len(expand(two_sites, load_job(examples / f"{name}.yaml"))) for name in EXAMPLES)
    assert all(len(expand(large, load_job(examples / f"large/{n}.yaml"))) for n in LARGE_EXAMPLES)


def test_a_message_cannot_name_a_file(write):
    config = write({"model_type": "llama"}, "config.json")
    message = job_pb2.Job(name="job", hosts=["a-h0"], model=str(config), training=TRAINING)
    assert refusal(wire.from_message, message, Job).startswith("model: unknown model")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "the job sends nothing"),
        ({"collectives": collective()}, "'hosts' is missing"),
        ({"hosts": "a,b,a", "collectives": collective()}, "hosts: a is listed twice"),
        ({"hosts": "a", "training": TRAINING}, "'model' is missing"),
        ({"hosts": "a", "model": "llama3-8b"}, "'training' is missing"),
        ({"model": "llama-3-70b"}, "did you mean 'llama3-70b'?"),
        ({"flows": FLOWS, "model": "llama3-8b", "shape": TINY}, "'model' or 'shape', not both"),
        ({"flows": FLOWS, "collectives": collective()}, "flows: a job has either collectives or"),
        ({"collectives": collective("reduce", algorithm="tree")}, "reduce has no tree form"),
        ({"collectives": collective(ranks=[1, 1])}, "collectives[0].ranks: 1 is listed twice"),
        ({"training": TRAINING | {"sharding": "hsdp"}}, "hsdp needs 'replicas'"),
        ({"training": TRAINING | {"gpu_tflops": 4e14}}, "gpu_tflops: expected TFLOP/s"),
        ({"shape": TINY | {"kv_heads": 3}}, "shape.kv_heads: 3 does not divide 8 heads"),
        ({"hosts": "a", "storage": {"hosts": "b"}}, "storage: give 'checkpoint' or 'dataset'"),
        ({"flows": FLOWS, "source_ports": [1, 2]}, "2 source ports for 1 queue_pairs"),
        ({"flows": FLOWS, "weight": 0}, "weight: must be above zero"),
    ],
)
def test_a_job_that_makes_no_sense_is_refused(fields, message):
    assert message in refusal(job, **fields)


@pytest.mark.parametrize("key", ["model", "observed"])
@pytest.mark.parametrize("name", ["", "x" * 5000, "a\0b", "~nobody-at-all/x", "no/such", "**x", 7])
def test_a_name_that_is_no_file_is_refused(write, key, name):
    assert refusal(load_job, write({"name": "job", key: name}))


def test_explain_shows_groups_bytes_and_assumptions(aidc, examples):
    arguments = ("job", "explain", examples / "two-sites.yaml", examples / "train.yaml")
    found = aidc.json(*arguments)
    assert found["parameters"] == 8_030_261_248
    assert {"tp", "cp", "dp", "pp", "ep", "edp"} <= set(found["groups"])
    assert found["groups"]["dp"] == [[0, 4], [1, 5], [2, 6], [3, 7]]
    assert found["between_sites"][0] == {"src": "a", "dst": "b", "bytes": 4 * found["parameters"]}
    for key in ("bytes", "long_haul_bytes"):
        assert sum(c[key] for c in found["collectives"]) == sum(p[key] for p in found["phases"])
    text = aidc.text(*arguments)
    assert "8.03 billion parameters" in text
    assert all(assumption in text for assumption in found["assumptions"])


def test_explain_names_the_line_of_an_impossible_layout(aidc, examples, write):
    path = write((examples / "train.yaml").read_text().replace("pp: 2", "pp: 3"))
    message = aidc.refusal("job", "explain", examples / "two-sites.yaml", path)
    assert f"{path}:5: parallelism: tp 2 x pp 3 = 6 does not divide the 8 GPUs" in message
