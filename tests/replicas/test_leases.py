"""Schedulers that die, restart jobs, or send a call late."""

import asyncio
import time
from contextlib import closing
from dataclasses import replace
from unittest.mock import Mock

import pytest

from aidc.errors import InputError
from aidc.status import Reason, Synced
from aidc.telemetry_client import TelemetryClient
from aidc.v1 import job_pb2
from aidc_controller.controller import Controller
from aidc_controller.jobs.leases import Leases
from aidc_controller.state.stored import JobRecord, pack
from aidc_controller.store.sqlite import SqliteStore
from tests.support.cases import BACK, COPY
from tests.support.serving import eventually, refused


def names(client):
    return [job.name for job in client.list_jobs()]


def test_a_job_that_is_not_renewed_goes_with_its_rules(client, embedded):
    client.submit_job(BACK)
    client.wait_installed()
    tables = embedded.tables()
    client.submit_job(replace(COPY, ttl=0.2))
    eventually(lambda: names(client) == ["back"])
    client.wait_installed()
    assert embedded.tables() == tables
    assert client.renew_jobs(["copy", "back"]) == ["copy"]
    assert ("job_expired", "copy") in [
        (e.kind, e.subject) for e in TelemetryClient(client).events()
    ]


def test_a_lease_lasts_from_its_last_renewal_and_cannot_be_revived(monkeypatch):
    def at(now):
        monkeypatch.setattr(time, "monotonic", lambda: now)
        return leases

    leases, spec = Leases(), pack(replace(COPY, ttl=10), job_pb2.Job)
    jobs = {"copy": JobRecord(spec, (), 1, "1", 1, 0, frozenset())}
    at(0).follow(jobs)
    assert at(9).renew(["copy"]) == []
    at(18).follow(jobs)
    assert (at(18).expired(), at(19).expired()) == ([], ["copy"])
    assert at(19).renew(["copy"]) == ["copy"]
    at(20).restart("copy")
    assert at(29).expired() == []


async def test_a_dry_run_of_sync_renews_nothing(tmp_path, monkeypatch):
    def at(now):
        monkeypatch.setattr("aidc_controller.jobs.leases.time", Mock(monotonic=lambda: now))
        return controller.jobs

    with closing(SqliteStore(tmp_path)) as store:
        controller = Controller(store)
        spec = pack(replace(COPY, ttl=1000), job_pb2.Job)
        at(0).leases.follow({"copy": JobRecord(spec, (), 1, "1", 1, 0, frozenset())})
        running = asyncio.create_task(controller.run())
        assert await at(900).sync("default", ["copy"], 0, validate_only=True) == Synced()
        running.cancel()
        assert at(1100).leases.expired() == ["copy"]


def test_sync_deletes_only_the_tenants_old_unlisted_jobs(client, aidc):
    for job in (COPY, BACK, replace(COPY, name="theirs", tenant="other")):
        client.submit_job(job)
    assert client.sync_jobs(["copy", "lost"]) == Synced((), ("lost",))
    assert client.sync_jobs(["copy"], grace_seconds=0, validate_only=True) == Synced(("back",))
    with pytest.raises(InputError, match="allow_empty"):
        client.sync_jobs([])
    assert len(names(client)) == 3
    synced = aidc.json("job", "sync", "copy", "--grace", "0.001s", "--server", client.address)
    assert synced == {"deleted": ["back"], "missing": []}
    assert names(client) == ["copy", "theirs"]


def test_an_earlier_attempt_cannot_delete_or_replace_a_later_one(client):
    client.submit_job(COPY)
    restarted = replace(BACK, name="copy", attempt=1)
    client.submit_job(restarted)
    for late in (client.submit_job, client.update_job):
        with refused(Reason.STALE_ATTEMPT, "attempt 1"):
            late(COPY)
    with refused(Reason.STALE_ATTEMPT):
        client.delete_job("copy", attempt=0)
    client.delete_job("copy", attempt=0, allow_missing=True)
    assert client.get_job("copy").job == restarted
    client.delete_job("copy", attempt=1)
    assert names(client) == []
