"""Hold the planner to its targets, each against a baseline in the same run.

python -m benchmarks.planning [flat|whole|damaged|full|llama|replan]...
"""

import json
import math
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from aidc import schema
from aidc.topology import node_of
from aidc_te.planning import Planner, baselines, diff, plan, without
from aidc_te.planning.demand import gather
from aidc_te.planning.warming import warm_up
from aidc_te.routing import Routes
from aidc_te.traffic import expand
from benchmarks import planning_cases as cases

ROOT = Path(__file__).parent.parent
CHECK = """
import json, sys
from aidc import schema
from aidc.formats import load_topology
from aidc.plan import Plan
from tests.support.plan_checks import check_plan
check_plan(load_topology(sys.argv[1]), schema.read(Plan, json.load(open(sys.argv[2]))))
"""
DAMAGED = {
    "2,048 NICs, 5% down": ({"leaves": 64, "width": 32}, 0.05, 1),
    "2 sites, 3% down": ({"sites": 2, "pods": 4, "width": 16, "waves": 8}, 0.03, 1),
    "2 sites, 3% down, 20 jobs": ({"sites": 2, "pods": 4, "width": 16, "waves": 8}, 0.03, 20),
    "3 sites, 2% down": ({"sites": 3, "pods": 8, "width": 32, "waves": 4}, 0.02, 1),
}


def timed(function, *arguments, **options):
    """With the CPU time of all its threads and child processes, which other work disturbs least."""
    started = _cpu_seconds()
    return function(*arguments, **options), _cpu_seconds() - started


def _cpu_seconds():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def traffic_of(topology, jobs):
    return [expand(topology, job) for job in jobs]


def flat():
    """Against one CP-SAT model with a variable for each flow and spine."""
    topology = cases.fabric(leaves=32, width=32)
    job = cases.permutation(topology)
    traffic = traffic_of(topology, [job])
    made, seconds = min((timed(plan, topology, traffic) for _ in range(5)), key=lambda r: r[1])
    (load, proven), baseline = timed(_flat_model, topology, job, spines=32)
    yield (
        f"1,024 NICs: max_load {made.summary.max_load:g} in {seconds * 1e3:.1f} ms; flat CP-SAT"
        f" {load:g}{'' if proven else ' (stopped)'} in {baseline:.1f} s:"
        f" {baseline / seconds:,.0f}x",
        made.summary.conflict_free and baseline >= 1000 * seconds,
    )


def _flat_model(topology, job, spines):
    from ortools.sat.python import cp_model

    model, crossing = cp_model.CpModel(), defaultdict(list)
    for flow in job.flows:
        up, down = (node_of(topology.peer(nic)) for nic in (flow.src, flow.dst))
        if up != down:
            picks = [model.new_bool_var("") for _ in range(spines)]
            model.add_exactly_one(picks)
            for spine, pick in enumerate(picks):
                crossing[up, spine].append(pick)
                crossing[spine, down].append(pick)
    max_load = model.new_int_var(1, spines, "max_load")
    for picks in crossing.values():
        model.add(sum(picks) <= max_load)
    model.minimize(max_load)
    solver = cp_model.CpSolver()
    solver.parameters.max_time_in_seconds = 120
    proven = solver.solve(model) == cp_model.OPTIMAL
    return solver.objective_value, proven


def whole():
    """The whole command, against reading its output back and checking it."""
    small, large = {"leaves": 256}, {"leaves": 64, "pods": 32, "gateways": 16}
    for shape, most in ((small, 3.0), (large, 1.5)):
        topology = cases.fabric(width=64, rails=8, **shape)
        with tempfile.TemporaryDirectory() as folder:
            fabric, job, output = (
                Path(folder, f"{name}.json") for name in ("fabric", "job", "out")
            )
            fabric.write_text(json.dumps(schema.plain(topology)))
            flows = cases.permutation(topology).flows
            rows = [{"src": flow.src, "dst": flow.dst, "bytes": flow.bytes} for flow in flows]
            job.write_text(json.dumps({"name": "job", "flows": rows}))
            with output.open("w") as file:
                peak, seconds = timed(
                    _run, "-m", "aidc_cli", "plan", fabric, job, "-ojson", to=file
                )
            _, baseline = timed(_run, "-c", CHECK, fabric, output)
            load = json.loads(output.read_text())["summary"]["max_load"]
        yield (
            f"{len(topology.nics):,} NICs: max_load {load:g} in {seconds:.1f} s and"
            f" {peak / 1e9:.2f} GB; checking takes {baseline:.1f} s: {seconds / baseline:.2f}x",
            load == 1 and seconds <= most * baseline and peak < 3e9,
        )


def _run(*arguments, to=None):
    """Run Python, and return its peak memory."""
    with subprocess.Popen([sys.executable, *arguments], stdout=to, cwd=ROOT) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_maxrss * 1024


def damaged(fill=0.9, seeds=10, most_seconds=20):
    """Planted cases that a share of the NICs take part in, against least-loaded greedy."""
    for name, (shape, share, jobs) in DAMAGED.items():
        more = {"leaves": 16, "gateways": 2} if "sites" in shape else {}
        healthy, loads, times, greedy = cases.fabric(rails=8, **shape, **more), [], [], []
        for seed in range(seeds):
            topology = cases.damaged(healthy, share, seed)
            traffic = traffic_of(topology, cases.planted(topology, fill, seed, jobs))
            made, seconds = timed(plan, topology, traffic)
            routes = Routes(topology)
            greedy.append(baselines.greedy(gather(routes, traffic)[0], routes).max())
            loads.append(made.summary.max_load)
            times.append(seconds)
        yield (
            f"{name}: max_load 1 in {loads.count(1)} of {seeds}, slowest {max(times):.1f} s;"
            f" greedy's best {min(greedy):.3g}",
            max(loads) == 1 and max(times) < most_seconds,
        )


def full():
    """The same, with every NIC that can send."""
    return damaged(fill=1, seeds=3, most_seconds=math.inf)


def llama(kinds=(cases.llama3_405b, cases.scattered), shares=(0.01, 0.05, 0.1)):
    """Against the bound, and with 16 queue pairs against ECMP's mean over 20 seeds."""
    healthy = cases.llama3_cluster()
    for jobs_on in kinds:
        for share in shares:
            topology = cases.damaged(healthy, share)
            for options in ({}, cases.SIXTEEN_QUEUE_PAIRS):
                traffic = traffic_of(topology, jobs_on(topology, **options))
                made, seconds = timed(plan, topology, traffic)
                routes, parts = Routes(topology), options.get("queue_pairs", 1)
                flows, summary = gather(routes, traffic)[0], made.summary
                ecmp = sum(baselines.ecmp(flows, routes, parts, s).max() for s in range(20)) / 20
                yield (
                    f"{jobs_on.__name__}, {share:.0%} down, {parts} queue pairs: max_load"
                    f" {summary.max_load:.3f}, bound {summary.lower_bound:.3f} (gap"
                    f" {summary.gap:.1%}) in {seconds:.0f} s; ECMP {ecmp:.2f}",
                    summary.gap <= 0.05 and summary.max_load <= ecmp,
                )


def replan():
    """One link fails under 16,384 flows."""
    topology, planner = cases.fabric(leaves=256, width=64, rails=8), Planner()
    traffic = traffic_of(topology, [cases.permutation(topology)])
    before, full = timed(planner.plan, topology, traffic)
    times, moves = [], []
    for flow in [flow for flow in before.flows if len(flow.path) > 2][::2000]:
        live = without(topology, [flow.path[1]])
        after, seconds = timed(planner.plan, live, traffic, previous=before)
        times.append(seconds)
        moves.append(len(diff(before, after).moves))
    median = sorted(times)[len(times) // 2]
    yield (
        f"replan: median {median * 1e3:.0f} ms, slowest {max(times) * 1e3:.0f} ms, against"
        f" {full * 1e3:.0f} ms in full; at most {max(moves)} of {len(before.flows):,} flows move",
        median <= max(full / 20, 0.1) and max(moves) < len(before.flows) / 100,
    )


def main(*offered):
    parts = {part.__name__: part for part in offered}
    missed = 0
    warm_up()
    for name in sys.argv[1:] or parts:
        for line, met in parts[name]():
            print("ok  " if met else "MISS", line, flush=True)
            missed += not met
    sys.exit(bool(missed))


if __name__ == "__main__":
    main(flat, whole, damaged, full, llama, replan)
