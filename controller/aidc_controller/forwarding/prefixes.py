"""Covering NIC addresses with few prefixes.

The prefixes never overlap, and none reaches outside the blocks. So an address that no NIC has is
either dropped at once or carried to its block's switch and dropped there: it cannot loop.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

_BLOCK_ADDRESSES = 256


class Block(NamedTuple):
    """An aligned range of addresses in which all NICs hang on one switch."""

    start: int
    end: int
    nic: int
    """The index of one of them."""


def blocks(addresses: Sequence[int], switches: Sequence[str]) -> list[Block]:
    """Each /24 that is in use, halved until it is one switch's. Both arguments are by NIC."""

    def split(nics: Sequence[int], size: int) -> Iterator[Block]:
        for number, group in groupby(nics, key=lambda nic: addresses[nic] // size):
            inside = list(group)
            if len({switches[nic] for nic in inside}) == 1:
                yield Block(number * size, (number + 1) * size, inside[0])
            else:
                yield from split(inside, size // 2)

    return list(split(sorted(range(len(addresses)), key=addresses.__getitem__), _BLOCK_ADDRESSES))


def prefixes(start: int, end: int) -> Iterator[tuple[int, int]]:
    """The fewest prefixes, as address and length, that cover `start` up to `end` exactly."""
    while start < end:
        size = min(start & -start or 2**32, 1 << (end - start).bit_length() - 1)
        yield start, 33 - size.bit_length()
        start += size
