"""The API's promises, over real gRPC."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from aidc.client import Client
from aidc.errors import InputError
from aidc.job import Collective, Job, Op
from aidc.status import EventKind, JobState, Reason
from aidc.v1 import controller_pb2 as api
from aidc.v1 import controller_pb2_grpc, job_pb2, topology_pb2
from aidc.wire import to_message
from aidc_te.advice import advise
from tests.support.cases import BACK, COPY, NARROW, SPLIT, flows_job
from tests.support.serving import refused


@pytest.fixture
def stub(client):
    return controller_pb2_grpc.ControllerServiceStub(client.channel)


def snapshot(client):
    fabric = client.wait_installed()
    return fabric.revision, client.get_topology(), client.list_jobs(), client.get_plan()


def test_what_is_put_is_got_back(client, two_sites):
    client.submit_job(COPY)
    status = client.wait_job("copy")
    assert (status.job, status.state, status.flows) == (COPY, JobState.INSTALLED, 2)
    assert client.list_jobs() == [status]
    assert client.get_topology() == two_sites


def test_repeated_calls_change_nothing(client, two_sites):
    first = client.submit_job(COPY)
    before = snapshot(client)
    assert client.submit_job(COPY).etag == first.etag
    client.update_job(COPY, etag="of an earlier try")
    client.apply_topology(two_sites)
    client.delete_job("never", allow_missing=True)
    assert snapshot(client) == before


def test_dry_runs_and_questions_change_nothing(client, two_sites):
    client.submit_job(COPY)
    before = snapshot(client)
    assert client.submit_job(BACK, validate_only=True).flows == 2
    client.update_job(replace(COPY, weight=2), validate_only=True)
    client.delete_job("copy", validate_only=True)
    client.apply_topology(two_sites.with_links_down(["a-l0:3"]), validate_only=True)
    beside = client.plan([BACK])
    assert {flow.job for flow in beside.flows} == {"copy", "back"}
    assert {flow.job for flow in client.plan([SPLIT], NARROW).flows} == {"split"}
    assert snapshot(client) == before

    client.submit_job(BACK)
    assert client.get_plan() == beside
    assert client.get_plan("back").flows == tuple(f for f in beside.flows if f.job == "back")


def test_names_and_etags_guard_jobs(client):
    first = client.submit_job(COPY)
    heavier = replace(COPY, weight=2)
    with refused(Reason.JOB_EXISTS):
        client.submit_job(heavier)
    second = client.update_job(heavier, etag=first.etag)
    with refused(Reason.ETAG_MISMATCH):
        client.update_job(COPY, etag=first.etag)
    with refused(Reason.ETAG_MISMATCH):
        client.delete_job("copy", etag=first.etag)
    client.delete_job("copy", etag=second.etag)
    for call in (client.get_job, client.delete_job, client.get_plan, client.wait_job):
        with refused(Reason.JOB_NOT_FOUND):
            call("copy")
    with refused(Reason.JOB_NOT_FOUND):
        client.update_job(COPY)
    assert client.update_job(COPY, allow_missing=True).etag not in (first.etag, second.etag)


def test_bad_input_gets_its_status_and_changes_nothing(client, stub, two_sites):
    client.apply_topology(two_sites.with_links_down(["b-h1:eth1"]))
    client.submit_job(COPY)
    before = snapshot(client)
    twice = to_message(two_sites, topology_pb2.Topology)
    twice.links[1].a = twice.links[0].a
    training = {"model": "llama3-8b", "training": {"global_batch": 8, "sequence": 128}}

    def submit(**job):
        stub.SubmitJob(api.SubmitJobRequest(job=job_pb2.Job(name="bad", **job)))

    def flow(dst):
        return [{"src": "a-h0:eth0", "dst": dst, "bytes": 1}]

    invalid, precondition = grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.FAILED_PRECONDITION
    for call, code, words in (
        (lambda: submit(flows=flow("z-h9:eth0")), invalid, "flows[0].dst"),
        (lambda: submit(hosts=["a-h[0-1]"], parallelism={"tp": 3}, **training), invalid, "tp"),
        (lambda: submit(hosts=["a-h0"], model="/etc/passwd"), invalid, "unknown model"),
        (lambda: submit(flows=flow("b-h1:eth1")), precondition, "no route from a-h0:eth0"),
        (lambda: stub.SubmitJob(api.SubmitJobRequest()), invalid, "name"),
        (lambda: stub.ApplyTopology(api.ApplyTopologyRequest(topology=twice)), invalid, "twice"),
        (lambda: stub.ListJobs(api.ListJobsRequest(page_token="?")), invalid, "page_token"),
        (lambda: stub.GetFabric(api.GetFabricRequest(wait_seconds=-1)), invalid, "wait_seconds"),
    ):
        with pytest.raises(grpc.RpcError) as caught:
            call()
        assert caught.value.code() is code
        assert words in caught.value.details()
    with refused(Reason.TOPOLOGY_IN_USE, "job 'copy'"):
        client.apply_topology(NARROW)
    assert snapshot(client) == before


def test_a_flood_of_faults_still_reaches_the_client_with_their_places(client):
    job = flows_job("bad", *((f"{'ü' * 200}{n}", "a-h0") for n in range(500)))
    with pytest.raises(InputError) as caught:
        client.submit_job(job)
    assert caught.value.problems[0].path == ("flows", 0, "src")


def test_admission_says_what_is_missing_and_protects_older_guarantees(client):
    client.submit_job(replace(COPY, min_rate=300e9))
    client.submit_job(replace(COPY, name="modest", min_rate=100e9))
    before = snapshot(client)
    with refused(Reason.NOT_ADMITTED, "greedy.*missing"):
        client.submit_job(replace(COPY, name="greedy", min_rate=200e9))
    with refused(Reason.NOT_ADMITTED, "modest"):
        client.update_job(replace(COPY, min_rate=400e9))
    assert snapshot(client) == before


@pytest.mark.slow
def test_concurrent_callers_each_get_their_own_answer(client):
    def submit(number):
        try:
            dst = "nowhere" if number % 5 == 0 else "b-h0"
            return client.submit_job(flows_job(f"j{number:02}", ("a-h0", dst))).name
        except InputError:
            return None

    with ThreadPoolExecutor(20) as pool:
        answers = list(pool.map(submit, range(40)))
    assert answers == [f"j{number:02}" if number % 5 else None for number in range(40)]
    assert [job.name for job in client.list_jobs()] == [name for name in answers if name]


def test_pages_cover_each_job_once_while_jobs_come_and_go(client, stub):
    for name in "abcde":
        client.submit_job(replace(COPY, name=name))
    first = stub.ListJobs(api.ListJobsRequest(page_size=2))
    client.delete_job("b")
    rest = stub.ListJobs(api.ListJobsRequest(page_size=3, page_token=first.next_page_token))
    assert [job.name for job in (*first.jobs, *rest.jobs)] == list("abcde")
    assert not rest.next_page_token


def test_a_watch_gives_a_snapshot_then_changes_and_can_resume(client):
    client.submit_job(COPY)
    client.wait_job("copy")
    events = client.watch_jobs(timeout=60)
    assert next(events).status.name == "copy"
    synced = next(events)
    assert synced.kind is EventKind.SYNCED

    client.submit_job(BACK)
    client.wait_job("back")
    client.delete_job("copy")
    live = [next(events) for _ in range(3)]
    assert [(e.kind, e.status.name, e.status.state) for e in live] == [
        (EventKind.CHANGED, "back", JobState.ACCEPTED),
        (EventKind.CHANGED, "back", JobState.INSTALLED),
        (EventKind.DELETED, "copy", JobState.INSTALLED),
    ]
    resumed = client.watch_jobs(resume_token=synced.resume_token, timeout=60)
    assert [next(resumed) for _ in range(3)] == live
    assert next(resumed).kind is EventKind.SYNCED
    with refused(Reason.WATCH_EXPIRED):
        next(client.watch_jobs(resume_token="of-another-run"))


def test_advice_is_the_advisers(client, two_sites):
    hosts = ("a-h0", "b-h0", "a-h1", "b-h1")
    job = Job("ring", hosts, collectives=(Collective(Op.ALL_REDUCE, 10**9),))
    advice = client.advise(job)
    assert advice == advise(two_sites, job)
    assert advice.job != job


def test_health_is_served(client):
    health = health_pb2_grpc.HealthStub(client.channel)
    for service in ("", "aidc.v1.ControllerService"):
        answer = health.Check(health_pb2.HealthCheckRequest(service=service))
        assert answer.status == answer.SERVING


def test_an_absent_controller_is_named(tmp_path):
    with Client(f"unix:{tmp_path}/none") as client, refused(Reason.UNREACHABLE, "aidc serve"):
        client.list_jobs()
