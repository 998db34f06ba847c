"""Making objects is most of a small replan's time, so a plan keeps those that did not change."""

from typing import Any, NamedTuple

import numpy as np

from aidc.plan import PlannedFlow
from aidc_te.arrays import NONE
from aidc_te.flows import Ints
from aidc_te.graph import Bools
from aidc_te.planning import report
from aidc_te.planning.demand import Flows
from aidc_te.planning.draft import Draft
from aidc_te.planning.rates import Grant


class Columns(NamedTuple):
    """All that a plan's flows are made from."""

    draft: Draft
    granted: Grant
    pinned: Bools
    source_port: Ints
    pinned_ports: Any
    """An array of tuples, or None if no switch is limited."""

    def take(self, rows: Ints) -> "Columns":
        return Columns(
            self.draft.take(rows, self.draft.flows.take(rows)),
            Grant(self.granted.rate[rows], self.granted.ceiling[rows], ()),
            self.pinned[rows],
            self.source_port[rows],
            None if self.pinned_ports is None else self.pinned_ports[rows],
        )


def patched_flows(
    new: Columns, old: Columns, old_flows: tuple[PlannedFlow, ...]
) -> tuple[PlannedFlow, ...]:
    """As `report.planned_flows`, but where a flow equals one of `old_flows`, it is that one."""
    is_alike = (old.pinned_ports is None) == (new.pinned_ports is None)
    if not is_alike or old.draft.flows.graph.ports is not new.draft.flows.graph.ports:
        return report.planned_flows(*new)
    origin = _counterparts(new.draft.flows, old.draft.flows)
    is_same = origin != NONE
    for now, before in zip(_compared(new), _compared(old), strict=True):
        is_same &= now == before[origin]
    for now, before in ((new.draft.paths, old.draft.paths), (new.draft.whole, old.draft.whole)):
        width = max(now.shape[1], before.shape[1])
        is_same &= (_padded(now, width) == _padded(before[origin], width)).all(axis=1)
    rows = np.flatnonzero(~is_same)
    origin[rows] = len(old_flows) + np.arange(len(rows))
    known = old_flows + report.planned_flows(*new.take(rows))
    return tuple(map(known.__getitem__, origin.tolist()))


def _counterparts(new: Flows, old: Flows) -> Ints:
    """For each row, the old one at the same place in the same phase of the same job, or NONE."""
    old_slots = {key: slot for slot, key in enumerate(_slot_keys(old))}
    old_slot = np.array([old_slots.get(key, NONE) for key in _slot_keys(new)], np.int64)[new.slot]
    old_jobs = {job.name: index for index, job in enumerate(old.jobs)}
    old_job = np.array([old_jobs.get(job.name, 0) for job in new.jobs], np.int64)
    shift = np.searchsorted(old.job, old_job) - np.searchsorted(new.job, np.arange(len(new.jobs)))
    row = np.minimum(np.arange(len(new)) + shift[new.job], len(old) - 1)
    return np.where(old.slot[row] == old_slot, row, NONE)


def _slot_keys(flows: Flows) -> list[tuple[str, str]]:
    names = (flows.jobs[job].name for job in flows.slot_job.tolist())
    return list(zip(names, flows.slot_name, strict=True))


def _compared(columns: Columns) -> tuple[np.ndarray, ...]:
    flows, granted = columns.draft.flows, columns.granted
    own = granted.rate, granted.ceiling, columns.pinned, columns.source_port
    pins = () if columns.pinned_ports is None else (columns.pinned_ports,)
    return flows.src, flows.dst, flows.part, flows.bytes, *own, *pins


def _padded(paths: Ints, width: int) -> Ints:
    return np.pad(paths, ((0, 0), (0, width - paths.shape[1])), constant_values=NONE)
