"""Storage jobs that still name hosts which their trainer has given up."""

from collections.abc import Collection, Iterator

from aidc import hostlist
from aidc.troubles import Severity, Trouble
from aidc_controller.state.revision import DecodedJob


def left_behind(jobs: Collection[DecodedJob]) -> Iterator[Trouble]:
    """A storage job goes with its tenant's trainer that shares its hosts, or else its model."""
    for job in (each.job for each in jobs if each.is_storage):
        working = [e for e in jobs if e.record.tenant == job.tenant and not e.is_storage]
        idle = set(job.hosts)
        for each in working:
            idle -= idle & each.hosts
        trainers = [each for each in working if idle and each.job.training]
        sharing = (each.job for each in trainers if not each.hosts.isdisjoint(job.hosts))
        alike = (each.job for each in trainers if each.job.model_shape == job.model_shape)
        if trainer := next(sharing, None) or next(alike, None):
            hosts = hostlist.fold([host for host in job.hosts if host in idle])
            said = (
                f"it stores from {hosts:.200}, where {trainer.name} does not run:"
                " if hosts were replaced, update this job too"
            )
            yield Trouble(Severity.WARNING, "storage_left_behind", job.name, said, jobs=(job.name,))
