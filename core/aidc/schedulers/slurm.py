"""One run of a Slurm job, and the job that it describes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from aidc import hostlist
from aidc.errors import AidcError

if TYPE_CHECKING:
    from aidc.job import Job

_MARK = re.compile(r"(?:^|\s)aidc:")
_NUMBER = re.compile(r"[0-9]{1,10}")


@dataclass(frozen=True, slots=True)
class Allocation:
    """One run of a Slurm job, with all of its components if it is heterogeneous."""

    job_id: int
    restarts: int
    nodes: str
    """A host list, in the order in which Slurm numbers tasks."""
    comment: str
    gpus: tuple[str, ...] = ()
    """Each ``host:gpu`` in rank order, if the job has only some of its hosts' GPUs."""
    caveat: str = ""
    """What had to be assumed of it."""

    @classmethod
    def of_hook(cls, environment: Mapping[str, str]) -> Self:
        """Of a heterogeneous job, it has the leader's number but only one component's nodes."""
        job_id = environment.get("SLURM_HET_JOB_ID") or environment.get("SLURM_JOB_ID", "")
        restarts = environment.get("SLURM_JOB_RESTART_COUNT", "0")
        if not _NUMBER.fullmatch(job_id) or not _NUMBER.fullmatch(restarts):
            raise AidcError(
                "SLURM_JOB_ID or SLURM_JOB_RESTART_COUNT is not a number: "
                "run this from PrologSlurmctld or EpilogSlurmctld"
            )
        nodes, comment = (environment.get(f"SLURM_JOB_{k}", "") for k in ("NODELIST", "COMMENT"))
        return cls(int(job_id), int(restarts), nodes, comment)

    @property
    def description(self) -> str | None:
        """What follows ``aidc:`` in the comment. A job without that is none of ours."""
        mark = _MARK.search(self.comment)
        return self.comment[mark.end() :].strip() if mark else None

    def name(self, tenant: str) -> str:
        return f"{tenant}-{self.job_id}"

    def job(self, tenant: str, ttl: float | None = None) -> "Job":
        from aidc.schedulers.description import described_job

        return described_job(
            self.description or "",
            hostlist.expand(self.nodes),
            name=self.name(tenant),
            tenant=tenant,
            attempt=self.restarts,
            ttl=ttl,
            rank_map=list(self.gpus),
        )
