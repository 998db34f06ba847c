"""Site processes over real Open vSwitch, on its dummy datapath."""

import asyncio

import pytest

from tests.support.cases import flows_job, leaf_spine
from tests.support.parts import apply_topology, put_job
from tests.support.sites import Fabric, soon

pytestmark = [pytest.mark.lab, pytest.mark.usefixtures("one_process")]

TOPOLOGY = leaf_spine(leaves=2, hosts_per_leaf=1, spines=2)


async def test_divided_and_replaced_owners_write_only_to_their_own_switches(url, tmp_path, ovs):
    """Every switch is connected to every process, of which `a` has a standby."""
    fabric = Fabric(url, tmp_path, TOPOLOGY, "spines=a-s[0-1]", has_model=False)
    sockets = [f"unix:{tmp_path}/of{number}" for number in range(3)]
    async with fabric.stack, fabric.planner_stack:
        old = await fabric.add_site("a", openflow=sockets[0])
        await soon(lambda: old.controller)
        spines = await fabric.add_site("spines", openflow=sockets[1])
        standby = await fabric.add_site("a", openflow=sockets[2])
        await soon(lambda: spines.controller and standby.address)
        await asyncio.to_thread(ovs.build, TOPOLOGY, sockets[0])
        await asyncio.to_thread(ovs.set_controllers, sockets)
        await fabric.start_planner()
        await apply_topology(fabric.controller, TOPOLOGY)
        await fabric.settle()
        assert set(spines.controller.reconciler.switches) == {"a-s0", "a-s1"}

        # The old owner cannot learn from etcd that it is replaced, but the switches tell it.
        old.relay.cut()
        await fabric.end_lease("a")
        await soon(lambda: standby.controller and not standby.controller.reconciler.behind())
        await put_job(fabric.controller, flows_job("copy", ("a-h0", "a-h1")))
        await fabric.settle()
        tables = ovs.tables()
        if old.controller:
            await old.controller.verifier.verify(repair=True)
        await soon(lambda: not old.controller)
        assert ovs.tables() == tables
        assert not (await fabric.controller.operator.verify(repair=False)).differences
