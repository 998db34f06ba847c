"""Each RPC in the descriptors is tried, so a new one is tested from the moment it is declared."""

import importlib
import pkgutil
import re
import time
from contextlib import suppress
from dataclasses import replace
from itertools import product

import grpc
import pytest
from google.protobuf.message_factory import GetMessageClass
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2

from aidc import v1
from aidc.job import Collective, Job, Op
from aidc.v1 import host_pb2, job_pb2
from aidc.wire import to_message
from aidc_controller.access import rules
from tests.support.cases import flows_job
from tests.support.guarded import USERS

Code = grpc.StatusCode
FILES = [
    importlib.import_module(f"aidc.v1.{module.name}").DESCRIPTOR
    for module in pkgutil.iter_modules(v1.__path__)
    if module.name.endswith("_pb2")
]
METHODS = {
    f"{service.full_name}/{method.name}": method
    for file in (*FILES, health_pb2.DESCRIPTOR, reflection_pb2.DESCRIPTOR)
    for service in file.services_by_name.values()
    for method in service.methods
}
GUARDED = sorted(METHODS.keys() - rules.PUBLIC)
OURS = [name for name in GUARDED if name.startswith("aidc.")]

BLUES = flows_job("blue-secret", ("a-h2", "b-h2"), ("a-h3", "b-h3"), tenant="blue")
BLUES_HOSTS = ("a-h2", "a-h3", "b-h2", "b-h3")


def call(client, name, request, seconds=60):
    """The status, and all bytes that came back."""
    heard, stream = b"", client.channel.stream_stream(f"/{name}")(iter([request]), timeout=seconds)
    try:
        for answer in stream:
            heard += answer
    except grpc.RpcError as error:
        return error.code(), heard + (error.details() or "").encode()
    return Code.OK, heard


def test_every_rule_names_an_rpc():
    assert {*rules.RULES, *rules.PUBLIC, *rules.ROUTINE, *rules.SENSITIVE} <= METHODS.keys()


def test_the_manual_lists_each_rpc_with_its_roles(examples):
    rows = re.findall(
        r"^\| `(\w+)` \|.*\|(.*)\|$", (examples.parent / "docs/api.md").read_text(), re.M
    )
    listed = {name: {"admin", *re.findall(r"\w+", roles)} for name, roles in rows}
    for name in OURS:
        assert listed.get(METHODS[name].name) == rules.roles_for(name), name


def test_an_rpc_without_a_rule_is_for_admins():
    assert rules.roles_for("aidc.v1.NewService/Anything") == {"admin"}


@pytest.mark.parametrize("name", GUARDED)
@pytest.mark.parametrize("user", [None, "stranger"])
def test_without_good_credentials(guarded, name, user):
    assert call(guarded.clients[user], name, b"")[0] is Code.UNAUTHENTICATED


@pytest.mark.parametrize("name", GUARDED)
def test_each_role_gets_as_far_as_its_rule_says(guarded, name):
    """The request is not a message, so a caller who gets in is told that, and changes nothing."""
    for user, settings in USERS.items():
        is_allowed = settings["role"] in rules.roles_for(name)
        expected = Code.INVALID_ARGUMENT if is_allowed else Code.PERMISSION_DENIED
        assert call(guarded.clients[user], name, b"\xff")[0] is expected, user


def test_viewers_may_make_no_call_with_side_effects():
    for name in OURS:
        options = METHODS[name].GetOptions()
        if "viewer" in rules.roles_for(name):
            assert options.idempotency_level == options.NO_SIDE_EFFECTS, name


@pytest.mark.parametrize("name", [name for name in OURS if rules.roles_for(name) == rules.AGENTS])
def test_an_agent_cannot_speak_for_another_switch(guarded, name):
    request = GetMessageClass(METHODS[name].input_type)(switch="a-l1").SerializeToString()
    assert call(guarded.clients["agent"], name, request)[0] is Code.PERMISSION_DENIED


@pytest.mark.parametrize(
    ("host", "code"),
    [("a-h0", Code.OK), ("a-h1", Code.PERMISSION_DENIED), ("", Code.PERMISSION_DENIED)],
)
def test_a_host_speaks_only_for_itself(guarded, host, code):
    request = host_pb2.AttachHostRequest(host=host).SerializeToString()
    assert call(guarded.clients["a-h0"], "aidc.v1.HostService/AttachHost", request)[0] is code


@pytest.mark.parametrize(("last", "code"), [([], Code.OK), ([b"\xff"], Code.INVALID_ARGUMENT)])
def test_a_hosts_call_that_ends_during_its_first_answer_gets_a_status(guarded, last, code):
    def reports(pause):
        yield host_pb2.AttachHostRequest(host="a-h0").SerializeToString()
        time.sleep(pause)
        yield from last

    attach = guarded.clients["a-h0"].channel.stream_stream("/aidc.v1.HostService/AttachHost")
    for microseconds in range(0, 1000, 10):
        stream = attach(reports(microseconds / 1e6), timeout=60)
        with suppress(grpc.RpcError):
            list(stream)
        assert stream.code() is code


def test_health_needs_no_credentials(guarded):
    stub = health_pb2_grpc.HealthStub(guarded.clients[None].channel)
    assert stub.Check(health_pb2.HealthCheckRequest(), timeout=60).status == 1


def naming(message, job, tenant, host):
    """Values for every field of a message that could name that job, tenant or host."""
    texts = {"tenant": tenant, "etag": "", "page_token": "", "resume_token": ""}
    texts |= dict.fromkeys(("name", "names", "job", "jobs", "live"), BLUES.name)
    values = {}
    for field in message.fields:
        if field.message_type is job_pb2.Job.DESCRIPTOR:
            value = to_message(job, job_pb2.Job)
        elif field.type == field.TYPE_STRING:
            value = texts.get(field.name, host)
        elif field.name == "constraints":
            value = {"free": [host]}
        elif field.name.startswith("allow_") or field.name == "grace_seconds":
            value = field.type == field.TYPE_BOOL or 0
        else:
            continue
        values[field.name] = [value] if field.is_repeated else value
    return values


def requests_of_red(method):
    kind = GetMessageClass(method.input_type)
    yield kind()
    ring = (Collective(Op.ALL_REDUCE, 10**9),)
    own = Job("mine", ("a-h0", "b-h0"), collectives=ring)
    jobs = (BLUES, replace(own, name=BLUES.name), replace(own, hosts=BLUES_HOSTS))
    for job, tenant, host in product(jobs, ("blue", ""), ("a-h0", "a-h2")):
        yield kind(**naming(method.input_type, job, tenant, host))
    if "live" in method.input_type.fields_by_name:
        yield kind(allow_empty=True, grace_seconds=0)


@pytest.mark.parametrize("name", OURS)
def test_the_wrong_tenant_neither_sees_nor_changes_a_job(clients, name):
    clients["blue"].submit_job(BLUES)
    before = clients["blue"].wait_job(BLUES.name), clients["admin"].get_plan().flows

    # A stream that is let in never ends, so it is read for a moment.
    seconds = 0.3 if METHODS[name].server_streaming else 60
    for request in {r.SerializeToString() for r in requests_of_red(METHODS[name])}:
        code, heard = call(clients["red"], name, request, seconds)
        assert code not in (Code.UNKNOWN, Code.INTERNAL), heard
        if any(host.encode() in request for host in BLUES_HOSTS):
            assert code is not Code.OK, request
        for secret in map(str.encode, (BLUES.name, *BLUES_HOSTS)):
            assert secret in request or secret not in heard, (request, heard)

    assert (clients["blue"].get_job(BLUES.name), clients["admin"].get_plan().flows) == before
