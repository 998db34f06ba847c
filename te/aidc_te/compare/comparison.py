"""Run each scheme on the same flows, and sum up its loads."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from aidc.errors import AidcError, InputError
from aidc.fields import Port
from aidc.plan import Plan
from aidc.prediction import Conditions, check_neighbours
from aidc.progress import Progress
from aidc.topology import Topology
from aidc_te.arrays import NONE
from aidc_te.flows import Floats, Traffic
from aidc_te.load import SLACK
from aidc_te.planning import baselines, plan
from aidc_te.planning.demand import Flows, gather, grouped
from aidc_te.planning.draft import path_width
from aidc_te.planning.effort import Effort
from aidc_te.planning.previous import legal_paths, path_matrix
from aidc_te.prediction.neighbours import Shared
from aidc_te.prediction.network import Network
from aidc_te.prediction.routing import ArcLoads, Fabric, Routing, hashed
from aidc_te.routing import Routes
from aidc_te.steering import Steering

PathChooser = Callable[[Topology, Sequence[Traffic]], Mapping[tuple[Port, Port], Sequence[Port]]]
"""A planner of one's own: a path, as in a plan, for each (src, dst) that has a route."""


@dataclass(frozen=True, slots=True)
class Result:
    """One scheme. A random scheme's figures are means over the seeds."""

    scheme: str
    max_load: float
    best_max_load: float
    worst_max_load: float
    overloaded_links: float
    """Each direction counts."""
    seconds: float
    """Measured: the time to compute one run."""
    iteration_seconds: float | None = None
    """Of the first job beside the others, as `predict` gives it, where that was asked for."""


def compare(
    topology: Topology,
    traffic: Sequence[Traffic],
    *,
    seeds: int = 20,
    queue_pairs: Iterable[int] = (1, 4, 16),
    planners: Mapping[str, PathChooser] | None = None,
    time_limit: float | None = None,
    progress: Progress | None = None,
    conditions: Conditions | None = None,
) -> tuple[Plan, tuple[Result, ...]]:
    """The plan, and the results of it and of every other scheme.

    With `conditions`, each result also has the first job's predicted iteration.
    """
    routes, effort = Routes(topology), Effort(progress=progress)
    flows, _ = gather(routes, traffic)
    if not len(flows):
        raise AidcError("there is nothing to compare: no flow of these jobs has a route")
    counts = {f"ECMP, {count} queue pair{'s' * (count > 1)}": count for count in queue_pairs}

    def under(ecmp: Callable[..., Floats]) -> dict[str, list[ArcLoads]]:
        return {
            name: [partial(ecmp, queue_pairs=count, seed=seed) for seed in range(seeds)]
            for name, count in counts.items()
        }

    runs = under(baselines.ecmp)
    runs["least-loaded greedy"] = [baselines.greedy]
    runs["ideal spraying"] = [baselines.spraying]
    for name, chooser in (planners or {}).items():
        runs[f"planner {name}"] = [
            partial(_chosen_loads, name, cache(partial(chooser, topology, traffic)))
        ]

    started = time.perf_counter()
    made = plan(topology, traffic, time_limit=time_limit, progress=progress)
    seconds = time.perf_counter() - started
    results = [_result("plan", _planned_loads(flows, routes, made, seeds), seconds)]
    for index, (scheme, own) in enumerate(runs.items()):
        effort.report(scheme, index / len(runs))
        started = time.perf_counter()
        loads = [run(flows, routes) for run in own]
        results.append(_result(scheme, loads, (time.perf_counter() - started) / len(own)))
    if conditions:
        effort.report("Predicting iterations")
        found = _iterations(
            topology, traffic, conditions, [[None], *(runs | under(hashed)).values()]
        )
        results = [replace(r, iteration_seconds=s) for r, s in zip(results, found, strict=True)]
    return made, tuple(results)


def _iterations(
    topology: Topology,
    traffic: Sequence[Traffic],
    conditions: Conditions,
    schemes: Sequence[Sequence[ArcLoads | None]],
) -> Iterator[float | None]:
    """For each scheme, the mean over its runs. None if the jobs cannot be predicted."""
    network, fabric = Network.of(topology, conditions), Fabric(topology)
    first, *others = (network.workload(each.job) for each in traffic)
    for runs in schemes:
        try:
            check_neighbours(len(others))
            draws = [Shared.of(network, Routing(fabric, run), first, others) for run in runs]
            yield Shared.mean(draws).times.total
        except InputError:
            yield None


def _result(scheme: str, loads: Sequence[Floats], seconds: float) -> Result:
    worst = np.round([load.max() for load in loads], 9)
    overloaded = np.mean([(load > 1 + SLACK).sum() for load in loads])
    figures = worst.mean(), worst.min(), worst.max(), overloaded, seconds
    return Result(scheme, *map(float, figures))


def _planned_loads(flows: Flows, routes: Routes, made: Plan, seeds: int) -> list[Floats]:
    """Where switches take no pins, they hash as they do for ECMP with one queue pair."""
    first_parts = np.flatnonzero([not flow.queue_pair for flow in made.flows])
    parts = flows.split(np.diff(first_parts, append=len(made.flows)))[0]
    paths = path_matrix(flows.graph, [flow.path for flow in made.flows])[0]
    if not (made.summary.unsteered_flows and (steering := Steering.of(routes, None))):
        return [parts.loads(paths)]
    rows = np.flatnonzero([not flow.pinned for flow in made.flows])
    first, pair = grouped(parts.pair[rows])
    pins = path_matrix(flows.graph, [made.flows[row].pinned_ports or () for row in rows[first]])[0]
    width, hashed = path_width(flows, routes), parts.take(rows)
    paths = np.pad(paths, ((0, 0), (0, width + 2 - paths.shape[1])), constant_values=NONE)
    src, dst, loads = hashed.src[first], hashed.dst[first], []
    for seed in range(seeds):
        drawn = routes.ecmp_arcs(src, dst, seed, width, steering.distinct_choices, pins)
        paths[rows] = hashed.end_to_end(drawn[pair])
        loads.append(parts.loads(paths))
    return loads


def _chosen_loads(name: str, choose: Callable[[], object], flows: Flows, _: Routes) -> Floats:
    topology, chosen = flows.graph.topology, choose()
    if not isinstance(chosen, Mapping):
        raise AidcError(f"{name} must return a mapping from (src, dst) to a path")
    nics = topology.nics
    pairs = [(nics[src], nics[dst]) for src, dst in zip(flows.src, flows.dst, strict=True)]
    paths = [tuple(chosen.get(pair) or ()) for pair in pairs]
    width = max(map(len, paths))
    between, legal = legal_paths(flows.graph, paths, flows.src, flows.dst, width)
    if not legal.all():
        (src, dst), path = pairs[legal.argmin()], paths[legal.argmin()]
        given = " ".join(map(str, path)) or "none"
        raise AidcError(
            f"{name}: the path from {src} to {dst} ({given}) is not one that goes up, across and"
            " down over live links"
        )
    return flows.loads(flows.end_to_end(between))
