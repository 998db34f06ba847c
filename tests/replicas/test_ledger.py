"""After any edits, what the ledger has patched equals what is computed in full for its paths."""

import random
from dataclasses import replace

import numpy as np
import pytest

from aidc import schema
from aidc.errors import AidcError
from aidc.formats import compact
from aidc.job import Collective, Flow, Job, Op
from aidc.operations import Drain, DrainStage
from aidc.plan import Plan
from aidc.topology import Role, Topology, node_of
from aidc.v1 import job_pb2, topology_pb2
from aidc.wire import from_message
from aidc_controller.planning import snapshot
from aidc_controller.planning.edits import Edit
from aidc_controller.planning.engine import Engine
from aidc_controller.planning.jobs import traffic_of
from aidc_controller.southbound.openflow import groups
from aidc_controller.southbound.openflow.backend import OpenFlowBackend
from aidc_controller.splice import Splice
from aidc_controller.state import pages
from aidc_controller.state.stored import State, pack
from aidc_te.arrays import highest
from aidc_te.planning import plan
from aidc_te.planning.ledger import Ledger, entries
from aidc_te.planning.occasional import presence
from aidc_te.planning.rates import grant
from aidc_te.traffic import expand
from tests.support.cases import flows_job, leaf_spine
from tests.support.plan_checks import check_paths_and_loads

EDITS = 30


def sites(names, **site):
    described = [{"name": name, "hosts_per_leaf": 3, **site} for name in names]
    long_links = [{"links": 2, "length": "100km"}] * (len(names) > 1)
    fabric = {"capacity": "400G", "sites": described, "long_links": long_links}
    return compact.expand(schema.read(compact.Fabric, fabric))


def with_rules(topology, most):
    nodes = (n if n.role is Role.HOST else replace(n, max_rules=most) for n in topology.nodes)
    return Topology(tuple(nodes), topology.links)


FABRICS = {
    "two tiers": leaf_spine(leaves=6, hosts_per_leaf=4, spines=3),
    "pods": sites("a", pods=3, leaves=3, spines=2, cores=4, planes=2),
    "two sites": sites("ab", leaves=4, spines=3, gateways=2),
    "three sites": sites("abc", leaves=3, spines=2, gateways=2),
    "few rules": with_rules(sites("ab", leaves=4, spines=3, gateways=2), 5),
}


def put(job):
    return Edit(jobs={job.name: pack(job, job_pb2.Job)})


def sending_nothing(name, host):
    return Job(name, hosts=(host,), collectives=(Collective(Op.ALL_REDUCE, 10**9),))


def random_job(draw, name, nics):
    if draw.random() < 0.1:
        return sending_nothing(name, node_of(nics[0]))
    ends = ((draw.choice(nics), draw.choice(nics)) for _ in range(draw.randrange(2, 9)))
    phases = "ab"[: draw.choice((1, 2))]
    flows = tuple(
        Flow(a, b, draw.choice((1, 1, 2, 3)) * 10**9, draw.choice(phases))
        for a, b in dict.fromkeys(ends)
        if node_of(a) != node_of(b)
    )
    more = [{}, {}, {"weight": 3}, {"min_rate": 40e9}, {"period": 600}, {"tenant": "other"}]
    return Job(name, flows=flows, **draw.choice([*more, {"queue_pairs": 2}]))


def random_edit(draw, topology, state):
    name, kind = draw.choice("vwxyz"), draw.random()
    trunks = [k.a for k in topology.links if topology.nic_index.keys().isdisjoint((k.a, k.b))]
    if kind < 0.2:
        port = draw.choice(trunks if draw.random() < 0.9 else topology.nics)
        return Edit(down_ports=state.down_ports | {port})
    if kind < 0.35:
        return Edit(down_ports=frozenset(sorted(state.down_ports)[1:]))
    if kind < 0.42:
        drains = [Drain(port, stage=DrainStage.DRAINED) for port in draw.sample(trunks, 1)]
        return Edit(operations=replace(state.operations, drains=tuple(drains[: draw.randrange(2)])))
    if name in state.jobs and kind < 0.6:
        return Edit(jobs={name: None})
    return put(random_job(draw, name, topology.nics))


def check_against_full(made):
    """The loads, rates and ceilings, and the bound."""
    ledger, traffic, live = made.ledger, traffic_of(made.jobs), made.fabric.live
    load = check_paths_and_loads(live, made.plan, traffic)
    kept = {ledger.graph.ports[arc]: own for arc, own in enumerate(ledger.loads.planned) if own}
    assert kept == pytest.approx(load)

    afresh = Ledger.of(made.fabric.routes, traffic, made.plan)
    for ours, theirs in zip(ledger.loads, afresh.loads, strict=True):
        np.testing.assert_allclose(ours, theirs)
    for ours, theirs in zip(ledger.borders, afresh.borders, strict=True):
        np.testing.assert_allclose(ours.forced.demand, theirs.forced.demand)
        cuts = theirs.cuts
        worst = highest(cuts.arc_cut, ledger.loads.planned[cuts.arc], cuts.count)
        assert (ours.forced.load <= worst + 1e-9).all()
    if not made.plan.flows:
        return
    table = entries.Table.of(list(afresh.entries.values()))
    flows, current = table.flows(ledger.graph), table.until_bound()
    waiting = None if (current == table.rows.paths).all() else flows.end_to_end(current)
    paths, present = flows.end_to_end(table.rows.paths), presence(table.draft(ledger.graph))
    full = grant(flows, paths, flows.loads(paths), present, current=waiting)
    np.testing.assert_allclose(table.rows.rate, full.rate, rtol=1e-9)
    np.testing.assert_allclose(table.rows.ceiling, full.ceiling, rtol=1e-9)
    assert made.plan.shortfalls == full.shortfalls

    # No legal plan has a load below the optimum, and this one is mostly proven to have just that.
    best = plan(with_rules(live, 1000), traffic).summary
    assert made.plan.summary.lower_bound <= best.max_load * (1 + 1e-9)


@pytest.fixture
def small_ledgers(monkeypatch):
    monkeypatch.setattr(snapshot, "LEDGER_FROM", 0)
    monkeypatch.setattr(entries, "_INDEXED_FROM", 4)
    monkeypatch.setattr(pages, "PAGE_FLOWS", 3)
    # So that groups often want the same id.
    monkeypatch.setattr(groups, "GROUP_IDS", groups.GROUP_IDS[:300])


@pytest.mark.slow
@pytest.mark.parametrize("fabric", FABRICS)
@pytest.mark.usefixtures("small_ledgers")
def test_the_ledger_equals_the_full_computation_after_each_edit(fabric):
    topology, draw, engine = FABRICS[fabric], random.Random(fabric), Engine()
    state, intents, patched, backend = State(), {}, 0, OpenFlowBackend()
    edit = Edit(topology=pack(topology, topology_pb2.Topology))
    while state.revision < EDITS:
        try:
            outcome = engine.propose(state.revision, edit)
        except AidcError:
            outcome = None
        if outcome:
            state, made = outcome.state_after(state, edit), engine._proposed
            intents |= outcome.intents or {}
            intents |= {s: change.applied_to(intents[s]) for s, change in outcome.changes.items()}
            intents = {name: each._replace(lossy_ports=()) for name, each in intents.items()}
            restarted = Engine()
            assert intents == restarted.load(state).intents
            for intent in map(intents.get, outcome.changes):
                assert backend.lower(intent) == OpenFlowBackend().lower(intent)
            assert from_message(state.plan(), Plan) == made.plan
            if made.ledger:
                check_against_full(made)
                patched += bool(made.plan.flows and not made.outline.flows)
            if draw.random() < 0.1:
                engine = restarted
        edit = random_edit(draw, topology, state)
    assert patched > EDITS / 4


def test_a_job_without_flows_changes_no_others_load():
    topology = leaf_spine(leaves=2, hosts_per_leaf=2, spines=2)
    first, last = flows_job("a", ("a-h0", "a-h2")), flows_job("b", ("a-h3", "a-h1"))
    without, beside = (
        plan(topology, [expand(topology, job) for job in jobs])
        for jobs in ([first, last], [first, sending_nothing("idle", "a-h0"), last])
    )
    assert beside == without


def engine_with(topology, job):
    engine, state = Engine(), State()
    for edit in (Edit(topology=pack(topology, topology_pb2.Topology)), put(job)):
        state = engine.propose(state.revision, edit).state_after(state, edit)
    return engine, state


@pytest.mark.usefixtures("small_ledgers")
def test_a_job_that_overflows_max_rules_is_not_planned_again_for_a_later_edit(monkeypatch):
    topology = with_rules(leaf_spine(leaves=5, hosts_per_leaf=8, spines=4), 20)
    *busy, spare = topology.nics
    everyone = flows_job("all", *((a, b) for a in busy[1:] for b in busy[1:] if a != b))
    engine, state = engine_with(topology, everyone)
    assert engine._proposed.plan.summary.unpinned_flows > 100

    monkeypatch.delattr(Engine, "_in_full")
    for edit in (put(flows_job("one", (busy[0], spare))), Edit(jobs={"one": None})):
        state = engine.propose(state.revision, edit).state_after(state, edit)
        check_against_full(engine._proposed)


@pytest.mark.parametrize("seed", range(20))
def test_a_splice_turns_one_tuple_into_the_other(seed):
    draw, items = random.Random(seed), [object() for _ in range(12)]
    picks = (draw.sample(range(12), draw.randrange(12)) for _ in "ab")
    old, new = (tuple(items[n] for n in (sorted(own) if seed % 4 else own)) for own in picks)
    splice = Splice.between(old, new)
    assert splice.applied_to(old) == new
    assert not seed % 4 or set(splice.added.values()) == set(new) - set(old)
