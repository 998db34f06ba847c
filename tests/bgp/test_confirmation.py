"""Sent, installed or fallen back, as judged by forwarding tables that the test sets."""

from contextlib import asynccontextmanager

import pytest

from aidc.operations import DrainStage
from aidc.status import JobState, PinCounts, SwitchState
from aidc_cli.commands.status import lines
from aidc_controller.controller import Controller
from aidc_controller.operations import verify
from aidc_controller.southbound.bgp import confirmation
from aidc_controller.southbound.device import SwitchError
from tests.support.bgp_controller import BOTH_WAYS, FABRIC, running, troubles_of
from tests.support.bgp_peers import open_message, peers_for, until
from tests.support.parts import delete_job

pytestmark = pytest.mark.usefixtures("planner_in_this_process")

FIRST, SECOND = "10.0.1.1/32", "10.0.1.2/32"
UPLINKS = frozenset({"a-l0:3", "a-l0:4"})


class Table(dict):
    """The observer of a-l0. No other switch has one."""

    reads, error = 0, None

    def __bool__(self):
        return True

    async def routes(self, prefixes):
        self.reads += 1
        if self.error:
            raise self.error
        return {prefix: self[prefix] for prefix in prefixes if prefix in self}

    def install(self, controller):
        wanted = controller.reconciler.switches["a-l0"].wanted
        self.update((prefix, frozenset({e.value.port})) for prefix, e in wanted.items())

    async def is_read_twice(self):
        reads = self.reads
        await until(lambda: self.reads > reads + 1)


@pytest.fixture
def table(monkeypatch):
    async def observers(_):
        return {"a-l0": table}

    table = Table()
    monkeypatch.setattr(Controller, "_observers_by_name", observers)
    monkeypatch.setattr(confirmation, "LAST_PAUSE_SECONDS", 0.05)
    return table


@asynccontextmanager
async def sent(directory):
    async with (
        peers_for(FABRIC) as (topology, peers),
        running(directory, topology, BOTH_WAYS) as controller,
    ):
        await until(lambda: len(peers["a-l0"].routes) == 2)
        await until(lambda: set(controller.reconciler.behind()) <= {"a-l0"})
        yield controller


async def test_a_revision_is_installed_once_the_table_shows_it(tmp_path, table):
    async with sent(tmp_path) as controller:
        await table.is_read_twice()
        assert not await controller.rollout.installed(0)
        assert controller.reconciler.status("a-l0").pins == PinCounts(2, missing=2)
        assert controller.jobs.feed.jobs[BOTH_WAYS.name].state is JobState.ACCEPTED
        table.install(controller)
        assert await controller.rollout.installed(30)

        _, status = await controller.monitor.look()
        assert status.pins == PinCounts(sent=4, installed=2)
        assert "BGP pins: 4 sent, 2 installed, 2 unconfirmed" in "".join(lines(status))
        assert {f.name: f.switches for f in status.missing_features}["forwarding_table"] == 1

        await delete_job(controller, BOTH_WAYS.name)
        await table.is_read_twice()
        assert not await controller.rollout.installed(0)
        table.clear()
        assert await controller.rollout.installed(30)


async def test_pins_that_fall_back_or_vanish_degrade_the_switch(tmp_path, table, monkeypatch):
    monkeypatch.setattr(confirmation, "SETTLE_SECONDS", 0)
    async with sent(tmp_path) as controller:
        table.install(controller)
        assert await controller.rollout.installed(30)
        table[FIRST] = UPLINKS
        del table[SECOND]
        found = await controller.operator.verify(repair=True)
        (difference,) = found.differences
        assert str(difference) == "1 missing, 0 unexpected, 1 fallen back"
        assert difference.examples[1].endswith("which leaves by a-l0:3, a-l0:4")
        assert found.pins == PinCounts(sent=4, fallen_back=1, missing=1)

        await until(lambda: controller.reconciler.status("a-l0").state is SwitchState.DEGRADED)
        assert SECOND in (await troubles_of(controller))["switch_degraded", "a-l0"]
        path = ["a-h0:eth0", "a-l0:3", "a-s0:2", "a-l1:1"]
        assert "not in its forwarding table" in controller.operator.doubt(FABRIC, path)
        table.install(controller)
        assert await controller.rollout.installed(30)
        assert controller.reconciler.status("a-l0").reason == ""


async def test_a_drain_ends_only_when_the_table_has_left_the_link(tmp_path, table):
    async with sent(tmp_path) as controller:
        table.install(controller)
        assert await controller.rollout.installed(30)
        await controller.drains.drain("a-s0")
        await table.is_read_twice()
        assert controller.drains.all[0].stage is DrainStage.MOVING
        table.install(controller)
        assert (await controller.drains.settled(30))[0].stage is DrainStage.DRAINED


async def test_a_table_that_cannot_be_read_holds_nothing_up(tmp_path, table):
    table.error = SwitchError("it went away")
    async with sent(tmp_path) as controller:
        assert await controller.rollout.installed(30)
        assert controller.reconciler.status("a-l0").pins == PinCounts(sent=2)


@pytest.mark.slow
async def test_a_table_that_comes_in_reach_late_is_read_again(tmp_path, table, monkeypatch):
    monkeypatch.setattr(verify, "ROUND_SECONDS", 3600)
    monkeypatch.setattr(confirmation, "LAST_PAUSE_SECONDS", 2)
    table.error = SwitchError("it is not connected")
    async with sent(tmp_path) as controller:
        await until(lambda: table.reads)
        table.install(controller)
        table.error = None
        await until(lambda: controller.reconciler.status("a-l0").pins == PinCounts(2, installed=2))


async def test_what_a_session_lacks_is_shown_as_missing(tmp_path):
    async with peers_for(FABRIC) as (topology, peers):
        peers["a-s0"].open = open_message(graceful=False)
        async with running(tmp_path, topology) as controller:
            assert await controller.rollout.installed(30)
            _, status = await controller.monitor.look()
    missing = {feature.name: feature.switches for feature in status.missing_features}
    assert (missing["graceful_restart"], missing["link_state"]) == (1, 4)
