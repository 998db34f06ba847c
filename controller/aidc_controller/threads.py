"""A thread for one blocking resource, such as a connection to etcd."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


class SerialThread(ThreadPoolExecutor):
    """It runs calls one at a time, in order, and no other work can delay them."""

    def __init__(self, name: str) -> None:
        super().__init__(1, name)

    async def run(self, call: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.wrap_future(self.submit(call, *args, **kwargs))

    def finish(self, close: Callable[[], object]) -> None:
        """End after the calls that are waiting, and then `close`. It does not wait for them."""
        self.submit(close)
        self.shutdown(wait=False)
