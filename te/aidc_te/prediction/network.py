"""The stopwatch's times, held to what real paths allow.

The stopwatch takes paths to be perfectly balanced and sees no tier between leaves and gateways.
A router knows both, so no time here is below the router's.

Invariant: each time is a maximum or a sum of terms that never fall as a link loses capacity or
gains delay. That is why each collective is planned on its own, and only its load is used: the paths
that a whole job's plan gives to its lighter flows change at random with capacity.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

import numpy as np

from aidc.job import Job, Op
from aidc.prediction import Conditions
from aidc.topology import Topology
from aidc_te.flows import Floats, Ints
from aidc_te.prediction.routing import Fabric, Router, Routing
from aidc_te.traffic import Workload
from aidc_te.traffic.exchange import Exchange
from aidc_te.traffic.longhaul import LongHaul
from aidc_te.traffic.rows import Rows, merge
from aidc_te.traffic.timing import Stopwatch


@dataclass(frozen=True, eq=False)
class Network:
    """Its methods raise InputError if two NICs that must meet cannot."""

    stopwatch: Stopwatch
    gpu_link: float
    router: Router | None
    """Without one, paths are taken to be balanced."""
    _sent: WeakKeyDictionary[Exchange, list[tuple[Rows, Ints]]] = field(
        default_factory=WeakKeyDictionary
    )

    @classmethod
    def of(cls, topology: Topology, conditions: Conditions) -> "Network":
        """On planned paths."""
        stopwatch = Stopwatch(LongHaul(topology), acknowledged=conditions.acknowledged)
        network = cls(stopwatch, conditions.gpu_link, Routing(Fabric(topology)))
        return network.with_windows(conditions)

    def ideal(self) -> "Network":
        """The same NICs, all on one switch."""
        return Network(replace(self.stopwatch, ideal=True), self.gpu_link, None)

    def balanced(self) -> "Network":
        """Never slower than this one, and quicker to ask."""
        return self.routed(None)

    def with_windows(self, conditions: Conditions) -> "Network":
        return replace(
            self, stopwatch=self.stopwatch.with_windows(conditions.window, conditions.send_window)
        )

    def routed(self, router: Router | None) -> "Network":
        return replace(self, router=router)

    def workload(self, job: Job) -> Workload:
        return Workload(self.stopwatch.long_haul, job)

    def call(self, workload: Workload, exchange: Exchange) -> float:
        """The seconds of one call of a collective."""
        seconds, long_haul_steps = self.stopwatch.call(workload.scheduler(), exchange)
        seconds = max(seconds, self.inside_hosts(workload, exchange))
        if self.router and (parts := [rows for rows, _ in self._one_call(workload, exchange)]):
            seconds = max(seconds, self._routed(workload, _joined(parts), long_haul_steps))
        return float(seconds)

    def inside_hosts(self, workload: Workload, exchange: Exchange) -> float:
        """The seconds of one call on the links between a host's GPUs."""
        host, ranks = workload.gpus.host[exchange.groups], exchange.groups.shape[1]
        beside = int((host == host[:, :1]).sum(axis=1).max()) - 1
        if not beside:
            return 0.0
        share = {
            Op.ALL_REDUCE: 2 * beside / (beside + 1),
            Op.REDUCE_SCATTER: beside / (beside + 1),
            Op.ALL_GATHER: beside / (beside + 1),
            Op.ALL_TO_ALL: beside / ranks,
        }.get(exchange.op, 1.0)
        return float(8 * share * exchange.bytes.max() / self.gpu_link)

    def at_once(self, workload: Workload, rows: Rows) -> float:
        """The seconds of flows that all start together."""
        timing = self.stopwatch.at_once(rows.src, rows.dst, rows.bytes.astype(np.float64))
        return max(timing.seconds, self._routed(workload, rows, timing.long_haul_steps))

    def sends(self, workload: Workload, exchanges: Sequence[Exchange]) -> tuple[Floats, Floats]:
        """A pipeline's sends, all under way together: the seconds to leave, and then to arrive.

        Each is indexed by the sending and the receiving stage.
        """
        stages = exchanges[0].groups.shape[1]
        busy, delay = np.zeros((2, stages, stages))
        parts, ways = [], []
        for exchange in exchanges:
            route = np.array(exchange.route)
            busy[route[:-1], route[1:]] = self.inside_hosts(workload, exchange)
            for rows, hop in self._one_call(workload, exchange):
                parts.append(rows)
                ways.append(np.stack([route[hop], route[hop + 1]]))
        if parts:
            _, src, dst, size, _ = _joined(parts)
            leaving, flying = self.stopwatch.transfers(
                0 * src, src, dst, size.astype(np.float64), Op.SEND_RECEIVE
            )
            far = self.stopwatch.crosses(src, dst)
            for some in (far, ~far):
                routed = self._busiest_link(workload, Rows("", src[some], dst[some], size[some]))
                leaving[some] = np.maximum(leaving[some], routed)
            way = tuple(np.hstack(ways))
            np.maximum.at(busy, way, leaving)
            np.maximum.at(delay, way, flying)
        return busy, delay

    def _routed(self, workload: Workload, rows: Rows, long_haul_steps: float) -> float:
        """The least time on real paths. Only the flows that cross sites pay for the distance."""
        seconds, far = (
            self._busiest_link(workload, rows),
            self.stopwatch.crosses(rows.src, rows.dst),
        )
        if self.router and far.any():
            src, dst = rows.src[far], rows.dst[far]
            delay = self.stopwatch.transfers(0 * src, src, dst, np.zeros(len(src)))[1].min()
            across = self._busiest_link(workload, Rows("", src, dst, rows.bytes[far]))
            seconds = max(seconds, across + long_haul_steps * float(delay))
        return seconds

    def _busiest_link(self, workload: Workload, rows: Rows) -> float:
        if not (self.router and len(rows.src)):
            return 0.0
        return self.router.seconds(merge(workload.job, [rows]))

    def _one_call(self, workload: Workload, exchange: Exchange) -> list[tuple[Rows, Ints]]:
        """What one call sends between NICs, and which of its stage's transfers each row is."""
        if exchange not in self._sent:
            scheduler, found = workload.scheduler(), []
            for batch in scheduler.batches(exchange):
                for stage in batch.schedule.stages:
                    _, transfer, src, dst, size = scheduler.nic_pairs(batch, *stage.totals())
                    found.append((Rows("", src, dst, size), transfer))
            self._sent[exchange] = found
        return self._sent[exchange]


def _joined(parts: Sequence[Rows]) -> Rows:
    src, dst, size = (np.concatenate([part[i] for part in parts]) for i in range(1, 4))
    return Rows("", src, dst, size)
