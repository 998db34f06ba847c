"""Offsets, judged by laying the bursts out in time."""

import random
from dataclasses import replace

import numpy as np
import pytest

from aidc.formats import load_job
from aidc.job import Flow, Job
from aidc_te.interleaving import interleave
from tests.support.optical_cases import across, fitting, sites

FABRIC = sites({}, hosts=8)


def periodic(*bursts_and_periods):
    pairs = enumerate(bursts_and_periods)
    return [across(f"job{n}", n, seconds=burst, period=period) for n, (burst, period) in pairs]


def crowded_share(rotation):
    """Of the time, with more than one job sending."""
    times = 1.8e9 + (np.arange(9973) + 0.5) / 9973 * rotation.cycle_seconds
    sending = [
        (times - t.offset_seconds) % t.period_seconds < t.burst_seconds for t in rotation.turns
    ]
    return float(np.mean(np.sum(sending, axis=0) > 1))


@pytest.mark.parametrize(
    "jobs",
    [
        periodic((1, 2), (1, 2)),
        periodic((1, 6), (2, 6), (3, 6)),
        periodic((0.4, 1), (0.5, 2), (0.5, 4)),
        periodic((0.3, 2), (0.3, 3)),
        # Placing these one by one, each in the middle of a gap, leaves no room for the last.
        periodic((1, 10), (1, 10), (1, 10), (6, 10)),
        fitting(random.Random(1), 6),
    ],
)
def test_bursts_that_fit_take_turns(jobs):
    (rotation,) = interleave(FABRIC, jobs).rotations
    assert crowded_share(rotation) == 0 == rotation.excess < rotation.excess_together
    assert [turn.period_seconds for turn in rotation.turns] == [job.period for job in jobs]
    assert rotation.optimal


def test_bursts_that_cannot_fit_overlap_no_more_than_they_must():
    (rotation,) = interleave(FABRIC, periodic((3, 4), (2, 4))).rotations
    assert crowded_share(rotation) == pytest.approx(1 / 4, abs=1e-3)
    assert (rotation.excess, rotation.excess_together) == pytest.approx((1 / 5, 2 / 5))


def test_a_job_waits_to_stay_in_step_only_if_that_costs_less_than_colliding():
    def periods(burst):
        (rotation,) = interleave(FABRIC, periodic((burst, 1), (burst, 1.07))).rotations
        return [turn.period_seconds for turn in rotation.turns]

    assert periods(0.45) == [1.07, 1.07]
    assert periods(0.02) == pytest.approx([1, 1.07], rel=0.01)


def test_a_late_start_within_the_period_is_allowed_for():
    late = Job("late", flows=(Flow("a-h1:eth0", "b-h1:eth0", 50 * 10**9, start=1.0),), period=2)
    found = interleave(FABRIC, [*periodic((1, 2)), late])
    assert found.turn("late").offset_seconds == 0
    assert found.turn("late").next_start(101) == 102


def test_training_jobs_send_their_gradients_in_turn(examples):
    train = load_job(examples / "train.yaml")
    fabric = sites({}, hosts=64)
    first, second = (
        replace(
            train, name=name, parallelism=None, hosts=tuple(f"{s}-h{n}" for s in "ab" for n in ns)
        )
        for name, ns in (("first", range(32)), ("second", range(32, 64)))
    )
    (rotation,) = interleave(fabric, [first, second]).rotations
    assert rotation.turns[1].offset_seconds > 0
    assert rotation.excess < rotation.excess_together


def test_each_job_that_gets_no_turn_is_told_why():
    inside = Job("inside", flows=(Flow("a-h6:eth0", "a-h7:eth0", 10**9),), period=1)
    back = Job("back", flows=(Flow("b-h6:eth0", "a-h6:eth0", 10**9),), period=1)
    others = [inside, back, across("once", 2), across("hourly", 3, period=3600)]
    found = interleave(FABRIC, [*periodic((1, 2), (1, 2)), *others])
    assert [turn.job for turn in found.rotations[0].turns] == ["job0", "job1"]
    assert {each.job: each.reason for each in found.left_out} == {
        "inside": "it crosses no long link",
        "back": "it contends for no long link with a job that can take turns",
        "once": "it gives no period",
        "hourly": "its period is over 16 times another job's",
    }
    assert interleave(sites({"links": 2}), periodic((1, 2), (1, 2))).rotations == ()
