"""How fast `aidc serve` gives 40,000 pins to 1,000 BGP peers, and whether it keeps every session.

The peers are on loopback, in this process, and ask for a hold time of 9 s, as FRR's datacenter
profile does. Each of 1,000 leaves is sent 40 pins. The pins are timed twice: from the moment when
bypass ends, and from the moment when a restarted controller is ready, which includes dialling.
Meanwhile a client keeps the planner busy with the same job. The target is 10 s, with no session
lost. The baseline is the time that the same peers take to read the same UPDATEs, encoded already.

Run from the repository's root: python -m benchmarks.bgp [LEAVES]
"""

import asyncio
import os
import resource
import sys
import tempfile
import time
from contextlib import asynccontextmanager, contextmanager, suppress

from aidc.client import Client
from aidc.status import ControllerError
from aidc.topology import Driver
from aidc_controller.southbound.bgp import messages
from aidc_controller.southbound.bgp.values import HostRoute
from tests.support.bgp_peers import changed, on_bgp, peers_for, until
from tests.support.cases import flows_job, leaf_spine
from tests.support.serving import Served, process_stat

PINS_EACH, SPINES = 40, 4
MAX_SECONDS = 10
PATIENCE_SECONDS = 900


def case(leaves):
    """Each leaf's one host sends to the hosts of the next 40 leaves."""
    fabric = on_bgp(leaf_spine(leaves=leaves, hosts_per_leaf=1, spines=SPINES))
    fabric = changed(fabric, {f"a-s{n}" for n in range(SPINES)}, driver=Driver.NONE)
    steps = range(1, PINS_EACH + 1)
    pairs = ((f"a-h{n}", f"a-h{(n + step) % leaves}") for n in range(leaves) for step in steps)
    return fabric, flows_job("spread", *pairs)


@contextmanager
def killing(served):
    try:
        yield
    finally:
        served.kill()


def cpu_seconds(served):
    return sum(map(int, process_stat(served.process.pid)[11:13])) / os.sysconf("SC_CLK_TCK")


@asynccontextmanager
async def planning(served, job):
    """Have the controller plan the job over and over, without changing anything."""
    client, plans = Client(served.address, timeout=PATIENCE_SECONDS), []

    async def repeat():
        while True:
            plans.append(await asyncio.to_thread(lambda: client.plan([job]).summary))

    task = asyncio.create_task(repeat())
    try:
        await until(served.is_planning)
        yield plans
    finally:
        task.cancel()
        client.close()
        with suppress(asyncio.CancelledError, ControllerError):
            await task


async def timed(label, served, condition, start=lambda: None):
    began, cpu = time.monotonic(), cpu_seconds(served)
    await asyncio.gather(asyncio.to_thread(start), until(condition, PATIENCE_SECONDS))
    seconds = time.monotonic() - began
    print(f"{label:24}{seconds:6.2f} s, with {cpu_seconds(served) - cpu:.2f} s of the server's CPU")
    return seconds


async def baseline(peers):
    encoded = {
        peer: messages.announcements((HostRoute(*r, "", True) for r in peer.routes.items()), None)
        for peer in peers
    }
    began, writers = time.monotonic(), []
    for peer, updates in encoded.items():
        peer.ends_of_rib = 0
        writers.append((await asyncio.open_connection("127.0.0.1", peer.port))[1])
        writers[-1].write(updates + messages.END_OF_RIB)
    await until(lambda: all(peer.ends_of_rib for peer in peers))
    seconds = time.monotonic() - began
    for writer in writers:
        writer.close()
    return seconds


async def measure(leaves, state):
    fabric, job = case(leaves)
    arguments = "--state", state, "--no-accounting", "--http", "none", "--log-level", "error"
    async with peers_for(fabric) as (topology, by_name):
        peers = by_name.values()

        def has_all():
            return all(len(peer.routes) == PINS_EACH and not peer.stale for peer in peers)

        served = await asyncio.to_thread(Served, *arguments)
        with killing(served), Client(served.address, timeout=PATIENCE_SECONDS) as client:
            await asyncio.to_thread(client.apply_topology, topology)
            await until(lambda: all(peer.ends_of_rib for peer in peers), PATIENCE_SECONDS)
            await asyncio.to_thread(client.set_bypass, True)
            await asyncio.to_thread(client.submit_job, job)
            async with planning(served, job) as plans:
                sent = await timed("bypass ends", served, has_all, lambda: client.set_bypass(False))
                await until(lambda: plans, PATIENCE_SECONDS)
        await until(lambda: not any(peer.writer for peer in peers))

        served = await asyncio.to_thread(Served, *arguments)
        with killing(served):
            assert not has_all()
            resending = asyncio.create_task(timed("the controller restarts", served, has_all))
            async with planning(served, job) as plans:
                resent = await resending
                await until(lambda: plans, PATIENCE_SECONDS)
        await until(lambda: not any(peer.writer for peer in peers))

        lost = sum(peer.connections - 2 for peer in peers)
        silence = max(peer.longest_silence for peer in peers)
        changes = sum(peer.changes for peer in peers) - leaves * PINS_EACH
        floor = await baseline(peers)
    print(f"{'baseline':24}{floor:6.2f} s, so {sent / floor:.1f} and {resent / floor:.1f} times it")
    print(f"{leaves:,} sessions and {leaves * PINS_EACH:,} pins: {lost} sessions lost")
    print(f"the longest silence was {silence:.1f} s of 9 s; the restart changed {changes} routes")
    return max(sent, resent) <= MAX_SECONDS and silence < 9 and lost == changes == 0


if __name__ == "__main__":
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65536), most_files))
    with tempfile.TemporaryDirectory() as directory:
        sys.exit(not asyncio.run(measure(int(sys.argv[1]) if sys.argv[1:] else 1000, directory)))
