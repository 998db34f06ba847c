"""Real connections win over the model of a job."""

from collections import Counter
from contextlib import ExitStack
from dataclasses import replace

import pytest

from aidc.client import Client
from aidc.job import Collective, Job, Library, Op, Storage
from aidc.v1 import job_pb2, topology_pb2
from aidc_controller.embedded import EmbeddedController
from aidc_controller.planning import learning, usage
from aidc_controller.planning.edits import Edit
from aidc_controller.planning.engine import Engine
from aidc_controller.planning.fabric import SwitchSettings
from aidc_controller.state.revision import Revision
from aidc_controller.state.stored import State, pack, restore, writes
from aidc_flowctl.host.calls import list_hosts
from aidc_flowctl.host.values import Report
from tests.support.cases import COPY, NARROW, SPLIT, flows_job, leaf_spine
from tests.support.hosts import attached, connection, planned_pairs
from tests.support.serving import eventually

FABRIC = leaf_spine(leaves=3, hosts_per_leaf=2, spines=2)
RING = Job("ring", ("a-h0", "a-h2", "a-h4"), collectives=(Collective(Op.ALL_REDUCE, 3000),))
FORWARDS, BACKWARDS = [(0, 2), (2, 4), (4, 0)], [(2, 0), (4, 2), (0, 4)]


def nics(pairs):
    return frozenset((f"a-h{src}:eth0", f"a-h{dst}:eth0") for src, dst in pairs)


class Planning:
    """The engine and the store's format, with no server around them."""

    def __init__(self, *jobs, **settings):
        self.engine, self.state, self.settings = Engine(), State(), SwitchSettings(**settings)
        self.engine.load(self.state, self.settings)
        self.edit(topology=pack(FABRIC, topology_pb2.Topology))
        for job in jobs:
            self.edit(jobs={job.name: pack(job, job_pb2.Job)})

    def edit(self, **fields):
        if outcome := self.engine.propose(self.state.revision, edit := Edit(**fields)):
            self.state = outcome.state_after(self.state, edit)
        return outcome

    def see(self, pairs):
        ends = ([FABRIC.address[nic] for nic in pair] for pair in nics(pairs))
        return self.edit(samples=frozenset((*pair, 50000) for pair in ends))

    def restart(self):
        self.engine, self.state = Engine(), restore(writes(State(), self.state))
        self.engine.load(self.state, self.settings)

    def flows(self, job="ring"):
        return {(f.src, f.dst): (f.phase, f.bytes) for f in self.state.plan(job).flows}


def test_a_ring_that_goes_the_other_way_replaces_the_modelled_one():
    planning = Planning(RING)
    modelled = planning.flows()
    planning.see(BACKWARDS)
    assert planning.flows() == modelled | dict.fromkeys(nics(BACKWARDS), ("observed", 10**9))
    assert planning.see(BACKWARDS + FORWARDS) is None

    planning.edit(silent={"ring": nics(FORWARDS)})
    planning.restart()
    assert planning.flows() == dict.fromkeys(nics(BACKWARDS), ("all-reduce", 4000))

    planning.see(FORWARDS)
    planning.edit(silent={"ring": nics(BACKWARDS)})
    assert planning.flows() == modelled
    assert planning.state.jobs["ring"].corrections == b""


def test_corrections_outlast_a_new_topology_and_not_a_new_job():
    planning = Planning(RING)
    planning.see(BACKWARDS)
    planning.edit(topology=pack(leaf_spine(3, 2, 4), topology_pb2.Topology))
    assert planning.flows().keys() == nics(FORWARDS + BACKWARDS)
    planning.edit(jobs={"ring": pack(replace(RING, attempt=1), job_pb2.Job)})
    assert planning.flows().keys() == nics(FORWARDS)


def test_only_pairs_among_a_jobs_own_hosts_join_it():
    planning = Planning(RING, flows_job("other", ("a-h1", "a-h3")))
    assert planning.see([(0, 1), (3, 4), (5, 0), (0, 0)]) is None
    assert planning.edit(samples=frozenset({("10.0.0.1", "203.0.113.1", 1)})) is None
    planning.see([(3, 1)])
    assert planning.flows("other").keys() == nics([(1, 3), (3, 1)])


def test_a_pair_that_two_tenants_could_own_joins_neither():
    planning = Planning(RING, flows_job("blue", ("a-h0", "a-h2"), tenant="blue"))
    assert planning.see([(2, 0)]) is None
    assert planning.see([(4, 2)])


def test_no_pair_joins_across_a_fence():
    both = flows_job("both", ("a-h0", "a-h2"), ("a-h1", "a-h3"))
    planning = Planning(both, isolated={"red": {"a-h0", "a-h2"}, "blue": {"a-h1", "a-h3"}})
    planning.see([(0, 1), (2, 0)])
    assert planning.flows("both").keys() == nics([(0, 2), (1, 3), (2, 0)])


def test_a_pair_goes_to_the_trainer_and_not_to_its_checkpoints():
    saving = Job("saving", RING.hosts, storage=Storage(("a-h5",), 10**9))
    planning = Planning(saving, RING)
    planning.see([(2, 0)])
    assert nics([(2, 0)]) <= planning.flows().keys()


def test_a_nic_adds_only_so_many_pairs(monkeypatch):
    monkeypatch.setattr(learning, "MAX_ADDED_PER_NIC", 2)
    planning = Planning(replace(RING, hosts=tuple(f"a-h{n}" for n in range(6))))
    for dst in range(2, 6):
        planning.see([(0, dst)])
    assert Counter(src for src, _ in planning.flows())["a-h0:eth0"] == 1 + 2


class TestSilence:
    LATER = usage.SILENT_SECONDS + 1

    def silent(self, planning, *reviews, watched=lambda pair: True):
        """What the last of some reviews finds. Each has a time, and the pairs used until then."""
        kept, revision = usage.Usage(), Revision(planning.state)
        return [kept.review(revision, nics(used), watched, now) for now, used in reviews][-1]

    def test_pairs_that_never_appear_leave_after_a_while(self):
        planning, first = Planning(RING), (0, FORWARDS[:1])
        assert self.silent(planning, first, (self.LATER - 2, [])) == {}
        assert self.silent(planning, first, (self.LATER, [])) == {"ring": nics(FORWARDS[1:])}

    def test_not_before_the_job_has_sent_anything(self):
        assert self.silent(Planning(RING), (0, []), (1000, []), (1001, FORWARDS[:1])) == {}

    def test_not_where_nothing_would_have_seen_them(self):
        reviews = (0, FORWARDS[:1]), (self.LATER, [])
        assert self.silent(Planning(RING), *reviews, watched=lambda pair: False) == {}

    def test_not_within_three_of_the_jobs_periods(self):
        planning, first = Planning(replace(RING, period=1000)), (0, FORWARDS[:1])
        assert self.silent(planning, first, (2999, [])) == {}
        assert self.silent(planning, first, (3001, []))

    def test_the_pairs_of_tcps_acks_stay(self):
        planning = Planning(replace(RING, library=Library.GLOO))
        assert self.silent(planning, (0, BACKWARDS), (self.LATER, BACKWARDS)) == {}

    def test_an_added_pair_leaves_once_it_is_idle_and_a_modelled_one_stays(self):
        planning = Planning(RING)
        planning.see([(0, 4)])
        reviews = (0, [*FORWARDS, (0, 4)]), (1, []), (1 + self.LATER, [])
        assert self.silent(planning, *reviews) == {"ring": nics([(0, 4)])}


@pytest.mark.parametrize("job_first", [True, False])
def test_a_reported_pair_joins_the_plan_and_explain_shows_it(
    aidc, embedded, client, two_sites, write, job_first
):
    if job_first:
        client.submit_job(COPY)
    own = connection(two_sites, "a-h0", "b-h0"), connection(two_sites, "a-h0", "b-h1")
    anothers = connection(two_sites, "b-h0", "a-h0")
    with attached(embedded.address, "a-h0") as uplink:
        uplink.send(Report("a-h0", connections=(*own, anothers)))
        eventually(lambda: [host.connection_count for host in list_hosts(client)] == [3])
        client.submit_job(COPY)
        eventually(lambda: len(planned_pairs(client)) == 3)
        assert ("a-h0:eth0", "b-h1:eth0") in planned_pairs(client)
        client.wait_installed()
        learnt = client.get_plan().flows[-1]
        assert embedded.walk(learnt.src, learnt.dst).path == learnt.path

        flows = [{"src": f.src, "dst": f.dst, "bytes": f.bytes} for f in COPY.flows]
        files = "examples/two-sites.yaml", write({"name": "copy", "flows": flows})
        asking = "job", "explain", *files, "--live", "--server", embedded.address
        expected = {
            "matching": [["a-h0:eth0", "b-h0:eth0"]],
            "unexpected": [["a-h0:eth0", "b-h1:eth0"]],
            "unseen": [["a-h1:eth0", "b-h1:eth0"]],
        }
        eventually(lambda: aidc.json(*asking)["observed"] == expected)
        assert "1 as expected, 1 only seen, 1 only expected" in aidc.text(*asking)
    assert client.get_job("copy").job == COPY


def test_an_unused_pair_gives_its_capacity_back(monkeypatch):
    monkeypatch.setattr("aidc_controller.planning.sightings.REVIEW_SECONDS", 0.05)
    monkeypatch.setattr(usage, "SILENT_SECONDS", 0.2)
    job = flows_job("fan", ("a-h0", "a-h2"), ("a-h0", "a-h3"), ("a-h1", "a-h4"), period=0.01)
    with EmbeddedController() as embedded, Client(embedded.address) as client:
        client.apply_topology(FABRIC)
        client.submit_job(job)
        with attached(embedded.address, "a-h0") as uplink:
            uplink.send(Report("a-h0", connections=(connection(FABRIC, "a-h0", "a-h2"),)))
            eventually(lambda: planned_pairs(client) == nics([(0, 2), (1, 4)]))
        assert [flow.rate_bps for flow in client.get_plan().flows] == [400e9] * 2


def test_hosts_that_report_together_cost_few_replans(embedded, client):
    """benchmarks/hosts.py has 2,000 of them."""
    topology = leaf_spine(leaves=4, hosts_per_leaf=8, spines=8)
    hosts = tuple(host.name for host in topology.hosts)
    client.apply_topology(topology)
    before = client.submit_job(replace(RING, hosts=hosts)).revision
    with ExitStack() as stack:
        uplinks = [stack.enter_context(attached(embedded.address, host)) for host in hosts]
        eventually(lambda: len(list_hosts(client)) == len(hosts))
        for n, uplink in enumerate(uplinks):
            uplink.send(Report(hosts[n], 1, (connection(topology, hosts[n], hosts[n - 1]),)))
        eventually(lambda: len(planned_pairs(client)) == 2 * len(hosts))
    assert client.get_job("ring").revision - before <= 5


@pytest.mark.parametrize("channels", [2, 3, 4])
def test_nccls_queue_pairs_of_every_channel_are_balanced(embedded, client, channels):
    client.apply_topology(NARROW)
    client.submit_job(SPLIT)
    client.wait_installed()

    def uplinks():
        ports = range(50000, 50000 + SPLIT.queue_pairs * channels)
        walks = (embedded.walk(f.src, f.dst, port) for f in SPLIT.flows for port in ports)
        return sorted(count / len(ports) for count in Counter(w.path[1] for w in walks).values())

    eventually(lambda: uplinks() == [1.5, 1.5])
    assert client.get_plan().summary.max_load_until_bound == 1.5
