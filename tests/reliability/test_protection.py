"""Alternates and detours under every single failure, by walking every way that a packet can go."""

import asyncio
from dataclasses import replace
from random import Random

import networkx as nx
import pytest

from aidc.operations import Drain, DrainStage, Operations
from aidc.status import ControllerError
from aidc.topology import Driver, Topology, node_of
from aidc.v1 import job_pb2, topology_pb2
from aidc_controller.forwarding.compiler import DETOUR_DSCPS, Compiler
from aidc_controller.planning.edits import Edit
from aidc_controller.planning.engine import Engine
from aidc_controller.southbound.openflow.backend import OpenFlowBackend
from aidc_controller.southbound.openflow.model import ModelSwitch
from aidc_controller.southbound.openflow.pipeline import Priority, Table
from aidc_controller.southbound.openflow.values import Demote
from aidc_controller.southbound.reconciler import Reconciler
from aidc_controller.state.stored import pack
from aidc_flowctl.frames import DATA_PRIORITY
from aidc_te.detours import MAX_VIEWS
from aidc_te.pins import Pin
from aidc_te.routing import Routes
from tests.support.cases import flows_job
from tests.support.fabrics import FABRICS, all_pairs, random_job, ring, single_failures, trunks
from tests.support.table_walking import Walker


class Bench:
    """The real engine and reconciler, over switches that confirm in a seeded order."""

    def __init__(self, topology, random):
        self.topology, self.random, self.revision = topology, random, 0
        self.engine, self.progress = Engine(), asyncio.Event()
        backend = OpenFlowBackend()
        self.reconciler = Reconciler({Driver.OPENFLOW: backend}, self.progress.set)
        self.switches = {node.name: Switch(node.datapath_id, self) for node in topology.switches}
        self.steps = []

    async def __aenter__(self):
        self._running = asyncio.create_task(self.reconciler.run())
        for switch in self.switches.values():
            self.reconciler.connect(switch)
        await self.edit(topology=pack(self.topology, topology_pb2.Topology))
        return self

    async def __aexit__(self, *_):
        self._running.cancel()

    def tables(self):
        return {name: switch.tables for name, switch in self.switches.items()}

    async def submit(self, name):
        job = random_job(self.random, self.topology, name)
        return await self.edit(jobs={name: pack(job, job_pb2.Job)})

    async def edit(self, **change):
        """The tables after each write of the update."""
        self.steps = []
        if outcome := self.engine.propose(self.revision, Edit(**change)):
            self.revision = outcome.revision
            if outcome.intents:
                self.reconciler.replace(outcome.revision, outcome.intents)
            self.reconciler.want(outcome.revision, outcome.changes)
        async with asyncio.timeout(30):
            while self.reconciler.behind():
                self.progress.clear()
                await self.progress.wait()
        return self.steps


class Switch(ModelSwitch):
    def __init__(self, dpid, bench):
        super().__init__(dpid)
        self._bench = bench

    async def apply(self, put, delete):
        for _ in range(self._bench.random.randrange(8)):
            await asyncio.sleep(0)
        await super().apply(put, delete)
        self._bench.steps.append(self._bench.tables())


def still_joined(topology, cut):
    """The NIC pairs that some path of switches joins."""
    graph = nx.Graph()
    for link in topology.with_links_down(cut).links:
        if link.up:
            graph.add_edge(*(p if p in topology.address else node_of(p) for p in (link.a, link.b)))
    part = {node: n for n, nodes in enumerate(nx.connected_components(graph)) for node in nodes}
    return {(a, b) for a, b in all_pairs(topology) if a in part and part[a] == part.get(b)}


@pytest.mark.parametrize("name", FABRICS)
async def test_with_no_controller_every_pair_survives_any_single_failure(name):
    topology = FABRICS[name]
    async with Bench(topology, Random(name)) as bench:
        for job in "xyz":
            await bench.submit(job)
    walker = Walker(topology, bench.tables())
    for cut in [(), *single_failures(topology)]:
        lost = walker.check(all_pairs(topology), cut)
        assert not lost & still_joined(topology, cut), cut


@pytest.mark.slow
@pytest.mark.parametrize("name", FABRICS)
async def test_no_step_of_an_update_loops_or_deadlocks_under_any_single_failure(name):
    topology, random = FABRICS[name], Random(name)
    pairs, failures, seen = all_pairs(topology), [(), *single_failures(topology)], 0
    async with Bench(topology, random) as bench:
        link, other = random.sample(trunks(topology), 2)
        drain = Drain(other, stage=DrainStage.MOVING)
        updates = [
            await bench.submit("x"),
            await bench.submit("y"),
            await bench.edit(down_ports=frozenset([link])),
            await bench.edit(down_ports=frozenset()),
            await bench.edit(operations=Operations((drain,))),
            await bench.edit(operations=Operations(bypass=True)),
            await bench.edit(operations=Operations()),
            await bench.edit(jobs={"x": None}),
        ]
    for steps in updates:
        for tables in steps:
            walker = Walker(topology, tables)
            for cut in failures:
                walker.check(pairs, cut)
                seen += 1
    assert seen > 100


@pytest.mark.slow
@pytest.mark.parametrize("name", FABRICS)
async def test_no_step_of_a_drain_or_undrain_loses_a_packet_or_deadlocks(name):
    topology, random = FABRICS[name], Random(name)
    targets = [*trunks(topology), *(switch.name for switch in topology.switches)]
    random.shuffle(targets)
    steps = []
    async with Bench(topology, random) as bench:
        await bench.submit("x")
        await bench.submit("y")
        for target in targets[:8]:
            try:
                await bench.edit(operations=Operations((Drain(target),)))
            except ControllerError:
                continue
            steps += await bench.edit(
                operations=Operations((Drain(target, stage=DrainStage.MOVING),))
            )
            steps += await bench.edit(operations=Operations())
    assert steps
    walkers, pairs = [Walker(topology, tables) for tables in steps], all_pairs(topology)
    for walker in walkers:
        lost, _ = walker.survey(pairs)
        assert not lost
    for walker in walkers:
        walker.check(pairs)


@pytest.mark.slow
@pytest.mark.parametrize("sites", ["abcd", "abcde", "abcdef"])
async def test_a_ring_that_pauses_is_lossy_only_during_an_update_and_never_deadlocks(sites):
    topology = ring(sites, pfc=True)
    pairs, was_lossy = all_pairs(topology), False

    def is_lossy(tables):
        return any(Demote() in rule.actions for held in tables.values() for rule in held.rules)

    async with Bench(topology, Random(sites)) as bench:
        await bench.submit("x")
        for link in filter(topology.is_long, topology.links):
            declared_down = pack(topology.with_links_down([link.a]), topology_pb2.Topology)
            for edit in (
                {"down_ports": frozenset([link.a])},
                {"down_ports": frozenset()},
                {"operations": Operations((Drain(link.a, stage=DrainStage.MOVING),))},
                {"operations": Operations()},
                {"topology": declared_down},
                {"topology": pack(topology, topology_pb2.Topology)},
            ):
                for tables in await bench.edit(**edit):
                    Walker(topology, tables).check(pairs)
                    was_lossy |= is_lossy(tables)
                assert not is_lossy(bench.tables())
    assert was_lossy


def test_every_view_has_a_mark_that_pfc_does_not_pause():
    assert len(set(DETOUR_DSCPS)) == MAX_VIEWS
    assert all(4 < dscp < DATA_PRIORITY << 3 for dscp in DETOUR_DSCPS)


async def test_a_detour_leaves_the_conduit_of_the_link_that_it_protects():
    """The first choice is right: no packet is sent to another gateway of the same conduit."""
    topology = FABRICS["conduits"]
    north, also_north, south = (k.a for k in topology.links if topology.is_long(k))
    async with Bench(topology, Random(0)) as bench:
        walker = Walker(topology, bench.tables())
    pair = ("a-h0:eth0", "b-h0:eth0")
    assert {north, also_north, south} <= walker.ports(pair)
    assert walker.ports(pair, [north], diverted=True) & {also_north, south} == {south}


def test_a_path_that_climbs_too_high_has_no_alternate_by_the_port_that_it_came_in_on():
    """From one leaf up to a gateway and down to another: both spines are default next hops."""
    topology = FABRICS["two sites"]
    pin = Pin("a-h0:eth0", "a-h1:eth0", None, out="a-gw0:2")
    (completed,) = Compiler(topology).pins(Routes(topology), "a-gw0", [pin])
    assert (completed.port, completed.alternates) == ("a-gw0:2", ())
    assert completed.detour


async def test_flows_leave_a_link_that_loses_wavelengths_and_no_others_move():
    topology = FABRICS["mesh"]
    async with Bench(topology, Random(0)) as bench:
        job = flows_job("x", ("a-h0", "b-h0"), ("c-h0", "d-h0"))
        await bench.edit(jobs={"x": pack(job, job_pb2.Job)})
        pairs = [(flow.src, flow.dst) for flow in job.flows]
        before = [Walker(topology, bench.tables()).ports(pair) for pair in pairs]
        (link,) = {k for port in before[0] if topology.is_long(k := topology.link[port])}
        links = tuple(replace(k, capacity=1e11) if k is link else k for k in topology.links)
        await bench.edit(topology=pack(Topology(topology.nodes, links), topology_pb2.Topology))
    moved, kept = (Walker(topology, bench.tables()).ports(pair) for pair in pairs)
    assert moved.isdisjoint({link.a, link.b})
    assert kept == before[1]


async def test_switches_that_are_revisions_apart_make_no_loop():
    """As when some stall, and the others go on without them."""
    topology, random = FABRICS["two sites"], Random(1)
    async with Bench(topology, random) as bench:
        await bench.submit("x")
        revisions = []
        for _ in range(8):
            await bench.edit(down_ports=frozenset(random.sample(trunks(topology), 4)))
            revisions.append(bench.tables())
    for _ in range(100):
        tables = {switch: random.choice(revisions)[switch] for switch in bench.switches}
        Walker(topology, tables).check(
            all_pairs(topology), random.choice(single_failures(topology))
        )


@pytest.mark.parametrize("budget", [0, 3, 6])
async def test_detours_take_only_the_rules_that_the_plan_leaves(budget):
    roomy = FABRICS["leaf-spine"]
    nodes = (replace(n, max_rules=budget) if n in roomy.switches else n for n in roomy.nodes)
    topology = Topology(tuple(nodes), roomy.links)
    async with Bench(topology, Random(0)) as bench:
        empty = bench.tables()
        await bench.submit("x")
        leaves = {node_of(topology.peer(nic)) for nic in topology.nics}
        for leaf in leaves:
            rules = bench.tables()[leaf].rules
            counted = [
                r for r in rules if r.table == Table.DETOUR or r.priority >= Priority.PLANNED
            ]
            assert len(counted) <= budget
        walker = Walker(topology, bench.tables())
        assert not walker.check(all_pairs(topology))
        for cut in single_failures(topology):
            walker.check(all_pairs(topology), cut)
        await bench.edit(jobs={"x": None})
        assert bench.tables() == empty
