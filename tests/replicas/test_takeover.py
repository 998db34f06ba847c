"""Two `aidc serve` processes on three etcd members, over real Open vSwitch."""

import asyncio
import signal
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from aidc.client import Client
from aidc.status import ControllerError, NotLeaderError
from aidc_controller.southbound.device import SwitchError
from aidc_controller.southbound.openflow.listener import accepting_switches
from aidc_controller.southbound.openflow.roles import SharedSwitch
from aidc_controller.southbound.openflow.values import Rule
from tests.support.cases import BACK, COPY, flows_job, leaf_spine
from tests.support.serving import eventually

pytestmark = pytest.mark.lab


@pytest.fixture
def replicas(serve, url, ovs, two_sites, tmp_path):
    """A client of both, the leader and the standby, with COPY installed."""
    both = [serve("--store", url, "--openflow", f"unix:{tmp_path}/of{n}") for n in range(2)]
    ovs.build(two_sites, both[0].openflow)
    ovs.set_controllers(one.openflow for one in both)
    with Client(",".join(one.address for one in both)) as client:
        client.apply_topology(two_sites)
        client.submit_job(COPY)
        client.wait_installed()
        yield client, *sorted(both, key=lambda one: one.address != client.leader())


def names(client):
    return [job.name for job in client.list_jobs()]


def refusal(served):
    """What a replica itself says to a call; None if it leads."""
    with Client(served.address) as client, pytest.MonkeyPatch.context() as patch:
        patch.setattr("aidc.replicas.SEARCH_SECONDS", -1)
        try:
            client.list_jobs()
        except ControllerError as error:
            return error
    return None


def test_a_standby_takes_over_and_changes_no_rule(replicas, ovs, aidc):
    client, leader, standby = replicas
    assert eventually(lambda: refusal(standby).leader) == leader.address
    assert aidc.json("leader", "--server", standby.address) == {"leader": leader.address}
    plan, tables = client.get_plan(), ovs.tables()
    leader.kill()
    assert client.get_plan() == plan
    assert client.leader() == standby.address
    client.wait_installed()
    assert ovs.tables() == tables
    client.submit_job(BACK)
    client.wait_job("back")


def test_a_frozen_leader_that_resumes_changes_neither_store_nor_switch(replicas, ovs):
    client, leader, standby = replicas
    leader.client.list_jobs()
    leader.process.send_signal(signal.SIGSTOP)
    with ThreadPoolExecutor() as pool, pytest.MonkeyPatch.context() as patch:
        # This call waits in the frozen leader's socket, and goes nowhere else.
        patch.setattr(leader.client.channel, "_move_on", lambda *_: False)
        late = pool.submit(leader.client.submit_job, flows_job("late", ("a-h2", "b-h2")))
        try:
            client.submit_job(BACK)
            client.delete_job("copy")
            revision, tables = client.wait_installed().revision, ovs.tables()
        finally:
            leader.process.send_signal(signal.SIGCONT)
        assert late.exception()
    eventually(lambda: getattr(refusal(leader), "leader", "") == standby.address)
    assert ovs.tables() == tables

    standby.process.terminate()
    assert standby.process.wait() == 0
    assert (names(client), client.wait_installed().revision) == (["back"], revision)
    assert ovs.tables() == tables


def test_losing_a_member_loses_nothing_and_losing_all_wipes_no_switch(replicas, etcd, ovs):
    client, leader, _ = replicas
    etcd.kill(etcd.leader())
    client.submit_job(BACK)
    client.wait_installed()
    tables = ovs.tables()
    for index in list(etcd.processes):
        etcd.kill(index)
    eventually(lambda: isinstance(refusal(leader), NotLeaderError))
    assert ovs.tables() == tables
    for index in range(3):
        etcd.start(index)
    etcd.wait()
    assert names(client) == ["back", "copy"]


def test_an_empty_store_wipes_no_switch(replicas, serve, etcd, ovs, tmp_path):
    _, *both = replicas
    tables = ovs.tables()
    for one in both:
        one.kill()
    empty = serve("--store", etcd.url("empty"), "--openflow", f"unix:{tmp_path}/empty")
    assert names(empty.client) == []
    ovs.set_controllers([empty.openflow])
    roles = partial(ovs.run, "ovs-vsctl", "--columns=role", "list", "controller")
    eventually(lambda: roles().count("master") == len(tables))
    assert ovs.tables() == tables


def test_a_standby_names_the_address_that_the_leader_advertises(serve, url, capfd):
    replica = partial(serve, "--store", url, "--fabric", "model")
    replica("--advertise", "unix:/nowhere/leader.sock").client.list_jobs()
    standby = replica()
    assert eventually(lambda: refusal(standby).leader) == "unix:/nowhere/leader.sock"
    standby.process.terminate()
    assert standby.process.wait() == 0
    assert "never awaited" not in capfd.readouterr().err


async def test_a_switch_refuses_an_earlier_generation(ovs, tmp_path):
    """Even from a leader that has not noticed that its term is over."""

    class Events:
        def __init__(self):
            self.news = asyncio.Queue()
            self.connected = self.news.put_nowait

        def disconnected(self, driver):
            self.news.put_nowait(None)

        def ports_changed(self, driver):
            pass

    def replica(generation, events):
        driver = partial(SharedSwitch, generation=lambda: asyncio.sleep(0, generation))
        return accepting_switches(f"unix:{tmp_path}/of{generation}", events, driver)

    old, new, rule = Events(), Events(), Rule(0, 5, ()).entry()
    async with replica(1, old) as first, replica(2, new) as second:
        ovs.build(leaf_spine(leaves=1, hosts_per_leaf=2, spines=0), first)
        deposed = await old.news.get()
        await deposed.apply([rule], [])
        ovs.set_controllers([first, second])
        leader = await new.news.get()
        with pytest.raises(SwitchError, match="IS_SLAVE"):
            await deposed.apply([], [rule])
        deposed.session.close()
        assert [await old.news.get(), await old.news.get()] == [None, None]
        assert await leader.read() == {rule.key: rule}
