"""What `aidc lab run training` measured."""

from collections.abc import Iterator
from dataclasses import dataclass

from aidc_lab.experiments.result import Table


@dataclass(frozen=True)
class Run:
    """All figures but the losses leave out the first iteration."""

    paths: str
    """ecmp or planned."""
    hook: bool
    step_seconds: float
    """The median."""
    packets: int
    """All that the job's NICs sent, TCP's acknowledgements among them."""
    on_plan: float | None
    """The share of those that passed every link of their NIC pair's planned path."""
    lost_packets: int
    in_site_share: float
    """What a rank sends inside its site in a step, in units of the gradients' size."""
    warnings: tuple[str, ...]
    """The controller's events. Under ECMP it has no job, and they are not collected."""
    losses: tuple[float, ...]
    same_losses: bool
    """Whether each rank's equal those of a run on one host, which passes no switch."""
    predicted_seconds: float | None = None
    """By `aidc predict`, from the step time in one site."""


@dataclass(frozen=True)
class Training:
    method: str
    gradient_bytes: int
    one_site_step_seconds: float
    runs: tuple[Run, ...]
    lost_packets: int

    def sections(self) -> Iterator[str | Table]:
        yield (
            f"PyTorch DDP over gloo trains a transformer with {self.gradient_bytes:,} bytes of"
            " gradients, on two hosts in each of two sites. With all four in one site, a step takes"
            f" {self.one_site_step_seconds:.2f} s. The predictions are modelled from that."
        )
        yield self.method
        yield Table(
            ["paths", "hook", "step", "predicted", "on plan", "lost", "warnings", "loss curve"],
            [
                [
                    *(r.paths, "yes" if r.hook else "no", f"{r.step_seconds:.2f} s"),
                    "-" if r.predicted_seconds is None else f"{r.predicted_seconds:.2f} s",
                    "-" if r.on_plan is None else f"{r.on_plan:.1%}",
                    str(r.lost_packets),
                    "-" if r.on_plan is None else str(len(r.warnings)),
                    "the same" if r.same_losses else "differs",
                ]
                for r in self.runs
            ],
        )
        yield "Each loss curve is compared with that of a run on one host, which passes no switch."
