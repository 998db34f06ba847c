"""A planner that hangs is replaced, one that works is not, and questions hold nobody up."""

import asyncio
import os
import signal
import threading
import time

import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from aidc.client import Client
from aidc.status import ControllerError, Reason
from aidc_controller.events import EventLog
from aidc_controller.planning import questions, worker, writer
from aidc_controller.planning.asking import QuestionQueue
from aidc_controller.server import Settings, running
from aidc_controller.store.sqlite import SqliteStore
from tests.support import endless
from tests.support.cases import BACK, COPY
from tests.support.serving import eventually, process_stat, refused

HANG_SECONDS = 3


@pytest.fixture(autouse=True)
def workers_can_import_the_tests(monkeypatch, request):
    monkeypatch.setenv("PYTHONPATH", str(request.config.rootpath), prepend=os.pathsep)


@pytest.fixture
async def planner(monkeypatch):
    monkeypatch.setattr(worker, "HANG_SECONDS", HANG_SECONDS)
    started = worker.Worker("tests", EventLog())
    yield started
    await started.stop()


@pytest.fixture
async def server(tmp_path, monkeypatch, two_sites):
    monkeypatch.setattr(worker, "HANG_SECONDS", 2 * HANG_SECONDS)
    monkeypatch.setattr(writer, "STUCK_SECONDS", 1)
    async with running(Settings(tmp_path, model_fabric=True)) as server:
        with Client(server.address) as client:
            await asyncio.to_thread(client.apply_topology, two_sites)
        yield server


def looks(address):
    """Whether health says SERVING, and what `status` says of the writer."""
    with Client(address) as client:
        answer = health_pb2_grpc.HealthStub(client.channel).Check(health_pb2.HealthCheckRequest())
        stuck = [t.message for t in client.get_status().troubles if t.kind == "writer_stuck"]
    return answer.status == answer.SERVING, "".join(stuck)


async def shows(server, cause):
    def is_shown():
        is_serving, said = looks(server.address)
        return not is_serving and cause in said if cause else is_serving and not said

    await asyncio.to_thread(eventually, is_shown)


@pytest.mark.slow
async def test_a_submit_goes_through_a_stopped_planner_and_an_event_says_why_it_was_late(server):
    stopped = await server.controller.writer._worker.call(os.getpid)
    os.kill(stopped, signal.SIGSTOP)
    with Client(server.address) as client:
        submit = asyncio.create_task(asyncio.to_thread(client.submit_job, COPY))
        await shows(server, "planner")
        assert (await submit).flows == 2
    await shows(server, None)
    assert not process_stat(stopped)
    told = {event.kind: event.message for event in server.controller.events.after(0)}
    assert "no progress for 6 s" in told["planner_replaced"]
    assert {"writer_stuck", "writer_stuck_over"} <= told.keys()


@pytest.mark.slow
async def test_a_store_that_does_not_answer_is_shown(server, monkeypatch):
    may_answer, commit = threading.Event(), SqliteStore.commit
    monkeypatch.setattr(SqliteStore, "commit", lambda *a: may_answer.wait(60) and commit(*a))
    with Client(server.address) as client:
        submit = asyncio.create_task(asyncio.to_thread(client.submit_job, BACK))
        await shows(server, "store")
        may_answer.set()
        await submit
    await shows(server, None)


@pytest.mark.slow
async def test_a_planner_that_spins_is_replaced(planner):
    first = await planner.call(os.getpid)
    with refused(Reason.PLANNER_FAILED, "without progress"):
        await planner.call(endless.spin)
    assert not process_stat(first)
    assert await planner.call(abs, -1) == 1


@pytest.mark.slow
@pytest.mark.parametrize("work", [endless.work_in_steps, endless.work_in_native_code])
async def test_a_planner_that_works_for_longer_than_the_limit_is_left_alone(planner, work):
    first = await planner.call(os.getpid)
    await planner.call(work, HANG_SECONDS + 0.5)
    assert await planner.call(os.getpid) == first


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["deadline", "hang-up"])
async def test_a_question_ends_with_its_call(server, monkeypatch, tmp_path, ending):
    queue, real = server.controller.questions, QuestionQueue.ask
    answering = await queue.ask("anyone", os.getpid)
    started = tmp_path / "started"

    def ask(self, user, question, *_):
        assert question is questions.try_jobs
        return real(self, user, endless.sleep_after_touching, started)

    monkeypatch.setattr(QuestionQueue, "ask", ask)
    with Client(server.address, timeout=2 if ending == "deadline" else 600) as client:
        call = asyncio.create_task(asyncio.to_thread(client.plan, [COPY]))
        await asyncio.to_thread(eventually, started.exists)
        if ending == "hang-up":
            client.close()
        with pytest.raises(ControllerError):
            await call
    await asyncio.to_thread(eventually, lambda: not process_stat(answering))
    assert not server.controller.events.counts["planner_replaced"]


async def test_one_users_slow_questions_do_not_hold_up_anothers():
    queue = QuestionQueue(EventLog())
    slow = [asyncio.create_task(queue.ask("red", time.sleep, 50)) for _ in range(5)]
    try:
        await asyncio.sleep(0)
        assert await queue.ask("blue", abs, -1) == 1
        assert not any(task.done() for task in slow)
    finally:
        for task in slow:
            task.cancel()
        await asyncio.wait(slow)
        await queue.close()
