"""CP-SAT on what the repair leaves: all of a small case, or the corner around the worst links."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from aidc_te.arrays import NONE
from aidc_te.flows import Ints
from aidc_te.graph import FALLS, RISES, Graph
from aidc_te.load import SLACK, Usage
from aidc_te.planning.effort import Effort
from aidc_te.planning.paths.repair import Repair

_MOST_PATHS = 1500
_MOST_STEPS = 200_000
_WORK_LIMIT = 0.5
"""In CP-SAT's deterministic seconds."""
_SCALE = 720_720_000
"""Loads are whole numbers on this scale, rounded down so that the solver's bound is a bound."""
_MOST_LOAD = 1e5
"""Sums of larger loads would overflow the solver's 64-bit integers on that scale."""

Path = tuple[int, ...]


class _TooManyPathsError(Exception):
    pass


class LegalPaths:
    """Every legal path between two switches, for as long as a budget of steps and the time last."""

    def __init__(self, graph: Graph, effort: Effort | None = None) -> None:
        self._graph, self._steps, self._effort = graph, _MOST_STEPS, effort or Effort()
        self._first, self._arcs = graph.by_tail(graph.live & graph.inner)

    def between(self, src: int, dst: int, stays_local: bool) -> Iterator[Path]:
        graph = self._graph
        descents = defaultdict(list)
        for switch, path in self._walks(dst, (), (1,), stays_local):
            descents[switch].append(tuple(arc ^ 1 for arc in reversed(path)))
        for switch, path in self._walks(src, (), (1, 0), stays_local):
            for descent in descents[switch]:
                self._step()
                visited = {src, *graph.head[[*path, *descent]].tolist()}
                if len(visited) == len(path) + len(descent) + 1:
                    yield path + descent

    def _step(self) -> None:
        self._steps -= 4
        if self._steps < 0 or self._effort.is_over:
            raise _TooManyPathsError

    def _walks(
        self, here: int, path: Path, ways: tuple[int, ...], stays_local: bool
    ) -> Iterator[tuple[int, Path]]:
        self._step()
        yield here, path
        graph, slope = self._graph, self._graph.slopes[0]
        arcs = self._arcs[self._first[here] : self._first[here + 1]]
        allowed = (graph.climb[arcs] >= min(ways)) & (graph.climb[arcs] <= max(ways))
        if stays_local:
            allowed &= ~graph.long[arcs]
        if path and slope[path[-1]] == FALLS:
            allowed &= slope[arcs] != RISES
        visited = graph.tail[list(path)].tolist()
        for arc in arcs[allowed].tolist():
            if (there := int(graph.head[arc])) not in visited:
                onward = ways if graph.climb[arc] else (0,)
                yield from self._walks(there, (*path, arc), onward, stays_local)


def solve(repair: Repair, bound: float) -> float:
    """Lower the worst link if CP-SAT can. Returns the bound that it proved for all units, or 0."""
    worst = repair.load.max()
    hot = repair.crossing(repair.load > worst - SLACK)
    options = _options(repair, hot)
    if not options or worst > _MOST_LOAD or repair.effort.is_over:
        return 0.0
    chosen, proven = _minimise(repair, options, bound, worst)
    before, width = repair.paths.copy(), repair.paths.shape[1]
    if all(len(path) <= width for path in chosen.values()):
        for unit, path in chosen.items():
            repair.paths[unit] = [*path, *[NONE] * (width - len(path))]
    repair.recount()
    if repair.load.max() > worst - SLACK:
        repair.paths[:] = before
        repair.recount()
    return proven if len(options) == np.count_nonzero(before[:, 0] != NONE) else 0.0


def _options(repair: Repair, hot: Any) -> dict[int, list[Path]]:
    """All paths of the units on the worst links, then of their neighbours, then of the rest."""
    src, dst = repair.work.src, repair.work.dst
    near = np.isin(src, src[hot]) | np.isin(dst, dst[hot])
    order = np.lexsort((~near, ~hot))
    legal, options, room = LegalPaths(repair.flows.graph, repair.effort), {}, _MOST_PATHS
    for unit in order[(src != dst)[order]].tolist():
        try:
            paths = legal.between(int(src[unit]), int(dst[unit]), repair.work.stays_local[unit])
            found = list(islice(paths, room + 1))
        except _TooManyPathsError:
            break
        if (room := room - len(found)) < 0:
            break
        options[unit] = found
    return options if len(options) >= hot.sum() else {}


def _minimise(
    repair: Repair, options: dict[int, list[Path]], bound: float, worst: float
) -> tuple[dict[int, Path], float]:
    from ortools.sat.python import cp_model

    model = cp_model.CpModel()
    picks = {unit: [model.new_bool_var("") for _ in paths] for unit, paths in options.items()}
    for unit, paths in options.items():
        model.add_exactly_one(picks[unit])
        current = tuple(arc for arc in repair.paths[unit].tolist() if arc != NONE)
        for pick, path in zip(picks[unit], paths, strict=True):
            model.add_hint(pick, path == current)

    most = int(worst * _SCALE) + 1000
    max_load = model.new_int_var(min(int(bound * _SCALE), most), most, "max_load")
    for jobs in _terms(repair, options, picks).values():
        peaks = []
        for phases in jobs.values():
            totals = [cp_model.LinearExpr.sum(terms) for terms in phases.values()]
            peaks.append(totals[0] if len(totals) == 1 else model.new_int_var(0, most, ""))
            for total in totals if len(totals) > 1 else ():
                model.add(total <= peaks[-1])
        model.add(cp_model.LinearExpr.sum(peaks) <= max_load)
    model.minimize(max_load)

    solver = cp_model.CpSolver()
    solver.parameters.num_workers = 1
    solver.parameters.catch_sigint_signal = False
    solver.parameters.max_deterministic_time = _WORK_LIMIT
    solver.parameters.max_time_in_seconds = max(repair.effort.seconds_left, 0.0)
    if solver.solve(model) not in (cp_model.OPTIMAL, cp_model.FEASIBLE):
        return {}, 0.0
    chosen = {
        unit: path
        for unit, paths in options.items()
        for pick, path in zip(picks[unit], paths, strict=True)
        if solver.value(pick)
    }
    return chosen, solver.best_objective_bound / _SCALE


def _terms(
    repair: Repair, options: dict[int, list[Path]], picks: dict[int, list[Any]]
) -> dict[int, dict[int, dict[int, list[Any]]]]:
    """The terms of the load by arc, job and slot, for each arc that an option takes."""
    units, flows = repair.units, repair.flows
    terms: dict[int, Any] = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))

    def add(arc: int, slot: int, demand: float, factor: Any) -> None:
        share = int(min(demand / flows.graph.capacity[arc], 2 * _MOST_LOAD) * _SCALE + 1e-4)
        terms[arc][flows.slot_job[slot]][slot].append(share * factor)

    is_free = np.isin(units.entry_unit, list(options))
    for entry in np.flatnonzero(is_free):
        unit = units.entry_unit[entry]
        for pick, path in zip(picks[unit], options[unit], strict=True):
            for arc in path:
                add(arc, units.entry_slot[entry], units.entry_demand[entry], pick)

    fixed: Ints = repair.paths[units.entry_unit]
    fixed = np.where(np.isin(fixed, list(terms)) & ~is_free[:, None], fixed, NONE)
    usage = Usage(fixed, units.entry_slot, flows.slot_job, len(repair.load))
    demand = usage.by_cell(units.entry_demand[usage.row])
    for arc, slot, amount in zip(usage.cell_arc.tolist(), usage.cell_slot, demand, strict=True):
        add(arc, slot, amount, 1)
    return terms
