"""The arrays that the kernel works on."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aidc_te.flows import Floats, Ints
from aidc_te.graph import Bools


class Switches(NamedTuple):
    tail: Ints
    head: Ints
    long: Bools
    live: Bools
    switch_key: Ints
    per_bit: Floats
    takes_pins: Bools
    by_destination: Bools
    hop_set: NDArray[np.int32]
    hop_first: Ints
    hop_arc: Ints
    """These three are those of `NextHops`. Every arc follows once more, to stand for a pin."""


class Work(NamedTuple):
    destination_first: Ints
    """The first unit of each destination NIC."""
    src: Ints
    column: Ints
    key: Ints
    """A number for hashing, which a unit keeps from plan to plan."""
    size: Floats
    job_key: Ints
    entry_first: Ints
    entry_slot: Ints
    entry_demand: Floats
    slot_job: Ints
    job_first: Ints
    """The first slot of each job. All jobs with one phase count as one job, with one slot."""
    home: Ints


class State(NamedTuple):
    pins: Ints
    """A row of arcs for each unit."""
    loose: Bools
    movable: Bools
    forced: Bools
    load: Floats
    limit: Floats
    price: Floats
    slot_load: Floats
    job_load: Floats
    """By job and arc, the load in the job's heaviest slot."""
    counters: Ints


class Scratch(NamedTuple):
    """By switch, unless stated. Between uses `share` is zero, and the pins are NONE."""

    order: Ints
    share: Floats
    onward: Floats
    """The cost from here to the destination."""
    own_pin: Ints
    home_pin: Ints
    shared_pin: Ints
    """The pin that other units to this destination hold."""
    arc: Ints
    arc_share: Floats
    """With `arc`, the list that `_spread` makes."""
    lifted: Ints
    lifted_pins: Ints
    """The units that are being rerouted, and the pins that they had."""


class Survey(NamedTuple):
    """What `follow` looks for, and what it finds. Arrays are by unit, unless stated."""

    adds_load: bool
    stops_at_pins: bool
    """Go no further than the first switch that takes pins."""
    watched: Bools
    """By arc."""
    crossings: Ints
    """How many watched arcs the unit takes."""
    arc: Ints
    share: Floats
    """Those arcs and their shares, unit after unit, for as far as there is room."""
    missing_pins: Ints
    unsteered: Bools
    """It meets a switch that takes no pins and has more than one next hop."""
    path: Ints
    """One path that hashing may give it."""
    expected: Bools
    """By arc: some unit may or may not take it."""


class Arrays(NamedTuple):
    switches: Switches
    work: Work
    state: State
    scratch: Scratch
