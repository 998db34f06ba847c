"""Sites that train by themselves and exchange updates now and then, as in DiLoCo.

Every step, gradients are reduced inside each site. Once in `sync_every` steps, the ranks that hold
the same parameters all-reduce their updates, by the algorithm that crosses sites the least.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from aidc.job import Algorithm, Training
from aidc_te.flows import Ints
from aidc_te.traffic.exchange import Exchange

SYNC = "sync"
"""The axis and the phase of the exchange between sites."""


def site_parts(groups: Ints, site: Ints) -> dict[int, tuple[Ints, Ints]]:
    """Cut groups at the borders of sites. By size, the parts and the group that each is from."""
    found: dict[int, list[tuple[Ints, Ints]]] = defaultdict(list)
    for number in np.unique(site[groups]):
        inside = site[groups] == number
        sizes = inside.sum(axis=1)
        for size in np.unique(sizes[sizes > 0]).tolist():
            rows = np.flatnonzero(sizes == size)
            found[size].append((groups[rows][inside[rows]].reshape(-1, size), rows))
    return {
        size: (np.vstack([ranks for ranks, _ in parts]), np.hstack([rows for _, rows in parts]))
        for size, parts in found.items()
    }


def within_sites(exchange: Exchange, site: Ints) -> Iterator[Exchange]:
    """The same collective in each site alone: one exchange for each size of group."""
    for groups, rows in site_parts(exchange.groups, site).values():
        size, calls = exchange.bytes[rows], exchange.calls[rows]
        yield replace(exchange, groups=groups, bytes=size, calls=calls)


def between_sites(numbers: Exchange, site: Ints, training: Training) -> Iterator[Exchange]:
    """The exchange of updates, if any group spans sites. `numbers` has one byte per parameter.

    A call moves one fragment. Calls are counted per iteration, so there is usually less than one.
    """
    sites = site[numbers.groups]
    spans = (sites != sites[:, :1]).any(axis=1)
    if not spans.any():
        return
    fragments, precision = training.sync_fragments or 1, training.sync_precision
    each = (precision or training.gradient_precision).bytes / (training.sync_compression or 1)
    yield replace(
        numbers,
        groups=numbers.groups[spans],
        bytes=np.maximum(numbers.bytes[spans] * each / fragments, 1),
        calls=numbers.calls[spans] * fragments / (training.sync_every or 1),
        algorithm=Algorithm.HIERARCHICAL,
    )


def described(training: Training, exchanges: list[Exchange]) -> str:
    """The exchange between sites in a sentence, for a list of assumptions."""
    if not any(exchange.axis == SYNC for exchange in exchanges):
        return "No data-parallel group spans sites, so the sync_ settings change nothing."
    steps = training.sync_every or 1
    how_often = f"once in {steps:,} steps, and figures are means" if steps > 1 else "every step"
    return (
        f"Gradients stay in their site. Sites exchange updates {how_often}."
        " What that does to the model's quality is not modelled."
    )
