"""Submits and deletes under kills or on a full disk, checked against what was acknowledged."""

import asyncio
import multiprocessing
import os
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

from aidc.client import Client
from aidc.status import ControllerError, Reason
from aidc_controller import daemon, server
from aidc_controller.planning import writer
from aidc_controller.planning.engine import Engine
from tests.support.cases import flows_job, leaf_spine

FABRIC = leaf_spine(leaves=4, hosts_per_leaf=4, spines=4)
CLIENTS = 4


class Scheduler:
    """It knows what each of its jobs is, but for the one whose call got no answer."""

    def __init__(self, number):
        self._prefix, self._draw = f"s{number}-", random.Random(number)
        self._jobs, self._in_doubt = {}, {}
        self.acknowledged = 0

    def churn(self, client, most=2000):
        """Until a call fails. Returns its reason."""
        hosts = [host.name for host in FABRIC.hosts]
        for _ in range(most):
            name, ends = f"{self._prefix}{self._draw.randrange(5)}", self._draw.sample(hosts, 6)
            pairs = zip(ends[:3], ends[3:], strict=True)
            job = None if name in self._jobs else flows_job(name, *pairs)
            try:
                client.submit_job(job) if job else client.delete_job(name)
            except ControllerError as error:
                self._in_doubt = {} if error.reason is Reason.STORE_FAILED else {name: job}
                return error.reason
            self._jobs = _with(self._jobs, {name: job})
            self.acknowledged += 1
        return None

    def check(self, jobs):
        found = {name: job for name, job in jobs.items() if name.startswith(self._prefix)}
        assert found in (self._jobs, _with(self._jobs, self._in_doubt)), "a change was lost"
        self._jobs, self._in_doubt = found, {}


def _with(jobs, changes):
    return {name: job for name, job in (jobs | changes).items() if job}


def check(client, schedulers):
    jobs = {status.name: status.job for status in client.list_jobs()}
    for scheduler in schedulers:
        scheduler.check(jobs)
    planned = sorted((flow.job, flow.src, flow.dst) for flow in client.get_plan().flows)
    wanted = sorted((name, flow.src, flow.dst) for name, job in jobs.items() for flow in job.flows)
    assert planned == wanted, "a change was half applied"


class Forked:
    """The same server as `Served`, which starts ten times sooner and so can be killed more often.

    It is forked with its modules loaded, and its planner, which stores nothing, is not a process.
    """

    def __init__(self, state):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["tests.support.crashes"])
        ours, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(state, theirs))
        self.process.start()
        theirs.close()
        self.client = Client(ours.recv())

    def kill(self):
        self.client.close()
        self.process.kill()
        self.process.join()


class _Planner(Engine):
    silent_seconds = 0

    async def call_engine(self, method, *arguments):
        return method(self, *arguments)

    async def stop(self):
        pass


def _serve(state, pipe):
    writer.Worker = lambda *_: _Planner()
    settings = server.Settings(state, model_fabric=True)
    asyncio.run(daemon.serve(settings, lambda address, *_: pipe.send(address)))


def kill_repeatedly(rounds, start, fill_disk=None):
    """Returns how many changes were acknowledged, and how many the store refused."""
    schedulers, draw, refused = [*map(Scheduler, range(CLIENTS))], random.Random(0), 0
    for number in range(rounds + 1):
        served = start()
        try:
            if number == 0:
                served.client.apply_topology(FABRIC)
            check(served.client, schedulers)
            if number == rounds:
                break
            if fill_disk:
                fill_disk(draw)
            with ThreadPoolExecutor(CLIENTS) as pool:
                # One change first, so that the kill does not always meet a planner that is cold.
                refused += schedulers[0].churn(served.client, 1) is Reason.STORE_FAILED
                ends = [pool.submit(one.churn, served.client) for one in schedulers]
                time.sleep(draw.uniform(0, 0.15))
                if fill_disk and number == rounds - 1:
                    wait(ends)  # for refusals: every earlier kill may have come before the first
                served.process.kill()
            refused += sum(end.result() is Reason.STORE_FAILED for end in ends)
        finally:
            served.kill()
    return sum(one.acknowledged for one in schedulers), refused


def on_a_full_disk(rounds, directory):
    """The command for `main`, with a tmpfs of 2 MB that no other process sees."""
    script = 'mount -t tmpfs -o size=2m none "$0" && exec "$@"'
    unshare = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, str(directory)]
    call = f"from tests.support.crashes import main; main({str(directory)!r}, {rounds})"
    return [*unshare, sys.executable, "-c", call]


def main(directory, rounds):
    """Each round fills the disk, but for a few pages. The next one starts on it as it is."""
    filler = Path(directory, "filler")

    def fill(draw):
        with suppress(OSError), filler.open("ab", buffering=0) as file:
            for _ in range(1024):
                file.write(bytes(4096))
        os.truncate(filler, max(0, filler.stat().st_size - 4096 * draw.randrange(8)))

    print(*kill_repeatedly(rounds, lambda: Forked(filler.parent), fill_disk=fill))
