"""Each limit refuses with its figure, and before the memory that it guards is spent."""

import asyncio
import threading
import tracemalloc
from contextlib import ExitStack, contextmanager

import pytest

from aidc import hostlist, schema
from aidc.errors import InputError
from aidc.formats.document import parse
from aidc.job import MAX_FLOWS, MAX_RANKS, Collective, Job, Op
from aidc.status import ControllerError, Reason
from aidc.topology import MAX_LINKS, MAX_NODES, Topology
from aidc.v1 import controller_pb2 as api
from aidc.v1 import controller_pb2_grpc, job_pb2, topology_pb2
from aidc.wire import from_message, to_message
from aidc_controller.access import audit
from aidc_controller.access.limits import Allowance, Bucket, in_turn
from aidc_controller.access.settings import Limits
from aidc_te.traffic import expand
from tests.support.cases import flows_job, leaf_spine
from tests.support.guarded import FABRIC, client_of, configuration, write_configuration
from tests.support.serving import Served, eventually, refused

RING = (Collective(Op.ALL_REDUCE, 10**9),)


@contextmanager
def cheaply_refused(match, kind=InputError, megabytes=5):
    tracemalloc.start()
    try:
        with pytest.raises(kind, match=match):
            yield
        assert tracemalloc.get_traced_memory()[1] < megabytes * 10**6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a[0-999999],b", "more than 1,000,000 hosts"),
        ("a[" + "0," * 2_000_000 + "0]", "more than 1,000,000 hosts"),
        ("a" * 100_000 + "[0-99999]", "over 64,000,000 characters"),
        ("a" + "[0-999999999]" * 50_000, "more than 16 pairs"),
    ],
    ids=["names", "commas", "long names", "brackets"],
)
def test_host_lists(text, message):
    with cheaply_refused(message, ValueError):
        hostlist.expand(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: " + "[" * 500, "nested more than 32"),
        ("".join(f"k{n}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)), "2,000,000 values"),
        (f"text: &b {'x' * 500_000}\nhosts: [{'*b,' * 5000}]", "2,000,000 values"),
    ],
    ids=["nesting", "aliases", "aliases of a long text"],
)
def test_yaml(text, message):
    with cheaply_refused(message):
        parse(f"start: &a0 x\n{text}", "file")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "message", "key", "most"),
    [
        (Topology, topology_pb2.Topology, "nodes", MAX_NODES),
        (Topology, topology_pb2.Topology, "links", MAX_LINKS),
        (Job, job_pb2.Job, "rank_map", MAX_RANKS),
        (Job, job_pb2.Job, "flows", MAX_FLOWS),
    ],
)
def test_lists_in_files_and_messages(kind, message, key, most):
    empty_item = message(**{key: ["" if key == "rank_map" else {}]}).SerializeToString()
    large, data = message.FromString(empty_item * (most + 1)), {key: [{}] * (most + 1)}
    cause = f"^{key}: has {most + 1:,} items; the limit is {most:,}$"
    with cheaply_refused(cause):
        from_message(large, kind)
    with cheaply_refused(cause):
        schema.read(kind, data)


def test_a_small_job_that_stands_for_too_many_transfers():
    topology = leaf_spine(leaves=64, hosts_per_leaf=64, spines=1)
    hosts = tuple(hostlist.expand("a-h[0-4095]"))
    with cheaply_refused("10,000,000 transfers", megabytes=20):
        expand(topology, Job("x", hosts, collectives=(Collective(Op.ALL_TO_ALL, 10**9),)))


def test_a_bucket_gives_its_burst_and_then_its_rate():
    now = [0.0]
    bucket = Bucket(10, 5, lambda: now[0])
    for seconds, expected in ((0, 5), (0.25, 2), (1000, 5)):
        now[0] += seconds
        assert sum(bucket.take() for _ in range(100)) == expected


def test_denials_cannot_fill_the_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(audit, "DENIALS_PER_SECOND", 1e-9)
    log = audit.AuditLog(path := tmp_path / "audit.log")
    for _ in range(audit.DENIAL_BURST + 7):
        log.denied(audit.Entry("x" * 10_000, "peer"))
    log.record(audit.Entry("change", "peer"))
    lines = path.read_text().splitlines()
    assert len(lines) == audit.DENIAL_BURST + 1
    assert max(map(len, lines)) < 500
    assert '"denials_omitted": 7' in lines[-1]


async def test_a_user_who_hangs_up_gets_no_second_thread():
    allowance, started, may_end = Allowance(Limits(), is_admin=False), [], threading.Event()

    async def call():
        with allowance.open_call():
            await in_turn(lambda: started.append(may_end.is_set()) or may_end.wait(60))

    first, second = asyncio.create_task(call()), asyncio.create_task(call())
    await asyncio.to_thread(eventually, lambda: started)
    first.cancel()
    await asyncio.wait([second], timeout=0.1)
    may_end.set()
    await second
    assert started == [False, True]


@pytest.fixture(scope="module")
def limited(tmp_path_factory):
    """Each test uses up a different user's allowance."""
    limits = {"calls_per_second": 1e-6, "burst_calls": 200, "open_calls": 3}
    limits |= {"message_bytes": 50_000, "request_bytes": 1000, "open_bytes": 20_000}
    content = configuration(state="state", fabric="model", limits=limits)
    with ExitStack() as stack:
        served = Served("--config", write_configuration(tmp_path_factory.mktemp("limits"), content))
        stack.callback(served.kill)
        users = (user["name"] for user in content["users"])
        clients = {user: stack.enter_context(client_of(served.address, user)) for user in users}
        clients["admin"].apply_topology(FABRIC)
        yield clients


@pytest.mark.slow
def test_call_rate(limited):
    for _ in range(200):
        limited["agent"].leader()
        limited["admin"].leader()
    with refused(Reason.LIMIT_EXCEEDED, "limits.calls_per_second"):
        limited["agent"].leader()
    assert limited["admin"].leader() == limited["red"].leader()


def test_watchers(limited):
    def is_served():
        try:
            return limited["blue"].list_jobs() == []
        except ControllerError:
            return False

    stub = controller_pb2_grpc.ControllerServiceStub(limited["blue"].channel)
    watches = [stub.WatchJobs(api.WatchJobsRequest()) for _ in range(3)]
    assert all(map(next, watches))
    with refused(Reason.LIMIT_EXCEEDED, "3 watches and calls are open"):
        next(limited["blue"].watch_jobs())
    assert limited["red"].list_jobs() == []
    for watch in watches:
        watch.cancel()
    eventually(is_served)


def test_request_size(limited):
    large = flows_job("large", *[("a-h0", "b-h0")] * 100)
    with refused(Reason.LIMIT_EXCEEDED, "over 1,000 .*limits.request_bytes"):
        limited["red"].submit_job(large)
    limited["admin"].submit_job(large, validate_only=True)


def test_message_size_binds_admins_too(limited):
    with refused(Reason.LIMIT_EXCEEDED, "limits.message_bytes"):
        limited["admin"].submit_job(flows_job("huge", *[("a-h0", "b-h0")] * 5000))


def test_host_lists_count_as_written_out(limited):
    viewer = limited["viewer"]
    job = to_message(Job("x", ("a-h[0-999]",), collectives=RING), job_pb2.Job)
    stub = controller_pb2_grpc.ControllerServiceStub(viewer.channel)
    with refused(Reason.LIMIT_EXCEEDED, "limits.open_bytes"):
        viewer.call(stub.PlanJobs, api.PlanJobsRequest(jobs=[job] * 3))
    # The bytes are given back, so two get as far as the planner.
    with pytest.raises(InputError, match="a-h4"):
        viewer.call(stub.PlanJobs, api.PlanJobsRequest(jobs=[job] * 2))


def test_the_server_opens_no_path_that_a_client_names(limited, write):
    """In a job file `model` may be a path, which only the command line reads."""
    config = write({"hidden_size": 64, "num_hidden_layers": 2}, "config.json")
    job = job_pb2.Job(name="x", hosts=["a-h0"], model=str(config))
    stub = controller_pb2_grpc.ControllerServiceStub(limited["admin"].channel)
    with pytest.raises(InputError, match="unknown model"):
        limited["admin"].call(stub.SubmitJob, api.SubmitJobRequest(job=job))
