"""What the experiment and its workers tell each other."""

from typing import NamedTuple


class Order(NamedTuple):
    """One rank's part in one run."""

    rank: int
    ranks: int
    master: str
    port: int
    interface: str
    site: str | None
    """If it is given, the hierarchical hook is used."""
    steps: int
    batch: int
    sequence: int
    layers: int
    hidden: int
    heads: int
    ffn: int
    vocabulary: int


class Step(NamedTuple):
    loss: float
    end_time: float
    """Seconds since 1970."""
