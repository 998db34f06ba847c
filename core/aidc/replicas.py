"""A gRPC channel to whichever replica of a controller leads.

Every call of the API can be repeated, so one that a replica refuses or drops goes to the next.
"""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, cast

import grpc

from aidc.errors import AidcError
from aidc.keepalive import keepalive
from aidc.status import NotLeaderError
from aidc.v1 import controller_pb2 as api
from aidc.v1 import controller_pb2_grpc, operations_pb2

Options = Sequence[tuple[str, Any]]

SEARCH_SECONDS = 20.0
"""How long a call goes on looking for a leader. A takeover needs about half of it."""

_PAUSE_SECONDS = 0.1
# A frozen replica keeps its connections open, and even accepts new ones.
_IMPATIENT = (*keepalive(2), ("grpc.min_reconnect_backoff_ms", 1000))
_REMOVALS = (api.DeleteJobRequest, operations_pb2.UndrainRequest)
_DROPPED = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)


class LeaderChannel:
    """Generated stubs take it in place of a `grpc.Channel`. Threads may share it."""

    def __init__(
        self,
        addresses: str,
        connect: Callable[[str, Options], grpc.Channel],
        refusal: Callable[[grpc.RpcError], AidcError | None],
    ) -> None:
        self._addresses = list(dict.fromkeys(part.strip() for part in addresses.split(",")))
        self.address = self._addresses[0]
        """The replica that is asked first: the last that answered."""
        self._has_replicas = len(self._addresses) > 1
        self._connect, self._refusal = connect, refusal
        self._channels: dict[str, grpc.Channel] = {}
        self._lock = threading.Lock()
        self._is_closed = False
        for address in self._addresses:
            # Nothing connects yet, but bad credentials are refused now.
            self._channel(address)

    def unary_unary(self, *method: Any, **codec: Any) -> Callable[..., Any]:
        def call(request: Any, timeout: float | None = None, **options: Any) -> Any:
            start, give_up_at = time.monotonic(), None
            while True:
                address = self.address
                left = None if timeout is None else start + timeout - time.monotonic()
                try:
                    send = self._channel(address).unary_unary(*method, **codec)
                    return send(request, timeout=left, **options)
                except grpc.RpcError as error:
                    give_up_at = give_up_at or time.monotonic() + SEARCH_SECONDS
                    if not self._move_on(address, error) or time.monotonic() > give_up_at:
                        raise
                    if isinstance(request, _REMOVALS) and self._is_in_doubt(error):
                        request.allow_missing = True
                time.sleep(_PAUSE_SECONDS)

        return call

    def unary_stream(self, *method: Any, **codec: Any) -> Callable[..., Any]:
        return self._stream(lambda channel: channel.unary_stream(*method, **codec))

    def stream_stream(self, *method: Any, **codec: Any) -> Callable[..., Any]:
        return self._stream(lambda channel: channel.stream_stream(*method, **codec))

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for channel in self._channels.values():
                channel.close()

    def _stream(self, method: Callable[[grpc.Channel], Any]) -> Callable[..., Any]:
        """A stream starts at the leader, which any call finds, and ends with its term."""

        def call(request: Any, timeout: float | None = None, **options: Any) -> Any:
            with suppress(grpc.RpcError):
                stub = controller_pb2_grpc.ControllerServiceStub(cast(grpc.Channel, self))
                stub.GetLeader(api.GetLeaderRequest(), timeout=timeout)
            return method(self._channel(self.address))(request, timeout=timeout, **options)

        return call

    def _channel(self, address: str) -> grpc.Channel:
        with self._lock:
            if address not in self._channels:
                options = _IMPATIENT if self._has_replicas else keepalive()
                self._channels[address] = self._connect(address, options)
            return self._channels[address]

    def _move_on(self, failed: str, error: grpc.RpcError) -> bool:
        """Choose the replica to try next. False if another would do no better."""
        refusal, hint = self._refusal(error), ""
        if isinstance(refusal, NotLeaderError):
            self._has_replicas, hint = True, refusal.leader
        elif refusal or error.code() not in _DROPPED:
            return False
        with self._lock:
            if hint and hint not in self._addresses:
                self._addresses.append(hint)
            if self.address == failed:
                # In turn, not by the hint: a standby may name a leader that has died.
                after = self._addresses.index(failed) + 1
                self.address = self._addresses[after % len(self._addresses)]
            return self._has_replicas and not self._is_closed

    def _is_in_doubt(self, error: grpc.RpcError) -> bool:
        """Whether the call may have taken effect. A standby that names the leader did nothing."""
        refusal = self._refusal(error)
        return not (isinstance(refusal, NotLeaderError) and refusal.leader)
