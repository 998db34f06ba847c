"""A plan kept as loads by link, so that a small edit costs only what it reaches.

The planner's own steps do the work, on the *region* of an edit: the links that its flows may take,
and the flows that cross those. The full planner is the fallback for every other edit, and the
tests' oracle: for the same paths, loads, rates and ceilings are equal.
"""

from aidc_te.planning.ledger.editing import MOST_FLOWS, edited
from aidc_te.planning.ledger.ledger import Ledger

__all__ = ["MOST_FLOWS", "Ledger", "edited"]
