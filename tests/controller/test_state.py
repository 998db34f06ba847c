"""What is stored, and what happens when it cannot be."""

import asyncio
import json
import threading
from contextlib import closing
from dataclasses import replace

import pytest

from aidc.job import Connection
from aidc.status import ControllerError, Reason
from aidc.v1 import job_pb2, topology_pb2
from aidc_controller.controller import Controller
from aidc_controller.jobs import feed as watch
from aidc_controller.state.stored import JobRecord, State, pack, restore, writes
from aidc_controller.store.sqlite import FILE_NAME, SqliteStore
from tests.support.cases import BACK, COPY
from tests.support.parts import apply_topology, put_job
from tests.support.serving import refused

RECORD = JobRecord(
    pack(COPY, job_pb2.Job),
    (b"one", b"two"),
    2,
    "2",
    3,
    4,
    frozenset("xy"),
    "cut",
    (Connection("a:0", "b:0", 1, 50000),),
)
STATE = State(
    3,
    topology_pb2.Topology(nodes=[{"name": "x"}]).SerializeToString(),
    "1",
    frozenset({"x:1"}),
    b"summary",
    {n: replace(RECORD, spec=pack(replace(COPY, name=n), job_pb2.Job)) for n in ("a/b", "c")},
    notification_key=b"key",
)


def test_a_state_comes_back_from_disk_as_it_went(tmp_path):
    fewer = STATE.with_jobs({"c": None})
    with closing(SqliteStore(tmp_path)) as store:
        store.commit(writes(State(), STATE))
        assert restore(store.load()) == STATE
        store.commit(writes(STATE, fewer))
    with closing(SqliteStore(tmp_path)) as store:
        assert store.load() == writes(State(), fewer)


def test_a_commit_writes_only_what_changed():
    record = replace(STATE.jobs["c"], pages=(b"one", b"other"), revision=4)
    replanned = STATE.with_jobs({"c": record})
    assert set(writes(STATE, replanned)) == {"head", "overview", "plan/c:1", "status/c"}


def test_a_commit_that_fails_part_way_leaves_nothing(tmp_path):
    with closing(SqliteStore(tmp_path)) as store:
        with refused(Reason.STORE_FAILED):
            store.commit({"first": b"fine", "second": object()})
        assert store.load() == {}


def test_a_state_of_another_version_or_a_damaged_one_is_refused(tmp_path):
    stored = writes(State(), STATE)
    with refused(Reason.STORE_FAILED, "schema version 99"):
        restore(stored | {"head": json.dumps({"schema_version": 99})})
    with refused(Reason.STORE_FAILED, "damaged"):
        restore(stored | {"status/c": b"{"})
    (tmp_path / FILE_NAME).write_text("not a database, but long enough to be looked at")
    with refused(Reason.STORE_FAILED, FILE_NAME):
        SqliteStore(tmp_path)


class FillingStore(SqliteStore):
    is_full = False

    def commit(self, writes):
        if self.is_full:
            raise ControllerError(Reason.STORE_FAILED, "the disk is full")
        super().commit(writes)


async def test_a_change_that_cannot_be_stored_leaves_no_trace(tmp_path, two_sites):
    def submit(job):
        return put_job(controller, job)

    with closing(FillingStore(tmp_path)) as store:
        controller = Controller(store)
        task = asyncio.create_task(controller.run())
        try:
            await apply_topology(controller, two_sites)
            store.is_full = True
            with refused(Reason.STORE_FAILED):
                await submit(COPY)
            store.is_full = False
            await submit(BACK)
        finally:
            task.cancel()
            await controller.close()
        assert restore(store.load()) == controller.state
        assert {flow.job for flow in controller.state.plan().flows} == {"back"}


async def test_closing_waits_for_a_commit_that_is_under_way(tmp_path, two_sites):
    began, may_end = threading.Event(), threading.Event()

    class SlowStore(SqliteStore):
        def commit(self, writes):
            began.set()
            may_end.wait(60)
            super().commit(writes)

    with closing(SlowStore(tmp_path)) as store:
        controller = Controller(store)
        tasks = asyncio.gather(controller.run(), apply_topology(controller, two_sites))
        await asyncio.to_thread(began.wait, 60)
        tasks.cancel()
        await asyncio.wait([tasks])
        assert isinstance(tasks.exception(), asyncio.CancelledError)
        asyncio.get_running_loop().call_later(0.5, may_end.set)
        await controller.close()
        assert restore(store.load()).topology == pack(two_sites, topology_pb2.Topology)


async def test_a_watcher_that_falls_too_far_behind_is_told():
    feed = watch.JobFeed()
    events = feed.watch()
    await anext(events)
    job = watch.view("j", RECORD, {}, None)
    for revision in range(watch.HISTORY + 1):
        feed.publish({"j": replace(job, revision=revision)})
    with pytest.raises(ControllerError, match="watch again"):
        await anext(events)
