"""The cables. Every link passes through one namespace, where it can be cut, delayed or damaged.

    port ──veth── end ⇄ end ──veth── port

The kernel hands frames from end to end. A direction that needs delay or loss is diverted, in one
atomic step and for good, to a thread that does the same in order. So a plain link costs no Python,
and any link can start losing packets without losing or reordering others.
"""

import heapq
import json
import os
import select
import socket
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import NoReturn

from aidc.fields import Port
from aidc.topology import node_of
from aidc_flowctl import frames
from aidc_lab.inside import linux
from aidc_lab.inside.nodes import Namespace
from aidc_lab.layout import Layout

_FIRST_INDEX = 100_000
"""Linux may report a veth's carrier a second late if its index equals its peer's."""
_TAP_QUEUE = 20_000
_LARGEST_FRAME = 65_536


@dataclass
class Direction:
    """What happens to the frames that leave by one port."""

    exit: str
    delay: float
    drop_every: int = 0
    passed: int = 0
    dropped: int = 0
    is_congested: Callable[[], bool] | None = None

    def admits(self) -> bool:
        self.passed += 1
        if self.drop_every and self.passed % self.drop_every == 0:
            self.dropped += 1
            return False
        return True


class Wire(Namespace):
    def __init__(self, layout: Layout) -> None:
        self._taps = select.epoll()  # opened first, since select takes only low descriptors
        super().__init__("wire")
        self._layout, self.keeps_order = layout, False
        self._diverted: dict[Port, Direction] = {}
        self._by_tap: dict[int, Direction] = {}
        self._diverting = threading.Lock()
        with linux.network_of(self.pid):
            self._out = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
        threading.Thread(target=self._carry, daemon=True).start()

    def lay(self, pids: dict[str, int]) -> None:
        """Give each node its ports, by the node's process. The links start cut."""
        layout = self._layout
        self.batch(
            "ip",
            (
                f"link add name {self._end(port)} index {_FIRST_INDEX + index} mtu {layout.mtu}"
                f" type veth peer name {layout.interface(port)} address {layout.mac(port)}"
                f" mtu {layout.mtu} netns {pids[node_of(port)]}"
                for port, index in layout.port_index.items()
            ),
        )
        ports, peer = layout.topology.link, layout.topology.peer
        self.keeps_order = self.keep_order(map(self._end, ports))
        self.batch("tc", (f"qdisc add dev {self._end(port)} ingress" for port in ports))
        self.batch("tc", (self._redirect(port, self._end(peer(port)), 2) for port in ports))
        for port in filter(layout.delay, ports):
            self._divert(port)

    def set_links(self, ports: Iterable[Port], up: bool) -> None:
        links = map(self._layout.link, ports)
        ends = [self._end(port) for link in links for port in (link.a, link.b)]
        self.batch("ip", (f"link set {end} {'up' if up else 'down'}" for end in ends))

    def drop_every(self, port: Port, n: int) -> None:
        if n or self._layout.delay(port) or port in self._diverted:
            direction = self._divert(port)
            direction.passed, direction.drop_every = 0, n

    def mark_when(self, port: Port, is_congested: Callable[[], bool] | None) -> None:
        self._divert(port).is_congested = is_congested

    def injected_drops(self, port: Port) -> int:
        return self._diverted[port].dropped if port in self._diverted else 0

    def overruns(self) -> dict[Port, int]:
        """Frames that the thread was too far behind to take."""
        devices = json.loads(self.run("ip", "-json", "-stats", "link", "show", "type", "tun"))
        drops = {
            device["ifname"]: device["stats64"]["tx"]["dropped"] for device in devices if device
        }
        return {port: drops.get(self._tap(port), 0) for port in self._layout.topology.link}

    def _divert(self, port: Port) -> Direction:
        with self._diverting:
            if port not in self._diverted:
                far_end, name = self._end(self._layout.topology.peer(port)), self._tap(port)
                with linux.network_of(self.pid):
                    tap = linux.open_tap(name)
                direction = Direction(far_end, self._layout.delay(port))
                self._by_tap[tap] = self._diverted[port] = direction
                self._taps.register(tap, select.EPOLLIN)
                sizes = f"mtu {self._layout.mtu} txqueuelen {_TAP_QUEUE}"
                self.batch("ip", [f"link set {name} {sizes} up"])
                self.batch("tc", [self._redirect(port, name, 1)])
            return self._diverted[port]

    def _carry(self) -> NoReturn:
        in_flight: list[tuple[float, int, str, bytes]] = []
        order = count()
        while True:
            wait = max(in_flight[0][0] - time.monotonic(), 0) if in_flight else None
            select.select([self._taps], [], [], wait)  # epoll alone rounds up to milliseconds
            for tap, _ in self._taps.poll(0):
                direction, frame = self._by_tap[tap], os.read(tap, _LARGEST_FRAME)
                if direction.admits():
                    if (is_congested := direction.is_congested) and is_congested():
                        frame = _marked(frame)
                    due = time.monotonic() + direction.delay
                    heapq.heappush(in_flight, (due, next(order), direction.exit, frame))
            while in_flight and in_flight[0][0] <= time.monotonic():
                _, _, end, frame = heapq.heappop(in_flight)
                with suppress(OSError):  # a cut fibre loses what is in it
                    self._out.sendto(frame, (end, int.from_bytes(frame[12:14])))

    def _redirect(self, port: Port, device: str, priority: int) -> str:
        return (
            f"filter add dev {self._end(port)} ingress priority {priority} protocol all"
            f" u32 match u32 0 0 action mirred egress redirect dev {device}"
        )

    def _end(self, port: Port) -> str:
        return f"end{self._layout.port_index[port]}"

    def _tap(self, port: Port) -> str:
        return f"tap{self._layout.port_index[port]}"


def _marked(frame: bytes) -> bytes:
    """With "congestion experienced", if it is an IPv4 packet whose sender takes ECN."""
    start = 18 if frame[12:14] == b"\x81\x00" else 14
    is_ipv4 = int.from_bytes(frame[start - 2 : start]) == frames.IPV4_ETHERTYPE
    if not is_ipv4 or len(frame) < start + 20 or frame[start + 1] & 3 != frames.ECN_CAPABLE:
        return frame
    marked, checksum = bytearray(frame), slice(start + 10, start + 12)
    marked[start + 1] |= frames.ECN_CONGESTED
    marked[checksum] = ((int.from_bytes(frame[checksum]) - 1) % 0xFFFF).to_bytes(2)
    return bytes(marked)
