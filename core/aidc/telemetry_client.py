"""The controller's measurements for Python: ``TelemetryClient(client).loss()``."""

from collections.abc import Iterable, Iterator

from aidc.client import Client
from aidc.events import Event
from aidc.fields import Port, listed
from aidc.telemetry import (
    DEFAULT_WINDOW_SECONDS,
    Accounting,
    Delay,
    Discovered,
    Loss,
    PortStatus,
    Trace,
)
from aidc.v1 import telemetry_pb2 as api
from aidc.v1 import telemetry_pb2_grpc
from aidc.wire import from_message


class TelemetryClient:
    """A question covers the `seconds` before `end`, which is a time since 1970 or else now.

    With `wait`, it first waits until all that was sent before the call is accounted for.
    """

    def __init__(self, client: Client) -> None:
        self._client = client
        self._stub = telemetry_pb2_grpc.TelemetryServiceStub(client.channel)

    def loss(
        self,
        seconds: float = DEFAULT_WINDOW_SECONDS,
        end: float | None = None,
        *,
        job: str = "",
        limit: int = 0,
        wait: bool = False,
    ) -> Loss:
        window = api.Window(seconds=seconds, end_time=end, wait=wait)
        request = api.GetLossRequest(window=window, job=job, limit=limit)
        return from_message(self._client.call(self._stub.GetLoss, request).loss, Loss)

    def loss_over_time(
        self,
        ports: Iterable[Port],
        seconds: float = DEFAULT_WINDOW_SECONDS,
        end: float | None = None,
    ) -> list[Loss]:
        window = api.Window(seconds=seconds, end_time=end)
        request = api.ListLossRequest(window=window, ports=listed(ports))
        steps = self._client.call(self._stub.ListLoss, request).steps
        return [from_message(step, Loss) for step in steps]

    def watch_loss(self, limit: int = 0, timeout: float | None = None) -> Iterator[Loss]:
        """Each interval as it closes."""
        request = api.WatchLossRequest(limit=limit)
        for answer in self._client.stream(self._stub.WatchLoss, request, timeout):
            yield from_message(answer.loss, Loss)

    def delay(
        self,
        first: str,
        second: str,
        seconds: float = DEFAULT_WINDOW_SECONDS,
        end: float | None = None,
    ) -> Delay:
        window = api.Window(seconds=seconds, end_time=end)
        request = api.GetDelayRequest(from_node=first, to_node=second, window=window)
        return from_message(self._client.call(self._stub.GetDelay, request), Delay)

    def trace(
        self, src: str, dst: str, seconds: float = DEFAULT_WINDOW_SECONDS, end: float | None = None
    ) -> Trace:
        window = api.Window(seconds=seconds, end_time=end)
        request = api.GetTraceRequest(src=src, dst=dst, window=window)
        return from_message(self._client.call(self._stub.GetTrace, request), Trace)

    def ports(self, switch: str = "") -> list[PortStatus]:
        answer = self._client.call(self._stub.ListPorts, api.ListPortsRequest(switch=switch))
        return [from_message(port, PortStatus) for port in answer.ports]

    def events(self, after: int = 0) -> list[Event]:
        answer = self._client.call(self._stub.ListEvents, api.ListEventsRequest(after=after))
        return [from_message(event, Event) for event in answer.events]

    def watch_events(self, after: int = 0, timeout: float | None = None) -> Iterator[Event]:
        request = api.WatchEventsRequest(after=after)
        for answer in self._client.stream(self._stub.WatchEvents, request, timeout):
            yield from_message(answer.event, Event)

    def discover(self, capacity: float = 0) -> Discovered:
        request = api.DiscoverRequest(capacity_bps=capacity)
        return from_message(self._client.call(self._stub.Discover, request), Discovered)

    def accounting(self) -> Accounting:
        answer = self._client.call(self._stub.GetAccounting, api.GetAccountingRequest())
        return from_message(answer.accounting, Accounting)

    def metrics(self) -> str:
        """In Prometheus's text format."""
        return self._client.call(self._stub.GetMetrics, api.GetMetricsRequest()).text

    def set_healing(self, on: bool) -> Accounting:
        answer = self._client.call(self._stub.SetHealing, api.SetHealingRequest(on=on))
        return from_message(answer.accounting, Accounting)
