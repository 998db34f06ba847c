import math
from dataclasses import replace

import pytest

from aidc.prediction import Conditions
from aidc_sim.availability import Failures, availability
from aidc_sim.availability.failures import HOUR, Kind, Recovery
from aidc_te.prediction import predict, variants
from tests.support.traffic_cases import TINY, everywhere, fabric, refusal

NEVER = 1e15
PERFECT = Failures(*[Kind(perfect=True)] * 4, reroute=0, restart=0, checkpoint_write=1e-9)


def train(topology):
    return everywhere(topology, shape=TINY, training={"global_batch": 8, "sequence": 64})


def study(topology, seed=1, duration=None, **changes):
    failures = replace(PERFECT, **changes)
    return availability(topology, train(topology), failures, Conditions(), duration, seed)


def two_state(up, down, **more):
    return Kind(fails_every=up, degrades_every=NEVER, repair=down, detection=0, **more)


@pytest.mark.slow
def test_one_fibre_gives_the_two_state_closed_form():
    fibre = two_state(90 * HOUR, 10 * HOUR)
    found = [study(fabric(1, 1), seed, 1e5 * HOUR, fibre=fibre) for seed in range(40)]
    assert sum(each.goodput for each in found) / 40 == pytest.approx(0.9, abs=0.002)
    assert sum(low <= 0.9 <= high for low, high in (x.confidence_interval for x in found)) >= 35
    assert found[0].costliest_part == "fibre"
    assert found[0] == study(fabric(1, 1), 0, 1e5 * HOUR, fibre=fibre) != found[1]


def test_two_fibres_cost_what_the_planner_says_unless_they_share_a_duct():
    fibre, long = two_state(80 * HOUR, 20 * HOUR), {"links": 2, "capacity": "1Gbps"}
    apart = fabric(1, 1, rails=2, long_links=[long])
    one_left = apart.with_links_down(variants.fibres(apart)[0].ports)
    whole, slow = (predict(t, train(apart)).iteration_seconds for t in (apart, one_left))
    assert whole / slow < 0.6
    assert study(apart, fibre=fibre).goodput == pytest.approx(0.64 + 0.32 * whole / slow, abs=0.01)
    ducted = fabric(1, 1, rails=2, long_links=[{**long, "risk_groups": ["duct"]}])
    assert study(ducted, fibre=fibre).goodput == pytest.approx(0.8, abs=0.01)


def test_goodput_follows_daly_and_peaks_at_the_young_daly_interval():
    between, write, restore = 5 * HOUR, 60, 300
    given = {"gpu": two_state(2 * between, HOUR), "checkpoint_write": write, "restore": restore}
    best, goodputs = math.sqrt(2 * write * between), []
    assert study(fabric(2), **given).checkpoint_interval_seconds == pytest.approx(best)
    for interval in (best / 2, best / 1.4, best, best * 1.4, best * 2):
        spent = between * math.exp(restore / between) * math.expm1((interval + write) / between)
        goodputs.append(study(fabric(2), checkpoint_interval=interval, **given).goodput)
        assert goodputs[-1] == pytest.approx(interval / spent, abs=0.003)
    assert max(goodputs) == goodputs[2]


def test_each_recovery_costs_more_than_the_one_before():
    times = {"reroute": 0.05, "restart": 60, "checkpoint_write": 10}
    goodputs = [
        study(fabric(2), gpu=two_state(10 * HOUR, HOUR, recovery=recovery), **times).goodput
        for recovery in Recovery
    ]
    assert goodputs == sorted(set(goodputs), reverse=True)


def test_a_degraded_gpu_slows_the_job_until_it_is_repaired():
    gpu = Kind(NEVER, 3 * HOUR, NEVER, HOUR, degraded_share=0.5)
    assert study(fabric(1), gpu=gpu).goodput == pytest.approx(0.75 + 0.25 * 0.5, abs=0.005)
    assert "at most" in refusal(study, fabric(1), duration=1e15, gpu=gpu)


def test_the_command_accounts_for_all_time(aidc, examples, write):
    files = "availability", examples / "two-sites.yaml", examples / "train.yaml", "--failures"
    found = aidc.json(*files, examples / "failures.yaml")
    assert found["goodput"] + sum(loss["share"] for loss in found["losses"]) == pytest.approx(1)
    assert all(loss["share"] > 0 for loss in found["losses"])
    assert "input.yaml:1: gpu.repair" in aidc.refusal(*files, write("gpu: {repair: 0s}"))
