"""Jobs that send only now and then, such as checkpoints, and how little they count."""

import numpy as np

from aidc.job import Job
from aidc_te.arrays import highest, sums
from aidc_te.flows import Floats, Ints
from aidc_te.load import nic_seconds
from aidc_te.planning.demand import Flows
from aidc_te.planning.draft import Draft

LEAST_PERIOD = 60.0
"""A job that repeats more often takes turns with others within their iterations."""
SMALL_PART = 0.05
"""Of its period. A job that sends for less counts in proportion."""


def presence(draft: Draft) -> Floats:
    """By job, how much of its weight counts: 1, unless it sends for a small part of its period.

    That part is what the job needs alone on its paths.
    """
    flows, found = draft.flows, np.ones(len(draft.flows.jobs))
    for index in np.flatnonzero([may_be_occasional(job) for job in flows.jobs]):
        if len(rows := np.flatnonzero(flows.job == index)):
            own = flows.take(rows)
            part = _seconds(own, own.end_to_end(draft.paths[rows])) / (
                flows.jobs[index].period or 1
            )
            found[index] = min(part / SMALL_PART, 1.0)
    return found


def standing_load(draft: Draft, present: Floats) -> float | None:
    """The highest load of the jobs that send all the time, if there are others."""
    if (present == 1).all():
        return None
    rows = present[draft.flows.job] == 1
    flows = draft.flows.take(rows)
    return float(flows.loads(flows.end_to_end(draft.paths[rows])).max()) if rows.any() else 0.0


def may_be_occasional(job: Job) -> bool:
    return not job.training and (job.period or 0) >= LEAST_PERIOD


def _seconds(flows: Flows, paths: Ints) -> float:
    """One job's phases in turn, each as long as its fullest link needs."""
    usage, graph = flows.usage(paths), flows.graph
    at_nics = nic_seconds(
        flows.slot, flows.src, flows.dst, flows.bytes, graph.capacity[graph.nic_arc]
    )
    load = sums(usage.cell, flows.demand[usage.row], len(usage.cell_arc))
    worst = highest(usage.cell_slot, load / graph.capacity[usage.cell_arc], len(at_nics), 1.0)
    return float(at_nics @ worst)
