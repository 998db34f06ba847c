"""Calls that Python makes easy to get wrong either do what they seem to, or fail loudly."""

import re
from dataclasses import replace

import pytest

from aidc.errors import InputError
from aidc.formats import load_job, load_jobs
from aidc.job import Inference, Storage
from aidc.placement import Constraints
from aidc.status import ControllerError, Reason
from aidc.telemetry_client import TelemetryClient
from aidc.topology import Link
from aidc_sim.packet.settings import Settings
from aidc_te.placement import place
from aidc_te.planning import without
from tests.support.cases import EXAMPLES

COPY, ALL_REDUCE = (load_job(EXAMPLES / f"{name}.yaml") for name in ("copy", "all-reduce"))


def test_a_string_of_hosts_is_a_host_list_as_in_a_file():
    pair = ("c-h0", "c-h1")
    assert Constraints(free="c-h[0-1]", without="c-h1") == Constraints(pair, without=("c-h1",))
    assert replace(ALL_REDUCE, hosts="c-h[0-1]").hosts == pair
    assert Storage("c-h[0-1]").hosts == pair
    assert Inference("c-h[0-1]", "c-h2", prompt=1) == Inference(pair, ("c-h2",), prompt=1)
    with pytest.raises(InputError, match="free: the brackets"):
        Constraints(free="c-h[0-1")


def test_any_other_string_is_one_name(two_sites, write):
    assert replace(ALL_REDUCE, rank_map="a-h0:0").rank_map == ("a-h0:0",)
    assert Link("a:1", "b:1", 1e9, risk_groups="duct").risk_groups == ("duct",)
    assert Settings(unplanned="copy").unplanned == ("copy",)
    assert two_sites.with_links_down("a-l0:1") == two_sites.with_links_down(["a-l0:1"])
    assert without(two_sites, "a-s0") == without(two_sites, ["a-s0"])
    hostless = write({"name": "j", "collectives": [{"op": "all-reduce", "bytes": 1}]})
    assert load_jobs(hostless, hosts="a-h0")[0].job.hosts == ("a-h0",)
    with pytest.raises(InputError, match="needs 1 free hosts, and has 0"):
        place(two_sites, ALL_REDUCE, Constraints(count=1), within="a-h10")


def test_the_client_takes_a_string_for_one_name(client):
    client.submit_job(COPY)
    assert client.renew_jobs("copy") == []
    assert client.renew_jobs("gone") == ["gone"]
    assert [each.name for each in client.rank_endpoints("a-h0", "b-h0")] == ["b-h0"]
    with pytest.raises(InputError, match="no link at 'a-l0:99'"):
        TelemetryClient(client).loss_over_time("a-l0:99")


@pytest.mark.parametrize("live", ["copy", "copy\nother", ""])
def test_a_sync_refuses_a_string_and_deletes_nothing(client, live):
    client.submit_job(COPY)
    with pytest.raises(TypeError, match="a list of names"):
        client.sync_jobs(live, grace_seconds=0, allow_empty=True)
    assert [job.name for job in client.list_jobs()] == ["copy"]


def test_an_empty_list_of_free_hosts_means_none_and_no_list_means_all(client, two_sites):
    for ask in (client.place, lambda *question: place(two_sites, *question)):
        assert len(ask(ALL_REDUCE, Constraints(count=2)).job.hosts) == 2
        for nothing in ((), [], ""):
            with pytest.raises(InputError, match="needs 2 free hosts, and has 0"):
                ask(ALL_REDUCE, Constraints(free=nothing, count=2))


def test_a_reason_equals_the_manuals_spelling_and_its_own_value(client):
    with pytest.raises(ControllerError) as raised:
        client.get_job("gone")
    reason = raised.value.reason
    for spelling in ("JOB_NOT_FOUND", "job_not_found", Reason.JOB_NOT_FOUND):
        assert (reason == spelling, spelling == reason, reason != spelling) == (True, True, False)
        assert Reason(spelling) is reason
    assert reason not in ("JOB_EXISTS", Reason.JOB_EXISTS, None)
    assert reason in {"job_not_found"}
    assert str(reason) == "job_not_found"

    manual = (EXAMPLES.parent / "docs/api.md").read_text().partition("## Refusals")[2]
    spellings = re.findall(r"`([A-Z_]+)`", manual)
    assert [each for each in Reason if each not in spellings] == []
