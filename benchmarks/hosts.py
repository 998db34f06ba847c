"""Real hosts against their targets.

    python -m benchmarks.hosts [reports] [wrapper] [udp] [rdma] [training]

By default it runs all five. The last three need the lab.
"""

import asyncio
import multiprocessing
import socket
import sys
import tempfile
import time
from pathlib import Path
from statistics import median, quantiles

import grpc

from aidc.job import Collective, Job, Op
from aidc.v1 import host_pb2 as api
from aidc.v1 import host_pb2_grpc
from aidc_flowctl import frames
from aidc_flowctl.host.calls import list_hosts
from aidc_lab.experiments import rdma, training
from tests.support import verbs
from tests.support.cases import flows_job, leaf_spine
from tests.support.hosts import planned_pairs
from tests.support.serving import Served, eventually

HOSTS, CONNECTIONS = 2000, 50
"""Each host has so many connections, all to different hosts."""


def _report(server, addresses, go):
    """Every host attaches, on a connection of its own. At the word, all report at once."""

    async def host(number, name, is_time):
        peers = (addresses[(number + step) % HOSTS][1] for step in range(1, CONNECTIONS + 1))
        own = addresses[number][1]
        connections = (api.HostConnection(src=own, dst=p, source_port=50000) for p in peers)
        report = api.AttachHostRequest(host=name, connections=connections)
        options = [("grpc.use_local_subchannel_pool", 1)]
        call = host_pb2_grpc.HostServiceStub(
            grpc.aio.insecure_channel(server, options)
        ).AttachHost()
        await call.write(api.AttachHostRequest(host=name))
        await is_time.wait()
        await call.write(report)
        async for _ in call:
            pass

    async def everyone():
        is_time = asyncio.Event()
        async with asyncio.timeout(600), asyncio.TaskGroup() as tasks:
            for number, (name, _) in enumerate(addresses):
                tasks.create_task(host(number, name, is_time))
                await asyncio.sleep(0.002)
            await asyncio.to_thread(go.wait)
            is_time.set()

    asyncio.run(everyone())


def _latencies(client, until):
    found, deadline = [], time.monotonic() + 300
    while time.monotonic() < deadline:
        began = time.perf_counter()
        job = client.get_job("small")
        found.append(time.perf_counter() - began)
        if until(job, found):
            break
        time.sleep(0.01)
    return found


def reports():
    topology = leaf_spine(leaves=HOSTS // 20 + 1, hosts_per_leaf=20, spines=20)
    hosts = [host.name for host in topology.hosts]
    addresses = [(host, topology.address[f"{host}:eth0"]) for host in hosts[:HOSTS]]
    ring = Job("ring", tuple(hosts[:HOSTS]), collectives=(Collective(Op.ALL_REDUCE, 10**9),))
    spawning = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as state:
        served, go = Served("--state", state), spawning.Event()
        reporting = spawning.Process(target=_report, args=(served.address, addresses, go))
        try:
            client = served.client
            client.apply_topology(topology)
            client.submit_job(flows_job("small", (hosts[-1], hosts[-2])))
            before = client.submit_job(ring).revision
            reporting.start()
            eventually(lambda: len(list_hosts(client)) == HOSTS, 120)
            time.sleep(3)
            idle = _latencies(client, lambda _, found: len(found) == 300)
            began = time.monotonic()
            go.set()

            def is_planned(_, found):
                return len(found) % 20 == 0 and client.get_job("ring").flows == HOSTS * CONNECTIONS

            busy = _latencies(client, is_planned)
            taken, job = time.monotonic() - began, client.get_job("ring")
        finally:
            reporting.kill()
            served.kill()
    replans = job.revision - before
    print(f"{HOSTS:,} hosts: {job.flows:,} flows after {replans} replans and {taken:.1f} s")
    ratios = []
    for name, figure in (
        ("median", median),
        ("90th percentile", lambda times: quantiles(times, n=10)[-1]),
        ("99th percentile", lambda times: quantiles(times, n=100)[-1]),
        ("slowest", max),
    ):
        ratios.append(figure(busy) / figure(idle))
        times = f"{figure(idle) * 1e3:.1f} ms idle, {figure(busy) * 1e3:.1f} ms meanwhile"
        print(f"  reads, {name}: {times} ({ratios[-1]:.1f} times)")
    return job.flows == HOSTS * CONNECTIONS and replans <= 6 and max(ratios[:2]) <= 10


def wrapper():
    """The longest that a queue pair takes to connect, with the daemon absent and frozen."""
    with tempfile.TemporaryDirectory() as scratch:
        directory, slowest = Path(scratch), {}
        program, library = verbs.like_nccl(directory), verbs.wrapper_without_device(directory)
        with socket.create_server(str(directory / "frozen"), family=socket.AF_UNIX):
            for case in ("absent", "frozen"):
                variables = {"NCCL_IBVERBS_LIB": library, "AIDC_HOST_SOCKET": directory / case}
                with verbs.Program(program, **variables) as nccl:
                    for _ in range(1000):
                        nccl.connect()
                slowest[case], whole = max(nccl.microseconds), sum(nccl.microseconds)
                print(f"daemon {case}: slowest {slowest[case]:,} µs, all 1,000 in {whole:,} µs")
    return max(slowest.values()) <= 50_000


def udp():
    """The second time, the NIC has used up its samples on ACKs, and only the counters can tell."""
    times = []
    with training.start_lab() as lab:
        for near, far, acks in (("a-h0", "b-h0", 0), ("a-h1", "b-h1", 300)):
            lab.client.submit_job(flows_job(near, (far, near)))
            lab.client.wait_installed()
            to, pair = (lab.topology.address[f"{far}:eth0"], frames.ROCE_PORT), (near, far)
            with lab.open_socket(near, socket.AF_INET, socket.SOCK_DGRAM) as sender:
                for _ in range(acks):
                    sender.sendto(bytes([frames.Opcode.ACKNOWLEDGE]) + bytes(19), to)
                    time.sleep(0.01)
                began = time.monotonic()
                while tuple(f"{host}:eth0" for host in pair) not in planned_pairs(lab.client):
                    if time.monotonic() > began + 30:
                        break
                    sender.sendto(bytes(1000), to)
                    time.sleep(0.01)
            times.append(time.monotonic() - began)
    print(f"an unplanned pair joined after {times[0]:.1f} s, and {times[1]:.1f} s at a resting NIC")
    return max(times) <= 8


def real_rdma():
    print(found := rdma.run())
    steered = found.steered
    is_right = steered.confirmed_queue_pairs == steered.queue_pairs and not found.lost_packets
    return is_right and steered.seconds <= 1.15 * steered.ideal_seconds


def real_training():
    print(found := training.run())
    return all(
        abs(run.predicted_seconds / run.step_seconds - 1) <= 0.2
        and run.on_plan >= 0.99
        and run.same_losses
        and not run.warnings
        for run in found.runs
        if run.paths == "planned"
    )


PARTS = {
    "reports": reports,
    "wrapper": wrapper,
    "udp": udp,
    "rdma": real_rdma,
    "training": real_training,
}

if __name__ == "__main__":
    missed = [name for name in sys.argv[1:] or PARTS if not PARTS[name]()]
    sys.exit(f"missed: {', '.join(missed)}" if missed else 0)
