"""What `aidc lab run rdma` measured."""

from collections.abc import Iterator
from dataclasses import dataclass

from aidc_lab.experiments.result import Table


@dataclass(frozen=True)
class Steered:
    queue_pairs: int
    confirmed_queue_pairs: int
    """Those whose packets the routers' port counters show on the planned path, and on no other."""
    search_seconds: float
    """From the job's submission until every path had a source port."""
    ideal_seconds: float
    """What the links' capacity allows."""
    ecmp_seconds: float
    ecmp_most_on_a_link: int
    seconds: float
    """The slowest transfer, from its first packet to its last."""
    lost_packets: int
    changed_routes: int


@dataclass(frozen=True)
class Slowed:
    program: str
    sender_queue_pair: int
    cnps: int
    cnps_naming_sender: int
    pauses: int
    paused_priorities: tuple[int, ...]
    lost_packets: int


@dataclass(frozen=True)
class Drops:
    injected_packets: int
    lost_packets: int
    """As the controller counted them on that link."""


@dataclass(frozen=True)
class Rdma:
    steered: Steered
    slowed: tuple[Slowed, ...]
    drops: Drops
    lost_packets: int
    """Apart from those that were dropped on purpose."""

    def sections(self) -> Iterator[str | Table]:
        s = self.steered
        yield (
            "Measured in Mininet, with Linux's Soft-RoCE and perftest in two QEMU guests. On FRR"
            f" routers that nothing writes to ({s.changed_routes} routes changed), the wrapper gave"
            f" {s.confirmed_queue_pairs} of {s.queue_pairs} queue pairs their planned paths, as"
            f" port counters confirm. Finding the source ports took {s.search_seconds:.1f} s."
        )
        yield Table(
            ["all at once", "slowest transfer", "against capacity"],
            [
                [name, f"{seconds:.2f} s", f"{seconds / s.ideal_seconds:.2f}"]
                for name, seconds in (
                    (f"ECMP, with {s.ecmp_most_on_a_link} on one link", s.ecmp_seconds),
                    ("steered", s.seconds),
                )
            ],
        )
        yield (
            "On Open vSwitch, unmodified programs send through a slow port. Soft-RoCE ignores CNPs"
            " and pauses, so this shows what the first hop sends, and not that it slows a NIC."
        )
        yield Table(
            ["program", "sender's queue pair", "CNPs", "naming it", "pauses", "lost"],
            [
                [r.program, *map(str, (r.sender_queue_pair, r.cnps, r.cnps_naming_sender))]
                + [str(count) for count in (r.pauses, r.lost_packets)]
                for r in self.slowed
            ],
        )
        yield (
            f"Of {self.drops.injected_packets} packets dropped on purpose, the controller counted"
            f" {self.drops.lost_packets}."
        )
