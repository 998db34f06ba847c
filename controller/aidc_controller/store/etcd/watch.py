"""Waiting for keys in etcd to change.

A watch only wakes its reader, who then reads what is so. Every new watch wakes it too. So no
event needs to be replayed, and it does not matter how much history etcd has compacted meanwhile.
"""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import NoReturn

import aiohttp

from aidc_controller.store.etcd.cluster import Cluster, key_range

CHECK_SECONDS = 1.0
"""A watch on a member that is cut off stays silent, so the reader looks this often anyway."""

_RETRY_SECONDS = 0.25
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=2, sock_read=15)
_LONGEST_LINE = 2**24
_NEEDS_QUORUM = {"Grpc-Metadata-hasleader": "true"}


@asynccontextmanager
async def watching(
    cluster: Cluster, key: str, end: str = ""
) -> AsyncIterator[Callable[[], Awaitable[None]]]:
    """Gives a function that returns once the keys may have changed since it last returned."""
    changed = asyncio.Event()

    async def wait() -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(CHECK_SECONDS):
                await changed.wait()
        changed.clear()

    task = asyncio.create_task(_watch(cluster, key, end, changed.set))
    try:
        yield wait
    finally:
        task.cancel()
        await asyncio.wait([task])


async def _watch(cluster: Cluster, key: str, end: str, wake: Callable[[], None]) -> NoReturn:
    request, tls = {"create_request": key_range(key, end)}, cluster.location.tls() or True
    async with aiohttp.ClientSession(timeout=_TIMEOUT, read_bufsize=_LONGEST_LINE) as session:
        while True:
            url, headers = cluster.endpoint("watch")
            with suppress(aiohttp.ClientError, OSError, ValueError):
                call = session.post(url, json=request, headers=headers | _NEEDS_QUORUM, ssl=tls)
                async with call as answer:
                    async for line in answer.content:
                        if not (result := json.loads(line).get("result")) or "canceled" in result:
                            break
                        wake()
            await asyncio.sleep(_RETRY_SECONDS)
