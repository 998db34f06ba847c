"""How costs grow with the fabric. Run from the repository's root: python -m benchmarks.scale PART

small     a job of 32 flows through gRPC, beside a job that fills 4,096 and 131,072 GPUs
release   a topology, failed links and a restart, beside release 0.1.0
million   `aidc plan` for a ring over 131,072 and 1,048,576 GPUs
held      a controller's planner with 1,048,576 GPUs
served    the small job through gRPC, and failed links, with 1,048,576 GPUs
overflow  a job of one flow, beside an all-to-all over 1,984 GPUs that overflows max_rules
limits    `aidc plan --time-limit 2s` on fabrics that are not Clos, with a cold kernel cache
"""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import yaml

from aidc import schema
from aidc.formats import compact
from aidc.job import Collective, Job, Op
from aidc.status import SwitchState
from aidc.topology import Driver
from aidc_te.planning import baselines, plan
from aidc_te.planning.demand import gather
from aidc_te.routing import Routes
from aidc_te.traffic import expand
from benchmarks import edits
from benchmarks.churn import megabytes, ring
from tests.support import direct_networks
from tests.support.cases import flows_job
from tests.support.ovs import dummy_ovs
from tests.support.serving import Served, eventually

RELEASE = "d45c166"
PACKAGES = ("core", "te", "flowctl", "sim", "controller", "mininet", "cli", ".")
REPEATS = 15


def judged(what, ratio, target, *, at_most=False):
    print(f"{what}: {ratio:.1f} times (target: at {'most' if at_most else 'least'} {target})")
    return ratio <= target if at_most else ratio >= target


def described(sites, pods):
    """examples/large, with other numbers of sites and pods."""
    fabric = yaml.safe_load(Path("examples/large/fabric.yaml").read_text())
    fabric["sites"] = [fabric["sites"][0] | {"name": n, "pods": pods} for n in "abcdefgh"[:sites]]
    del fabric["long_links"][0]["between"]
    return fabric


def all_reduce(hosts):
    return Job("large", hosts=tuple(hosts), collectives=(Collective(Op.ALL_REDUCE, 2**30),))


@contextmanager
def filled(sites, pods):
    """A controller and its fabric, with a ring all-reduce over all hosts."""
    fabric = compact.expand(schema.read(compact.Fabric, described(sites, pods)))
    with tempfile.TemporaryDirectory() as state:
        server = Served("--state", state, "--log-level", "error", "--openflow", "127.0.0.1:0")
        try:
            server.client.apply_topology(fabric)
            server.client.submit_job(all_reduce(host.name for host in fabric.hosts))
            while is_busy(server):
                pass
            yield server, fabric
        finally:
            server.kill()


def submitting(server, fabric):
    """The median seconds for a small job on random hosts."""
    draw, found = random.Random(0), []
    for _ in range(REPEATS):
        job, start = ring("small", fabric, draw.sample(fabric.hosts, 4)), time.perf_counter()
        server.client.submit_job(job)
        found.append(time.perf_counter() - start)
        server.client.delete_job(job.name)
    print(f"{len(fabric.nics):9,} GPUs {megabytes(server):6,.0f} MB", end=" ")
    print(f"median {statistics.median(found) * 1e3:5.0f} ms, slowest {max(found) * 1e3:5.0f} ms")
    return statistics.median(found)


def failing(server, fabric):
    """Time failed uplinks of the one leaf that is connected, which is a real Open vSwitch."""
    leaf = next(switch for switch in fabric.switches if switch.role == "leaf")

    def is_installed():
        time.sleep(1)
        states = {each.name: each.state for each in server.client.get_fabric().switches}
        return states[leaf.name] is SwitchState.INSTALLED

    def differs(tables):
        """Asking the controller instead would slow it."""
        time.sleep(0.25)
        return ovs.tables() != tables

    with tempfile.TemporaryDirectory() as folder, dummy_ovs(Path(folder)) as ovs:
        ovs.build(fabric, server.openflow, [leaf])
        for port in fabric.ports[leaf.name][-3:]:
            eventually(is_installed, 600)
            tables, start = ovs.tables(), time.perf_counter()
            ovs.set_port(port, up=False)
            eventually(partial(differs, tables), 600)
            took = time.perf_counter() - start
            print(f"{port} fails: its leaf's rules change after {took:.1f} s", end=", ")
            print(f"{megabytes(server):,.0f} MB")


def is_busy(server):
    """Whether the server is still working out the switches' entries."""

    def ticks():
        return Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()[11]

    before = int(ticks())
    time.sleep(1)
    return int(ticks()) - before > 20


def small():
    took = []
    for pods in (1, 32):
        with filled(2, pods) as running:
            took.append(submitting(*running))
    return judged("at 131,072 GPUs against 4,096", took[1] / took[0], 3, at_most=True)


def served(pods=64):
    with filled(8, int(pods)) as running:
        submitting(*running)
        failing(*running)
    return True


def release():
    with tempfile.TemporaryDirectory() as old:
        archive = subprocess.run(["git", "archive", RELEASE], check=True, capture_output=True)
        subprocess.run(["tar", "-x", "-C", old], input=archive.stdout, check=True)
        before, now = costs_in(Path(old)), costs_in(Path.cwd())
    targets = {"apply": 10, "failed uplink": 20, "restart": 10, "100 cuts": 5}
    met = []
    for name, target in targets.items():
        (then, _), (planner, entries) = before[name], now[name]
        print(f"{name}: {then:.2f} s in 0.1.0; now {planner:.2f} s + {entries:.2f} s for entries")
        judged("  to the entries", then / (planner + entries), target)
        met.append(judged("  to the Intents", then / planner, target))
    return all(met)


def costs_in(tree):
    path = os.pathsep.join(str(tree / package) for package in PACKAGES)
    command = [sys.executable, "-P", Path(__file__).with_name("release_costs.py").resolve()]
    environment = os.environ | {"PYTHONPATH": path}
    done = subprocess.run(command, cwd=tree, env=environment, check=True, stdout=subprocess.PIPE)
    return json.loads(done.stdout.splitlines()[-1])


def planning(folder, *arguments, **environment):
    """Run `aidc plan`. Returns the plan's summary, its CPU and wall seconds, and its peak GB."""
    command = [sys.executable, "-m", "aidc_cli", "plan", *map(str, arguments), "-o", "json"]
    start, output = time.perf_counter(), Path(folder, "plan.json")
    with output.open("w") as file:
        child = subprocess.Popen(command, stdout=file, env=os.environ | environment)
        _, status, used = os.wait4(child.pid, 0)
    assert not status
    with output.open() as file:
        summary, _ = json.JSONDecoder().raw_decode(
            file.read(10**7).partition('"summary":')[2].strip()
        )
    return summary, used.ru_utime + used.ru_stime, time.perf_counter() - start, used.ru_maxrss / 1e6


def million():
    took = []
    with tempfile.TemporaryDirectory() as folder:
        for pods in (8, 64):
            fabric, job = Path(folder, "fabric.json"), Path(folder, "job.json")
            hosts = [f"{site}-h[0-{pods * 256 - 1}]" for site in "abcdefgh"]
            fabric.write_text(json.dumps(described(8, pods)))
            job.write_text(json.dumps(schema.plain(all_reduce(["h"])) | {"hosts": hosts}))
            summary, seconds, _, memory = planning(folder, fabric, job)
            print(f"{pods * 16384:9,} GPUs {seconds:5.1f} s {memory:4.1f} GB", end=" ")
            print(f"max_load {summary['max_load']}, optimal: {summary['optimal']}")
            took.append(seconds)
    is_quick = judged("at 1,048,576 GPUs against 131,072", took[1] / took[0], 12, at_most=True)
    return is_quick and summary["optimal"] and memory < 8


def held(pods=64):
    fabric = compact.expand(schema.read(compact.Fabric, described(8, int(pods))))
    large = all_reduce(host.name for host in fabric.hosts)
    small_job = ring("small", fabric, random.Random(0).sample(fabric.hosts, 4))
    wanted = edits.edits_of(fabric, large, small_job)
    del fabric, large
    edits.run(wanted, lowers=False)
    return True


def overflow():
    fabric = compact.expand(schema.read(compact.Fabric, described(2, 1)))
    hosts = tuple(host.name for host in fabric.hosts[:248])
    large = Job("large", hosts=hosts, collectives=(Collective(Op.ALL_TO_ALL, 2**30),))
    one_flow = flows_job("small", (hosts[0], fabric.hosts[255].name))
    took = edits.run(edits.edits_of(fabric, large, one_flow), lowers=False)
    return took["submit a small job"] < took["submit the large job"] / 20


def limits():
    fabrics = {
        "dragonfly": direct_networks.dragonfly(),
        "torus": direct_networks.torus(6, 6, 6),
        "jellyfish": direct_networks.jellyfish(256, 8),
        "large jellyfish": direct_networks.jellyfish(1024, 12),
        "dragonfly, by destination": direct_networks.dragonfly(driver=Driver.BGP),
    }
    met = []
    edits.warm_up()
    for name, fabric in fabrics.items():
        job, routes = direct_networks.permutation(fabric), Routes(fabric)
        flows, _ = gather(routes, [traffic := expand(fabric, job)])
        start = time.process_time()
        if fabric.switches[0].driver:
            greedy = plan(fabric, [traffic], time_limit=0).summary.max_load
        else:
            greedy = baselines.greedy(flows, routes).max()
        print(
            f"{name}, {len(fabric.nics):,} NICs: the baseline's max_load is {greedy:.3g}", end=" "
        )
        print(f"after {time.process_time() - start:.1f} s")
        with tempfile.TemporaryDirectory() as folder:
            files = Path(folder, "fabric.json"), Path(folder, "job.json")
            for file, value in zip(files, (fabric, job), strict=True):
                file.write_text(json.dumps(schema.plain(value)))
            for cache, environment in {"warm": {}, "cold": {"NUMBA_CACHE_DIR": folder}}.items():
                summary, _, seconds, _ = planning(folder, *files, "--time-limit=2s", **environment)
                print(f"  {cache} cache: max_load {summary['max_load']:.3g} in {seconds:.1f} s")
                met.append(seconds < 5 and summary["max_load"] <= greedy)
    return all(met)


if __name__ == "__main__":
    parts = {
        part.__name__: part for part in (small, release, million, held, served, overflow, limits)
    }
    raise SystemExit(not parts[sys.argv[1]](*sys.argv[2:]))
