"""What the console costs a controller of 16,384 GPUs, with a full history of made-up counts.

python -m benchmarks.console
"""

import json
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from aidc.formats import load_job, load_topology
from aidc_controller.web.export import page
from aidc_controller.web.plan_snapshot import plan_snapshot
from aidc_controller.web.view.details import detail
from aidc_controller.web.view.drawing import drawing
from aidc_controller.web.view.measured import Arcs, Measured
from aidc_controller.web.view.names import names
from aidc_controller.web.view.overview import overview
from aidc_flowctl.accounting.figures import COUNTED, Column, Figures, Kind, Table
from aidc_flowctl.accounting.history import MAX_BYTES
from aidc_te import planning
from aidc_te.traffic import expand

LARGE = Path(__file__).parent.parent / "examples" / "large"


def history(snapshot):
    graph = snapshot.indexed.graph
    flows = {(f.src, f.dst, f.job, *f.path) for p in snapshot.plans.values() for f in p.flows}
    keys = dict.fromkeys(Kind, ()) | {
        Kind.LINKS: tuple((graph.ports[arc],) for arc in np.flatnonzero(graph.inner)),
        Kind.EDGES: tuple((graph.ports[arc],) for arc in np.flatnonzero(~graph.inner)),
        Kind.FLOWS: tuple(flows),
    }

    def entry(second):
        tables = {}
        for kind, own in keys.items():
            columns = COUNTED if kind is Kind.FLOWS else len(Column)
            tables[kind] = Table(own, np.zeros((columns, len(own)), np.int64))
            tables[kind].values[[Column.KNOWN, Column.PACKETS, Column.BYTES]] = [[1], [1e7], [4e10]]
        return Figures(second, second + 1, tables)

    return [entry(second) for second in range(MAX_BYTES // entry(0).bytes)]


def timed(what, work):
    began = time.process_time()
    result = work()
    size = f"{len(result) / 1e3:,.0f} kB" if isinstance(result, str) else ""
    print(f"{what:32}{time.process_time() - began:6.2f} s of CPU  {size}")
    return result


def main():
    topology = load_topology(LARGE / "fabric.yaml")
    job = load_job(LARGE / "llama3-405b.yaml")
    plan = planning.plan(topology, [expand(topology, job)])
    snapshot = timed("index the fabric and the plan", lambda: plan_snapshot(topology, plan))
    entries, arcs = history(snapshot), Arcs(snapshot.indexed)

    def update(opened, ref):
        fresh = replace(snapshot, measured=Measured(arcs, entries, entries[-1].end))
        scene = fresh.indexed.scene(opened)
        return json.dumps([overview(fresh), drawing(fresh, scene), detail(fresh, scene, ref)])

    flow = plan.flows[-1]
    for what, *place in (
        ("the whole fabric", "", {}),
        ("a pod", "site a/pod 0", {}),
        ("the job", "", {"job": job.name}),
        ("a flow", "", {"src": flow.src, "dst": flow.dst}),
        ("the long links", "", {"from": "a-gw0", "to": "b-gw0"}),
        ("a link", "", {"link": flow.path[1]}),
    ):
        update(*place)
        timed(f"update {what}", lambda place=place: update(*place))
    timed("list the names for search", lambda: json.dumps(names(snapshot.indexed)))
    timed("write the plan as one file", lambda: page(snapshot))
    measured = replace(snapshot, measured=Measured(arcs, entries, entries[-1].end))
    timed("save with history", lambda: page(measured))


if __name__ == "__main__":
    main()
