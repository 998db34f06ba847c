"""Where gloo, PyTorch's library for CPUs, differs from NCCL.

It knows nothing of hosts or rails, and has one ring, in rank order. An all-gather sends to the next
rank, but an all-reduce to the one before. PyTorch makes its reduce-scatter from an all-reduce.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from aidc.job import Algorithm, Op
from aidc_te.collectives.flat import halves, owned_rings
from aidc_te.collectives.group import Group
from aidc_te.collectives.hierarchical import hierarchical
from aidc_te.collectives.schedule import Relay, Rings, Schedule, Step, edges
from aidc_te.flows import Ints

ACK_SHARE = 66 / (2 * 1448)
"""The bytes that TCP sends back for each byte of data: one ACK for two full segments."""


@dataclass(frozen=True, eq=False)
class GlooGroup(Group):
    sites_descend: bool = False
    """Whether the last site comes first, as in the all-reduce between sites of the DDP hook."""

    @cached_property
    def sites(self) -> list[Ints]:
        return Group(self.host, self.rail, self.site).sites[:: -1 if self.sites_descend else 1]

    @cached_property
    def channels(self) -> int:
        return 1

    @cached_property
    def rings(self) -> Ints:
        return np.arange(len(self))[None]

    def proxy(self, src: Ints, dst: Ints) -> Ints:
        return src


def schedule(op: Op, algorithm: Algorithm, group: GlooGroup, size: int) -> Schedule | None:
    """None where gloo does as NCCL does."""
    if algorithm is Algorithm.HIERARCHICAL and op is Op.ALL_REDUCE:
        return hierarchical(op, replace(group, sites_descend=True), size)
    if algorithm is Algorithm.RING and op in (Op.ALL_REDUCE, Op.REDUCE_SCATTER):
        return _all_reduce(len(group), size)
    if algorithm is Algorithm.RING and op is Op.BROADCAST:
        return _broadcast(len(group), size)
    return None


def _all_reduce(count: int, size: int) -> Schedule:
    members = np.arange(count)
    rings = owned_rings(members[None, ::-1], members, edges(0, size, count))
    stages = halves(Op.ALL_REDUCE, [Rings(rings, adds=True)], [Rings(rings, adds=False)])
    return Schedule(stages, members)


def _broadcast(count: int, size: int) -> Schedule:
    """A binomial tree: in step k, each of the first 2^k ranks sends to the one 2^k further on."""
    dst = np.arange(1, count)
    depth = np.log2(dst).astype(np.int64)
    return Schedule([Relay(Step.of(dst - 2**depth, dst, 0, size), adds=False, depth=depth)])
