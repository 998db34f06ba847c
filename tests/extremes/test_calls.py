"""Extreme values in every numeric field of every RPC. The fields come from the descriptors."""

import importlib
import pkgutil
from itertools import count

import grpc
import pytest
from google.protobuf.message_factory import GetMessageClass

from aidc import schema, v1
from aidc.client import Client
from aidc.credentials import Credentials
from aidc.job import Job
from aidc.telemetry_client import TelemetryClient
from aidc.v1 import job_pb2, topology_pb2
from aidc.wire import to_message
from aidc_controller.embedded import EmbeddedController
from aidc_controller.planning.engine import Engine
from aidc_controller.state.backup import read_backup, restore_backup
from aidc_controller.state.stored import oldest_first
from tests.support import extremes
from tests.support.extremes import (
    DEADLINE_SECONDS,
    ENDS,
    REALS,
    TOPOLOGY,
    WHOLES,
    assert_none,
    is_finite,
    names,
    some,
)

Code = grpc.StatusCode
REFUSALS = (Code.INVALID_ARGUMENT, Code.RESOURCE_EXHAUSTED, Code.FAILED_PRECONDITION, Code.ABORTED)
JOBS = [to_message(schema.read(Job, job), job_pb2.Job) for job in extremes.JOBS]
RIVAL = schema.read(Job, extremes.RIVAL)

GIVEN = {
    "name": "absent",
    "allow_missing": True,
    "live": ["rival"],
    "tenant": "other",
    "switch": "a-l0",
    "target": "a-s0",
    "ports": ["a-l0:1"],
    "candidates": ["b-h0"],
    **dict.fromkeys(("source", "src", "from_node", "host"), "a-h0"),
    **dict.fromkeys(("dst", "to_node"), "b-h0"),
    "stamps": [{"addresses": bytes(8), "port": 1, "time_ns": 1}],
    "queue_drops": {1: 1},
    "counters": {"notifications": 1},
    "topology": to_message(TOPOLOGY, topology_pb2.Topology),
}
"""What a request needs besides the number, by the field's name."""

STORING = ("ApplyTopology", "SubmitJob", "UpdateJob")
NUMBERS = count()


def numeric_fields(descriptor, path=()):
    for field in descriptor.fields:
        if field.message_type:
            yield from numeric_fields(field.message_type, (*path, field.name))
        elif field.cpp_type not in (field.CPPTYPE_STRING, field.CPPTYPE_BOOL, field.CPPTYPE_ENUM):
            is_real = field.cpp_type in (field.CPPTYPE_DOUBLE, field.CPPTYPE_FLOAT)
            yield (*path, field.name), REALS if is_real else WHOLES


METHODS = {
    method.name: method
    for module in pkgutil.iter_modules(v1.__path__)
    if module.name.endswith("_pb2")
    for service in importlib.import_module(
        f"aidc.v1.{module.name}"
    ).DESCRIPTOR.services_by_name.values()
    for method in service.methods
    if any(numeric_fields(method.input_type))
}


def requests_for(method, path):
    """Valid requests that hold the record which the path leads to: one for each kind of job."""
    kind, fields = GetMessageClass(method.input_type), method.input_type.fields_by_name
    given = {key: value for key, value in GIVEN.items() if key in fields}
    if path[0] != "topology":
        given.pop("topology", None)
    if method.name == "AttachHost":
        del given["counters"]  # An agent's are a map, and a host's a list.
    key = next((f.name for f in fields.values() if f.message_type is job_pb2.Job.DESCRIPTOR), None)
    if key is None:
        return [kind(**given)]
    if path[0] == "beside":
        key, given["job"] = "beside", to_message(RIVAL, job_pb2.Job)
    inside = path[1:-1] if path[0] == key else ()
    jobs = [job for job in JOBS if holds(job, inside)] or JOBS
    if method.name == "Place":
        jobs = [job for job in jobs if job.collectives or job.HasField("training")]
    return [kind(**given, **{key: [job] if fields[key].is_repeated else job}) for job in jobs]


def holds(message, path):
    for key in path:
        if not (given := [value for field, value in message.ListFields() if field.name == key]):
            return False
        message = given[0][0] if message.DESCRIPTOR.fields_by_name[key].is_repeated else given[0]
    return True


def put(message, path, value):
    """Set the field in every record of a list. Raises ValueError if its type cannot hold it."""
    field, held = message.DESCRIPTOR.fields_by_name[path[0]], getattr(message, path[0])
    if field.message_type and field.message_type.GetOptions().map_entry:
        held.update({value: 1} if path[1] == "key" else dict.fromkeys(held, value))
    elif field.message_type:
        records = (held or [held.add()]) if field.is_repeated else [held]
        for record in filter(lambda each: takes(each, path[1]), records):
            put(record, path[1:], value)
    elif field.is_repeated:
        held.append(value)
    else:
        setattr(message, path[0], value)


def takes(record, key):
    is_node = isinstance(record, topology_pb2.Node)
    return not is_node or (key == "gpus") == (record.role == topology_pb2.ROLE_HOST)


def refusal_of(client, method, request):
    """Why the call was refused, or None once its answer has been checked."""
    if method.name == "SubmitJob":
        request.job.name = f"job{next(NUMBERS)}"
    elif method.name == "UpdateJob":
        request.job.name, request.job.tenant = RIVAL.name, RIVAL.tenant
    call = client.channel.stream_stream(f"/{method.containing_service.full_name}/{method.name}")
    # A watch may have nothing to say.
    seconds = 0.1 if method.server_streaming else DEADLINE_SECONDS
    answers = call(iter([request.SerializeToString()]), timeout=seconds)
    try:
        answer = GetMessageClass(method.output_type).FromString(next(answers, b""))
    except grpc.RpcError as error:
        if method.server_streaming and error.code() is Code.DEADLINE_EXCEEDED:
            return None
        if "history has no path" in error.details():
            return None  # which is the true answer for a time before the job
        return error.details() if error.code() in REFUSALS else AssertionError(error.details())
    finally:
        answers.cancel()
    return None if is_finite(str(answer)) else AssertionError("the answer is not finite")


def cases_of(method):
    """A path, a value, and a request that has it there. Of the `ENDS` there is only a sample."""
    cases, ends = {}, []
    for path, values in numeric_fields(method.input_type):
        for value in values:
            for request in some(requests_for(method, path), 1, (method.name, path, value)):
                try:
                    put(request, path, value)
                except ValueError:
                    continue
                if value in ENDS:
                    ends.append((path, value, request))
                else:
                    # A zero often makes the same request as leaving the field out.
                    cases[request.SerializeToString()] = path, value, request
    return [*cases.values(), *some(ends, 10, method.name)]


def faults_of(client, method, folder):
    for path, value, request in cases_of(method):
        found = refusal_of(client, method, request)
        if found and not (isinstance(found, str) and names(found, path)):
            yield f"{'.'.join(path)} = {value}: {found!r:.300}"
        elif not found and method.name in STORING:
            client.get_plan()  # the client refuses to read a number that is not finite
            # This is what a start does with a state, short of planning it again.
            state = backed_up(client, folder)
            Engine().load(state)
            # The rival and the latest job stay, so that extreme jobs meet each other. But one
            # with a `ttl` may end at any moment.
            jobs = oldest_first(state.jobs)
            for name in jobs[1:] if "ttl_seconds" in path else jobs[1:-1]:
                client.delete_job(name, allow_missing=True)


def backed_up(client, folder):
    (folder / "backup").write_bytes(client.backup().archive)
    return read_backup(folder / "backup")


def stored(client):
    return client.get_topology(), [each.job for each in client.list_jobs()], client.get_plan()


def try_extremes(client, method, folder):
    for job in client.list_jobs():
        client.delete_job(job.name)
    client.apply_topology(TOPOLOGY)
    client.submit_job(RIVAL)
    client.wait_installed()
    assert_none(faults_of(client, method, folder))
    assert is_finite(str((client.get_status(), client.interleave())))
    assert is_finite(TelemetryClient(client).metrics().replace('"+Inf"', ""))


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(METHODS.keys() - set(STORING)))
def test_each_value_is_refused_by_name_or_gives_finite_results(shared_controller, name, tmp_path):
    with Client(shared_controller.address) as client:
        try_extremes(client, METHODS[name], tmp_path)
        assert Engine().load(backed_up(client, tmp_path))


@pytest.mark.slow
@pytest.mark.parametrize("name", STORING)
def test_and_what_is_stored_survives_a_restart_and_a_backup(name, tmp_path):
    with EmbeddedController(tmp_path / "state") as embedded, Client(embedded.address) as client:
        try_extremes(client, METHODS[name], tmp_path)
        before = stored(client)
        backup = backed_up(client, tmp_path)
    restore_backup(backup, tmp_path / "restored", Credentials(), replace=False)
    for state in ("state", "restored"):
        with EmbeddedController(tmp_path / state) as embedded, Client(embedded.address) as client:
            assert stored(client) == before
