"""Megatron's pipeline schedule, one forward and one backward pass in turn, played pass by pass.

Invariants:
- A stage runs its passes in a fixed order, each once the stage is free and its input has arrived.
- A send blocks nobody but the next send over the same cut.
So the time is a maximum of sums of its inputs, and never falls when one of them grows.
"""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from aidc_te.flows import Floats

MAX_PASSES = 20_000
"""A longer iteration is played in part, and goes on at the same pace."""

_Table = tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class Pipeline:
    stages: int
    chunks: int
    """Per stage."""
    micro_batches: int
    forward_share: float = 1 / 3
    """Of a micro-batch's time on a stage."""

    def warm_up(self, stage: int) -> int:
        """The forward passes of a chunk that a stage runs before they alternate with backward."""
        after = self.stages - 1 - stage
        return after if self.chunks == 1 else 2 * after + (self.chunks - 1) * self.stages

    def unhindered(self, work: Floats) -> float:
        """The seconds if sends took no time, from each stage's seconds for one micro-batch."""
        slowest, total = float(work.max()), float(work.sum())
        steady = self.micro_batches * slowest + (total - slowest) / self.chunks
        return max(steady, total + (self.micro_batches - 1) * slowest / self.chunks)

    def waiting(self, work: Floats, busy: Floats, delay: Floats) -> float:
        """What sends add to that. `busy` and `delay` are by sending and receiving stage."""
        rounds = max(MAX_PASSES // (2 * self.stages**2 * self.chunks), 1)
        played = min(self.micro_batches, rounds * self.stages)
        if self.chunks > 1:
            played += -played % self.stages  # Interleaving takes micro-batches a round at a time.
        # Every stage goes at the slowest one's pace, as `unhindered` has it.
        seconds = float(work.max()) / self.chunks
        instant = (played * self.chunks + self.stages - 1) * seconds
        added = max(_play(self, played, seconds, _rows(busy), _rows(delay)) - instant, 0.0)
        return added * self.micro_batches / played

    def passes(self, stage: int, micro_batches: int) -> Iterator[tuple[int, int, int]]:
        """Each one's direction, its chunk's place in the whole model, and its micro-batch."""
        count, ahead = micro_batches * self.chunks, self.warm_up(stage)
        for turn in range(count + ahead):
            for way, index in ((1, turn), (-1, turn - ahead)):
                if 0 <= index < count:
                    lap, member = divmod(index, self.stages)
                    group, chunk = divmod(lap, self.chunks)
                    chunk = chunk if way > 0 else self.chunks - 1 - chunk
                    yield way, chunk * self.stages + stage, group * self.stages + member

    def in_flight(self) -> Floats:
        """By stage, the most micro-batches whose activations it holds, in whole stages' worth."""
        held = np.array([self.warm_up(stage) + 1 for stage in range(self.stages)]) / self.chunks
        return np.asarray(np.minimum(held, self.micro_batches), dtype=np.float64)


@lru_cache(maxsize=128)
def _play(
    pipeline: Pipeline, micro_batches: int, seconds: float, leaving: _Table, flying: _Table
) -> float:
    stages, last = pipeline.stages, pipeline.stages * pipeline.chunks - 1
    queues = [deque(pipeline.passes(stage, micro_batches)) for stage in range(stages)]
    free, cut_free = [0.0] * stages, defaultdict[tuple[int, int], float](float)
    arrived = {(1, 0, batch): 0.0 for batch in range(micro_batches)}
    woken = [0]
    while woken:
        queue = queues[stage := woken.pop()]
        while queue and queue[0] in arrived:
            way, place, batch = due = queue.popleft()
            share = pipeline.forward_share if way > 0 else 1 - pipeline.forward_share
            free[stage] = done = max(free[stage], arrived.pop(due)) + share * seconds
            if place + way > last:
                arrived[-1, place, batch] = done
            elif place + way >= 0:
                to = (stage + way) % stages
                cut_free[stage, way] = max(cut_free[stage, way], done) + leaving[stage][to]
                arrived[way, place + way, batch] = cut_free[stage, way] + flying[stage][to]
                woken.append(to)
    assert not any(queues)
    return max(free)


def _rows(table: Floats) -> _Table:
    return tuple(map(tuple, table.tolist()))
