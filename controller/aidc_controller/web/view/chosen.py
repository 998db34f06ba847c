"""What the page of a job, flow, link or node is made of."""

from dataclasses import dataclass, field

import numpy as np

from aidc_controller.web.view.listing import Listing
from aidc_controller.web.view.parts import Cell, Json
from aidc_te.flows import Ints

Facts = list[tuple[str, Cell]]


class MissingError(LookupError):
    """What was chosen has gone, or never was."""


@dataclass
class Chosen:
    kind: str
    title: str
    arcs: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    """To mark on the map."""
    facts: Facts = field(default_factory=list)
    tables: list[Listing] = field(default_factory=list)
    charts: list[Json] = field(default_factory=list)
