"""The lab's NICs at work, on raw sockets in the hosts.

One loop in the calling process drives them all. That costs a small machine far less than a process
for each host, and both ends of a transfer read the same clock.
"""

import select
import socket
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from itertools import count
from typing import Self

from aidc.errors import InputError, suggestion
from aidc.fields import Port
from aidc.topology import node_of
from aidc_flowctl import dcqcn, frames
from aidc_lab.lab import Lab
from aidc_lab.nic import Inbound, Nic, Outbound
from aidc_lab.transport import Delivery, Receiver, Sender, Transfer

_QUIET = 0.3
"""A packet that is still missing after this long a silence counts as lost."""
_LARGEST_FRAME = 65_536
_FIRST_FREE_NUMBER = 0x10000
"""Queue pairs below this are left for transfers that name their own."""


@dataclass(frozen=True)
class Outcome:
    deliveries: tuple[Delivery, ...]

    @property
    def seconds(self) -> float | None:
        """Until everything had arrived; None if something never did."""
        times = [d.finish_seconds for d in self.deliveries if d.finish_seconds is not None]
        return max(times, default=0.0) if len(times) == len(self.deliveries) else None

    @property
    def sent_packets(self) -> int:
        return sum(delivery.sent_packets for delivery in self.deliveries)

    @property
    def lost_packets(self) -> int:
        return sum(delivery.lost_packets for delivery in self.deliveries)


@dataclass(frozen=True)
class _QueuePair:
    out: Outbound
    into: Inbound

    @property
    def has_ended(self) -> bool:
        if self.out.transfer.reliable:
            return self.into.receiver.finish is not None
        return not self.out.sender.wants_to_send

    @property
    def missing(self) -> int:
        return self.out.sender.sent_packets - self.into.receiver.arrivals

    def delivery(self) -> Delivery:
        out, receiver = self.out, self.into.receiver
        return Delivery(
            transfer=out.transfer,
            sent_packets=out.sender.sent_packets,
            lost_packets=self.missing,
            delivered_bytes=receiver.delivered_bytes,
            finish_seconds=receiver.finish,
            answers=self.into.answers,
            slowed_seconds=out.slowed_at,
        )


class Hosts:
    """Every NIC of a lab. Use it in a ``with`` block, which closes its sockets."""

    def __init__(self, lab: Lab) -> None:
        self._layout = lab.layout
        self._numbers = count(_FIRST_FREE_NUMBER)
        self._senders: dict[Port, socket.socket] = {}
        self._listeners: dict[int, tuple[Port, socket.socket]] = {}
        with ExitStack() as stack:
            self._readable = stack.enter_context(select.epoll())
            for host in lab.topology.hosts:
                # With nothing on RoCE's port, the kernel would answer each frame with an error.
                sink = stack.enter_context(
                    lab.open_socket(host.name, socket.AF_INET, socket.SOCK_DGRAM)
                )
                sink.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 0)
                sink.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                sink.bind(("", frames.ROCE_PORT))
            for nic in lab.topology.nics:
                for ethertype in (frames.PFC_ETHERTYPE, frames.IPV4_ETHERTYPE):
                    raw = stack.enter_context(
                        lab.open_socket(node_of(nic), socket.AF_PACKET, socket.SOCK_RAW)
                    )
                    raw.bind((lab.layout.interface(nic), ethertype))
                    raw.setblocking(False)
                    self._readable.register(raw, select.EPOLLIN)
                    self._listeners[raw.fileno()] = nic, raw
                self._senders[nic] = raw
            self._cleanup = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def send(
        self,
        transfers: Sequence[Transfer],
        timeout: float = 60,
        tuning: dcqcn.Tuning | None = None,
        *,
        until: Callable[[], bool] = lambda: False,
    ) -> Outcome:
        """Run the transfers together, until all have arrived or `timeout` seconds have passed.

        `tuning` is the NICs' DCQCN; by default, that for CNPs from the first hop. The senders
        stop early once `until` is true.
        """
        tuning = tuning or dcqcn.for_first_hop(self._layout.period)
        ends = dict.fromkeys(nic for transfer in transfers for nic in (transfer.src, transfer.dst))
        nics = {nic: self._nic(nic, tuning) for nic in ends}
        pairs = [self._connect(transfer, nics) for transfer in transfers]
        for _ in self._receive(wait=0):
            pass  # left over from earlier transfers
        began = time.monotonic()
        now = 0.0
        while now < timeout and not until() and not all(pair.has_ended for pair in pairs):
            for port, nic in nics.items():
                if nic.due <= now:
                    self._put(port, list(nic.transmit(now)))
            due = min(now + _QUIET, *(nic.due for nic in nics.values()))
            self._listen(nics, began, until=min(due, timeout))
            now = time.monotonic() - began
        in_time = [pair.into.receiver.delivered_bytes for pair in pairs]
        self._drain(pairs, nics, began)
        deliveries = [pair.delivery() for pair in pairs]
        if now >= timeout:
            late = zip(deliveries, in_time, strict=True)
            deliveries = [replace(each, delivered_bytes=size) for each, size in late]
        return Outcome(tuple(deliveries))

    def _drain(self, pairs: Sequence[_QueuePair], nics: Mapping[Port, Nic], began: float) -> None:
        """Wait for what is still on its way, so that it does not count as lost."""
        heard_at = time.monotonic() - began
        while (missing := sum(pair.missing for pair in pairs)) > 0:
            self._listen(nics, began, until=heard_at + _QUIET)
            now = time.monotonic() - began
            if sum(pair.missing for pair in pairs) < missing:
                heard_at = now
            elif now >= heard_at + _QUIET:
                return

    def _nic(self, port: Port, tuning: dcqcn.Tuning) -> Nic:
        if port not in self._senders:
            raise InputError.at(cause=f"{port!r} is not a NIC{suggestion(port, self._senders)}")
        rate = self._layout.rate(port)
        return Nic(rate, tuning, catch_up=8 * self._layout.burst_bytes(port) / rate)

    def _connect(self, transfer: Transfer, nics: Mapping[Port, Nic]) -> _QueuePair:
        layout, src, dst = self._layout, transfer.src, transfer.dst

        def channel(near: Port, far: Port, number: int) -> frames.Channel:
            addresses = layout.topology.address[near], layout.topology.address[far]
            macs = layout.mac(near), layout.destination_mac(near, far)
            return frames.Channel(*macs, *addresses, transfer.source_port, number)

        src_qp, dst_qp = transfer.src_qp or next(self._numbers), next(self._numbers)
        if src_qp in nics[src].outbound:
            raise InputError.at(cause=f"two transfers use queue pair {src_qp} of {src}")
        sender = Sender(transfer, layout.settings.payload_bytes, layout.retransmit_timeout)
        out = Outbound(transfer, sender, channel(src, dst, dst_qp), due=transfer.start)
        into = Inbound(Receiver(transfer), channel(dst, src, src_qp))
        nics[src].outbound[src_qp], nics[dst].inbound[dst_qp] = out, into
        return _QueuePair(out, into)

    def _listen(self, nics: Mapping[Port, Nic], began: float, until: float) -> None:
        """Hand the NICs what has arrived, waiting for it no longer than `until`."""
        for port, packet in self._receive(wait=max(began + until - time.monotonic(), 0)):
            if port in nics:
                self._put(port, nics[port].receive(packet, time.monotonic() - began))

    def _receive(self, wait: float) -> Iterator[tuple[Port, frames.Roce | frames.Pause]]:
        select.select([self._readable], [], [], wait)  # epoll alone rounds up to milliseconds
        for descriptor, _ in self._readable.poll(0):
            port, raw = self._listeners[descriptor]
            with suppress(OSError):
                while frame := raw.recv(_LARGEST_FRAME):
                    with suppress(frames.FrameError):
                        yield port, frames.parse(frame)

    def _put(self, port: Port, some: Sequence[bytes]) -> None:
        for frame in some:
            with suppress(OSError):  # the NIC's queue is full or its link is down: a loss
                self._senders[port].send(frame)
