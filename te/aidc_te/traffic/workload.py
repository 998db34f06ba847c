"""A job placed on a topology: its ranks, its collectives and its flows."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from aidc.errors import InputError
from aidc.job import Job, Library
from aidc.topology import Topology
from aidc_te.collectives.gloo import ACK_SHARE
from aidc_te.flows import Traffic
from aidc_te.traffic import direct
from aidc_te.traffic.exchange import Exchange, Scheduler
from aidc_te.traffic.gpus import Gpus, check_hosts, locate
from aidc_te.traffic.longhaul import LongHaul
from aidc_te.traffic.rows import Rows, merge
from aidc_te.traffic.training import Iteration


@dataclass(frozen=True, eq=False)
class Workload:
    """Each part is worked out on use, and raises InputError with a path into the job."""

    long_haul: LongHaul
    job: Job

    @classmethod
    def of(cls, topology: Topology, job: Job) -> "Workload":
        return cls(LongHaul(topology), job)

    def with_job(self, job: Job) -> "Workload":
        """Another job on the same ranks, which need not be found again."""
        other = Workload(self.long_haul, job)
        vars(other)["gpus"] = self.gpus
        return other

    @cached_property
    def gpus(self) -> Gpus:
        """Of a training job or bare collectives."""
        return locate(self.long_haul.topology, self.job)

    @cached_property
    def iteration(self) -> Iteration | None:
        return Iteration.of(self.job, self.gpus) if self.job.training else None

    @property
    def period(self) -> float | None:
        """The job's own, or else for training the modelled one."""
        return self.job.period or (self.iteration.seconds if self.iteration else None)

    @cached_property
    def exchanges(self) -> list[Exchange]:
        return self.iteration.exchanges() if self.iteration else list(self._bare_collectives())

    def scheduler(self) -> Scheduler:
        return Scheduler(self.gpus, self.long_haul, self.job.pxn, self.job.library)

    def expected(self) -> Traffic:
        """The flows that follow from the job's description, whatever was observed."""
        return merge(self.job, self._rows())

    def exchange_rows(self) -> Iterator[tuple[Exchange, Rows]]:
        if not self.exchanges:
            return
        scheduler = self.scheduler()
        for exchange in self.exchanges:
            for batch in scheduler.batches(exchange):
                for stage in batch.schedule.stages:
                    group, _, src, dst, size = scheduler.nic_pairs(batch, *stage.totals())
                    yield exchange, Rows(exchange.phase, src, dst, size * batch.calls[group])

    def _rows(self) -> Iterator[Rows]:
        topology, job = self.long_haul.topology, self.job
        check_hosts(topology, job.hosts, "hosts")
        direct.check_nics(topology, job.connections, "connections")
        yield from direct.bare_flows(topology, job.flows)
        if job.storage:
            yield from direct.storage_flows(topology, job, job.storage)
        if job.inference and job.model_shape:
            yield from direct.inference_flows(topology, job.inference, job.model_shape)
        for _, rows in self.exchange_rows():
            yield rows
            if job.library is Library.GLOO:
                yield Rows(rows.phase, rows.dst, rows.src, np.multiply(rows.bytes, ACK_SHARE))

    def _bare_collectives(self) -> Iterator[Exchange]:
        if not self.job.collectives:
            return
        everyone = np.arange(len(self.gpus))
        seen: Counter[str] = Counter()
        for index, collective in enumerate(self.job.collectives):
            ranks = np.array(collective.ranks) if collective.ranks else everyone
            if ranks.max() >= len(everyone):
                cause = f"there is no rank {ranks.max()}: the job has {len(everyone):,} GPUs"
                raise InputError.at("collectives", index, "ranks", cause=cause)
            op = collective.op
            seen[op] += 1
            phase = collective.phase or (op.value if seen[op] == 1 else f"{op}-{seen[op]}")
            yield Exchange(
                phase=phase,
                axis=phase,
                what="buffer",
                op=op,
                groups=ranks[None],
                bytes=np.array([float(collective.bytes)]),
                calls=np.ones(1),
                algorithm=collective.algorithm,
                place=("collectives", index),
            )
