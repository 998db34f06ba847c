"""Frozen processes are noticed at either end of a call, and quiet ones are left alone.

It is one test, so that all of its cases share one wait for the pings.
"""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import grpc
import pytest

from aidc.errors import AidcError
from aidc.status import Reason
from aidc.v1 import controller_pb2 as api
from aidc.v1 import controller_pb2_grpc
from aidc_flowctl.agent.uplink import list_agents
from tests.support.cases import COPY
from tests.support.guarded import FABRIC, client_of, configuration, token, write_configuration
from tests.support.serving import eventually, refused

CONNECT = """
import sys
from aidc.client import Client
from aidc.credentials import Credentials
client = Client(sys.argv[1], credentials=Credentials(sys.argv[2]))
"""
WATCHER = "watch = client.watch_jobs(); next(watch)"
AGENT = "from aidc_flowctl.agent.uplink import Uplink; Uplink(client, 'a-l0')"

# The channels of release 0.1.0: to one controller, and to replicas.
NEVER_PINGS = ()
PINGS_OFTEN = (("grpc.keepalive_time_ms", 2000), ("grpc.http2.max_pings_without_data", 0))


@contextmanager
def running(program, address, user):
    code = f"{CONNECT}{program}\nprint(flush=True); input()"
    command = [sys.executable, "-c", code, address, token(user)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"\n"
            yield process
        finally:
            process.kill()


@contextmanager
def watching(address, user, options):
    with grpc.insecure_channel(address, options) as channel:
        watch = controller_pb2_grpc.ControllerServiceStub(channel).WatchJobs(
            api.WatchJobsRequest(), metadata=[("authorization", f"Bearer {token(user)}")]
        )
        assert next(watch).kind == api.EVENT_KIND_SYNCED
        yield watch


def is_served(client):
    try:
        return client.list_jobs() == []
    except AidcError:
        return False


def test_frozen_peers_are_dropped_and_quiet_ones_kept(serve, tmp_path):
    content = configuration(fabric="model", limits={"open_calls": 2})
    served = serve("--config", write_configuration(tmp_path, content))
    other = serve("--fabric", "model", state=tmp_path / "other")
    with ExitStack() as stack:
        enter, address = stack.enter_context, served.address
        admin, red = enter(client_of(address, "admin")), enter(client_of(address, "red"))
        admin.apply_topology(FABRIC)
        quiet = [enter(watching(address, "viewer", o)) for o in (NEVER_PINGS, PINGS_OFTEN)]
        frozen = [enter(running(WATCHER, address, "red")) for _ in range(2)]
        frozen += [enter(running(AGENT, address, "agent")), other.process]
        eventually(lambda: list_agents(admin))
        next(abandoned := other.client.watch_jobs())
        threads = enter(ThreadPoolExecutor())
        stack.callback(other.process.kill)
        ending = threads.submit(next, abandoned)

        for process in frozen:
            process.send_signal(signal.SIGSTOP)
        with refused(Reason.LIMIT_EXCEEDED, "2 watches and calls are open"):
            red.list_jobs()

        eventually(lambda: not list_agents(admin))
        eventually(lambda: is_served(red))
        with pytest.raises(AidcError):
            ending.result(60)
        admin.submit_job(COPY)
        assert [next(watch).status.name for watch in quiet] == [COPY.name] * 2
        frozen[2].send_signal(signal.SIGCONT)
        assert [agent.switch for agent in eventually(lambda: list_agents(admin))] == ["a-l0"]
