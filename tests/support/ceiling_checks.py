"""A second opinion on ceilings, by trying every moment that can occur, and cases to try it on.

It shares no code and no formula with the planner. A moment is one phase of each job.
"""

import random
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import product

from aidc_te import traffic
from tests.support.planning_cases import GB, job, wired


def worst_far_loads(topology, flows, path_of=lambda flow: flow.current_path):
    """For each link that lies beyond some flow's first long link: the most it can be asked for.

    At a moment, each stream that any job is using sends at its ceiling, though no long link passes
    more than its capacity. On the links before that, flow control holds it to its granted rates.
    The figure is a share of the link's capacity.
    """
    far, near = defaultdict(list), defaultdict(list)
    for flow in flows:
        feed = None
        for port in path_of(flow):
            (far if feed else near)[port].append((flow, feed))
            feed = feed or (port if topology.is_long(topology.link[port]) else None)

    def asked(port, moment):
        streams, fed = {}, Counter()
        for flow, feed in far[port]:
            if (flow.job, flow.phase) in moment:
                streams[feed, flow.src, flow.dst, flow.queue_pair] = flow.ceiling_bps
        for (feed, *_), ceiling in streams.items():
            fed[feed] += ceiling
        local = sum(flow.rate_bps for flow, _ in near[port] if (flow.job, flow.phase) in moment)
        return local + sum(min(rate, topology.link[feed].capacity) for feed, rate in fed.items())

    def moments(port):
        phases = defaultdict(set)
        for flow, _ in far[port] + near[port]:
            phases[flow.job].add((flow.job, flow.phase))
        return product(*phases.values())

    return {
        port: max(asked(port, moment) for moment in moments(port)) / topology.link[port].capacity
        for port in far
    }


def worst_far_load(topology, plan):
    """On the planned paths, and on those that packets take until queue pairs are bound."""
    planned = worst_far_loads(topology, plan.flows, lambda flow: flow.path)
    return max([0, *planned.values(), *worst_far_loads(topology, plan.flows).values()])


def streams(plan):
    """Each stream that has a ceiling: the sum over jobs of their highest rates, and the ceiling."""
    highest, ceiling = defaultdict(Counter), {}
    for flow in plan.flows:
        if flow.ceiling_bps is not None:
            key = flow.src, flow.dst, flow.queue_pair
            highest[key][flow.job] = max(highest[key][flow.job], flow.rate_bps)
            assert ceiling.setdefault(key, flow.ceiling_bps) == flow.ceiling_bps
    return [(sum(highest[key].values()), ceiling[key]) for key in ceiling]


def check_ceilings_hold(topology, plan):
    assert worst_far_load(topology, plan) <= 1 + 1e-6
    assert all(0 < granted <= ceiling * (1 + 1e-6) for granted, ceiling in streams(plan))


def far_apart(topology):
    """With long links of 1,000 km."""
    links = (replace(k, length=1e6) if topology.is_long(k) else k for k in topology.links)
    return replace(topology, links=tuple(links))


def shared_pairs_case(seed):
    """Two or three small sites, and jobs of which at least two share a cross-site NIC pair."""
    rng = random.Random(seed)
    sites, cables, nics = "abc"[: rng.choice((2, 2, 3))], [], defaultdict(list)
    for site in sites:
        spines = [f"{site}-s{i}" for i in range(rng.randint(1, 2))]
        for leaf in range(rng.randint(1, 2)):
            for host in (f"{site}-h{leaf}{i}" for i in range(2)):
                cables.append(f"{host}/{site}-l{leaf}@{rng.choice((400, 400, 200))}")
                nics[site].append(f"{host}:1")
            cables += [f"{site}-l{leaf}/{s}@{rng.choice((200, 400, 800))}" for s in spines]
        cables += [f"{spine}/{site}-g0@{rng.choice((400, 800))}" for spine in spines]
    for a, b in ("ab", "bc", "ac")[: 1 if len(sites) == 2 else 3]:
        cables.append(f"{a}-g0/{b}-g0*{rng.randint(1, 2)}@{rng.choice((400, 800, 1600))}")
    topology = far_apart(wired(" ".join(cables)))

    shared = [(rng.choice(nics["a"]), rng.choice(nics["b"])) for _ in range(2)]
    jobs = []
    for index in range(rng.randint(2, 4)):
        pairs = [shared[0]] if index < 2 else [shared[1]] * rng.randint(0, 1)
        pairs += [tuple(rng.sample(topology.nics, 2)) for _ in range(rng.randint(1, 4))]
        flows = [(*pair, rng.choice((1, 1, 2, 5)) * GB, rng.choice("xxyz")) for pair in pairs]
        options = {
            "weight": rng.choice((1, 1, 3)),
            "queue_pairs": rng.choice((1, 1, 2)),
            "min_rate": rng.choice((None, None, None, 50e9, 150e9)),
        }
        jobs.append(job(flows, f"job{index}", **options))
    return topology, [traffic.expand(topology, one) for one in jobs]


def one_shared_pair():
    """Two senders and one receiver. One job uses the senders in turn, another only the first."""
    topology = far_apart(wired("a-h0/a-l0 a-h1/a-l0 b-h0/b-l0 a-l0/b-l0@800"))
    shared, other = ("a-h0:1", "b-h0:1"), ("a-h1:1", "b-h0:1")
    turns = job([(*shared, GB, "x"), (*other, GB, "y")], "turns")
    return topology, [turns, job([(*shared, 2 * GB)], "steady")]
