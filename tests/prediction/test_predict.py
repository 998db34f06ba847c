from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aidc import wire
from aidc.formats import load_job
from aidc.prediction import Conditions, Prediction
from aidc.v1 import prediction_pb2
from aidc_te.advice import advise
from aidc_te.planning import plan
from aidc_te.prediction import predict, variants
from aidc_te.prediction.layouts import layouts
from aidc_te.prediction.pipeline import Pipeline
from aidc_te.prediction.sizing import size
from aidc_te.prediction.sweep import Axis, sweep
from aidc_te.traffic import Workload, expand, transformer
from tests.support.traffic_cases import everywhere, fabric, job, refusal

PLAIN = Conditions()


def llama(topology, model="llama3-8b", order="llama3", tp=2, pp=2, **training):
    training = {"global_batch": 32, "sequence": 4096, **training}
    parallelism = {"tp": tp, "pp": pp, "order": order}
    return everywhere(topology, model=model, parallelism=parallelism, training=training)


def test_one_gpu_takes_its_flops_over_its_throughput():
    topology = fabric(1)
    alone = llama(topology, tp=1, pp=1, gpu_tflops=250)
    found, flops = predict(topology, alone), transformer.token_flops(alone.model_shape, 4096)
    assert found.iteration_seconds == pytest.approx(32 * 4096 * flops / 250e12)
    assert (found.efficiency, found.phases) == (1, ())
    state = found.memory.needed_bytes - found.memory.activation_bytes
    assert state == pytest.approx(18 * 8.03e9, rel=1e-3)


def test_a_phase_takes_as_long_as_the_plans_rates_say(two_sites):
    topology = variants.with_capacity(variants.with_distance(two_sites, 0), 300e9)
    ends = [(f"a-h{h}:eth{n}", f"b-h{h}:eth{n}") for h, n in ((0, 0), (0, 1), (1, 0))]
    copy = job(flows=[{"src": a, "dst": b, "bytes": "1GB"} for a, b in ends])
    slowest = max(8 * f.bytes / f.rate_bps for f in plan(topology, [expand(topology, copy)]).flows)
    assert predict(topology, copy).iteration_seconds == pytest.approx(slowest, rel=1e-3)


def test_a_small_window_sends_once_in_each_round_trip_and_a_late_flow_starts_late():
    copy = job(flows=[{"src": "a-h0:eth0", "dst": "b-h0:eth0", "bytes": "40MB", "start": "1s"}])
    found = predict(fabric(1, 1), copy, Conditions(window=4_000_000))
    assert found.iteration_seconds == pytest.approx(1 + 9 * 0.01 + 0.005, rel=1e-3)


@given(st.integers(2, 6), st.integers(1, 4), st.integers(1, 3))
def test_the_schedule_has_megatrons_bubble_and_pays_for_slow_sends(stages, chunks, rounds):
    pipeline, work = Pipeline(stages, chunks, rounds * stages), np.ones(stages)
    none = np.zeros((stages, stages))
    assert pipeline.unhindered(work) == pytest.approx(rounds * stages + (stages - 1) / chunks)
    assert pipeline.waiting(work, none, none) == pytest.approx(0, abs=1e-9)
    assert pipeline.waiting(work, none, none + 0.1) >= 0.2 * (stages - 1) - 1e-9


def test_overlap_hides_some_of_the_gradients(two_sites):
    plain, hidden = (predict(two_sites, llama(two_sites, overlap=on)) for on in (False, True))
    assert plain.phases[-1].exposed_seconds == plain.phases[-1].seconds == hidden.phases[-1].seconds
    assert 0 < hidden.phases[-1].exposed_seconds < plain.phases[-1].exposed_seconds
    assert wire.from_message(wire.to_message(plain, prediction_pb2.Prediction), Prediction) == plain


@pytest.mark.slow
@settings(max_examples=12)
@given(
    st.sampled_from(["megatron", "llama3"]),
    st.sampled_from([("ddp", 1), ("zero1", 2), ("zero3", 1)]),
    st.sampled_from([(1, 2), (2, 2), (1, 4)]),
    st.lists(st.floats(1, 4000), min_size=3, max_size=3),
)
def test_more_distance_or_less_bandwidth_is_never_faster(two_sites, order, how, degrees, values):
    (sharding, chunks), (tp, pp) = how, degrees
    train = llama(two_sites, "gpt3-1.3b", order, tp, pp, sharding=sharding, virtual_stages=chunks)
    for axis, unit, way in ((Axis.DISTANCE, 1e3, 1), (Axis.BANDWIDTH, 1e9, -1)):
        points = sweep(two_sites, train, PLAIN, axis, [x * unit for x in values]).points[::way]
        for better, worse in pairwise(points):
            assert worse.iteration_seconds >= better.iteration_seconds * (1 - 1e-9)
            assert worse.efficiency <= 1 + 1e-9


def test_a_measured_step_sets_the_speed_of_compute(two_sites):
    train = llama(two_sites)
    here = predict(two_sites, train, Conditions(measured_step=7))
    there = predict(two_sites, train, Conditions(measured_step=7, measured_in_one_site=True))
    assert (here.iteration_seconds, there.ideal_seconds) == pytest.approx((7, 7), rel=1e-5)
    assert "the nearest is" in refusal(predict, two_sites, train, Conditions(measured_step=1e-3))


def test_a_job_that_does_not_fit_is_told_the_nearest_that_does(two_sites):
    found = predict(two_sites, llama(two_sites, tp=1, pp=1)).memory
    assert (found.fits, found.remedy.split("with ")[1]) == (
        False,
        "training.sharding: zero1, not ddp",
    )
    assert predict(two_sites, llama(two_sites, tp=1, pp=1, sharding="zero1")).memory.fits
    assert "no layout fits on 8 GPUs" in refusal(
        advise, two_sites, llama(two_sites, "llama3-405b"), PLAIN
    )


@pytest.mark.slow
def test_the_search_is_as_fast_as_trying_every_layout(two_sites):
    train = llama(two_sites, tp=1, pp=1, global_batch=8)
    advice = advise(two_sites, train, PLAIN)
    every = [predict(two_sites, other) for other, _ in layouts(Workload.of(two_sites, train))]
    fastest = min(found.iteration_seconds for found in every if found.memory.fits)
    assert (advice.predicted_before.memory.fits, advice.predicted_after.memory.fits) == (
        False,
        True,
    )
    assert advice.predicted_after.iteration_seconds <= fastest * (1 + 1e-9)


def test_the_size_is_the_least_that_meets_the_target(two_sites):
    train = llama(two_sites)
    found = size(two_sites, train, 0.9, PLAIN)
    least = found.healthy.capacity_bps
    enough, short = (variants.with_capacity(two_sites, x) for x in (least, least / 1.011))
    assert predict(short, train).efficiency < 0.9 <= predict(enough, train).efficiency
    spare = variants.with_capacity(two_sites, found.any_one_failure.capacity_bps)
    for part in [*variants.fibres(spare), variants.switch(spare, "b-otn1")]:
        assert predict(spare.with_links_down(part.ports), train).efficiency >= 0.9


def test_a_target_out_of_reach_gets_its_reason_and_the_nearest():
    topology = fabric(2, 2, rails=2)
    found = size(topology, llama(topology), 1, PLAIN)
    assert (found.healthy.met, found.any_one_failure.met) == (False, False)
    assert "at any capacity" in found.healthy.reason
    assert 0.99 < found.healthy.efficiency < 1
    assert "second route" in found.any_one_failure.reason


def test_capacities_that_are_not_whole_numbers_do_not_hang_the_sizing(two_sites, examples):
    found = size(two_sites, load_job(examples / "train.yaml"), 1, PLAIN)
    assert (found.healthy.met, found.any_one_failure.met) == (False, False)
    assert found.healthy.efficiency == pytest.approx(0.998, abs=0.001)


def test_the_usual_gpu_counts_are_those_that_whole_hosts_give():
    topology = fabric(4, 4, rails=2)
    half = replace(llama(topology), hosts=("a-h0", "a-h1", "b-h0", "b-h1"))
    points = sweep(topology, half, PLAIN, Axis.GPUS).points
    assert [(point.value, bool(point.efficiency)) for point in points] == [
        (gpus, True) for gpus in (4, 8, 16)
    ]


def test_inference_names_the_placements_that_meet_its_limits():
    topology = fabric(3, 3, rails=4)
    inference = {"prefill": "a-h0", "decode": "a-h1,b-h0", "prompt": 1024}
    serve = job(model="mixtral-8x7b", inference=inference)
    found = predict(topology, serve, Conditions(token_limit=0.02)).serving
    given, *others = found.placements
    assert given.token_seconds * given.token_network_share == pytest.approx(64 * 0.005, rel=0.01)
    cache = 8 * 1024 * 32 * 2048 * 2 / 400e9 + 0.005
    assert given.first_token_seconds * given.first_token_network_share == pytest.approx(cache, 0.01)
    assert [bool(each.misses) for each in (given, *others)] == [True] + [False] * 4
    assert found.remedy.startswith("it meets the limits with prefill in")
    hopeless = predict(topology, replace(serve, period=1), Conditions(first_token_limit=1e-3))
    assert "The nearest is prefill in a, decode in a" in hopeless.serving.remedy


def test_the_commands(aidc, examples, tmp_path, write):
    files = examples / "two-sites.yaml", examples / "train.yaml"
    found = aidc.json("predict", *files)
    assert (found["basis"], 0.9 < found["efficiency"] < 1) == ("modelled", True)
    swept = aidc.json("predict", *files, "--sweep", "gpus=4,8,16", "--plot", tmp_path / "p.png")
    assert ["efficiency" in point for point in swept["points"]] == [True, True, False]
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")
    assert "any one failure: " in aidc.text("size", *files)
    assert load_job(write(aidc.json("advise", *files, "--search")["job"])).training
    assert "--window: 'wide' is not a size" in aidc.refusal("predict", *files, "--window", "wide")
