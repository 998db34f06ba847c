"""The configuration file, the log, shutdown, and the files in deploy/."""

import json
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from aidc.errors import AidcError
from aidc.status import Reason
from aidc_controller.access.gate import Gate
from aidc_controller.access.settings import Security, Tls, User, UserRole
from aidc_controller.events import EventLog
from aidc_controller.planning.engine import Engine
from aidc_controller.planning.worker import Worker
from tests.support.cases import COPY
from tests.support.guarded import FABRIC
from tests.support.serving import eventually, process_stat, refused

DEPLOY = Path(__file__).parents[2] / "deploy"


def test_a_flag_wins_over_the_file_whose_paths_start_from_its_folder(serve, write, tmp_path):
    config = write("openflow: 127.0.0.1:0\nstate: unused\naudit-log: audit.jsonl\n")
    served = serve("--config", config)
    assert served.openflow.startswith("127.0.0.1:")
    assert (tmp_path / "audit.jsonl").exists()
    assert (tmp_path / "state" / "state.sqlite").stat().st_mode & 0o077 == 0
    assert not (tmp_path / "unused").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("fabric: model\nlisen: x\n", ":2: lisen: unknown key; did you mean 'listen'?"),
        ("log_format: xml\n", ":1: log_format:"),
        ("users:\n", "users: is empty"),
        ("users:\n- {name: a, role: admin, token_sha256: aidc_secret}\n", ":2: users[0].token_"),
        ("isolate_tenants: true\n", "needs 'tenants'"),
        ("tls: {certificate: no.pem, key: no.key}\n", "no.pem: cannot read it"),
    ],
)
def test_a_faulty_file_is_refused_with_the_place(aidc, write, tmp_path, text, message):
    said = aidc.refusal("serve", "--config", write(text), cwd=tmp_path, timeout=120)
    assert message in said
    assert "aidc_secret" not in said


@pytest.mark.parametrize("listener", [Gate.grpc_tls, Gate.http_tls, Gate.openflow_tls])
@pytest.mark.parametrize("address", ["0.0.0.0:1", "[::]:1", "192.0.2.1:1"])
def test_beyond_loopback_takes_tls_and_users_or_the_flag(ca, tmp_path, listener, address):
    """The gate only decides: nothing is bound here."""

    def tls_for(address, **settings):
        return listener(Gate(Security(**settings), tmp_path), address)

    files, users = ca.issue("controller"), (User("a", UserRole.ADMIN, "0" * 64),)
    for settings in ({}, {"users": users}, {"tls": Tls(*files)}):
        with pytest.raises(AidcError, match="--insecure"):
            tls_for(address, **settings)
    assert tls_for(address, insecure=True) is None
    assert tls_for("127.0.0.1:1") is None
    assert tls_for(address, users=users, tls=Tls(*files, switch_ca=ca.pem))


def test_it_logs_json_tells_systemd_and_stops_cleanly(serve, tmp_path, monkeypatch, capfd):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(path := str(tmp_path / "notify"))
        manager.settimeout(60)
        monkeypatch.setenv("NOTIFY_SOCKET", path)
        served = serve("--log-format", "json")
        assert manager.recv(99) == b"READY=1"
        served.client.apply_topology(FABRIC)
        served.client.submit_job(COPY)
        next(watch := served.client.watch_jobs())
        planners = served.children()

        served.process.terminate()
        assert manager.recv(99) == b"STOPPING=1"
        assert served.process.wait(60) == 0
        watch.close()

    assert planners
    eventually(lambda: not any(map(process_stat, planners)))
    lines = [json.loads(line) for line in capfd.readouterr().err.splitlines()]
    assert {line["level"] for line in lines} == {"info"}
    assert served.address in [line.get("address") for line in lines]
    assert [job.name for job in serve().client.list_jobs()] == ["copy"]


def test_a_failed_handshake_puts_no_plain_line_into_a_json_log(serve_with, ca, capfd):
    served = serve_with({"fabric": "model", "tls": ca.server_tls(), "log_format": "json"})
    with refused(Reason.UNREACHABLE):
        served.client.list_jobs()
    served.process.terminate()
    served.process.wait(60)
    assert [json.loads(line)["level"] for line in capfd.readouterr().err.splitlines()]


async def test_the_planners_tracebacks_go_through_the_log(caplog):
    worker = Worker("tests", EventLog())
    try:
        with refused(Reason.PLANNER_FAILED):
            await worker.call_engine(Engine.load, "no state")
    finally:
        await worker.stop()
    assert "Traceback" in caplog.text


def test_the_sample_configuration_serves(serve, aidc, ca, tmp_path):
    (tls := tmp_path / "tls").mkdir()
    certificate, key = ca.issue("controller", "127.0.0.1")
    files = {"controller.pem": certificate, "controller.key": key}
    for name, file in (files | {"client-ca.pem": ca.pem, "switch-ca.pem": ca.pem}).items():
        shutil.copy(file, tls / name)
    text = (DEPLOY / "aidc.yaml").read_text().replace("/var/log/aidc/", "")
    digest = aidc.json("token", tmp_path / "token")["token_sha256"]
    text = text.replace("# - {name", "- {name").replace("...", digest)
    (config := tmp_path / "aidc.yaml").write_text(text)

    served = serve("--config", config, "--openflow", "127.0.0.1:0")
    certificate, key = ca.issue("operator.example.net")
    jobs = ("job", "list", "--server", served.address, "--ca", ca.pem)
    jobs += ("--certificate", certificate, "--key", key)
    assert aidc.json(*jobs) == aidc.json(*jobs, "--token-file", tmp_path / "token") == {"jobs": []}


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_the_unit_is_valid(tmp_path):
    text = (DEPLOY / "aidc.service").read_text().replace("/opt/aidc/bin/aidc", sys.executable)
    (unit := tmp_path / "aidc.service").write_text(text)
    command = ["systemd-analyze", "verify", unit]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert "aidc.service" not in done.stdout + done.stderr
