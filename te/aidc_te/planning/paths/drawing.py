"""After a search that ran out of time: the best of a few default routes for each unit.

On a large fabric that is no Clos, one search visits most links. Drawing routes at random costs far
less, and needs no compiled kernel.
"""

import numpy as np

from aidc_te.arrays import NONE
from aidc_te.flows import Floats, Ints
from aidc_te.graph import Bools
from aidc_te.load import SLACK
from aidc_te.planning.paths.repair import Repair
from aidc_te.routing import Routes

_DRAWS, _MOST_DRAWS = 16, 2**17
"""For each unit, and in all. This runs after the time limit, so its work is bounded."""
_PASSES, _BATCHES = 3, 1024


def try_default_routes(repair: Repair, routes: Routes, movable: Bools) -> None:
    """Nothing moves unless the worst link gains."""
    row, before, worst = repair.units.row[movable], repair.paths[movable], repair.load.max()
    if not len(row) or not (draws := min(_DRAWS, _MOST_DRAWS // len(row))):
        return
    flows, width = repair.flows, before.shape[1]
    drawn = routes.ecmp_arcs(flows.src[row].repeat(draws), flows.dst[row].repeat(draws), 1, width)
    options = np.concatenate([before[:, None], drawn.reshape(-1, draws, width)], axis=1)
    share = repair.units.size[movable, None, None] / flows.graph.capacity[options]
    repair.paths[movable] = _least_loaded(options, share * (options != NONE), repair.load.copy())
    repair.recount()
    if repair.load.max() > worst - SLACK:
        repair.paths[movable] = before
        repair.recount()


def _least_loaded(options: Ints, share: Floats, load: Floats) -> Ints:
    """Both arrays are by unit, option and hop. `load` includes each unit's first option."""
    everyone, chosen = np.arange(len(options)), np.zeros(len(options), np.int64)
    for units in _PASSES * np.array_split(everyone, min(len(options), _BATCHES)):
        np.subtract.at(load, options[units, chosen[units]], share[units, chosen[units]])
        # By the fourth power, one full link outweighs several that are half full.
        cost = share[units] * (load[options[units]] + share[units]) ** 4
        chosen[units] = cost.sum(axis=2).argmin(axis=1)
        np.add.at(load, options[units, chosen[units]], share[units, chosen[units]])
    return options[everyone, chosen]
