"""A running job's flows, corrected by the NIC pairs that it was seen to use and not to use."""

from collections.abc import Collection, Iterator
from itertools import compress
from typing import NamedTuple

import numpy as np

from aidc.fields import Port
from aidc.plan import OBSERVED_PHASE
from aidc.topology import Topology
from aidc_te.flows import Ints, Traffic
from aidc_te.traffic.gpus import spread
from aidc_te.traffic.observed import CHANNEL_BYTES
from aidc_te.traffic.rows import Rows, merge

Pair = tuple[Port, Port]


class Corrections(NamedTuple):
    added: frozenset[Pair] = frozenset()
    """The job uses these, though its model lacks them."""
    unused: frozenset[Pair] = frozenset()
    """Its model has these, and the job has never used them."""


NO_CORRECTIONS = Corrections()


def pair_keys(topology: Topology, pairs: Collection[Pair]) -> Ints:
    """A number for each pair, which equals ``src << 32 | dst`` of its flows in a `Traffic`."""
    index = topology.nic_index
    return np.fromiter((index[src] << 32 | index[dst] for src, dst in pairs), np.int64, len(pairs))


def applicable(topology: Topology, modelled: Traffic, corrections: Corrections) -> Corrections:
    """Without the pairs that a new topology has removed, put into the model or taken out of it."""

    def kept(pairs: frozenset[Pair], *, is_modelled: bool) -> frozenset[Pair]:
        known = [pair for pair in pairs if all(nic in topology.nic_index for nic in pair)]
        found = np.isin(pair_keys(topology, known), modelled.src << 32 | modelled.dst)
        return frozenset(compress(known, found == is_modelled))

    if not any(corrections):
        return corrections
    added, unused = corrections
    return Corrections(kept(added, is_modelled=False), kept(unused, is_modelled=True))


def corrected(topology: Topology, modelled: Traffic, corrections: Corrections) -> Traffic:
    """The modelled flows without the unused pairs, and with the added ones.

    What a NIC was to send to unused pairs goes to its added pairs, in equal shares. If it has no
    unused pairs, the size of its added ones is unknown. They then get a phase of their own, so
    that they do not make the modelled flows seem smaller than they are.
    """
    if not any(corrections):
        return modelled
    added, unused = (np.sort(pair_keys(topology, pairs)) for pairs in corrections)
    return merge(modelled.job, _rows(modelled, added >> 32, added & 2**32 - 1, unused))


def _rows(modelled: Traffic, src: Ints, dst: Ints, unused: Ints) -> Iterator[Rows]:
    is_unused = np.isin(modelled.src << 32 | modelled.dst, unused)
    for index, phase in enumerate(modelled.phases):
        kept = (modelled.phase == index) & ~is_unused
        columns = modelled.src[kept], modelled.dst[kept], modelled.bytes[kept]
        yield Rows(phase, *columns, modelled.start[kept])
        moved = (modelled.phase == index) & is_unused
        senders, sender = np.unique(modelled.src[moved], return_inverse=True)
        first = np.searchsorted(src, senders)
        count = np.searchsorted(src, senders, side="right") - first
        owner, place = spread(count)
        size = np.bincount(sender, modelled.bytes[moved], len(senders))
        rows = first[owner] + place
        yield Rows(phase, src[rows], dst[rows], size[owner] / count[owner])
    new = ~np.isin(src, modelled.src[is_unused])
    yield Rows(OBSERVED_PHASE, src[new], dst[new], np.full(new.sum(), CHANNEL_BYTES))
