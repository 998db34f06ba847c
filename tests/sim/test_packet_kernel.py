"""Properties that hold for every run, whatever the fabric, the jobs and the scheme."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aidc.formats.compact import Fabric, LongLinks, Site, expand
from aidc.job import Flow, Job
from aidc_sim.packet.kernel import compiled, loop
from aidc_sim.packet.settings import Change, Enforcement, Scheme
from benchmarks.packet_cases import run


@st.composite
def scenarios(draw, most_bytes=3_000_000, pfc=False):
    sites = tuple(Site(name, 2, 2, spines=draw(st.integers(1, 2)), gateways=1) for name in "ab")
    long_links = LongLinks(
        links=draw(st.integers(1, 2)),
        capacity=draw(st.sampled_from([50e9, 100e9, 400e9])),
        delay=draw(st.sampled_from([0.0, 2e-6] if pfc else [0.0, 20e-6, 200e-6])),
        pfc=pfc or draw(st.booleans()),
    )
    buffer = draw(st.sampled_from([2_000_000] if pfc else [100_000, 500_000, 5_000_000]))
    topology = expand(Fabric(sites, 100e9, (long_links,), buffer))

    pairs = st.permutations(topology.nics).map(lambda nics: nics[:2])
    flows = st.builds(
        lambda pair, *rest: Flow(*pair, *rest),
        pairs,
        st.integers(1, most_bytes),
        st.sampled_from("xy"),
        st.floats(0, 1e-4),
    )
    flow_lists = st.lists(
        flows, min_size=1, max_size=6, unique_by=lambda f: (f.src, f.dst, f.phase)
    )
    jobs = [
        Job(f"job{index}", flows=tuple(each), queue_pairs=draw(st.integers(1, 3)))
        for index, each in enumerate(draw(st.lists(flow_lists, min_size=1, max_size=3)))
    ]
    options = {
        "scheme": draw(st.sampled_from(Scheme)),
        "enforcement": draw(st.sampled_from(Enforcement)),
        "unplanned": draw(st.sampled_from([(), ("job0",)])),
        "iterations": draw(st.integers(1, 2)),
        "seed": draw(st.integers(0, 100)),
    }
    return topology, jobs, options


@st.composite
def outages(draw, topology):
    """Links that are cut or slowed, and then come back."""
    changes = []
    for link in draw(st.lists(st.sampled_from(topology.links), max_size=2)):
        at, left = draw(st.floats(0, 3e-4)), draw(st.sampled_from([0, 0.5]))
        changes += [Change(at, link.a, left * link.capacity), Change(5e-4, link.b, link.capacity)]
    return {"changes": tuple(changes), "replan_after": draw(st.sampled_from([0.0, 1e-4]))}


def assert_conserved(totals):
    ends = (totals.delivered_bytes, totals.discarded_bytes, totals.dropped_bytes)
    assert totals.sent_bytes == sum(ends) + totals.in_flight_bytes


@pytest.mark.slow
@given(scenarios(), st.data())
def test_every_byte_is_delivered_exactly_once(scenario, data):
    topology, jobs, options = scenario
    result = run(topology, jobs, **options, **data.draw(outages(topology)))
    totals = result.totals
    wanted = options["iterations"] * sum(flow.bytes for job in jobs for flow in job.flows)
    assert totals.delivered_bytes == wanted == totals.sent_bytes - totals.resent_bytes
    assert_conserved(totals)
    assert totals.dropped_bytes == sum(port.dropped_bytes for port in result.ports)
    assert totals.peak_queue_bytes <= topology.switches[0].buffer_bytes
    assert all(flow.finish_seconds > flow.start_seconds for flow in result.flows)


@pytest.mark.slow
@given(scenarios(), st.floats(1e-6, 3e-4))
def test_bytes_are_conserved_and_no_link_is_too_fast_at_any_moment(scenario, duration):
    topology, jobs, options = scenario
    result = run(topology, jobs, **options, duration=duration)
    assert_conserved(result.totals)
    for port in result.ports:
        assert port.sent_bytes <= topology.link[port.port].capacity / 8 * duration + 4154


@pytest.mark.slow
@given(scenarios(pfc=True))
def test_pfc_with_enough_headroom_loses_nothing(scenario):
    topology, jobs, options = scenario
    result = run(topology, jobs, **options)
    assert (result.totals.dropped_bytes, result.notes) == (0, ())


@pytest.mark.slow
@settings(max_examples=10)
@given(scenarios(most_bytes=300_000), st.data())
def test_the_compiled_kernel_does_what_its_python_does(scenario, data):
    """Plain Python also checks every index, which the machine code does not."""
    topology, jobs, options = scenario
    options |= data.draw(outages(topology))
    fast = run(topology, jobs, **options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compiled, "advance", loop.advance)
        slow = run(topology, jobs, **options)
    assert replace(fast, samples=None) == replace(slow, samples=None)
    assert np.array_equal(fast.samples.queue_bytes, slow.samples.queue_bytes)
