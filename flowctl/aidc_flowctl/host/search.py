"""Finds, by probes, a UDP source port that a fabric's ECMP sends along a planned path.

A port is tried hop by hop, and dropped at the first switch that chooses otherwise. Before that is
relied on, each switch must choose alike for probes that differ only in their queue pair.
"""

import errno
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from itertools import chain
from random import Random

from aidc.fields import Address
from aidc_flowctl.host.labels import SOURCE_PORTS
from aidc_flowctl.host.values import HostPath, ProbedHop

Probe = Callable[[Address, Address, int, int, int], Awaitable[Address | None]]
"""As `probes.probe`."""

STABILITY_PROBES = 8
"""A switch that chooses at random between two next hops passes them once in 128 times."""
MISSES_PER_CHOICE = 16
"""A next hop that is in use is missed by so many ports for each choice once in nine million."""
SILENT_TRIES = 4


class NoPortError(Exception):
    """The message says why."""


class PortSearch:
    """For the paths that start at one NIC. It remembers the answers until it is told to forget."""

    def __init__(self, probe: Probe) -> None:
        self._probe, self._random = probe, Random(0)
        self._answers: dict[tuple[Address, int, int], Address] = {}
        """By destination, source port and TTL."""
        self._stable: set[str] = set()

    def forget(self) -> None:
        self._answers.clear()

    async def find(self, path: HostPath, first: int | None = None) -> int:
        """A port that takes the path, which is `first` if that one does. Raises NoPortError."""
        misses: Counter[ProbedHop] = Counter()
        for port in self._candidates(path, first):
            try:
                if (hop := await self.departure(path, port)) is None:
                    return port
            except OSError as error:
                if error.errno == errno.EADDRINUSE:
                    continue
                raise NoPortError(f"cannot probe from {path.src}: {error.strerror}") from None
            for earlier in path.hops[: path.hops.index(hop)]:
                del misses[earlier]
            misses[hop] += 1
            if misses[hop] >= MISSES_PER_CHOICE * hop.choices:
                raise NoPortError(self._never_chosen(path, hop))
        raise NoPortError("no source port takes the planned path")

    async def departure(self, path: HostPath, port: int) -> ProbedHop | None:
        """The first hop at which the port leaves the path. None if it keeps to it."""
        for hop in path.hops:
            if (key := (path.dst, port, hop.ttl)) not in self._answers:
                self._answers[key] = await self._stable_answer(path, port, hop)
            if self._answers[key] not in hop.addresses:
                return hop
        return None

    def _candidates(self, path: HostPath, first: int | None) -> Iterator[int]:
        """Always in one order, so that a new path to the same NIC can use the known answers."""
        ports = list(SOURCE_PORTS)
        Random(f"{path.src} {path.dst}").shuffle(ports)
        return chain([first] if first else [], ports)

    async def _stable_answer(self, path: HostPath, port: int, hop: ProbedHop) -> Address:
        async def varies(answer: Address, queue_pair: Callable[[], int]) -> bool:
            for _ in range(STABILITY_PROBES - 1):
                if await self._answer(path, port, hop, queue_pair()) != answer:
                    return True
            return False

        one = self._queue_pair()
        answer = await self._answer(path, port, hop, one)
        if hop.switch not in self._stable and await varies(answer, self._queue_pair):
            sprays = await varies(answer, lambda: one)
            how = "sprays packets, or routes adaptively" if sprays else "hashes the queue pair"
            raise NoPortError(f"{hop.switch} {how}, so source ports steer nothing there")
        self._stable.add(hop.switch)
        return answer

    async def _answer(self, path: HostPath, port: int, hop: ProbedHop, qp: int) -> Address:
        for _ in range(SILENT_TRIES):
            if answer := await self._probe(path.src, path.dst, port, hop.ttl, qp):
                return answer
        raise NoPortError(f"no switch after {hop.switch} answers probes with ICMP time exceeded")

    def _queue_pair(self) -> int:
        return self._random.randrange(2, 2**24)

    def _never_chosen(self, path: HostPath, hop: ProbedHop) -> str:
        answers = self._answers.items()
        others = {a for (dst, _, ttl), a in answers if (dst, ttl) == (path.dst, hop.ttl)}
        return (
            f"{hop.switch} never chooses {hop.next_switch}, which should answer from"
            f" {hop.addresses[0]}; the answers come from {', '.join(sorted(others)[:4])}"
        )
