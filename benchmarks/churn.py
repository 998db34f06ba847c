"""50 clients submit and delete 5,000 jobs on 16,384 GPUs; then reads are timed during a large plan.

The controller is a real `aidc serve` on SQLite. No switch is connected, so the memory is its own.
Run from the repository's root: python -m benchmarks.churn [JOBS]
"""

import random
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from aidc.client import Client
from aidc.formats import load_job, load_topology
from tests.support.cases import flows_job
from tests.support.serving import Served

CLIENTS = 50
HOSTS_PER_JOB = 4
MAX_GROWTH = 1.1
MAX_SLOWDOWN = 10


def ring(name, topology, hosts):
    """Each NIC sends to the one on its rail in the next host."""
    nics = [topology.ports[host.name] for host in hosts]
    steps = zip(nics, nics[1:] + nics[:1], strict=True)
    return flows_job(name, *(pair for a, b in steps for pair in zip(a, b, strict=True)))


def churn(address, topology, number, names):
    """One client, on hosts of its own, which holds one job at a time."""
    draw, hosts = random.Random(names[0]), topology.hosts[number::CLIENTS]
    with Client(address) as client:
        for name in names:
            client.submit_job(ring(name, topology, draw.sample(hosts, HOSTS_PER_JOB)))
            client.delete_job(name)


def megabytes(served):
    """Resident, for the server and its planner together."""
    pids = (served.process.pid, *served.children())
    return sum(int(Path(f"/proc/{pid}/statm").read_text().split()[1]) for pid in pids) * 4096 / 1e6


def read_seconds(client, is_done):
    found = []
    while not is_done(found):
        start = time.perf_counter()
        client.get_job("probe")
        found.append(time.perf_counter() - start)
        time.sleep(0.005)
    return statistics.median(found), statistics.quantiles(found, n=100)[98], max(found)


def run(served, topology, jobs):
    client, memory, start = served.client, [], time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as pool:
        for fifth in range(5):
            names = [f"job-{fifth}-{number}" for number in range(jobs // 5)]
            shares = [(served.address, topology, n, names[n::CLIENTS]) for n in range(CLIENTS)]
            list(pool.map(lambda share: churn(*share), shares))
            memory.append(megabytes(served))
            print(f"{(fifth + 1) * jobs // 5:6,} jobs  {memory[-1]:5.0f} MB", flush=True)
        print(f"no error; {2 * jobs / (time.perf_counter() - start):.0f} changes a second")

        client.submit_job(ring("probe", topology, topology.hosts[:2]))
        idle = read_seconds(client, lambda found: len(found) == 500)
        planning = pool.submit(client.submit_job, load_job("examples/large/llama3-405b.yaml"))
        busy = read_seconds(client, lambda _: planning.done())
    flows = planning.result().flows
    for case, figures in (("idle", idle), (f"planning {flows:,} flows", busy)):
        print(
            "reads, {}: median {:.2f} ms, p99 {:.2f} ms, worst {:.1f} ms".format(
                case, *(1000 * s for s in figures)
            )
        )
    return memory[-1] / memory[0], max(busy[0] / idle[0], busy[1] / idle[1])


def main(jobs=5000):
    topology = load_topology("examples/large/fabric.yaml")
    with tempfile.TemporaryDirectory() as state:
        served = Served("--state", state, "--log-level", "warning")
        try:
            served.client.apply_topology(topology)
            growth, slowdown = run(served, topology, jobs)
        finally:
            served.kill()
    print(f"memory {growth:.2f} times (target {MAX_GROWTH})")
    print(f"reads {slowdown:.1f} times (target {MAX_SLOWDOWN})")
    raise SystemExit(growth > MAX_GROWTH or slowdown > MAX_SLOWDOWN)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
