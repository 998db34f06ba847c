"""A daemon's link to the controller, in a thread of its own so that no packet waits for gRPC."""

import logging
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Generic, TypeVar

import grpc

from aidc.client import Client
from aidc.errors import AidcError

log = logging.getLogger(__name__)

RETRY_SECONDS = 0.5

Report = TypeVar("Report")
Update = TypeVar("Update")


class Uplink(Generic[Report, Update]):
    """It reconnects for ever. `select` finds it readable when there is an update to `take`."""

    def __init__(
        self, client: Client, attach: Callable[[Iterator[Report]], Iterable[Update]], first: Report
    ) -> None:
        """`attach` makes one call, which sends the reports and brings the updates."""
        self._client, self._attach, self._report = client, attach, first
        self._updates: deque[Update] = deque(maxlen=1)
        self._has_update = os.eventfd(0, os.EFD_NONBLOCK)
        self._changed, self._closed = threading.Condition(), threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._thread.start()

    def fileno(self) -> int:
        return self._has_update

    def take(self) -> Update | None:
        """The latest update, or None if there is none since the last call. It never waits."""
        with suppress(BlockingIOError):
            os.eventfd_read(self._has_update)
        return self._updates.pop() if self._updates else None

    def send(self, report: Report) -> None:
        """Only the latest report is kept, so an absent controller costs no memory."""
        with self._changed:
            self._report = report
            self._changed.notify_all()

    def close(self) -> None:
        self._closed.set()
        self._client.close()
        self._thread.join()
        os.close(self._has_update)

    def _follow(self) -> None:
        complaint = ""
        while not self._closed.is_set():
            ended = threading.Event()
            try:
                for update in self._attach(self._reports(ended)):
                    self._updates.append(update)
                    os.eventfd_write(self._has_update, 1)
                    complaint = ""
            except (grpc.RpcError, AidcError, ValueError) as error:
                cause = error.details() if isinstance(error, grpc.Call) else str(error)
                if not complaint and not self._closed.is_set():
                    log.warning("not attached to %s, still trying: %s", self._client.address, cause)
                complaint = cause
            with self._changed:
                ended.set()
                self._changed.notify_all()
            self._closed.wait(RETRY_SECONDS)

    def _reports(self, ended: threading.Event) -> Iterator[Report]:
        sent = None
        while not ended.is_set():
            with self._changed:
                while self._report == sent and not ended.is_set():
                    self._changed.wait()
                sent = self._report
            yield sent
