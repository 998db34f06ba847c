"""Waiting on the event loop for a condition that other tasks make true."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")


class Notifier:
    """Wakes every task that is waiting when something has changed. It remembers nothing."""

    def __init__(self) -> None:
        self._event = asyncio.Event()

    def notify(self) -> None:
        self._event.set()
        self._event.clear()

    async def wait(self) -> None:
        """Wait for the next notification."""
        await self._event.wait()

    async def until(self, condition: Callable[[], object], timeout: float | None = None) -> bool:
        """Check the condition after each notification. Returns False if time runs out first."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while not condition():
                    await self.wait()
        return bool(condition())

    async def values(self, read: Callable[[], T]) -> AsyncIterator[T]:
        """What the function gives now, and then whenever that has changed at a notification."""
        while True:
            yield (seen := read())
            while (now := read()) is seen or now == seen:
                await self.wait()
