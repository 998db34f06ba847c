"""What becomes of the paths that the switches have no rules for."""

from dataclasses import replace

import numpy as np

from aidc_te.arrays import NONE
from aidc_te.graph import Bools
from aidc_te.planning.draft import Draft
from aidc_te.planning.rules import fitting
from aidc_te.routing import Routes


def within_rule_budgets(draft: Draft, routes: Routes) -> tuple[Draft, Bools]:
    """Leave to ECMP the pairs that there are no rules for: the newest, then the smallest."""
    flows = draft.flows
    matches, rows = draft.matches()
    size = np.bincount(flows.pair, flows.demand)[flows.pair[rows]]
    order = np.lexsort((-size, draft.home[rows, 0] == NONE, matches.whole != NONE))
    lacking = flows.pair[rows[~fitting(routes, matches, np.argsort(order))]]
    if not len(lacking):
        return draft, np.ones(len(flows), bool)
    if (split := np.isin(flows.pair, lacking) & (flows.part != NONE)).any():
        return within_rule_budgets(draft.rejoined(split), routes)

    pinned = ~np.isin(flows.pair, lacking)
    _, first, pair = np.unique(flows.pair[~pinned], return_index=True, return_inverse=True)
    src, dst = flows.src[~pinned][first], flows.dst[~pinned][first]
    paths = draft.paths.copy()
    paths[~pinned] = routes.ecmp_arcs(src, dst, 0, paths.shape[1])[pair]
    return replace(draft, paths=paths), pinned
