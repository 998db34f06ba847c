"""The live commands, and clients that know only the API."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from aidc.formats import load_job
from tests.support.cases import COPY

PROTO = Path(__file__).parents[2] / "proto"
JOB = {"name": "raw", "flows": [{"src": "a-h0:eth0", "dst": "b-h0:eth0", "bytes": 1000}]}

GENERATED_CLIENT = """
import json, sys, grpc
from aidc.v1 import controller_pb2, controller_pb2_grpc
assert controller_pb2.__file__.startswith(sys.argv[1])
stub = controller_pb2_grpc.ControllerServiceStub(grpc.insecure_channel(sys.argv[2]))
print(stub.SubmitJob(controller_pb2.SubmitJobRequest(job=json.loads(sys.argv[3]))).status.flows)
"""


def output_of(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=True, **options).stdout


@pytest.fixture
def live(embedded, monkeypatch):
    monkeypatch.setenv("AIDC_SERVER", embedded.address)


def test_a_job_from_submit_to_delete(aidc, live, examples):
    fabric, job = examples / "two-sites.yaml", examples / "train.yaml"
    name = load_job(job).name
    assert aidc.json("topology", "apply", fabric, "--wait", "60s")["revision"] > 0
    assert aidc.json("topology", "get") == aidc.json("topology", "show", fabric)
    assert "INSTALLED" in aidc.text("job", "submit", job, "--wait", "60s")
    (listed,) = aidc.json("job", "list")["jobs"]
    assert (listed["name"], listed["state"]) == (name, "INSTALLED")
    assert f"etag: '{listed['etag']}'" in aidc.text("job", "get", name)
    assert aidc.json("job", "update", job)["jobs"] == [listed]
    assert aidc.json("paths") == aidc.json("plan", fabric, job)
    assert "no better" in aidc.text("rebalance")
    aidc.text("job", "delete", name)
    assert "no job named" in aidc.refusal("job", "delete", name)


def test_the_controllers_refusal_names_file_and_line_and_no_job_of_the_file_is_taken(
    aidc, live, client, write
):
    flow = "flows:\n  - {src: 'a-h0:eth0', dst: '%s:eth0', bytes: 1GB}\n"
    file = write(f"name: good\n{flow % 'b-h0'}---\nname: bad\n{flow % 'b-h9'}")
    assert f"{file}:7: flows[0].dst: " in aidc.refusal("job", "submit", file)
    assert client.list_jobs() == []


def test_watch_prints_changes_as_they_come(live, client):
    command = [sys.executable, "-m", "aidc_cli", "job", "watch", "-o", "json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as watch:
        try:
            assert json.loads(watch.stdout.readline())["kind"] == "SYNCED"
            client.submit_job(COPY)
            assert json.loads(watch.stdout.readline())["status"]["name"] == "copy"
        finally:
            watch.kill()


@pytest.mark.parametrize("command", [("job", "list"), ("paths",)])
def test_live_commands_import_nothing_heavy(aidc, live, command):
    done = aidc.run(*command, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "grpc" in imported
    assert not imported & {"numpy", "ortools", "os_ken", "networkx", "aidc_te", "aidc_controller"}


def test_a_client_generated_from_the_proto_files_submits_a_job(client, tmp_path):
    outputs = [f"--python_out={tmp_path}", f"--grpc_python_out={tmp_path}"]
    protos = PROTO.glob("aidc/v1/*.proto")
    output_of(sys.executable, "-m", "grpc_tools.protoc", f"-I{PROTO}", *outputs, *protos)
    (tmp_path / "aidc" / "__init__.py").touch()
    arguments = (tmp_path, client.address, json.dumps(JOB))
    assert output_of(sys.executable, "-c", GENERATED_CLIENT, *arguments, cwd=tmp_path) == "1\n"
    assert client.wait_job("raw").job.flows[0].bytes == 1000


@pytest.mark.skipif(not shutil.which("grpcurl"), reason="grpcurl is not on PATH")
def test_grpcurl_submits_a_job_through_reflection(client):
    assert "aidc.v1.ControllerService" in output_of("grpcurl", "-plaintext", client.address, "list")
    call = (client.address, "aidc.v1.ControllerService/SubmitJob")
    answer = output_of("grpcurl", "-plaintext", "-d", json.dumps({"job": JOB}), *call)
    assert json.loads(answer)["status"]["name"] == client.wait_job("raw").name
