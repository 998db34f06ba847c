"""The queue in which users' questions wait for the process that answers them."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

from aidc_controller.planning.worker import Worker

P = ParamSpec("P")
T = TypeVar("T")


class QuestionQueue:
    """Questions have a worker of their own, so that none of them delays a repair."""

    def __init__(self) -> None:
        self._worker = Worker()

    async def ask(
        self, user: str, question: Callable[P, T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await self._worker.call(question, *args, **kwargs)

    async def close(self) -> None:
        await self._worker.stop()
