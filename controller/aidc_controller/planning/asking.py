"""The queue in which questions wait for a process that answers them.

Questions have workers of their own, so that none of them delays a repair. Each user has at most
one question at the workers or in line for them. So users take turns, and a user whose questions
are many or slow always leaves a worker free for the others.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from aidc_controller.events import EventLog
from aidc_controller.planning.worker import Worker

P = ParamSpec("P")
T = TypeVar("T")

WORKERS = 2


class QuestionQueue:
    def __init__(self, events: EventLog) -> None:
        self._workers = [Worker("questions", events) for _ in range(WORKERS)]
        # The worker that was used last is used next, so a second process starts only on demand.
        self._idle = list(self._workers)
        self._free = asyncio.Semaphore(WORKERS)
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def ask(
        self, user: str, question: Callable[P, T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Cancelling this takes the question out of the line, or ends the work on it."""
        async with self._turns[user], self._free:
            worker = self._idle.pop()
            try:
                return await worker.call(question, *args, **kwargs)
            finally:
                self._idle.append(worker)

    async def close(self) -> None:
        for worker in self._workers:
            await worker.stop()
