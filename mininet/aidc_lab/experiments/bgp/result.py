"""What the BGP experiment found."""

from collections.abc import Iterator
from dataclasses import dataclass

from aidc.fields import Port
from aidc_lab.experiments.result import Table


@dataclass(frozen=True)
class Cut:
    """One link of a pinned path is cut and mended, while the controller is dead."""

    port: Port
    sent_packets: int
    lost_packets: int
    interruption_seconds: float
    lost_afterwards: int
    """Of one packet from each source port, once BGP has converged around the cut."""
    has_loop: bool
    on_path_when_mended: int


@dataclass(frozen=True)
class Steering:
    fabric: str
    path: tuple[Port, ...]
    source_ports: int
    on_path_by_ecmp: int
    on_path: int
    """The source ports whose packet passed the least used port of the planned path."""
    lost_packets: int
    leaked_pins: int
    """Pins that a router had from anyone but the controller."""
    cuts: tuple[Cut, ...]


@dataclass(frozen=True)
class Event:
    """Something that happens beside steady traffic."""

    event: str
    sent_packets: int
    lost_packets: int
    route_changes: int
    """As the routers' kernels report them."""


@dataclass(frozen=True)
class Watching:
    route_changes: int
    changed_lines: int
    """Routes and lines of configuration that differ afterwards."""
    bgp_packets: int
    """Between the controller and any router."""
    lossy_port: Port
    named_ports: tuple[Port, ...]
    """Where the controller reported silent loss."""
    seconds_to_name: float | None


@dataclass(frozen=True)
class Adoption:
    watching: Watching
    events: tuple[Event, ...]
    changed_lines_after_bypass: int
    """Against the routers as they were before the first pin."""
    changed_lines_after_removal: int
    """Against the routers as they were before aidc."""


@dataclass(frozen=True)
class JobRun:
    ideal_seconds: float
    """The least that link capacities allow."""
    ecmp_seconds: float
    seconds: float
    sent_packets: int
    lost_packets: int


@dataclass(frozen=True)
class Bgp:
    method: str
    fabrics: tuple[Steering, ...]
    adoption: Adoption
    job: JobRun

    def sections(self) -> Iterator[str | Table]:
        yield self.method
        yield Table(
            ["fabric", "source ports", "on the path by ECMP", "pinned", "pins at neighbours"],
            [
                [f.fabric, *map(str, (f.source_ports, f.on_path_by_ecmp, f.on_path, f.leaked_pins))]
                for f in self.fabrics
            ],
        )
        yield "With the controller dead, each link of the path is cut in turn."
        yield Table(
            ["fabric", "cut", "interruption", "lost afterwards", "loop", "on the path once mended"],
            [
                [
                    *(f.fabric, c.port, f"{c.interruption_seconds * 1e3:.0f} ms"),
                    *(str(c.lost_afterwards), "yes" if c.has_loop else "no"),
                    str(c.on_path_when_mended),
                ]
                for f in self.fabrics
                for c in f.cuts
            ],
        )
        yield from self._adoption()
        job = self.job
        yield (
            f"The demo's job took {job.seconds:.2f} s and lost {job.lost_packets} packets, where"
            f" capacity allows {job.ideal_seconds:.2f} s. One draw of ECMP took"
            f" {job.ecmp_seconds:.2f} s."
        )

    def _adoption(self) -> Iterator[str | Table]:
        adoption, watching = self.adoption, self.adoption.watching
        found = "It named no link."
        if watching.seconds_to_name is not None:
            found = (
                f"It named {', '.join(watching.named_ports)} in {watching.seconds_to_name:.0f} s."
            )
        yield (
            f"While the controller only watched, it sent {watching.bgp_packets} BGP packets and"
            f" {watching.route_changes} routes changed. {watching.lossy_port} silently dropped 1%."
            f" {found}"
        )
        yield Table(
            ["event", "sent", "lost", "route changes"],
            [
                [e.event, *map(str, (e.sent_packets, e.lost_packets, e.route_changes))]
                for e in adoption.events
            ],
        )
        yield (
            f"Routes and lines of configuration that differed from before:"
            f" {adoption.changed_lines_after_bypass} after `bypass`, and"
            f" {adoption.changed_lines_after_removal} after aidc was removed."
        )
