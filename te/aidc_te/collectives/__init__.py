"""Collective algorithms, as schedules over the members of one group."""

from aidc.job import Algorithm, Op
from aidc_te.collectives import flat, gloo
from aidc_te.collectives.group import Group
from aidc_te.collectives.hierarchical import hierarchical
from aidc_te.collectives.schedule import Schedule

__all__ = ["Group", "Schedule", "build", "most_transfers"]

_BUILDERS = {
    Algorithm.RING: flat.ring,
    Algorithm.TREE: flat.tree,
    Algorithm.HALVING_DOUBLING: flat.halving_doubling,
    Algorithm.HIERARCHICAL: hierarchical,
}


def build(op: Op, algorithm: Algorithm, group: Group, size: int) -> Schedule:
    """The schedule for a buffer of `size` bytes. Member 0 is the root."""
    if isinstance(group, gloo.GlooGroup) and (own := gloo.schedule(op, algorithm, group, size)):
        return own
    return _BUILDERS[algorithm](op, group, size)


def most_transfers(op: Op, algorithm: Algorithm, group: Group) -> int:
    """About how many rows the schedule holds, known before it is built."""
    if op is Op.ALL_TO_ALL:
        return len(group) ** 2
    if algorithm is Algorithm.HALVING_DOUBLING:
        return len(group) * len(group).bit_length()
    segments = len(group.sites) if algorithm is Algorithm.HIERARCHICAL else 1
    return len(group) * group.channels * segments
