"""Seeded training jobs on unequal sites, and the best that trying every choice finds for them."""

import json
import random
import tempfile
from contextlib import suppress
from dataclasses import replace
from itertools import combinations, product
from pathlib import Path

from aidc.errors import InputError
from aidc.formats.jobs import open_job
from aidc.job import NAMED_ORDERS, Algorithm, Parallelism, Sharding
from aidc.prediction import Conditions
from aidc_te.advice import advise, megatron, nccl
from aidc_te.prediction import predict
from aidc_te.traffic import Workload, expand
from tests.support.traffic_cases import fabric

SITES = [(2, 2), (4, 4), (4, 2), (3, 1), (4, 2, 2), (5, 4), (6, 2)]
MOST = nccl.with_buffer(Conditions(), nccl.MAX_BUFFER)


def case(seed, rails=4):
    """A fabric, and a job that can run on it, as read from a file."""
    rng = random.Random(seed)
    while True:
        counts = rng.choice(SITES)
        link = {"delay": rng.choice(["500us", "5ms"]), "capacity": rng.choice(["100G", "800G"])}
        links = [{"between": list(pair), **link} for pair in combinations("abc"[: len(counts)], 2)]
        topology = fabric(*counts, rails=rails, long_links=links)
        data = {"name": f"job-{seed}", "hosts": [host.name for host in topology.hosts]}
        data |= (_as_arguments if rng.random() < 0.5 else _as_keys)(rng, _choices(rng))
        with tempfile.TemporaryDirectory() as folder, suppress(InputError):
            (path := Path(folder) / "job.json").write_text(json.dumps(data))
            expand(topology, (source := open_job(path)).job)
            return topology, source


def advised(seed):
    """Every third job is searched. Jobs that stay as Megatron refuses them are drawn again."""
    for attempt in range(100):
        topology, source = case(f"{seed}-{attempt}")
        search = Conditions() if seed % 3 == 0 else None
        with suppress(InputError):
            advice = advise(
                topology, source.job, search, megatron_arguments=source.megatron_arguments
            )
            if advice.launch.megatron_arguments:
                return topology, advice, attempt
    raise AssertionError("no job could be launched")


def _choices(rng):
    pp = rng.choice([1, 2, 2, 3, 4])
    return {
        "layers": rng.choice([8, 12, 13, 14, 24]),
        "experts": rng.choice([0, 0, 8]),
        "tp": rng.choice([1, 2, 4]),
        "pp": pp,
        "cp": rng.choice([1, 1, 2]),
        "ep": rng.choice([1, 2, 4]),
        "order": rng.choice(["megatron", "llama3"]),
        "chunks": rng.choice([1, 1, 2, 3]) if pp > 1 else 1,
        "sharding": rng.choice(["ddp", "zero1", "zero1", "fsdp"]),
        "batch": rng.choice([48, 96, 288]),
        "overlap": rng.random() < 0.5,
        "recompute": rng.random() < 0.2,
    }


def _as_keys(rng, chosen):
    shape = {"layers": chosen["layers"], "hidden": 2048, "heads": 16, "kv_heads": 4, "ffn": 4096}
    parallelism = {axis: chosen[axis] for axis in ("tp", "pp", "cp", "order")}
    if chosen["experts"]:
        shape["experts"] = {"count": 8, "active": rng.choice([1, 2]), "ffn": 1024}
        shape["experts"]["dense_layers"] = rng.choice([[], [0, 1]])
        parallelism["ep"] = chosen["ep"]
    training = {key: chosen[key] for key in ("sharding", "overlap", "recompute")}
    training |= {"global_batch": chosen["batch"], "virtual_stages": chosen["chunks"]}
    return {
        "shape": {**shape, "vocabulary": 32000},
        "parallelism": parallelism,
        "training": {**training, "sequence": 8192},
    }


def _as_arguments(rng, chosen):
    words = f"""--num-layers {chosen["layers"]} --hidden-size 2048 --num-attention-heads 16
        --seq-length 8192 --max-position-embeddings 8192 --vocab-size 32000 --bf16 --swiglu
        --disable-bias-linear --untie-embeddings-and-output-weights --sequence-parallel
        --micro-batch-size 1 --global-batch-size {chosen["batch"]} --lr 1e-4 --split 98,2,0
        --data-path 0.7 /data/web 0.3 /data/code --tensor-model-parallel-size {chosen["tp"]}
        --pipeline-model-parallel-size {chosen["pp"]} --context-parallel-size {chosen["cp"]}"""
    is_sharded, each = chosen["sharding"] != "ddp", chosen["layers"] // chosen["pp"]
    fsdp = "--use-megatron-fsdp --data-parallel-sharding-strategy optim_grads_params"
    for holds, more in (
        (chosen["experts"], f"--num-experts 8 --expert-model-parallel-size {chosen['ep']}"),
        (chosen["order"] == "llama3", "--use-tp-pp-dp-mapping"),
        (chosen["chunks"] == 2, "--num-layers-per-virtual-pipeline-stage 2"),
        (chosen["chunks"] == 3, "--num-virtual-stages-per-pipeline-rank 3"),
        (
            chosen["chunks"] == 1 and chosen["pp"] == 2,
            f"--decoder-last-pipeline-num-layers {each - 1}",
        ),
        (is_sharded, "--use-distributed-optimizer"),
        (chosen["sharding"] == "fsdp" and chosen["pp"] == 1, f"{fsdp} --ckpt-format fsdp_dtensor"),
        (chosen["overlap"], "--overlap-grad-reduce" + " --overlap-param-gather" * is_sharded),
        (chosen["tp"] > 1 and rng.random() < 0.5, "--tp-comm-overlap"),
    ):
        words += f" {more}" * bool(holds)
    return {"model": words.split()}


def brute_force(topology, job):
    """The least iteration of the job as given, and of every way to run it that Megatron takes.

    A site's hosts are alike, so only how many of them are used matters.
    """
    sites = [[h for h in job.hosts if h.startswith(site)] for site in topology.sites]
    given = predict(topology, job, MOST)
    best, room = given.iteration_seconds, max(given.memory.needed_bytes, given.memory.usable_bytes)
    for counts in product(*(range(len(hosts) + 1) for hosts in sites)):
        hosts = tuple(h for own, count in zip(sites, counts, strict=True) for h in own[:count])
        if len(hosts) < 0.75 * len(job.hosts):
            continue
        for order, training in product(("megatron", "llama3"), _reductions(job.training)):
            parallelism = replace(job.parallelism or Parallelism(), order=NAMED_ORDERS[order])
            with suppress(InputError):
                other = replace(job, hosts=hosts, parallelism=parallelism, training=training)
                if not megatron.refusal(Workload.of(topology, other).iteration):
                    found = predict(topology, other, MOST)
                    if found.memory.needed_bytes <= room:
                        best = min(best, found.iteration_seconds)
    return best


def _reductions(training):
    if training.sharding is Sharding.DDP:
        algorithms = (Algorithm.RING, Algorithm.TREE, Algorithm.HIERARCHICAL)
        return [replace(training, algorithm=each) for each in algorithms]
    sharding = Sharding.HSDP if training.sharding is Sharding.FSDP else training.sharding
    return [training, *(replace(training, sharding=sharding, replicas=n) for n in range(2, 37))]
