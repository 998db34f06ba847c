"""A second opinion on a plan, in plain Python and with none of the planner's code.

check_plan(topology, plan, traffic)     # asserts everything; returns the load by port
"""

import math
from collections import Counter, defaultdict
from itertools import pairwise

import networkx as nx

from aidc.topology import Role, node_of

TOLERANCE = 1e-6


def check_plan(topology, plan, traffic=None):
    """`traffic` is what was planned, if it is at hand."""
    load = check_paths_and_loads(topology, plan, traffic)
    check_rates(topology, plan.flows, demands(topology, plan.flows))
    check_ceilings(topology, plan.flows)
    return load


def check_paths_and_loads(topology, plan, traffic):
    if traffic is not None:
        check_carries(topology, plan, traffic)
    for flow in plan.flows:
        assert flow.bytes > 0
        assert 0 < flow.rate_bps < math.inf
        assert (flow.queue_pair is None) == (flow.whole_path is None)
        for path in {flow.path, flow.whole_path or flow.path}:
            check_path(topology, flow.src, flow.dst, path)
    check_one_path_per_match(plan)
    check_no_wait_cycle(topology, {p for f in plan.flows for p in (f.path, f.current_path)})
    demand = demands(topology, plan.flows)
    load = loads(topology, plan.flows, demand)
    check_summary(topology, plan, demand, load)
    return load


def check_carries(topology, plan, traffic):
    nics, asked, carried = topology.nics, Counter(), Counter()
    lost = {(pair.job, pair.src, pair.dst) for pair in plan.unrouted}
    for one in traffic:
        for phase, src, dst, size in zip(one.phase, one.src, one.dst, one.bytes, strict=True):
            if (one.job.name, nics[src], nics[dst]) not in lost:
                asked[one.job.name, one.phases[phase], nics[src], nics[dst]] += int(size)
    parts = defaultdict(list)
    for flow in plan.flows:
        carried[flow.job, flow.phase, flow.src, flow.dst] += flow.bytes
        parts[flow.job, flow.phase, flow.src, flow.dst].append(flow)
    assert carried == asked
    queue_pairs = {one.job.name: one.job.queue_pairs for one in traffic}
    for (job, *_), flows in parts.items():
        assert [f.queue_pair for f in flows] in ([None], list(range(queue_pairs[job])))
        assert max(f.bytes for f in flows) - min(f.bytes for f in flows) <= 1


def check_path(topology, src, dst, path):
    """Cabled, live, without a loop or a host on the way, and up, across, down."""
    assert path[0] == src
    assert topology.peer(path[-1]) == dst
    assert all(topology.link[port].up for port in path), path
    assert all(node_of(topology.peer(a)) == node_of(b) for a, b in pairwise(path)), path
    nodes = [topology.node[node_of(port)] for port in (*path, dst)]
    assert len({node.name for node in nodes}) == len(nodes), path
    assert all(node.role is not Role.HOST for node in nodes[1:-1]), path
    climbs = [(b.role.tier > a.role.tier) - (b.role.tier < a.role.tier) for a, b in pairwise(nodes)]
    assert climbs == sorted(climbs, reverse=True), path


def check_one_path_per_match(plan):
    seen, whole = {}, {}
    for flow in plan.flows:
        assert seen.setdefault((flow.src, flow.dst, flow.queue_pair), flow.path) == flow.path
        assert whole.setdefault((flow.src, flow.dst), flow.whole_path) == flow.whole_path


def check_no_wait_cycle(topology, paths):
    """A link between two nodes that are in no site counts as pausing, unless it says otherwise."""

    def pauses(port):
        link = topology.link[port]
        a, b = (topology.node[node_of(end)].site for end in (link.a, link.b))
        return a == b if link.pfc is None else link.pfc

    waits = {hop for path in paths for hop in pairwise(path)}
    assert nx.is_directed_acyclic_graph(nx.DiGraph(hop for hop in waits if pauses(hop[0])))


def demands(topology, flows):
    busy, longest = Counter(), Counter()
    for flow in flows:
        for end in (("out", flow.src), ("in", flow.dst)):
            key = flow.job, flow.phase, end
            busy[key] += flow.bytes * 8 / topology.link[end[1]].capacity
            longest[key[:2]] = max(longest[key[:2]], busy[key])
    return [flow.bytes * 8 / longest[flow.job, flow.phase] for flow in flows]


def heaviest(crossings):
    """From (place, flow, rate): the sum over jobs of the heaviest phase, by place."""
    by_phase, by_job, total = Counter(), Counter(), Counter()
    for place, flow, rate in crossings:
        by_phase[place, flow.job, flow.phase] += rate
    for (place, job, _), rate in by_phase.items():
        by_job[place, job] = max(by_job[place, job], rate)
    for (place, _), rate in by_job.items():
        total[place] += rate
    return total


def loads(topology, flows, rates, paths=None):
    rows = zip(flows, rates, paths or [flow.path for flow in flows], strict=True)
    total = heaviest((port, flow, rate) for flow, rate, path in rows for port in path)
    return {port: rate / topology.link[port].capacity for port, rate in total.items()}


def check_summary(topology, plan, demand, load):
    summary, worst = plan.summary, max(load.values(), default=0)
    now = loads(topology, plan.flows, demand, [flow.current_path for flow in plan.flows])
    pinned = all(flow.pinned for flow in plan.flows)
    assert math.isclose(summary.max_load, worst, rel_tol=TOLERANCE)
    assert math.isclose(
        summary.max_load_until_bound, max(now.values(), default=0), rel_tol=TOLERANCE
    )
    assert summary.lower_bound <= summary.max_load
    assert summary.conflict_free == (pinned and worst <= 1 + TOLERANCE)
    assert summary.optimal == (pinned and worst <= summary.lower_bound * (1 + TOLERANCE))
    assert summary.unpinned_flows == sum(not flow.pinned for flow in plan.flows)


def check_rates(topology, flows, demand):
    """No link is overbooked, and a flow gets less than its demand only for a full link."""
    booked = loads(topology, flows, [flow.rate_bps for flow in flows])
    assert max(booked.values(), default=0) <= 1 + TOLERANCE
    for flow, wanted in zip(flows, demand, strict=True):
        if flow.rate_bps < wanted * (1 - TOLERANCE):
            assert any(booked[port] > 0.98 for port in flow.path), flow


def check_ceilings(topology, flows):
    """Links beyond a flow's first long link hold its ceiling, and the others' granted rates."""
    near, far, fed, ceiling = [], [], [], {}
    for flow in flows:
        long = [i for i, port in enumerate(flow.path) if topology.is_long(topology.link[port])]
        assert (flow.ceiling_bps is not None) == bool(long)
        border = long[0] + 1 if long else len(flow.path)
        near += [(port, flow, flow.rate_bps) for port in flow.path[:border]]
        if not long:
            continue
        assert flow.ceiling_bps >= flow.rate_bps
        job, limit = ceiling.setdefault(
            (flow.src, flow.dst, flow.queue_pair), (flow.job, flow.ceiling_bps)
        )
        assert limit == flow.ceiling_bps
        if job == flow.job:
            far += [(port, flow, limit) for port in flow.path[border:]]
            fed += [((port, flow.path[long[0]]), flow, limit) for port in flow.path[border:]]
    by_phase, by_feed = heaviest(near + far), heaviest(near)
    for (port, feed), rate in heaviest(fed).items():
        by_feed[port] += min(rate, topology.link[feed].capacity)
    for port in {port for port, _, _ in far}:
        capacity = topology.link[port].capacity
        assert min(by_phase[port], by_feed[port]) <= capacity * (1 + TOLERANCE), port
