"""A job's parts, and how fast the planner lets it run while some of them are unwell."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from aidc.errors import InputError
from aidc.fields import Port
from aidc.job import Job
from aidc.prediction import Conditions
from aidc.topology import Role, Topology, node_of
from aidc_sim.availability.failures import Failures, Recovery
from aidc_sim.availability.markov import Group
from aidc_te.planning import plan
from aidc_te.prediction import variants
from aidc_te.prediction.iteration import times
from aidc_te.prediction.network import Network
from aidc_te.prediction.routing import PLAN_SECONDS
from aidc_te.prediction.variants import Part
from aidc_te.traffic import Workload, expand

_Damage = tuple[tuple[int, int, int], ...]
"""Groups by index, each with how many of its parts are degraded and how many have failed."""


class Impact:
    def __init__(
        self, topology: Topology, job: Job, conditions: Conditions, failures: Failures
    ) -> None:
        self._topology, self._job, self._conditions = topology, job, conditions
        self._network = Network.of(topology, conditions)
        self.step_seconds = times(self._network, self._network.workload(job)).total
        found = [pair for pair in _groups(topology, job, failures) if not pair[0].kind.perfect]
        self.groups = [group for group, _ in found]
        self._parts = [parts for _, parts in found]
        self._speed_with = cache(self._predicted)

    def speed(self, counts: Sequence[Sequence[int]]) -> tuple[float, str]:
        """Fibre faults are planned together. Of the others, the worst one alone sets the pace."""
        fibres, speeds = [], [(1.0, "")]
        for index, (_, degraded, failed) in enumerate(counts):
            if (cause := self.groups[index].cause) == "fibre" and (degraded or failed):
                fibres.append((index, degraded, failed))
            elif degraded or failed:
                speeds.append(
                    (self._speed_with(((index, int(not failed), min(failed, 1)),)), cause)
                )
        if fibres:
            speeds.append((self._speed_with(tuple(fibres)), "fibre"))
        return min(speeds)

    def _predicted(self, damage: _Damage) -> float:
        job, network, training = self._job, self._network, self._job.training
        assert training
        left: dict[Port, float] = {}
        for index, degraded, failed in damage:
            share = self.groups[index].kind.degraded_share or 1.0
            if self.groups[index].cause == "gpu":  # Every rank waits for the slowest.
                slow = max(training.gpu_tflops * share, 1e-3)
                job = replace(job, training=replace(training, gpu_tflops=slow))
            for place, part in enumerate(self._parts[index][: failed + degraded]):
                for port in part.ports:
                    left[port] = 0.0 if place < failed else share * (left.get(port) != 0)
        if left:
            network = Network.of(variants.damaged(self._topology, left), self._conditions)
        try:
            return min(self.step_seconds / times(network, network.workload(job)).total, 1.0)
        except InputError:  # No route is left.
            return 0.0


def _groups(topology: Topology, job: Job, failures: Failures) -> Iterator[tuple[Group, list[Part]]]:
    """The job's GPUs, the modules and switches on its planned paths, and every fibre."""
    gpus = len(Workload.of(topology, job).gpus)
    yield Group("gpu", gpus, failures.kind("gpu"), spared=True), []
    flows = plan(topology, [expand(topology, job)], time_limit=PLAN_SECONDS).flows
    ports = dict.fromkeys(port for flow in flows for port in flow.current_path)
    links = {(link := topology.link[port]).a: link for port in ports}
    modules = [Part(a, (a,)) for a, link in links.items() if not topology.is_long(link)]
    for parts in variants.alike(topology, modules):
        link, kind = links[parts[0].name], failures.kind("module")
        # A host that loses a NIC leaves the job, as if it had lost a GPU.
        if at_host := not topology.nic_index.keys().isdisjoint((link.a, link.b)):
            kind = replace(kind, recovery=failures.kind("gpu").recovery or Recovery.CHECKPOINT)
        yield Group("module", 2 * len(parts), kind, spared=at_host), parts
    nodes = [n for n in dict.fromkeys(map(node_of, ports)) if topology.node[n].role != Role.HOST]
    for parts in variants.alike(topology, [variants.switch(topology, name) for name in nodes]):
        yield Group("switch", len(parts), failures.kind("switch")), parts
    for parts in variants.alike(topology, variants.fibres(topology)):
        yield Group("fibre", len(parts), failures.kind("fibre")), parts
