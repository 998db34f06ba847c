"""A whole controller on the test's own event loop, for fabrics with BGP switches."""

from contextlib import asynccontextmanager

from aidc_controller import server
from tests.support.bgp_peers import on_bgp
from tests.support.cases import flows_job, leaf_spine
from tests.support.parts import apply_topology, put_job

FABRIC = on_bgp(leaf_spine(leaves=2, hosts_per_leaf=2, spines=2))
BOTH_WAYS = flows_job("both-ways", *((f"a-h{n}", f"a-h{(n + 2) % 4}") for n in range(4)))


@asynccontextmanager
async def running(directory, topology=None, job=None, **settings):
    async with server.running(server.Settings(directory, accounting=False, **settings)) as started:
        if topology:
            await apply_topology(started.controller, topology)
        if job:
            await put_job(started.controller, job)
        yield started.controller


async def troubles_of(controller):
    """The message of each, by kind and subject."""
    _, status = await controller.monitor.look()
    return {(trouble.kind, trouble.subject): trouble.message for trouble in status.troubles}
