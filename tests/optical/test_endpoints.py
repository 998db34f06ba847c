"""Ranking endpoints, and the calls and commands for schedulers."""

import pytest

from aidc.client import Client
from aidc.endpoints import Basis
from aidc.errors import InputError
from aidc.formats import load_jobs
from aidc_controller.embedded import EmbeddedController
from aidc_te.endpoints import Ranker, Readings
from aidc_te.planning import plan
from aidc_te.routing import Routes
from aidc_te.traffic import expand
from tests.support.optical_cases import across, sites

NEAR_AND_FAR = sites(
    {"between": ["a", "b"], "length": "100km"},
    {"between": ["a", "c"], "length": "1000km"},
    names="abcd",
)
BUSY = across("busy", 1, 2)
CANDIDATES = {site: ("a-h0:eth0", f"{site}-h0:eth0") for site in "dcb"}


def ranked(size, *measure):
    flows = plan(NEAR_AND_FAR, [expand(NEAR_AND_FAR, BUSY)]).flows
    return Ranker(Routes(NEAR_AND_FAR), flows).rank(CANDIDATES, size, *measure)


def test_delay_decides_a_small_transfer_and_load_a_large_one():
    assert [each.name for each in ranked(10**6)] == ["b", "c", "d"]
    far, near, unreachable = ranked(10**9)
    assert (far.name, far.load, near.load, unreachable.seconds) == ("c", 1 / 8, 2, None)
    assert (far.seconds, near.seconds) == pytest.approx((0.02 + 0.005004, 0.06 + 0.000504))
    assert (near.load_basis, near.delay_basis) == (Basis.MODELLED, Basis.MODELLED)


def test_measurements_take_the_place_of_the_plan_link_by_link():
    def measure(ports):
        return Readings(dict.fromkeys(ports, 0.0) | {"a-otn0:2": 5e10}, {"a-otn0:2": 0.001})

    near, far, _ = ranked(10**9, measure)
    assert (near.name, near.load, near.delay_seconds) == ("b", 1 / 8, pytest.approx(0.001004))
    assert (near.load_basis, near.delay_basis) == (Basis.MEASURED, Basis.MIXED)
    assert (far.load_basis, far.delay_basis) == (Basis.MEASURED, Basis.MODELLED)


@pytest.fixture(scope="module")
def client():
    with EmbeddedController() as embedded, Client(embedded.address) as client:
        client.apply_topology(NEAR_AND_FAR)
        yield client


def test_the_ranking_follows_the_live_jobs(client, aidc):
    def names(**more):
        found = client.rank_endpoints("a-h0", ["c-h0", "b-h0:eth0", "a-h0"], 10**9, **more)
        return [each.name for each in found]

    assert names() == ["a-h0", "b-h0:eth0", "c-h0"]
    client.submit_job(BUSY)
    assert names() == ["a-h0", "c-h0", "b-h0:eth0"]
    assert names(inbound=True) == ["a-h0", "b-h0:eth0", "c-h0"]
    address = NEAR_AND_FAR.address["a-h3:eth0"]
    found = aidc.json("endpoints", "a-h0", "b-h[0-1]", address, "--server", client.address)
    assert [each["name"] for each in found["endpoints"]] == [address, "b-h0", "b-h1"]
    client.delete_job(BUSY.name)
    with pytest.raises(InputError, match=r"candidates\[1\]: no NIC, host or address is 'b-h9'"):
        client.rank_endpoints("a-h0", ["b-h0", "b-h9"])
    with pytest.raises(InputError, match="give 1 to 1,000"):
        client.rank_endpoints("a-h0", ["b-h0"] * 1001)


def test_arguments_that_no_message_can_hold_are_refused(client, aidc):
    def refusal(*arguments):
        return aidc.refusal("endpoints", "a-h0", *arguments, "--server", client.address)

    assert "at most 1 EiB" in refusal("b-h0", "--bytes", "1e30")
    assert "is not valid UTF-8" in refusal("b-h\udcff")


def test_the_controller_and_the_command_give_the_same_offsets(client, aidc, examples):
    for source in load_jobs(examples / "turns.yaml"):
        client.submit_job(source.job)
    assert client.interleave().turn("second").offset_seconds == 0.75
    files = examples / "spare-wavelengths.yaml", examples / "turns.yaml"
    assert aidc.json("interleave", *files) == aidc.json("interleave", "--server", client.address)
    for name in ("first", "second"):
        client.delete_job(name)
    assert client.interleave().rotations == ()
