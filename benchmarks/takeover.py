"""How long changes wait when a replica or a member of etcd fails, and whether any is lost.

Two `aidc serve` processes share three etcd members. No switch is connected. A client submits jobs
without a pause, and the figure is the longest that a call then takes.
Run from the repository's root: python -m benchmarks.takeover [small|large] [ROUNDS]
"""

import itertools
import math
import signal
import statistics
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from aidc.client import Client
from aidc.formats import load_job, load_topology
from aidc_controller.store.etcd.replica import FOLLOW_SECONDS
from tests.support.cases import flows_job
from tests.support.etcd import etcd_cluster
from tests.support.serving import Served, eventually

MAX_SECONDS = 10
KEPT_JOBS = 4


class Replicas:
    def __init__(self, etcd, stack):
        self._etcd, self._stack = etcd, stack
        self._served = {one.address: one for one in (self._start(), self._start())}
        self.client = stack.enter_context(Client(",".join(self._served)))

    @contextmanager
    def leader_gets(self, number):
        address = self.client.leader()
        self._served[address].process.send_signal(number)
        yield
        if number == signal.SIGSTOP:
            self._served[address].process.send_signal(signal.SIGCONT)
        else:
            self._served[address].process.wait()
            self._served[address] = self._start("--listen", address)

    @contextmanager
    def etcd_leader_gets(self, number):
        self._etcd.processes[index := self._etcd.leader()].send_signal(number)
        yield
        self._etcd.kill(index)
        self._etcd.start(index)
        self._etcd.wait()

    def wait_until_idle(self):
        """A standby that has just started is busy taking up the state."""

        def is_idle():
            for _ in range(math.ceil(10 * (FOLLOW_SECONDS + 1))):
                if any(not one.children() or one.is_planning() for one in self._served.values()):
                    return False
                time.sleep(0.1)
            return True

        eventually(is_idle, seconds=300)

    def _start(self, *more):
        served = Served(
            "--store", self._etcd.url(), "--openflow", "127.0.0.1:0", "--log-level", "error", *more
        )
        self._stack.callback(served.kill)
        return served


class Scheduler:
    """It submits a job and deletes an old one, again and again."""

    def __init__(self, client, topology):
        self._client, self._ends = client, [host.name for host in topology.hosts[:2]]
        self._numbers, self.jobs = itertools.count(), []
        self.calls = []
        """When each began and ended."""

    def run(self, is_done):
        while not is_done.is_set():
            self.jobs.append(f"job-{next(self._numbers)}")
            self._call(self._client.submit_job, flows_job(self.jobs[-1], self._ends))
            if len(self.jobs) > KEPT_JOBS:
                self._call(self._client.delete_job, self.jobs.pop(0))

    def _call(self, method, argument):
        start = time.monotonic()
        method(argument)
        self.calls.append((start, time.monotonic()))


def outage(replicas, scheduler, fault):
    replicas.wait_until_idle()
    is_done, count = threading.Event(), len(scheduler.calls)
    with ThreadPoolExecutor(1) as pool, ExitStack() as repair:
        running = pool.submit(scheduler.run, is_done)
        try:
            eventually(lambda: running.done() or len(scheduler.calls) > count + 3)
            repair.enter_context(fault)
            struck = time.monotonic()
            # A leader that is asked to stop may yet answer a call or two.
            eventually(lambda: running.done() or scheduler.calls[-3][0] > struck + 1)
        finally:
            is_done.set()
        running.result()
    stored = {job.name for job in replicas.client.list_jobs() if job.name.startswith("job-")}
    assert stored == set(scheduler.jobs), "an acknowledged change was lost"
    return max(end - start for start, end in scheduler.calls[count:] if end > struck)


def main(size="small", rounds="3"):
    is_large = size == "large"
    topology = load_topology(f"examples/{'large/fabric' if is_large else 'two-sites'}.yaml")
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        replicas = Replicas(stack.enter_context(etcd_cluster(directory)), stack)
        replicas.client.apply_topology(topology)
        faults = {"the leader is killed": (replicas.leader_gets, signal.SIGKILL)}
        if is_large:
            replicas.client.submit_job(load_job("examples/large/llama3-405b.yaml"))
        else:
            faults |= {
                "the leader freezes": (replicas.leader_gets, signal.SIGSTOP),
                "the leader is stopped": (replicas.leader_gets, signal.SIGTERM),
                "etcd's leader is killed": (replicas.etcd_leader_gets, signal.SIGKILL),
                "etcd's leader freezes": (replicas.etcd_leader_gets, signal.SIGSTOP),
            }
        scheduler, worst = Scheduler(replicas.client, topology), 0
        for name, (strike, number) in faults.items():
            waits = [outage(replicas, scheduler, strike(number)) for _ in range(int(rounds))]
            worst, median = max(worst, *waits), statistics.median(waits)
            print(f"{name:26} median {median:4.1f} s, worst {max(waits):4.1f} s", flush=True)
    usual = statistics.median(end - start for start, end in scheduler.calls)
    print(f"{len(scheduler.calls):,} changes, none lost or refused; median {1000 * usual:.0f} ms")
    raise SystemExit(worst > MAX_SECONDS)


if __name__ == "__main__":
    main(*sys.argv[1:])
