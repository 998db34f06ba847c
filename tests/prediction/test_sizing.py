"""Whole links between pairs of sites, checked by predicting on fabrics that have so many."""

import pytest

from aidc.formats import load_job, load_topology
from aidc.prediction import Conditions, Paths
from aidc_te.prediction import predict, variants
from aidc_te.prediction.outline import with_link_counts
from aidc_te.prediction.sizing import size
from tests.support.traffic_cases import fabric, job

TRAIN = job(
    hosts="a-h[0-3],b-h[0-3]",
    model="llama3-8b",
    parallelism={"tp": 4},
    training={"global_batch": 256, "sequence": 8192, "sharding": "zero1", "replicas": 2},
)


def star(links):
    """The job is in a and b. Site c hangs on a."""
    link = {"capacity": "100Gbps", "length": "300km"}
    long_links = [{"between": ["a", "b"], "links": links, **link}, {"between": ["a", "c"], **link}]
    return fabric(4, 4, 1, rails=4, long_links=long_links)


@pytest.mark.slow
@pytest.mark.parametrize("paths", Paths)
def test_the_links_are_the_fewest_that_meet_the_target(paths):
    conditions = Conditions(paths=paths, seeds=20 if paths is Paths.ECMP else None)
    found = size(star(2), TRAIN, 0.95, conditions)
    used, unused = found.site_pairs
    assert (used.between, used.link_bps, used.present_links) == (("a", "b"), 100e9, 2)
    assert (unused.between, unused.links) == (("a", "c"), 0)
    noise = 0.003 * (paths is Paths.ECMP)
    assert predict(star(used.links), TRAIN, conditions).efficiency >= 0.95 - noise
    assert predict(star(used.links - 1), TRAIN, conditions).efficiency < 0.95 + noise
    if paths is Paths.SPRAY:
        assert used.links - 1 < found.healthy.capacity_bps / 100e9 <= used.links


@pytest.mark.slow
def test_the_links_for_a_failure_outlast_any_one(examples):
    topology, train = load_topology(examples / "two-sites.yaml"), load_job(examples / "train.yaml")
    [pair] = size(topology, train, 0.97, Conditions()).site_pairs
    assert pair.links_with_one_failure > pair.links

    def worst(count):
        built = with_link_counts(topology, {("a", "b"): count})
        parts = [*variants.fibres(built), *(variants.switch(built, n) for n in ("a-gw0", "b-otn0"))]
        return min(predict(built.with_links_down(p.ports), train).efficiency for p in parts)

    assert worst(pair.links_with_one_failure - 1) < 0.97 <= worst(pair.links_with_one_failure)


@pytest.mark.parametrize(
    ("conditions", "cause"),
    [
        (Conditions(window=2**20), "the window of 1.049 MB holds"),
        (Conditions(), "the delay of 1.5"),
    ],
)
def test_a_target_out_of_reach_names_its_cause(conditions, cause):
    found = size(star(2), TRAIN, 1, conditions)
    assert found.healthy.reason.startswith(cause)
    assert found.site_pairs[0].links is None


@pytest.mark.slow
def test_a_fabric_with_its_own_addresses_and_no_gateways_is_sized(examples):
    copy = job(
        flows=[{"src": f"a-h{n}:eth0", "dst": f"b-h{n}:eth0", "bytes": "9GB"} for n in (0, 1)]
    )
    [pair] = size(load_topology(examples / "routed.yaml"), copy, 0.9, Conditions()).site_pairs
    assert pair.links == 2


@pytest.mark.slow
def test_a_failure_that_holds_the_job_back_is_named(two_sites, examples):
    found = size(two_sites, load_job(examples / "train.yaml"), 0.99, Conditions())
    assert found.healthy.met
    assert found.any_one_failure.reason.startswith("the loss of switch ")


def test_a_job_in_one_site_needs_no_link(aidc, examples, write):
    inside = write(
        {"name": "in", "hosts": "a-h[0-1]", "collectives": [{"op": "all-reduce", "bytes": "1GB"}]}
    )
    assert "healthy: 0 bit/s" in aidc.text("size", examples / "two-sites.yaml", inside)
