"""What the planner's process patches from edit to edit equals what it would derive afresh."""

import random
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from aidc.errors import AidcError
from aidc.plan import Plan
from aidc.topology import Role, Topology, node_of
from aidc.v1 import job_pb2, topology_pb2
from aidc.wire import from_message
from aidc_controller.forwarding.compiler import Compiler
from aidc_controller.planning.edits import Edit
from aidc_controller.planning.engine import Engine
from aidc_controller.state import pages as records
from aidc_controller.state.stored import State, pack, restore, writes
from aidc_controller.store.archive import applied
from aidc_te.planning import report
from aidc_te.planning.paths import kernel
from aidc_te.planning.paths.compiling import compiled
from tests.support.cases import flows_job, leaf_spine


def put(job):
    return Edit(jobs={job.name: pack(job, job_pb2.Job)})


def random_edit(draw, topology, state):
    name, kind = draw.choice("xyz"), draw.random()
    if kind < 0.4:
        links = draw.sample(topology.links, draw.randrange(4))
        return Edit(down_ports=frozenset(link.a for link in links))
    if kind < 0.45:
        return Edit(operations=replace(state.operations, bypass=not state.operations.bypass))
    if kind < 0.55:
        ends = ((topology.address[f.src], topology.address[f.dst]) for f in state.plan().flows)
        return Edit(samples=frozenset((*pair, draw.randrange(50000, 50009)) for pair in ends))
    if name in state.jobs and kind < 0.7:
        return Edit(jobs={name: None})
    ends = zip(draw.sample(topology.nics, 8), draw.sample(topology.nics, 8), strict=True)
    pairs = [(a, b) for a, b in ends if node_of(a) != node_of(b)]
    return put(flows_job(name, *pairs, queue_pairs=draw.choice((1, 2)))) if pairs else Edit()


def short_of_rules(topology):
    nodes = (n if n.role is Role.HOST else replace(n, max_rules=4) for n in topology.nodes)
    return Topology(tuple(nodes), topology.links)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_intents_and_stored_plans_after_each_edit_are_those_of_a_restart(
    two_sites, seed, monkeypatch
):
    monkeypatch.setattr(records, "PAGE_FLOWS", 3)
    topology = (two_sites, leaf_spine(leaves=4, hosts_per_leaf=3, spines=2))[seed % 2]
    topology = short_of_rules(topology) if seed // 2 % 2 else topology
    draw, engine, standby = random.Random(seed), Engine(), Engine()
    state, stored, intents = State(), {}, {}
    edit = Edit(topology=pack(topology, topology_pb2.Topology))
    while state.revision < 20:
        try:
            outcome = engine.propose(state.revision, edit)
        except AidcError:
            outcome = None
        if outcome:
            before, state = state, outcome.state_after(state, edit)
            stored = applied(stored, writes(before, state))
            assert (restore(stored), stored) == (state, writes(State(), state))
            intents |= outcome.intents or {}
            intents |= {s: change.applied_to(intents[s]) for s, change in outcome.changes.items()}
            assert intents == Engine().load(state).intents
            if draw.random() < 0.4:
                assert intents == standby.load(state).intents
            flows = from_message(state.plan(), Plan).flows
            assert flows == engine._proposed.plan.flows
            assert not flows or flows == report.planned_flows(*engine._planner._made[-1].columns)
        edit = random_edit(draw, topology, state)


@pytest.mark.slow
def test_the_kernel_is_loaded_with_a_large_topology_and_serves_its_first_failure():
    """In a new process, as other tests leave the kernel loaded."""
    script = f"from {__name__} import first_failure; first_failure()"
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[2])


def first_failure():
    topology, engine = leaf_spine(leaves=16, hosts_per_leaf=16, spines=16), Engine()
    engine.propose(0, Edit(topology=pack(topology, topology_pb2.Topology)))
    loaded = compiled(kernel.sweep).signatures
    engine.propose(1, put(flows_job("all", *zip(topology.nics, topology.nics[::-1], strict=True))))
    engine.propose(2, Edit(down_ports=frozenset({engine._proposed.plan.flows[0].path[1]})))
    assert loaded == compiled(kernel.sweep).signatures != []


def test_a_small_job_costs_only_its_own_switches_and_pages(monkeypatch):
    topology, engine, state = leaf_spine(leaves=16, hosts_per_leaf=16, spines=40), Engine(), State()
    spare, *_, last = nics = topology.nics
    large = flows_job("large", *zip(nics[1:-17], nics[17:-1], strict=True))
    for edit in (Edit(topology=pack(topology, topology_pb2.Topology)), put(large)):
        state = engine.propose(state.revision, edit).state_after(state, edit)

    remade, pins_of = [], Compiler.pins

    def counted(compiler, routes, switch, pins):
        remade.append(switch)
        return pins_of(compiler, routes, switch, pins)

    monkeypatch.setattr(Compiler, "pins", counted)
    monkeypatch.delattr(Compiler, "default_routes")
    flows, edit = engine._proposed.plan.flows, put(flows_job("small", (spare, last)))
    after = engine.propose(state.revision, edit).state_after(state, edit)
    assert {node_of(topology.peer(spare))} <= set(remade) <= after.jobs["small"].switches
    assert all(a is b for a, b in zip(flows, engine._proposed.plan.flows, strict=False))
    own = {"job/small", "plan/small:0", "status/small"}
    assert writes(state, after).keys() == {"head", "overview", *own}
