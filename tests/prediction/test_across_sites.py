"""Recomputing, rare or compressed exchange between sites, and sites with different GPUs."""

from dataclasses import replace

import pytest

from aidc import wire
from aidc.formats import load_job
from aidc.job import Job
from aidc.topology import Topology
from aidc.v1 import job_pb2
from aidc_te.prediction import predict
from aidc_te.traffic import Workload, expand, transformer
from aidc_te.traffic.explain import explain
from tests.support.traffic_cases import everywhere, fabric, leaving, refusal

UNEQUAL = fabric(4, 2)


def train(topology=UNEQUAL, parallelism=None, **training):
    training = {"global_batch": 24, "sequence": 4096, **training}
    return everywhere(topology, model="llama3-8b", parallelism=parallelism, training=training)


def phases(job):
    return {phase.phase: phase for phase in predict(UNEQUAL, job).phases}


def test_recomputing_takes_about_a_third_more_compute():
    jobs = train(), train(recompute=True)
    plain, again = (predict(UNEQUAL, job) for job in jobs)
    assert 1.30 < again.compute_seconds / plain.compute_seconds < 4 / 3
    assert again.overall_tflops < plain.overall_tflops
    assert Workload.of(UNEQUAL, jobs[1]).period == pytest.approx(again.compute_seconds)


@pytest.mark.parametrize("sharding", [{}, {"sharding": "zero1"}, {"sharding": "fsdp"}])
def test_only_updates_cross_sites_and_only_now_and_then(sharding):
    job = train(sync_every=100, sync_precision="fp8", sync_compression=2, **sharding)
    each = transformer.parameters(job.model_shape) * 0.5 / 100
    assert leaving(UNEQUAL, job) == pytest.approx({"a": each, "b": each}, rel=1e-4)
    assert leaving(UNEQUAL, job, "sync") == leaving(UNEQUAL, job)
    assert wire.from_message(wire.to_message(job, job_pb2.Job), Job) == job


def test_the_step_is_the_mean_over_a_cycle_and_sites_reduce_at_the_same_time():
    ten, hundred = (phases(train(sync_every=steps)) for steps in (10, 100))
    assert ten["sync"].exposed_seconds == pytest.approx(10 * hundred["sync"].exposed_seconds)
    larger_site = predict(fabric(4), train(fabric(4))).phases[0]
    assert ten["dp"].seconds == pytest.approx(larger_site.seconds)


def test_an_exchange_hides_behind_the_steps_that_it_may_overlap():
    def exposed(**more):
        return phases(train(sync_every=8, gpu_tflops=1e6, sync_overlap=1, **more))["sync"]

    whole, streamed = exposed(), exposed(sync_fragments=8)
    step = phases(train(sync_every=8))["dp"].seconds
    assert whole.exposed_seconds == pytest.approx(whole.seconds - step / 8, rel=0.01)
    assert streamed.exposed_seconds == 0 < streamed.seconds
    assert "at most sync_every, which is 8" in refusal(train, sync_every=8, sync_fragments=9)


def test_shards_end_at_the_smaller_site():
    together, apart = (
        predict(UNEQUAL, train(sharding="zero1", sync_every=steps)).memory for steps in (1, 2)
    )
    assert apart.optimiser_bytes == pytest.approx(together.optimiser_bytes * 6 / 2)


def test_a_pipeline_across_sites_is_told_that_it_still_sends_every_step():
    even = fabric(2, 2)
    job = train(even, {"pp": 2}, sync_every=100)
    assert "sync" not in expand(even, job).phases
    assert any("change nothing" in line for line in explain(even, job).assumptions)


def test_slower_gpus_set_the_pace_unless_they_hold_fewer_layers():
    even = fabric(2, 2)
    nodes = (replace(n, gpu_tflops=100) if n.name.startswith("b-h") else n for n in even.nodes)
    mixed = Topology(tuple(nodes), even.links)
    assert predict(mixed, train(even)).compute_seconds == pytest.approx(
        predict(even, train(even, gpu_tflops=100)).compute_seconds
    )
    slow = train(even, gpu_tflops=50)
    assert predict(mixed, slow).iteration_seconds == predict(even, slow).iteration_seconds
    equal, matched = (
        predict(mixed, train(even, {"pp": 2}, stage_layers=layers)).compute_seconds
        for layers in ([16, 16], [27, 5])
    )
    assert matched < equal / 2


def test_megatrons_default_dispatcher_gathers_all_tokens(write):
    arguments = (
        "--num-layers 2 --hidden-size 64 --num-attention-heads 4 --seq-length 128 --bf16"
        " --global-batch-size 6 --num-experts 6 --expert-model-parallel-size 6"
    )

    def expert_traffic(more):
        text = f"name: m\nhosts: a-h[0-3],b-h[0-1]\nmodel: {arguments} {more}"
        found = explain(UNEQUAL, load_job(write(text))).collectives
        return [(each.op, each.buffer_bytes) for each in found if each.axis == "ep"]

    tokens = 128 * 64 * 2
    assert expert_traffic("") == [("all-gather", 6 * tokens), ("reduce-scatter", 6 * tokens)]
    assert expert_traffic("--moe-token-dispatcher-type alltoall") == [("all-to-all", 2 * tokens)]
