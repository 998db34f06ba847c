"""`aidc place` and the Place call. The search itself is tested in tests/placement."""

import re

import pytest

from aidc.errors import InputError
from aidc.formats import load_job
from aidc.placement import Constraints
from tests.support.placement_cases import RING, fabric, job


@pytest.fixture
def new(write):
    return write({"name": "new", **RING}, "new.json")


@pytest.mark.slow
def test_the_controller_offers_only_hosts_that_no_job_uses(served):
    served.client.submit_job(job("a-h0,b-h0", "old"))
    assert served.client.place(job(), Constraints(count=2)).job.hosts == ("a-h1", "b-h1")
    with pytest.raises(InputError, match="needs 3 free hosts, and has 2"):
        served.client.place(job(), Constraints(count=3))
    elsewhere = served.client.place(job(), Constraints(count=8), fabric())
    assert (elsewhere.sites, elsewhere.cost.long_haul_bytes) == ({"a": 8}, 0)


def test_a_running_job_swaps_one_host_and_keeps_the_others_ranks(aidc, served, write):
    running = write({"name": "new", "hosts": "a-h0,b-h0", **RING})
    served.client.submit_job(load_job(running))
    found = aidc.json("place", running, "--without", "b-h0", "--server", served.address)
    assert found["job"]["hosts"] == ["a-h0", "a-h1"]
    assert (found["added"], found["removed"]) == (["a-h1"], ["b-h0"])


def test_the_output_is_a_job_file(aidc, examples, new, write):
    old = write({"name": "old", "hosts": "a-h[0-1]", **RING}, "old.json")
    flags = ("--topology", examples / "two-sites.yaml", "--running", old, "--count", 2)
    assert load_job(write(aidc.text("place", new, *flags))).hosts == ("b-h0", "b-h1")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ((), "give a count"),
        (("--count", 99), "error: the job needs 99 free hosts"),
        (("--count", 2, "--free", ""), "--free names no host"),
        (("--count", 2, "--free", "a-h0,a-h9"), "--free: .*a-h9"),
    ],
)
def test_a_refusal_names_the_flag(aidc, examples, new, flags, message):
    refusal = aidc.refusal("place", new, "--topology", examples / "two-sites.yaml", *flags)
    assert re.search(message, refusal)
