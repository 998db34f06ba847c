"""Covering NIC addresses with few prefixes.

The prefixes never overlap, and none reaches outside the blocks. So an address that no NIC has is
either dropped at once or carried to its block's switch and dropped there: it cannot loop.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from socket import inet_aton, inet_ntoa
from typing import NamedTuple

_BLOCK_ADDRESSES = 256


class Block(NamedTuple):
    """An aligned range of addresses whose NICs are all cabled to one switch."""

    start: int
    end: int
    nic: int
    """The index of one of those NICs."""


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


@lru_cache(maxsize=2**16)
def prefixes(start: int, end: int) -> tuple[str, ...]:
    """The fewest prefixes that cover the addresses from `start` up to `end` exactly."""
    found = []
    while start < end:
        size = min(start & -start or 2**32, 1 << (end - start).bit_length() - 1)
        found.append(_prefix(start, size))
        start += size
    return tuple(found)


@lru_cache(maxsize=2**17)
def _prefix(start: int, size: int) -> str:
    return f"{inet_ntoa(start.to_bytes(4))}/{33 - size.bit_length()}"


def address_number(address: str) -> int:
    return int.from_bytes(inet_aton(address))
