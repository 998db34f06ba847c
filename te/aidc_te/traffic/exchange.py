"""A collective that many groups run alike, and the NIC pairs that it becomes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from aidc.errors import InputError, KeyPath
from aidc.fields import MAX_BYTES
from aidc.job import Algorithm, Library, Op
from aidc_te import collectives
from aidc_te.collectives import Group, Schedule
from aidc_te.collectives.flat import send_along
from aidc_te.collectives.gloo import GlooGroup
from aidc_te.collectives.group import by_first_appearance
from aidc_te.flows import Floats, Ints
from aidc_te.traffic.gpus import Gpus
from aidc_te.traffic.longhaul import LongHaul

MAX_TRANSFERS = 10_000_000
"""In all of a job's schedules. Each takes about 140 bytes while the job is expanded."""
DIRECT_OPS = (Op.ALL_TO_ALL, Op.SEND_RECEIVE)
"""NCCL sends these from rank to rank, and not along its rings or trees."""


@dataclass(frozen=True, eq=False)
class Exchange:
    """One collective, run at the same time by each of some groups."""

    phase: str
    axis: str
    """Such as ``dp``; for a bare collective, its phase."""
    what: str
    op: Op
    groups: Ints
    """One row of ranks per group."""
    bytes: Floats
    """By group, the whole buffer at one rank."""
    calls: Floats
    """By group, how often it runs in an iteration."""
    algorithm: Algorithm = Algorithm.RING
    route: tuple[int, ...] = ()
    """For send-receive, the members that each send to the next; by default all, in order."""
    place: KeyPath = ("parallelism",)
    """Where in the job it comes from."""


@dataclass(frozen=True, eq=False)
class Batch:
    """Those of an exchange's groups that sit alike on hosts and rails, and so share a schedule."""

    schedule: Schedule
    group: Group
    ranks: Ints
    calls: Floats
    keeps_rail: bool
    """Whether a transfer leaves by the NIC on its receiver's rail."""


@dataclass(eq=False)
class Scheduler:
    """Turns one job's exchanges into schedules, and their transfers into NIC pairs."""

    gpus: Gpus
    long_haul: LongHaul
    pxn: bool
    library: Library | None = None
    transfers: int = 0

    def batches(self, exchange: Exchange) -> Iterator[Batch]:
        """Raises InputError when the job's schedules pass MAX_TRANSFERS."""
        gpus = self.gpus
        # Without PXN, NCCL orders the GPUs of its rings and trees so that they keep their rails.
        keeps_rail = self.pxn or exchange.op not in DIRECT_OPS
        for rows in self._alike(exchange):
            ranks, size = exchange.groups[rows], round(exchange.bytes[rows[0]])
            host, rail, site = (column[ranks[0]] for column in (gpus.host, gpus.rail, gpus.site))
            group = (
                GlooGroup(by_first_appearance(host), rail, site, is_mesh=False)
                if self.library is Library.GLOO
                else Group(by_first_appearance(host), rail, site, self.long_haul.is_mesh(site))
            )
            self._admit(exchange, group, ranks, size)
            if exchange.route:
                schedule = send_along(np.array(exchange.route), size)
            else:
                schedule = collectives.build(exchange.op, exchange.algorithm, group, size)
            yield Batch(schedule, group, ranks, exchange.calls[rows], keeps_rail)

    def nic_pairs(
        self, batch: Batch, src: Ints, dst: Ints, size: Ints
    ) -> tuple[Ints, Ints, Ints, Ints, Floats]:
        """Those transfers between members that leave their host, for every group of the batch.

        Gives each one's group and transfer, its two NICs and its bytes.
        """
        group = batch.group
        leaving = np.flatnonzero((group.host[src] != group.host[dst]) & (size > 0))
        src, dst = src[leaving], dst[leaving]
        if batch.keeps_rail:
            src = group.proxy(src, dst)
        row, near, far, lanes = self.gpus.between(
            batch.ranks[:, src].ravel(), batch.ranks[:, dst].ravel()
        )
        which, transfer = np.divmod(row, max(len(leaving), 1))
        return which, leaving[transfer], near, far, size[leaving[transfer]] / lanes

    def _alike(self, exchange: Exchange) -> list[list[int]]:
        """The groups that send between hosts, sorted by what their schedule depends on."""
        host = self.gpus.host[exchange.groups]
        offsets = host - host[:, :1]
        rows = np.flatnonzero(offsets.any(axis=1) & (exchange.bytes * exchange.calls > 0))
        ranks = exchange.groups[rows]
        traits = np.hstack([offsets[rows], self.gpus.rail[ranks], self.gpus.site[ranks]])
        alike: dict[tuple[bytes, float], list[int]] = {}
        for row, trait, size in zip(rows.tolist(), traits, exchange.bytes[rows], strict=True):
            alike.setdefault((trait.tobytes(), size), []).append(row)
        return list(alike.values())

    def _admit(self, exchange: Exchange, group: Group, ranks: Ints, size: int) -> None:
        each = collectives.most_transfers(exchange.op, exchange.algorithm, group)
        self.transfers += each * len(ranks) * int(self.gpus.width[ranks].max())
        what = f"{exchange.op} over {len(group):,} ranks"
        if self.transfers > MAX_TRANSFERS:
            cause = f"{what} takes the job past its limit of {MAX_TRANSFERS:,} transfers"
            raise InputError.at(*exchange.place, cause=cause)
        if size * (len(group) if exchange.op is Op.ALL_TO_ALL else 1) > MAX_BYTES:
            raise InputError.at(*exchange.place, cause=f"{what} moves more than 1 EiB")
