"""Step times under ECMP and spraying, and beside other jobs."""

from dataclasses import replace

import pytest

from aidc.formats import load_job
from aidc.prediction import Conditions, Paths
from aidc_controller.status.overload import overload
from aidc_te.planning import plan
from aidc_te.planning.rates import check_plan
from aidc_te.prediction import predict
from aidc_te.traffic import expand
from tests.support.traffic_cases import fabric, job, refusal

TWO_LINKS = fabric(4, 4, long_links=[{"links": 2, "capacity": "400Gbps", "delay": "0s"}])
ALONE = 8 * 10**9 / 400e9


def copy(*hosts, **more):
    flows = [{"src": f"a-h{n}:eth0", "dst": f"b-h{n}:eth0", "bytes": "1GB"} for n in hosts]
    return job(flows=flows, **more)


def seconds(one, *beside, **conditions):
    return predict(TWO_LINKS, one, Conditions(**conditions), beside).iteration_seconds / ALONE


def test_two_hashed_flows_collide_on_two_links_half_of_the_time():
    found = predict(TWO_LINKS, copy(0, 1), Conditions(paths=Paths.ECMP, seeds=400))
    figures = found.best_seconds, found.worst_seconds, found.planned_seconds
    assert [each / ALONE for each in figures] == pytest.approx([1, 2, 1], rel=1e-3)
    assert found.iteration_seconds / ALONE == pytest.approx(1.5, rel=0.05)


def test_queue_pairs_and_spraying_divide_what_whole_flows_cannot():
    three = copy(0, 1, 2)
    assert seconds(three) == pytest.approx(2, rel=1e-3)
    assert seconds(three, queue_pairs=2) == pytest.approx(1.5, rel=1e-3)
    assert seconds(three, paths=Paths.SPRAY) == pytest.approx(1.5, rel=1e-3)
    assert 1.5 < seconds(three, paths=Paths.ECMP, queue_pairs=16) < 1.8
    assert seconds(three, paths=Paths.ECMP) == pytest.approx(2.25, rel=0.05)


@pytest.mark.parametrize("paths", [Paths.PLANNED, Paths.SPRAY])
def test_a_neighbour_takes_the_links_for_the_part_of_the_time_that_it_sends(paths):
    other = copy(2, 3, name="other")
    assert seconds(copy(0, 1), other, paths=paths) == pytest.approx(2, rel=1e-3)
    now_and_then = replace(other, period=10 * ALONE)
    assert seconds(copy(0, 1), now_and_then, paths=paths) == pytest.approx(1 / 0.9, rel=1e-3)


@pytest.mark.slow
def test_jobs_under_one_seed_are_hashed_apart():
    assert seconds(copy(0), copy(1, name="other"), paths=Paths.ECMP) == pytest.approx(1.5, rel=0.1)


def test_a_neighbour_on_other_links_changes_nothing():
    found = predict(TWO_LINKS, copy(0), beside=[copy(1, name="other")])
    assert (found.iteration_seconds, found.neighbours[0].active_share) == (found.alone_seconds, 0)


def test_bad_neighbours_are_named():
    assert refusal(predict, TWO_LINKS, copy(0), None, [copy(1)]).startswith("beside[0].name: ")
    many = [copy(1, name=f"other-{n}") for n in range(17)]
    assert "more than the 16" in refusal(predict, TWO_LINKS, copy(0), None, many)


def test_checkpoints_are_no_standing_overload_and_leave_a_trainer_its_rates(two_sites, examples):
    train, checkpoint = (load_job(examples / f"{name}.yaml") for name in ("train", "checkpoint"))

    def planned(*jobs):
        made = plan(two_sites, [expand(two_sites, each) for each in jobs])
        rates = [f.rate_bps for f in made.flows if (f.job, f.phase) == (train.name, "dp")]
        return made, sum(rates)

    (_, alone), (shared, beside) = planned(train), planned(train, checkpoint)
    assert shared.summary.max_load > 1 == shared.summary.standing_load
    assert not list(overload(shared.summary))
    assert beside > 0.99 * alone
    assert min(f.rate_bps for f in shared.flows if f.job == train.name) > 0.99 * 400e9
    check_plan(two_sites, shared)
    writes = [8 * f.bytes / f.rate_bps for f in shared.flows if f.job == checkpoint.name]
    assert max(writes) < checkpoint.period / 5
    always, lowered = planned(train, replace(checkpoint, period=None))
    assert list(overload(always.summary))
    assert lowered < 0.9 * beside

    found = predict(two_sites, train, Conditions(paths=Paths.SPRAY), [checkpoint])
    assert found.neighbours[0].active_share < 0.01
    assert found.neighbours[0].iteration_seconds > 1.005 * found.alone_seconds
    assert found.alone_seconds < found.iteration_seconds < 1.001 * found.alone_seconds


def test_the_commands_say_what_planning_gains(aidc, examples):
    topology, train = examples / "two-sites.yaml", examples / "train.yaml"
    schemes = {
        s["scheme"]: s["iteration_seconds"]
        for s in aidc.json("compare", topology, train)["schemes"]
    }
    for scheme, flags in {
        "plan": (),
        "ideal spraying": ("--paths", "spray"),
        "ECMP, 4 queue pairs": ("--paths", "ecmp", "--queue-pairs", "4", "--seeds", "20"),
    }.items():
        found = aidc.json("predict", topology, train, *flags)
        assert found["iteration_seconds"] == pytest.approx(schemes[scheme])
    assert "Planning shortens an iteration by" in aidc.text("compare", topology, train)
    assert "Planning gains nothing" in aidc.text("predict", topology, train, "--paths", "spray")
    beside = aidc.text("predict", topology, train, "--beside", examples / "checkpoint.yaml")
    assert "of the time checkpoint sends" in beside
    assert "--paths: " in aidc.refusal("predict", topology, train, "--paths", "random")
