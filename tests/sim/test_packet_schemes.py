"""What each scheme achieves at 400G. benchmarks/flow_control.py runs these cases for longer."""

import random
from dataclasses import replace

import numpy as np
import pytest

from aidc.job import Flow, Job
from aidc_sim.packet.settings import Change, Enforcement, NicTuning, Paths, Scheme, Settings
from aidc_sim.packet.simulation import simulate
from benchmarks import packet_cases as cases
from benchmarks.packet_cases import ENDLESS, LINE_RATE, LONG_LINK, bystander, crossing, goodput, run
from tests.support.ceiling_checks import far_apart, one_shared_pair, shared_pairs_case
from tests.support.planning_cases import job, wired

BY = [Enforcement.PAUSE, Enforcement.CNP]


@pytest.mark.parametrize("by", BY)
@pytest.mark.parametrize("scheme", [Scheme.FIRST_HOP, Scheme.PLANNED])
@pytest.mark.parametrize(("senders", "onset", "capacity"), [(16, 0, 1.6e12), (4, 2e-4, 0.8e12)])
def test_near_congestion_is_stopped_at_the_first_hop(by, scheme, senders, onset, capacity):
    fabric = cases.two_sites(km=1000)
    port = cases.long_port(fabric)
    result = run(
        fabric,
        [crossing(senders, senders), bystander()],
        scheme=scheme,
        enforcement=by,
        changes=(Change(onset, port, capacity),),
        duration=2e-3,
        sample_interval=2e-6,
    )
    reaction, queue, utilisation = cases.NEAR_TARGETS[by]
    assert result.totals.dropped_bytes == 0
    assert cases.reaction(result, onset, capacity) <= reaction
    assert result.totals.peak_queue_bytes < queue
    assert cases.rate(result, cases.sent_by(result, [port]), onset, 2e-3) >= utilisation * capacity
    assert goodput(result, 0, 2e-3, bystanding=True) >= 0.99 * LINE_RATE
    assert (result.totals.pauses == 0) == (by is Enforcement.CNP)


def test_pfc_alone_stalls_the_bystander():
    jobs = [crossing(16, 16), bystander()]
    result = run(cases.two_sites(km=100), jobs, scheme=Scheme.PFC, duration=3e-3)
    assert result.totals.dropped_bytes == 0
    assert goodput(result, 1e-3, 3e-3, bystanding=True) < 0.3 * LINE_RATE


@pytest.mark.slow
@pytest.mark.parametrize("by", BY)
@pytest.mark.parametrize("senders", [2, 8])
@pytest.mark.parametrize("spread", [0, 5e-3])
def test_ceilings_keep_the_far_side_lossless_and_busy(by, senders, spread):
    starts = [spread * draw for draw in (random.Random(i).random() for i in range(senders))]
    jobs = [crossing(senders, 1, starts=starts)]
    result = run(cases.two_sites(km=1000), jobs, enforcement=by, duration=0.03)
    assert result.totals.dropped_bytes == 0
    assert goodput(result, 0.0101, 0.03) >= 0.98 * LINE_RATE


@pytest.mark.parametrize("scheme", [Scheme.PFC, Scheme.DCQCN, Scheme.FIRST_HOP])
def test_without_ceilings_the_far_side_loses_packets_but_the_flows_finish(scheme):
    result = run(cases.two_sites(km=1000), [crossing(2, 1, 200_000_000)], scheme=scheme)
    assert result.totals.dropped_bytes > 50e6
    assert result.totals.delivered_bytes == 400_000_000


@pytest.mark.slow
@pytest.mark.parametrize("by", BY)
@pytest.mark.parametrize(("km", "flows", "gap"), [(1000, 8, 0), (1000, 8, 7e-3), (100, 32, 1e-3)])
def test_unplanned_flows_are_admitted_without_loss_and_then_fill_the_link(by, km, flows, gap):
    jobs = [crossing(flows, 1, starts=[i * gap for i in range(flows)])]
    end = flows * gap + 0.04
    result = run(cases.two_sites(km), jobs, enforcement=by, unplanned=("copy",), duration=end)
    assert result.totals.dropped_bytes == 0
    assert goodput(result, end - 0.01, end) >= 0.95 * LINE_RATE


@pytest.mark.parametrize("by", BY)
def test_a_planned_flow_takes_the_receiver_back_from_an_unplanned_one_without_loss(by):
    fabric, jobs = cases.two_sites(km=1000), cases.late_start(0.025)
    result = run(fabric, jobs, enforcement=by, unplanned=("copy",), duration=0.05)
    assert result.totals.dropped_bytes == 0
    assert goodput(result, 0.022, 0.05) >= 0.95 * LINE_RATE
    delivered, column = result.samples.delivered_bytes, result.samples.pairs.index
    late = delivered[:, column((jobs[1].flows[0].src, jobs[1].flows[0].dst))]
    assert cases.rate(result, late, 0.042, 0.05) >= 0.9 * LINE_RATE


def test_a_planned_flow_waits_for_an_unplanned_one_that_comes_from_further_away():
    fabric = wired("a-h0/a-l0 c-h0/c-l0 b-h0/b-l0 a-l0/b-l0 c-l0/b-l0")
    delays = {"a-l0:2": 1e-3, "c-l0:2": 4e-3}
    fabric = replace(fabric, links=tuple(replace(k, delay=delays.get(k.a)) for k in fabric.links))
    jobs = [
        Job("near", flows=(Flow("a-h0:1", "b-h0:1", ENDLESS, start=0.02),)),
        Job("far", flows=(Flow("c-h0:1", "b-h0:1", ENDLESS),)),
    ]
    result = run(fabric, jobs, unplanned=("far",), duration=0.04)
    assert result.totals.dropped_bytes == 0
    assert goodput(result, 0.018, 0.04) >= 0.95 * LINE_RATE


def test_an_unplanned_flow_delays_no_planned_one_that_still_has_room():
    jobs = [crossing(1, 1), crossing(1, 1, 50_000_000, [4e-3], name="late", first=4)]
    result = run(cases.two_sites(km=100), jobs, unplanned=("copy",), duration=8e-3)
    [late] = [flow for flow in result.flows if flow.job == "late"]
    assert late.bytes * 8 / (late.finish_seconds - 4e-3 - 1e-3) >= 0.85 * LINE_RATE


@pytest.mark.slow
@pytest.mark.parametrize("by", BY)
def test_a_crowd_that_starts_at_once_is_held_on_the_near_side(by):
    result = run(*cases.crowded(), enforcement=by, duration=0.012)
    assert result.totals.dropped_bytes == 0
    assert goodput(result, 0.005, 0.012) >= 0.95 * LINE_RATE


@pytest.mark.parametrize("by", BY)
def test_two_jobs_that_share_a_pair_lose_nothing(by):
    result = run(*one_shared_pair(), enforcement=by)
    assert result.totals.dropped_bytes == 0
    assert all(flow.finish_seconds for flow in result.flows)


@pytest.mark.parametrize("by", BY)
def test_a_local_flow_gives_way_to_a_checkpoint_on_the_trainers_own_pair(by):
    fabric = far_apart(wired("a-h0/a-l0 b-h0/b-l0 b-h1/b-l0 a-l0/b-l0@800"))
    shared = "a-h0:1", "b-h0:1"
    train = job([("b-h1:1", "b-h0:1", 10**9, "pp"), (*shared, 10**8, "dp")], "train")
    checkpoint = job([(*shared, 6 * 10**8)], "checkpoint", period=1800.0)
    result = run(fabric, [train, checkpoint], enforcement=by, iterations=1)
    assert result.totals.dropped_bytes == 0
    assert 2e6 < result.totals.peak_queue_bytes < 15e6
    assert all(flow.finish_seconds for flow in result.flows)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 23, 40, 62])
def test_ceilings_keep_queues_short_on_random_fabrics_where_jobs_share_pairs(seed):
    """In these cases, ceilings that are too high build queues of 7 MB or more."""
    result = simulate(*shared_pairs_case(seed), Settings(scale=0.25))
    assert result.totals.dropped_bytes == 0
    assert result.totals.peak_queue_bytes < 2e6
    assert all(flow.finish_seconds for flow in result.flows)


def test_jobs_that_burst_in_turn_each_get_the_whole_long_link():
    size = 20_000_000
    result = run(cases.two_sites(km=100), cases.jobs_in_turn(size, slot=5e-4))
    assert result.totals.dropped_bytes == 0
    assert min(cases.burst_rates(result, round_trip=1e-3)) >= 0.9 * LONG_LINK


def test_granted_rates_divide_a_full_link():
    jobs = [crossing(4, 4, weight=3), crossing(4, 4, name="light", first=4)]
    result = run(cases.two_sites(km=1), jobs, duration=2e-3)
    delivered = result.samples.delivered_bytes[-1]
    assert delivered[:4].sum() / delivered[4:].sum() == pytest.approx(3, rel=0.05)


def test_pfc_on_a_long_link_is_lossless_only_if_its_headroom_fits():
    jobs = [crossing(8, 1, 50_000_000)]
    roomy = run(cases.two_sites(100, buffer=300_000_000, pfc=True), jobs, scheme=Scheme.PFC)
    tight = run(cases.two_sites(100, pfc=True), jobs, scheme=Scheme.PFC)
    assert roomy.totals.dropped_bytes == 0 < tight.totals.dropped_bytes
    assert not roomy.notes
    assert "of headroom, but b-gw0 can spare" in tight.notes[0]


def test_dcqcn_does_better_over_distance_when_tuned_for_it():
    fabric, jobs = cases.two_sites(km=100), [crossing(2, 1)]
    stock, tuned = (
        goodput(run(fabric, jobs, scheme=Scheme.DCQCN, tuning=tuning, duration=0.04), 0, 0.04)
        for tuning in (NicTuning.STOCK, NicTuning.DISTANCE)
    )
    assert tuned > 1.1 * stock


def test_dcqcn_is_within_5_percent_of_hpcc():
    result = run(*cases.hpcc_reference(), scheme=Scheme.DCQCN, mtu=4000)
    finishes = [flow.finish_seconds for flow in result.flows]
    assert finishes == pytest.approx(cases.HPCC_SECONDS, rel=0.05)


def test_pfc_is_within_10_percent_of_htsim():
    runs = (
        run(*cases.htsim_reference(seed), scheme=Scheme.PFC, paths=Paths.ECMP, seed=seed)
        for seed in (1, 2, 3)
    )
    mean = np.mean([flow.finish_seconds for result in runs for flow in result.flows])
    assert mean == pytest.approx(np.mean(cases.HTSIM_SECONDS), rel=0.10)
