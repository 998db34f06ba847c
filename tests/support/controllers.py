"""Fixtures for controllers: one in this process, real `aidc serve` processes, and switches."""

import asyncio
import pickle

import pytest

from aidc.client import Client
from aidc_controller.embedded import EmbeddedController
from aidc_controller.planning.engine import Engine
from aidc_controller.planning.worker import Worker
from tests.support import ovs as open_vswitch
from tests.support.serving import Served


@pytest.fixture(scope="module")
def shared_controller():
    with EmbeddedController() as embedded:
        yield embedded


@pytest.fixture
def embedded(shared_controller, two_sites):
    """A controller over the model of two sites. Starting a planner for each test would be slow."""
    with Client(shared_controller.address) as client:
        client.apply_topology(two_sites)
        client.wait_installed()
        yield shared_controller
        for job in client.list_jobs():
            client.delete_job(job.name)
        for port in client.wait_installed().down_ports:
            shared_controller.set_link(port, up=True)


@pytest.fixture
def client(embedded):
    with Client(embedded.address) as client:
        yield client


@pytest.fixture
def planner_in_this_process(monkeypatch):
    """Each controller still gets a fresh engine, but a restart costs no seconds of imports."""

    async def run(worker, call):
        engine = vars(worker).setdefault("engine", Engine())
        await asyncio.sleep(0)
        answer = pickle.loads(pickle.dumps(call)).run(engine)
        return pickle.loads(pickle.dumps(answer))

    monkeypatch.setattr(Worker, "_run", run)


@pytest.fixture
def serve(tmp_path):
    """Start `aidc serve`, by default on this test's state directory."""
    started = []

    def serve(*arguments, state=tmp_path / "state"):
        started.append(Served("--state", state, *arguments))
        return started[-1]

    yield serve
    for served in started:
        served.kill()


@pytest.fixture
def ovs(tmp_path):
    """It connects only to Unix sockets under its own directory, which is where `serve` listens."""
    if not open_vswitch.is_installed():
        pytest.skip("Open vSwitch is not installed")
    with open_vswitch.dummy_ovs(tmp_path) as ovs:
        yield ovs
