import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from aidc import schema
from aidc.job import Job
from aidc.placement import UNPLACED, Constraints
from aidc.status import ControllerError, EventKind, Reason
from tests.support.cases import flows_job
from tests.support.guarded import USERS, token
from tests.support.serving import eventually, refused

RED = flows_job("ruby", ("a-h0", "b-h0"))
BLUE = flows_job("navy", ("a-h2", "b-h2"))
TWO = {"hosts": "a-h0,b-h0", "collectives": [{"op": "all-reduce", "bytes": "1GB"}]}


@pytest.mark.slow
def test_a_tenant_runs_its_own_job_from_start_to_end(clients):
    red = clients["red"]
    clients["blue"].submit_job(BLUE)
    assert red.submit_job(RED).job.tenant == "red"
    red.wait_job("ruby")
    red.update_job(replace(RED, weight=2))
    assert red.renew_jobs(["ruby", "navy"]) == ["navy"]
    assert [job.name for job in red.list_jobs()] == ["ruby"]
    assert {flow.job for flow in red.get_plan().flows} == {"ruby"}
    tried = red.plan([flows_job("next", ("a-h1", "b-h1"))])
    assert {flow.job for flow in tried.flows} == {"ruby", "next"}
    assert [job.name for job in clients["viewer"].list_jobs()] == ["navy", "ruby"]

    assert red.sync_jobs([], allow_empty=True, grace_seconds=0).deleted == ("ruby",)
    assert red.wait_installed().switches == ()
    assert [job.name for job in clients["admin"].list_jobs()] == ["navy"]


def test_a_tenant_is_placed_only_on_its_own_hosts(clients):
    new = schema.read(Job, {**TWO, "name": "new", "hosts": list(UNPLACED)})
    assert clients["blue"].place(new, Constraints(count=4)).sites == {"a": 2, "b": 2}
    assert clients["admin"].place(new, Constraints(count=4)).sites == {"a": 4}
    with refused(Reason.PERMISSION_DENIED, "a-h0 is not a host of tenant blue"):
        clients["blue"].place(new, Constraints(count=1, free=("a-h0",)))


def test_anothers_job_looks_like_no_job(clients):
    red = clients["red"]

    def answers():
        own = flows_job("navy", ("a-h0", "b-h0"))
        calls = (red.get_job, red.get_plan, red.delete_job, lambda _: red.update_job(own))
        for call in calls:
            with pytest.raises(ControllerError) as caught:
                call("navy")
            yield caught.value.args

    absent = list(answers())
    clients["blue"].submit_job(replace(BLUE, attempt=3))
    assert list(answers()) == absent


def test_a_later_attempt_does_not_take_over_anothers_job(clients):
    clients["blue"].submit_job(BLUE)
    with refused(Reason.JOB_EXISTS):
        clients["red"].submit_job(replace(RED, name="navy", attempt=9))


def test_of_two_tenants_that_race_for_a_name_one_gets_it(clients):
    def put(user, job):
        try:
            return clients[user].update_job(replace(job, name="x"), allow_missing=True).job.tenant
        except ControllerError:
            return None

    with ThreadPoolExecutor() as pool:
        winners = set(pool.map(put, ["red", "blue"] * 3, [RED, BLUE] * 3)) - {None}
    assert winners == {clients["admin"].get_job("x").job.tenant}


def test_a_watch_skips_other_tenants(clients):
    events = clients["red"].watch_jobs(timeout=60)
    assert next(events).kind is EventKind.SYNCED
    clients["blue"].submit_job(BLUE)
    clients["blue"].delete_job("navy")
    clients["red"].submit_job(RED)
    assert next(events).status.name == "ruby"
    events.close()


@pytest.mark.parametrize(
    "fields",
    [
        {**TWO, "hosts": "a-h0,a-h2"},
        {**TWO, "hosts": None, "rank_map": ["a-h0:0", "a-h2:0"]},
        {"flows": [{"src": "a-h0:eth0", "dst": "a-h2:eth0", "bytes": 1}]},
        {"hosts": "a-h0", "storage": {"hosts": "a-h2", "dataset": "1GB"}},
        {"model": "llama3-70b", "inference": {"prefill": "a-h0", "decode": "a-h2", "prompt": 9}},
        {**TWO, "connections": [{"src": "a-h2:eth0", "dst": "b-h2:eth0", "source_port": 50000}]},
        {"observed": [{"src": {"host": "a-h0", "index": 0}, "dst": {"host": "a-h2", "index": 0}}]},
    ],
)
def test_no_field_of_a_job_can_name_anothers_host(clients, fields):
    with refused(Reason.PERMISSION_DENIED, "a-h2 is not a host of tenant red"):
        clients["red"].submit_job(schema.read(Job, {"name": "x", **fields}))


@pytest.mark.parametrize("change", [{"tenant": "blue"}, {"weight": 3}])
def test_a_tenant_keeps_to_its_name_and_weight(clients, change):
    with refused(Reason.PERMISSION_DENIED):
        clients["red"].submit_job(replace(RED, **change))


def test_a_refused_guarantee_names_no_other_job(clients):
    pairs = [(f"a-h{n}", f"b-h{n}") for n in range(4)]
    clients["red"].submit_job(RED)
    clients["blue"].submit_job(flows_job("navy", *pairs[2:], min_rate=390e9))
    with refused(Reason.NOT_ADMITTED, "^job ruby: it would break the min_rate of another job$"):
        clients["red"].update_job(flows_job("ruby", *pairs[:2], min_rate=390e9))


def test_the_audit_log_has_changes_and_denials_and_no_secret(guarded, clients):
    def entries():
        lines = map(json.loads, guarded.audit_log.read_text().splitlines())
        found = [
            (e.get("user"), e["call"].split("/")[1], e.get("target"), e["outcome"]) for e in lines
        ]
        return [entry for entry in found if entry[1] != "Attach"]

    guarded.audit_log.unlink()  # as when it is rotated
    clients["red"].submit_job(RED)
    clients["red"].list_jobs()
    for user in ("blue", "viewer", "stranger"):
        with pytest.raises(ControllerError):
            clients[user].delete_job("ruby")
    with pytest.raises(ControllerError):
        clients["red"].delete_job("x\n{forged}")
    clients["admin"].backup()

    eventually(lambda: len(entries()) >= 6)
    assert set(entries()) == {
        ("red", "SubmitJob", "ruby", "OK"),
        ("blue", "DeleteJob", "ruby", "NOT_FOUND"),
        ("viewer", "DeleteJob", None, "PERMISSION_DENIED"),
        (None, "DeleteJob", None, "UNAUTHENTICATED"),
        ("red", "DeleteJob", "x\n{forged}", "NOT_FOUND"),
        ("admin", "GetBackup", None, "OK"),
    }
    assert not any(token(user) in guarded.audit_log.read_text() for user in (*USERS, "stranger"))
    assert guarded.audit_log.stat().st_mode & 0o077 == 0
