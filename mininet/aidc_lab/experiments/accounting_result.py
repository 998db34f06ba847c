"""What the accounting experiment found."""

from collections.abc import Iterator
from dataclasses import dataclass

from aidc.fields import Port
from aidc_lab.experiments.result import Table


@dataclass(frozen=True)
class LinkCount:
    port: Port
    dropped_packets: int
    """By the lab's own counters."""
    reported_packets: int


@dataclass(frozen=True)
class LossCase:
    case: str
    sent_packets: int
    missing_packets: int
    """As the hosts saw it."""
    flow_packets: int
    flow_lost_packets: int
    """The controller's figures for the same two."""
    links: tuple[LinkCount, ...]
    """Every direction that dropped a packet, or is said to have."""
    reroutes: int
    exact: bool
    """Every flow's and every link's packets and losses equal the lab's."""


@dataclass(frozen=True)
class DelayCase:
    from_switch: str
    to_switch: str
    injected_seconds: float
    delay_seconds: float | None
    jitter_seconds: float | None
    packets: int


@dataclass(frozen=True)
class Healing:
    port: Port
    located_port: Port | None
    located_seconds: float | None
    left_seconds: float
    """Until the last data packet on the link. Both count from the start of the fault."""


@dataclass(frozen=True)
class Flapping:
    port: Port
    flaps: int
    reroutes: int
    """The downs and ups after which any flow had another path."""
    flaps_until_quarantine: int | None
    reroutes_in_quarantine: int


@dataclass(frozen=True)
class Accounting:
    method: str
    period_seconds: float
    loss: tuple[LossCase, ...]
    delay: tuple[DelayCase, ...]
    healing: Healing
    flapping: Flapping
    restored_seconds: float | None
    """From the end of the last fault until no link was in quarantine."""

    def sections(self) -> Iterator[str | Table]:
        yield self.method
        yield Table(
            ["case", "packets", "reroutes", "link", "dropped", "reported", "flows lost", "exact"],
            [
                [
                    *(c.case, f"{c.sent_packets:,}", str(c.reroutes), k.port),
                    *map(str, (k.dropped_packets, k.reported_packets, c.flow_lost_packets)),
                    "yes" if c.exact else "NO",
                ]
                for c in self.loss
                for k in c.links or [LinkCount("all", 0, 0)]
            ],
        )
        yield Table(
            ["from", "to", "injected", "median delay", "jitter", "packets timed"],
            [
                [
                    *(d.from_switch, d.to_switch),
                    *map(_ms, (d.injected_seconds, d.delay_seconds, d.jitter_seconds)),
                    str(d.packets),
                ]
                for d in self.delay
            ],
        )
        healing, flapping = self.healing, self.flapping
        yield (
            f"Silent loss of 1% at {healing.port} was placed at {healing.located_port} after"
            f" {_seconds(healing.located_seconds)}, with intervals of {self.period_seconds:g} s."
            f" Traffic had left the link after {_seconds(healing.left_seconds)}."
        )
        yield (
            f"{flapping.port} flapped {flapping.flaps} times, and was quarantined at flap"
            f" {flapping.flaps_until_quarantine}. Reroutes: {flapping.reroutes} in all,"
            f" {flapping.reroutes_in_quarantine} in quarantine. Both links were back in use"
            f" {_seconds(self.restored_seconds)} after the faults had ended."
        )


def _ms(seconds: float | None) -> str:
    return "-" if seconds is None else f"{seconds * 1e3:.2f} ms"


def _seconds(seconds: float | None) -> str:
    return "(never)" if seconds is None else f"{seconds:.1f} s"
