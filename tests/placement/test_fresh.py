import pytest

from aidc.errors import InputError
from aidc.hostlist import expand as hosts_of
from aidc_te.planning import plan
from aidc_te.traffic import expand
from tests.support import brute_placement as brute
from tests.support.placement_cases import RING, fabric, job, placed, training

THREE = fabric()


def test_a_job_that_fits_takes_the_smallest_site_and_leaf_that_hold_it():
    placement = placed(THREE, job(), count=3, free="a-h[0-7],b-h[0-3,5-7],c-h[0-1]")
    assert placement.job.hosts == ("b-h5", "b-h6", "b-h7")
    assert placement.cost.long_haul_bytes == 0


def test_fragments_of_all_sites_hold_a_job_that_fits_in_none():
    free = "a-h[1,6],b-h3,c-h[0,2,7]"
    placement = placed(THREE, job(), count=6, free=free)
    assert set(placement.job.hosts) == set(hosts_of(free))
    assert placement.sites == {"a": 2, "b": 1, "c": 3}
    assert placement.cost.site_crossings == 3


def test_sites_part_between_pipeline_stages_rather_than_inside_one():
    placement = placed(THREE, job(**training(pp=2)), count=8, free="a-h[0-6],b-h[0-4]")
    assert placement.sites == {"a": 4, "b": 4}
    assert len({host[0] for host in placement.job.hosts[:4]}) == 1


def test_with_a_huge_batch_it_is_the_pipelines_that_stay_inside_sites():
    new = job(**training(batch=8192, pp=2))
    hosts = placed(THREE, new, count=8, free="a-h[0-6],b-h[0-4]").job.hosts
    assert [host[0] for host in hosts[:4]] == [host[0] for host in hosts[4:]]


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys", [RING, training(pp=2), training(batch=6144, pp=2), training(pp=3, order="pp-dp")]
)
def test_no_choice_and_order_of_sites_sends_less_on_the_long_haul(keys):
    least = brute.least_bytes(THREE, job(**keys), 6)
    for free in [(1, 2, 3), (5, 1, 1), (2, 4, 3), (2, 2, 2)]:
        offered = [f"{site}-h[0-{count - 1}]" for site, count in zip("abc", free, strict=True)]
        placement = placed(THREE, job(**keys), count=6, free=offered)
        assert placement.cost.long_haul_bytes <= 1.01 * brute.least_within(least, free)


def test_a_busy_long_link_is_avoided_and_the_planner_agrees():
    star, running = fabric(joined=["ab", "ac"]), job("a-h0,b-h0", "old")
    constraints = {"count": 6, "free": "a-h[4-6],b-h[4-6],c-h[4-7]"}
    blind, aware = placed(star, job(), **constraints), placed(star, job(), [running], **constraints)
    assert set(blind.sites) == {"a", "b"}
    assert "c" in aware.sites

    def max_load(placement):
        traffic = [expand(star, each) for each in (running, placement.job)]
        return plan(star, traffic).summary.max_load

    assert (max_load(blind), max_load(aware)) == (2, 1)
    assert aware.harm == 0


def test_harm_that_cannot_be_avoided_is_stated():
    placement = placed(THREE, job(), [job("a-h0,b-h0", "old")], count=2, free="a-h4,b-h4")
    assert placement.harm == pytest.approx(1)


def test_leaves_whose_uplinks_are_full_are_avoided():
    topology = fabric("ab", leaves=4, spines=1)
    running = [job("a-h0,a-h4", "old")]
    free = "a-h[1-3,5-6,8-10,12-14]"
    assert "a-h1" in placed(topology, job(), count=5, free=free).job.hosts
    placement = placed(topology, job(), running, count=5, free=free)
    assert set(placement.job.hosts) <= set(hosts_of("a-h[8-14]"))
    assert placement.harm == 0


def test_by_default_every_host_is_free_that_no_job_uses():
    copy = {"flows": [{"src": "a-h0:eth0", "dst": "b-h0:eth0", "bytes": 1}]}
    running = [job([], "copy", **copy), job("c-h[0-7]", "old")]
    assert set(placed(THREE, job(), running, count=14).job.hosts) == set(
        hosts_of("a-h[1-7],b-h[1-7]")
    )


def test_a_host_whose_nic_is_down_is_left_out():
    placement = placed(THREE.with_links_down(["a-h0:eth0"]), job(), count=2, free="a-h[0-2]")
    assert placement.job.hosts == ("a-h1", "a-h2")
    assert placement.notes == ("left out, a NIC is down: a-h0",)


def test_sites_that_cannot_reach_each_other_are_not_combined():
    topology = fabric(joined=["bc"])
    placement = placed(topology, job(), count=4, free="a-h[0-1],b-h[0-1],c-h[0-2]")
    assert set(placement.sites) == {"b", "c"}


@pytest.mark.parametrize(
    ("new", "constraints", "message"),
    [
        (job(), {"count": 3, "free": "a-h[0-1]"}, "needs 3 free hosts, and has 2"),
        (job(), {"count": 10**9}, "needs 1,000,000,000 free hosts"),
        (job(), {"count": 2, "free": "a-h[7-8]"}, "constraints.free: unknown host 'a-h8'"),
        (job(), {}, "give a count"),
        (job("a-h[0-1]"), {"without": "a-h2"}, "a-h2 is not one of the job's hosts"),
        (job(**training(pp=2)), {"count": 3}, "pp 2 does not divide the 3 GPUs"),
        (job("a-h0", rank_map=["a-h0:0"], **RING), {}, "whole hosts"),
        (job("a-h0", storage={"hosts": "a-h1", "dataset": 1}), {}, "only training and"),
    ],
)
def test_refusals(new, constraints, message):
    with pytest.raises(InputError, match=message):
        placed(THREE, new, **constraints)
