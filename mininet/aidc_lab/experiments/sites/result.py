"""What `aidc lab run sites` measures."""

from collections.abc import Iterator
from dataclasses import dataclass

from aidc.fields import Port
from aidc_lab.experiments.result import Table


@dataclass(frozen=True)
class Trial:
    event: str
    sent_packets: int
    lost_packets: int
    changed_rules: int
    """Rules and groups that differ afterwards, and rules that were written again."""
    recovery_seconds: float | None = None
    """From the fault, or the end of a cut, until all sites are in touch and hold the plan."""
    changed_keys: int | None = None
    """In etcd, after a frozen process has resumed."""


@dataclass(frozen=True)
class CutOff:
    """What went on while one site was cut off."""

    site: str
    sent_packets: int
    lost_packets: int
    emptied_switch: str
    repair_seconds: float
    """Until that switch held its rules again."""
    install_seconds: float
    """Of a job between the two other sites, from its submission."""
    held_job_reason: str
    """The state of a job to the site itself."""
    catch_up_seconds: float
    """From the site's return until `aidc verify` finds every table equal to the plan."""


@dataclass(frozen=True)
class Drops:
    port: Port
    sent_packets: int
    lost_packets: int
    """As the hosts counted them."""
    injected_drops: int
    reported_link_packets: int
    reported_flow_packets: int


@dataclass(frozen=True)
class Sites:
    method: str
    packets_per_second: int
    events: tuple[Trial, ...]
    cut_off: CutOff
    drops: Drops

    def sections(self) -> Iterator[str | Table]:
        def cell(value: float | None, form: str) -> str:
            return "-" if value is None else form.format(value)

        cut, drops = self.cut_off, self.drops
        yield (
            "Each of three sites has an etcd member, a site process and its standby. Three planned"
            f" flows go round the sites, at {self.packets_per_second:,} packets a second in all."
        )
        yield self.method
        yield Table(
            ["event", "sent", "lost", "rules changed", "keys changed", "recovered in"],
            [
                [
                    *(t.event, f"{t.sent_packets:,}", str(t.lost_packets), str(t.changed_rules)),
                    *(cell(t.changed_keys, "{}"), cell(t.recovery_seconds, "{:.1f} s")),
                ]
                for t in self.events
            ],
        )
        yield (
            f"While {cut.site} was cut off, {cut.emptied_switch} was emptied, and had its rules"
            f" again after {cut.repair_seconds:.1f} s. A job between the other sites was installed"
            f" in {cut.install_seconds:.1f} s, and one to {cut.site} was {cut.held_job_reason}."
            f" All tables equalled the plan {cut.catch_up_seconds:.1f} s after its return."
            f" {cut.lost_packets} of {cut.sent_packets:,} packets were lost."
        )
        yield (
            f"The long link at {drops.port} dropped {drops.injected_drops} packets, and the hosts"
            f" missed {drops.lost_packets}. The planner reports {drops.reported_link_packets} for"
            f" the link and {drops.reported_flow_packets} for the flows."
        )
