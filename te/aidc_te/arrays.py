"""Grouping and summing NumPy columns by an index."""

import numpy as np

from aidc_te.flows import Floats, Ints

NONE = -1
"""In a column of indexes, no index. It also pads the short rows of a matrix of paths."""


def numbered(keys: Ints) -> tuple[Ints, Ints]:
    """The distinct keys in order, and each key's index among them. Keys are not negative."""
    size = int(keys.max(initial=0)) + 1
    if size > 8 * len(keys):
        return np.unique(keys, return_inverse=True)
    present = np.zeros(size, bool)
    present[keys] = True
    return np.flatnonzero(present), (np.cumsum(present) - 1)[keys]


def distinct(*columns: Ints) -> Ints:
    """In order. `np.unique` hashes where it returns nothing else, which is many times slower."""
    keys = np.sort(np.concatenate(columns))
    return np.compress(np.diff(keys, prepend=keys[:1] - 1) != 0, keys)


def ranks(groups: Ints) -> Ints:
    """How many earlier items share each item's group."""
    order = np.argsort(groups, kind="stable")
    position = np.arange(len(groups))
    opens = np.diff(groups[order], prepend=NONE) != 0
    rank = np.empty_like(position)
    rank[order] = position - np.maximum.accumulate(np.where(opens, position, 0))
    return rank


def stretches(starts: Ints, ends: Ints) -> Ints:
    """The numbers from each start up to its end, one stretch after another."""
    lengths = ends - starts
    return np.repeat(ends - np.cumsum(lengths), lengths) + np.arange(lengths.sum())


def sums(index: Ints, values: Floats, size: int) -> Floats:
    return np.bincount(index, values, size).astype(float, copy=False)


def highest(index: Ints, values: Floats | Ints, size: int, initial: float = 0.0) -> Floats:
    found = np.full(size, initial)
    np.maximum.at(found, index, values.astype(float, copy=False))
    return found


def lowest(index: Ints, values: Floats | Ints, size: int) -> Floats:
    return -highest(index, -values, size, -np.inf)
