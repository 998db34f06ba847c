"""Spare links in files, and the choice of which to light."""

from dataclasses import replace

import pytest

from aidc import schema
from aidc.errors import InputError
from aidc.formats import load_topology, to_yaml
from aidc.formats.exports.dot import to_dot
from aidc.formats.exports.own import as_written
from aidc.topology import Topology
from aidc.v1 import topology_pb2
from aidc.wire import from_message, to_message
from aidc_te.planning import plan
from aidc_te.traffic import expand
from aidc_te.wavelengths import needed_wavelengths
from tests.support.optical_cases import FABRIC, SPARES, across, sites


def needed(jobs, topology=FABRIC, **more):
    return sorted(needed_wavelengths(topology, [expand(topology, job) for job in jobs], **more))


def test_spare_links_survive_every_form_and_renumber_no_port(write):
    assert [link.a for link in FABRIC.spare_links] == SPARES
    three = sites({"spares": 2}, names="abc")
    assert three.links[:-6] == sites({}, names="abc").links
    assert load_topology(write(to_yaml(as_written(FABRIC)))) == FABRIC
    assert load_topology(write(to_dot(FABRIC), "fabric.dot")) == FABRIC
    assert from_message(to_message(FABRIC, topology_pb2.Topology), Topology) == FABRIC
    assert schema.read(Topology, schema.plain(FABRIC.filled())) == FABRIC.filled()


def test_only_a_long_link_can_be_spare():
    with pytest.raises(InputError, match=r"links\[0\].spare: only a long link"):
        Topology(FABRIC.nodes, (replace(FABRIC.links[0], spare=True),))
    with pytest.raises(InputError, match="at least 1, unless there are spares"):
        sites({"links": 0})


def test_a_plan_leaves_dark_links_alone():
    traffic = [expand(FABRIC, across("all", 0, 1, 2, 3))]
    assert plan(FABRIC, traffic).summary.max_load == 4
    assert plan(FABRIC.with_lit(), traffic).summary.max_load == 1


@pytest.mark.parametrize("flows", range(5))
def test_each_further_flow_at_line_rate_takes_one_wavelength(flows):
    assert needed([across(f"job{n}", n) for n in range(flows)]) == SPARES[: max(flows - 1, 0)]


def test_one_that_adds_nothing_stays_dark():
    # Four equal flows end no sooner on three links than on two.
    assert needed([across("all", 0, 1, 2, 3)], unusable=SPARES[:1]) == SPARES[1:2]
    narrow = sites({"spares": 3}, uplink="400G")
    assert needed([across("all", 0, 1, 2, 3)], narrow) == []
    assert needed([across("hourly", 0, 1, 2, 3, period=3600)]) == []


def test_a_guarantee_or_a_route_is_reason_enough():
    assert needed([across("hourly", 0, 1, period=3600, min_rate=3e11)]) == SPARES[:1]
    assert needed([across("one", 0)], FABRIC.with_links_down(["a-otn0:2"])) == SPARES[:1]


def test_what_is_lit_stays_lit():
    assert needed([across("two", 0, 1)], lit=SPARES[2:]) == SPARES[2:]
    assert needed([across("three", 0, 1, 2)], lit=SPARES[2:]) == [SPARES[0], SPARES[2]]
    assert needed([across("two", 0, 1)], lit=SPARES[1:]) == SPARES[1:2]
