"""Finds the jobs that an event or a trouble touches."""

from aidc.topology import node_of
from aidc.v1 import plan_pb2
from aidc_controller.state.revision import Revision


def jobs_at(revision: Revision, subject: str) -> set[str]:
    """The jobs whose paths pass a switch, or a port's link in either direction."""
    jobs = revision.state.jobs
    if not jobs or subject == node_of(subject):
        return {name for name, job in jobs.items() if subject in job.switches}
    if (link := revision.topology.link.get(subject)) is None:
        return set()
    # A hop is the same bytes in any flow, so no plan has to be parsed.
    hops = [plan_pb2.PlannedFlow(path=[end]).SerializeToString() for end in (link.a, link.b)]
    return {
        name
        for name, job in jobs.items()
        if not job.switches.isdisjoint(map(node_of, (link.a, link.b)))
        and any(hop in page for hop in hops for page in job.pages)
    }
