"""Jobs' modelled step times against ECMP, worked out in another process once someone looks.

A large job takes many seconds, so a view never waits for one: a later view has the answer.
"""

import asyncio
from collections.abc import Hashable
from typing import NoReturn

from aidc.errors import AidcError
from aidc.prediction import Conditions, Paths, Prediction
from aidc.v1 import prediction_pb2
from aidc_controller.planning import questions
from aidc_controller.planning.asking import QuestionQueue
from aidc_controller.state.revision import Revision, Revisions
from aidc_controller.state.stored import State, unpack
from aidc_controller.web.view.snapshot import StepTime

_USER = "the console"
"""All viewers take one turn together, so they leave a worker free for the API's questions."""
_WORKING = StepTime("Working it out\N{HORIZONTAL ELLIPSIS}")


class StepTimes:
    def __init__(self, revisions: Revisions, queue: QuestionQueue) -> None:
        self._revisions, self._queue = revisions, queue
        self._answers: dict[str, tuple[Hashable, StepTime]] = {}
        """By job, with what each answer depends on."""
        self._wanted: dict[str, None] = {}
        self._has_work = asyncio.Event()

    def want(self, job: str) -> None:
        if job in self._revisions.state.jobs and job not in self.known():
            self._wanted[job] = None
            self._has_work.set()

    def known(self) -> dict[str, StepTime]:
        """The answers that still hold, and word of those that are on their way."""
        state = self._revisions.state
        self._answers = {
            job: answer
            for job, answer in self._answers.items()
            if job in state.jobs and answer[0] == _inputs(state, job)
        }
        answers = {job: step for job, (_, step) in self._answers.items()}
        return dict.fromkeys(self._wanted, _WORKING) | answers

    async def run(self) -> NoReturn:
        while True:
            await self._has_work.wait()
            self._has_work.clear()
            while self._wanted:
                # The job that was opened last is the one that someone is waiting for.
                job, revision = next(reversed(self._wanted)), self._revisions.current
                if job in revision.jobs:
                    step = await self._predict(revision, job)
                    self._answers[job] = _inputs(revision.state, job), step
                del self._wanted[job]

    async def _predict(self, revision: Revision, name: str) -> StepTime:
        job, ecmp = revision.jobs[name], Conditions(paths=Paths.ECMP)
        try:
            answer = await self._queue.ask(
                _USER, questions.predict, revision.state, job.record.spec, ecmp, ()
            )
            found = unpack(answer, prediction_pb2.Prediction, Prediction)
            return StepTime(found, await asyncio.to_thread(lambda: job.job.queue_pairs))
        except AidcError as error:
            return StepTime(f"It cannot be modelled: {error}")


def _inputs(state: State, job: str) -> Hashable:
    operations = state.operations
    fabric = state.topology_etag, state.down_ports, operations.drains, operations.lit_ports
    return state.jobs[job].spec, fabric
