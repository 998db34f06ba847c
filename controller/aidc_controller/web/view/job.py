"""A job's page."""

import numpy as np

from aidc.prediction import LITTLE_GAIN
from aidc.units import DURATION, count_of
from aidc_controller.web.view import flow_history, news, parts, tables
from aidc_controller.web.view.chosen import Chosen, Facts, MissingError
from aidc_controller.web.view.flow import LOST_BETWEEN, flow_charts, lost_on_last_hops
from aidc_controller.web.view.indexed import Scene
from aidc_controller.web.view.listing import Listing
from aidc_controller.web.view.parts import UNKNOWN, Ref
from aidc_controller.web.view.snapshot import Snapshot


def job(snapshot: Snapshot, _: Scene, ref: Ref) -> Chosen:
    name = ref["job"]
    if (plan := snapshot.plans.get(name)) is None:
        raise MissingError(f"job {name}")
    facts: Facts = [
        ("state", tables.state_cell(snapshot, name)),
        ("flows", f"{len(plan.flows):,} in {count_of(len(plan.phases), 'phase')}"),
    ]
    if plan.flows:
        least, most = parts.rate(plan.rate.min()), parts.rate(plan.rate.max())
        facts.append(("granted", least if least == most else f"{least} to {most}"))
    counted = flow_history.counts(snapshot.measured, lambda keys: keys.of_job(name))
    if snapshot.is_live:
        facts.append((LOST_BETWEEN, parts.lost(counted.lost, counted.packets)))
        facts.append(lost_on_last_hops(snapshot.measured, np.unique(plan.dst ^ 1)))
    own = [e for e in snapshot.events if e.subject == name and news.is_of_job(e)]
    own += [event for event in snapshot.events if name in event.jobs]
    shown = [
        news.troubles(snapshot, [t for t in snapshot.status.troubles if name in t.jobs]),
        _step_time(snapshot, name),
        _connections(snapshot, name, is_counted=not np.isnan(counted.lost)),
        tables.flows(snapshot, [(name, np.arange(len(plan.flows)))]),
        tables.links(snapshot, plan.arcs),
        news.events(snapshot, own),
    ]
    return Chosen("job", name, plan.arcs, facts, shown, flow_charts(counted))


def _step_time(snapshot: Snapshot, name: str) -> Listing:
    title, columns = "Step time, modelled", ["paths", "a step takes"]
    if not (step := snapshot.step_times.get(name)):
        return Listing(title, columns, [], note="To work it out: aidc predict --paths ecmp")
    if isinstance(found := step.prediction, str):
        return Listing(title, columns, [], note=found)
    planned, hashed = found.planned_seconds or 0.0, found.iteration_seconds
    ecmp = f"ECMP, {count_of(step.queue_pairs, 'queue pair')}"
    rows = [["planned", DURATION.format(planned)], [ecmp, DURATION.format(hashed)]]
    gain = 1 - planned / hashed if hashed else 0.0
    note = f"Planning shortens a step by {gain:.1%}."
    if gain < LITTLE_GAIN:
        note = f"Planning gains {'little' if gain > 0 else 'nothing'} here."
    note += " Both times are for this job alone on the fabric"
    note += "." if found.compute_seconds else ", and hold no compute."
    return Listing(title, columns, rows, note=note)


def _connections(snapshot: Snapshot, name: str, *, is_counted: bool) -> Listing:
    title, columns = "Connections", ["NIC pairs", "count"]
    if not (known := snapshot.connections.get(name)):
        return Listing(title, columns, [])
    added, unused = known.corrections
    modelled = len(np.unique(snapshot.plans[name].pairs)) - len(added) + len(unused)
    rows = [["modelled", f"{modelled:,}"]]
    if not (known.seen or added or unused or is_counted):
        note = "No switch or host has reported this job's connections."
        return Listing(title, columns, [*rows, ["seen", UNKNOWN]], note=note)
    rows += [
        ["modelled and seen", f"{len(known.seen - added):,}"],
        ["seen but not modelled, so added to the plan", f"{len(added):,}"],
    ]
    if unused:
        rows.append(["modelled but never used, so taken out of the plan", f"{len(unused):,}"])
    return Listing(title, columns, rows)
