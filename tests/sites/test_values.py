"""The pure parts: dividing a topology, its rows, the order of an update, and the flags."""

import re
from dataclasses import replace
from random import Random

import pytest

from aidc.errors import AidcError
from aidc.formats import load_topology
from aidc.topology import Link, Topology, node_of
from aidc_controller.forwarding.compilation import compile_intents
from aidc_controller.sites import ordering, rows
from aidc_controller.sites.division import Division, in_whole, site_topologies
from aidc_controller.southbound.openflow.backend import OpenFlowBackend
from aidc_lab.experiments.result import INPUTS
from aidc_te.planning import Planner
from aidc_te.traffic import expand
from tests.support.bgp_peers import on_bgp
from tests.support.fabrics import FABRICS, random_job, trunks
from tests.support.sites import THREE_SITES


def intents_of(topology, random):
    job = random_job(random, topology, "job")
    return compile_intents(topology, Planner().plan(topology, [expand(topology, job)]))


def entries(intent):
    return {entry.key: entry for entry in OpenFlowBackend().lower(intent).values()}


def test_a_switch_in_no_site_goes_with_the_nearest_and_a_host_with_its_leaf():
    topology = load_topology(INPUTS / "accounting-topology.yaml")
    owners = Division.parse("a2=a-l0 unused=nothing").owners(topology)
    assert [owners[n] for n in ("otn0", "a-s0", "a-l0", "a-h1", "b-h0")] == [
        "a",
        "a",
        "a2",
        "a2",
        "b",
    ]
    nameless = Topology(tuple(replace(node, site=None) for node in topology.nodes), topology.links)
    assert set(Division().owners(nameless).values()) == {"default"}


def test_a_site_s_topology_keeps_the_order_and_the_numbers_of_ports():
    def named(port):
        return port if port in THREE_SITES.address else port.replace(":", ":swp")

    links = tuple(Link(named(k.a), named(k.b), k.capacity) for k in THREE_SITES.links)
    whole = Topology(THREE_SITES.nodes, links)
    for part, own, _ in site_topologies(whole, Division().owners(whole)).values():
        assert all(part.ports[name] == whole.ports[name] for name in own)
        for port, number in part.port_number.items():
            assert whole.port_number[in_whole(whole, port)] == number
            assert part.node[node_of(port)].datapath_id == whole.node[node_of(port)].datapath_id


@pytest.mark.parametrize(
    ("text", "cause"),
    [("a2", "expected NAME=SWITCHES"), ("=a-l0", "is not a name"), ("x=l0 y=l0", "given to x too")],
)
def test_a_bad_division_is_refused(text, cause):
    with pytest.raises(AidcError, match=f"--divide .*{cause}"):
        Division.parse(text)


@pytest.mark.parametrize("topology", [FABRICS["two sites"], on_bgp(THREE_SITES)])
def test_rows_give_back_the_intents_and_decode_only_what_has_changed(topology):
    site = site_topologies(topology, Division().owners(topology))["a"]
    stored, published, old = rows.topology_rows(site) | rows.serial_row(1), rows.Published(), {}
    for seed in range(3):
        new = {n: i for n, i in intents_of(topology, Random(seed)).items() if n in site.switches}
        for name, intent in new.items():
            stored = stored | rows.intent_rows(name, intent, old.get(name))
            assert rows.intent_in(stored, name, old.get(name, intent)) == intent
        before, published, old = published, published.followed_by(stored), new
        assert (published.site, published.intents) == (site, new)
        assert all(i.switch is published.intents[n].switch for n, i in before.intents.items())

    for damage, cause in (({"pins/a-l0": b"[1]"}, "cannot be read"), ({"serial": b"2 1"}, "2")):
        with pytest.raises(rows.UnreadableIntentError, match=cause):
            published.followed_by(stored | damage)


@pytest.mark.parametrize("name", ["two sites", "planes", "mesh", "ring"])
def test_each_step_puts_what_one_reconciler_would_have_put_by_then(name):
    random, whole = Random(name), FABRICS[name]
    damaged = whole.with_links_down([random.choice(trunks(whole))])
    before, after = intents_of(whole, random), intents_of(damaged, random)
    steps = 0
    for old, new in ((before[switch], after[switch]) for switch in before):
        # A failure, unlike a new topology, leaves the fixed part as it is.
        new = old._replace(routes=new.routes, pins=new.pins)
        had, wanted = entries(old), entries(new)
        for stage in ordering.stages(old, new):
            step = ordering.up_to(stage, old, new)
            now, steps = entries(step), steps + 1
            assert all(now.get(key) == e for key, e in wanted.items() if 0 <= e.stage <= stage)
            assert all(had.get(key) == e for key, e in now.items() if e.stage > stage)
            assert {pin[:3] for pin in old.pins} <= {pin[:3] for pin in step.pins}
            assert {p for r in old.routes for p in r.prefixes} <= {
                p for r in step.routes for p in r.prefixes
            }
    assert steps


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--site a", "add --store"),
        ("--store STORE --divide x=y", "--divide is for the planner"),
        ("--store STORE --sites --gnmi", "--gnmi is for each --site"),
        ("--store STORE --site a --sites", "--sites is for the planner"),
        ("--store STORE --site a,b", "is not a name"),
    ],
)
def test_flags_of_the_wrong_process_are_refused(aidc, flags, cause):
    said = aidc.refusal("serve", *flags.replace("STORE", "etcd://127.0.0.1:1").split())
    assert cause in re.sub(r"[\s│]+", " ", said)
