"""Ranking the endpoints of a transfer by the load and delay of the path to each."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from aidc.endpoints import Basis, Endpoint
from aidc.fields import Port
from aidc.plan import PlannedFlow
from aidc.topology import node_of
from aidc_te.load import planned_usage
from aidc_te.routing import Routes

ECMP_SAMPLES = 8

Path = tuple[Port, ...]
Pair = tuple[Port, Port]


class Readings(NamedTuple):
    """What has been measured, by the port that packets leave."""

    rate: Mapping[Port, float]
    delay: Mapping[Port, float]


class Ranker:
    """For one fabric and one plan. Making it takes time, and asking it little."""

    def __init__(self, routes: Routes, flows: Sequence[PlannedFlow], *, bypass: bool = False):
        self._routes, self.topology = routes, routes.graph.topology
        usage, demand = planned_usage(routes.graph, flows, [flow.current_path for flow in flows])
        self._demand = dict(
            zip(routes.graph.ports, usage.total(demand).round().tolist(), strict=True)
        )
        self._pinned: dict[Pair, set[Path]] = defaultdict(set)
        for flow in () if bypass else flows:
            if flow.pinned:
                self._pinned[flow.src, flow.dst].add(flow.current_path)

    def rank(
        self,
        candidates: Mapping[str, Pair],
        size: int,
        measure: Callable[[Collection[Port]], Readings] = lambda _: Readings({}, {}),
    ) -> list[Endpoint]:
        """Each candidate has a sending and a receiving NIC. Equals keep their order."""
        paths = {name: self._paths(*pair) for name, pair in candidates.items()}
        seen = measure({port for some in paths.values() for path in some for port in path})
        found = (self._judged(name, some, size, seen) for name, some in paths.items())
        return sorted(found, key=lambda e: (e.seconds is None, round(e.seconds or 0, 9), e.load))

    def _paths(self, src: Port, dst: Port) -> list[Path]:
        if node_of(src) == node_of(dst):
            return [()]
        if pinned := self._pinned.get((src, dst)):
            return sorted(pinned)
        sampled = (self._routes.ecmp_path(src, dst, key) for key in range(ECMP_SAMPLES))
        return [path for path in sampled if path]

    def _judged(self, name: str, paths: Sequence[Path], size: int, seen: Readings) -> Endpoint:
        if not paths:
            return Endpoint(name)
        if not paths[0]:
            return Endpoint(name, seconds=0.0)
        figures = [self._figures(path, size, seen) for path in paths]
        seconds, load, delay = map(fmean, zip(*figures, strict=True))
        # Only switches can time a packet, so a NIC's own cable always has its declared delay.
        load_basis = _basis((port for path in paths for port in path), seen.rate)
        delay_basis = _basis((port for path in paths for port in path[1:-1]), seen.delay)
        return Endpoint(name, seconds, load, delay, load_basis, delay_basis)

    def _figures(self, path: Path, size: int, seen: Readings) -> tuple[float, float, float]:
        """The transfer asks for its line rate, and an overfull link slows all on it alike."""
        links = [(port, self.topology.link[port]) for port in path]
        line_rate = min(link.capacity for _, link in links)
        used = [(seen.rate.get(port, self._demand[port]), link.capacity) for port, link in links]
        slowdown = max((rate + line_rate) / capacity for rate, capacity in used)
        delay = sum(seen.delay.get(port, link.delay_seconds) for port, link in links)
        load = max(rate / capacity for rate, capacity in used)
        return delay + 8 * size / line_rate * slowdown, load, delay


def _basis(ports: Iterable[Port], measured: Collection[Port]) -> Basis:
    known = {port in measured for port in ports}
    if True not in known:
        return Basis.MODELLED
    return Basis.MIXED if False in known else Basis.MEASURED
