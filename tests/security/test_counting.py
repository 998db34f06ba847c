"""Requests are counted in their wire bytes. The lists and texts come from the descriptors."""

import random
import re

import grpc
import pytest
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from aidc import schema, wire
from aidc.client import Client
from aidc.errors import InputError
from aidc.job import Flow, Job
from aidc.topology import Topology
from aidc.v1 import controller_pb2 as api
from aidc.v1 import job_pb2, topology_pb2
from aidc.wire import from_message, mirror, records_in, to_message
from aidc_controller.access.rules import PUBLIC
from aidc_controller.api import counting
from aidc_controller.api.counting import check_counts, max_items
from aidc_controller.embedded import EmbeddedController
from tests.support.cases import flows_job, leaf_spine
from tests.support.wire_requests import LISTS, METHODS, TEXTS, nested, repeated, varint

FLOWS = LISTS["aidc.v1.Job.flows"][1]
FLOW = job_pb2.Flow(src="a-h0:eth0", dst="b-h0:eth0", bytes=1).SerializeToString()
RECORDS = dict(
    [
        *records_in(Job, job_pb2.Job.DESCRIPTOR),
        *records_in(Topology, topology_pb2.Topology.DESCRIPTOR),
    ]
)


def check(route, data):
    return check_counts(data, route[0].containing_type)


@pytest.fixture
def limit(monkeypatch):
    """One limit for all lists, which ends within a run of items. No item is sampled."""
    monkeypatch.setattr(counting, "max_items", lambda field: 2500)
    monkeypatch.setattr(counting, "_RECORDS", {})
    monkeypatch.setattr(counting, "SMALL_REQUEST_BYTES", 1000)
    return 2500


@pytest.mark.parametrize("name", LISTS)
def test_each_list_may_reach_its_limit_and_not_pass_it(name, limit):
    route = LISTS[name][1]
    check(route, repeated(route, limit))
    with pytest.raises(InputError, match=f"{route[-1].name}: has too many items; .* 2,500$"):
        check(route, repeated(route, limit + 1))


def test_the_limits_are_of_real_lists_and_no_lower_than_in_files():
    assert counting.MAX_ITEMS.keys() <= LISTS.keys()
    for descriptor, kind in RECORDS.items():
        for key, most in schema.list_limits(kind).items():
            assert max_items(mirror(kind, descriptor)[key]) == most


def test_only_whole_numbers_are_packed():
    packed = [route[-1] for _, route in LISTS.values() if route[-1].is_packed]
    assert {field.type for field in packed} == {FLOWS[-1].TYPE_UINT32}


@pytest.mark.parametrize("name", TEXTS)
def test_each_text_has_a_limit(name, monkeypatch):
    monkeypatch.setattr(counting, "MAX_TEXT_BYTES", 2000)
    monkeypatch.setattr(counting, "SMALL_REQUEST_BYTES", 2000)
    monkeypatch.setattr(counting, "_RECORDS", {})
    route = TEXTS[name][1]
    check(route, nested(route, b"x" * 2000))
    with pytest.raises(InputError, match=f"{route[-1].name}.*: has a text of over 2,000 bytes"):
        check(route, nested(route, b"x" * 2001))


def test_a_list_is_counted_however_it_is_written(limit):
    ranks = LISTS["aidc.v1.Collective.ranks"][1]
    for route, data in (
        (FLOWS, repeated(FLOWS, 1) * (limit + 1)),
        (FLOWS, repeated(FLOWS, limit // 2 + 1) * 2),
        (FLOWS, nested(FLOWS[:1], b"\xba\x00\x80\x00" * (limit + 1))),  # Padded numbers.
        (ranks, nested(ranks[:-1], (varint(ranks[-1].number << 3) + b"\0") * (limit + 1))),
        (ranks, repeated(ranks, limit + 1, varint(2**20))),
    ):
        parsed = GetMessageClass(route[0].containing_type).FromString(data).job
        assert len(parsed.flows or parsed.collectives[0].ranks) > limit
        with pytest.raises(InputError, match="too many items"):
            check(route, data)


def test_items_of_every_length_are_counted_once(limit):
    hosts = LISTS["aidc.v1.Job.hosts"][1]
    like_items = nested(hosts[1:], b"") * limit
    items = [nested(hosts[1:], like_items[:size]) for size in range(limit + 1)]
    check(hosts, nested(hosts[:1], b"".join(items[:limit])))
    with pytest.raises(InputError, match="too many items"):
        check(hosts, nested(hosts[:1], b"".join(items)))


def test_a_long_list_takes_one_step_for_each_run():
    assert check(FLOWS, repeated(FLOWS, 1024 * 200, FLOW)) == 2 + 200
    with_long_items = repeated(FLOWS[1:], 1, FLOW * 50) + repeated(FLOWS[1:], 5, FLOW)
    assert check(FLOWS, nested(FLOWS[:1], with_long_items * 1000)) == 2


def test_a_bad_sample_is_named_as_the_reader_would_name_it():
    data = repeated(FLOWS, 2048, FLOW) + repeated(FLOWS, 100_000)
    with pytest.raises(InputError, match=re.escape("flows[2048].src: '' is not a port")):
        check(FLOWS, data)


def test_a_long_list_is_read_only_as_far_as_its_first_bad_batch(monkeypatch):
    monkeypatch.setattr(wire, "BATCH_ITEMS", 100)
    good = job_pb2.Job(name="x").SerializeToString() + repeated(FLOWS[1:], 250, FLOW)
    flows = from_message(job_pb2.Job.FromString(good), Job).flows
    assert flows == (Flow("a-h0:eth0", "b-h0:eth0", 1),) * 250
    bad = job_pb2.Flow(src="a-h0:eth0", dst="b-h0:eth0").SerializeToString()
    with pytest.raises(InputError) as caught:
        from_message(job_pb2.Job.FromString(good + repeated(FLOWS[1:], 1000, bad)), Job)
    named = [problem.field for problem in caught.value.problems]
    assert named == [f"flows[{index}].bytes" for index in range(250, 300)]


FLOODS = {
    "unknown": b"\x78\0" * 101,
    "overwritten": b"\x0a\0" * 101,
    "scattered": repeated(FLOWS, 1, FLOW) * 101,
    "padded": nested(FLOWS[:1], (b"\x3a" + bytes([0x80 | len(FLOW), 0]) + FLOW) * 101),
}


@pytest.mark.parametrize("flood", FLOODS.values(), ids=FLOODS)
def test_the_counting_itself_is_limited(flood, monkeypatch):
    check(FLOWS, flood)
    monkeypatch.setattr(counting, "MAX_STEPS", 100)
    with pytest.raises(InputError, match="over 100 fields that are unknown or scattered"):
        check(FLOWS, flood)


def test_good_requests_pass_and_garbled_ones_fail_only_as_bad_input():
    request = api.PlanJobsRequest(
        topology=to_message(
            leaf_spine(leaves=8, hosts_per_leaf=4, spines=2), topology_pb2.Topology
        ),
        jobs=[to_message(flows_job("x", *[("a-h0", "a-h1")] * 9), job_pb2.Job)] * 3,
    )
    whole, draw, refusals = request.SerializeToString(), random.Random(0), 0
    check_counts(whole, request.DESCRIPTOR)
    for _ in range(500):
        data = bytearray(whole)
        data[draw.randrange(len(data))] = draw.randrange(256)
        try:
            check_counts(
                bytes(data[: draw.choice([len(data), len(data) // 2])]), request.DESCRIPTOR
            )
        except (InputError, DecodeError):
            refusals += 1
    assert 200 < refusals < 500


def test_a_server_counts_the_request_of_every_rpc(monkeypatch):
    monkeypatch.setattr(counting, "MAX_STEPS", 100)
    flood = (varint(99 << 3) + b"\0") * counting.SMALL_REQUEST_BYTES
    expected = dict.fromkeys(METHODS, "unknown or scattered") | dict.fromkeys(PUBLIC, "too long")
    with EmbeddedController() as embedded, Client(embedded.address) as client:
        for name, cause in expected.items():
            call = client.channel.stream_stream(f"/{name}")(iter([flood]), timeout=60)
            assert call.code() is grpc.StatusCode.INVALID_ARGUMENT, name
            assert cause in call.details(), name
