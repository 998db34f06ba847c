"""A training job and its pods, as a job."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from aidc.errors import InputError, Problem, suggestion
from aidc.job import NCCL_KEYS, Job
from aidc.schedulers.description import described_job
from aidc.schedulers.kubernetes.nodes import Hosts
from aidc.schedulers.kubernetes.objects import Value, objects_in
from aidc.schedulers.kubernetes.operators import (
    OPERATORS,
    Operator,
    Task,
    operator_of,
)
from aidc.topology import Topology

ANNOTATION = "aidc/job"

_GLOO = re.compile(r"backend\W{1,4}gloo\b", re.I)


def read_job(topology: Topology, *paths: str | Path) -> tuple[Job, list[str]]:
    """The one training job among the files' objects, and what had to be assumed of it."""
    objects = [found for path in paths for found in objects_in(path)]
    manifest, operator = _the_job(objects, str(paths[0]))
    metadata = manifest.at("metadata")
    annotation = metadata.at("annotations", ANNOTATION)
    if not isinstance(annotation.data, str):
        raise annotation.fault("describe the job's traffic here, as text: its model and training")

    pods = (each for each in objects if each.text("kind") in ("Pod", ""))
    ranked = _ranked(manifest, operator, [pod for pod in pods if _is_of(manifest, operator, pod)])
    hosts = Hosts(topology)
    placed = [(_host(hosts, pod), task) for pod, task in ranked]
    rank_map = _rank_map(topology, placed, manifest)
    first = ranked[0][0]
    namespace = metadata.text("namespace") or first.text("metadata", "namespace")
    attempt = manifest.at("status", operator.attempt_key).data
    try:
        job = described_job(
            annotation.data,
            list(dict.fromkeys(host for host, _ in placed)),
            name=f"{namespace or 'default'}.{metadata.text('name')}",
            tenant=namespace or None,
            rank_map=rank_map,
            attempt=attempt or first.mark("jobset.sigs.k8s.io/restart-attempt"),
        )
    except InputError as error:
        inside = (str(replace(found, file=None)) for found in error.problems)
        raise InputError(*map(annotation.problem, inside)) from None
    assumes_gpus = bool(rank_map) and sorted(job.rank_map) == sorted(rank_map or ())
    notes = _notes(manifest, job, [task for _, task in ranked], assumes_gpus)
    return job, [*notes, *_unread_settings(manifest, first)]


def _the_job(objects: Sequence[Value], file: str) -> tuple[Value, Operator]:
    found = [(each, operator) for each in objects if (operator := operator_of(each))]
    if sorted(each.text("kind") for each, _ in found) == ["JobSet", "TrainJob"]:
        found = [pair for pair in found if pair[0].text("kind") == "TrainJob"]
    if len(found) != 1:
        *kinds, last = OPERATORS
        cause = f"expected one {', '.join(kinds)} or {last}, found {len(found)}"
        raise InputError(Problem(cause, file=file))
    return found[0]


def _notes(manifest: Value, job: Job, tasks: Sequence[Task], assumes_gpus: bool) -> Iterator[str]:
    if assumes_gpus:
        yield "Kubernetes does not say which GPUs a pod has: assumed the first ones"
    yield from dict.fromkeys(task.doubt for task in tasks if task.doubt)
    if any(not task.gpus and not task.processes for task in tasks):
        yield "its pods ask for no accelerator: assumed a rank on every GPU of their hosts"
    if fewer := next((t for t in tasks if t.processes and t.processes < t.gpus), None):
        yield f"each pod has {fewer.gpus} GPUs but starts {fewer.processes} rank(s)"
    if manifest.at("spec", "elasticPolicy").data is not None:
        yield "an elastic rendezvous picks its own ranks: assumed the order of the pods"
    if manifest.text("kind") == "TrainJob" and not manifest.text("spec", "trainer", "numNodes"):
        yield "only its runtime says how many nodes it has: assumed that every pod is listed"
    if job.library is None and any(map(_GLOO.search, {task.command for task in tasks})):
        yield f"its command names gloo, but NCCL is assumed: put library in {ANNOTATION}"


def _unread_settings(manifest: Value, pod: Value) -> Iterator[str]:
    """They may stand in an `env`, a script or mpirun's flags. A runtime's show only in a pod."""
    text = str([each.at("spec").data for each in (manifest, pod)])
    for name, key in NCCL_KEYS.items():
        if name in text:
            yield f"it sets {name}, which is not read: `{key}` in {ANNOTATION} must agree"


def _ranked(manifest: Value, operator: Operator, pods: Sequence[Value]) -> list[tuple[Value, Task]]:
    """Each replica's pod, in rank order."""
    live: dict[tuple[str, str], Value] = {}
    for pod in pods:
        if live.setdefault(replica := operator.replica(pod), pod) is not pod:
            raise pod.fault(f"a second live pod is {' '.join(replica)}")
    tasks, spec = operator.ranked_tasks(manifest, pods), manifest.at("spec")
    if not (wanted := [(task, replica) for task in tasks for replica in task.replicas]):
        raise spec.fault("the job has no replicas")
    if absent := [f"{task.name} {n}" for task, n in wanted if (task.name, n) not in live]:
        raise spec.fault(
            f"{len(absent):,} of {len(wanted):,} replicas have no live pod, such as {absent[0]}: "
            f"list them with kubectl get pods -l {operator.job_label}=NAME -o json"
        )
    return [(live[task.name, n], task) for task, n in wanted]


def _is_of(manifest: Value, operator: Operator, pod: Value) -> bool:
    """Whether the pod is of this run of the job. An earlier run's may still be listed."""
    job, own = manifest.at("metadata"), pod.at("metadata")
    # The pods of a JobSet, and an MPIJob's launcher, belong to a batch Job in between.
    owners = {
        owner.text("uid")
        for owner in own.at("ownerReferences").items()
        if (owner.text("apiVersion"), owner.text("kind")) != ("batch/v1", "Job")
    }
    if manifest.text("kind") == "JobSet":
        owners |= {pod.mark("jobset.sigs.k8s.io/jobset-uid")} - {""}
    return (
        pod.mark(operator.job_label) == job.text("name") != ""
        and job.text("namespace") in ("", own.text("namespace"))
        and (job.text("uid") in {"", *owners} or not owners)
        and not own.text("deletionTimestamp")
        and pod.text("status", "phase") not in ("Failed", "Succeeded")
    )


def _host(hosts: Hosts, pod: Value) -> str:
    place = pod.at("spec", "nodeName")
    if not (node := place.text()):
        raise place.fault(f"pod {pod.text('metadata', 'name')} is not scheduled yet")
    if not (host := hosts.of(node)):
        raise place.fault(f"the topology has no host {node!r:.60}{suggestion(node, hosts.names)}")
    return host


def _rank_map(
    topology: Topology, pods: Sequence[tuple[str, Task]], manifest: Value
) -> list[str] | None:
    """None if each pod has a rank on every GPU of its host."""
    ranks, used = [], Counter[str]()
    for host, task in pods:
        first, there = used[host], topology.gpus(host)
        used[host] += (held := task.gpus or task.processes or there)
        if used[host] > there:
            raise manifest.at("spec").fault(f"pods take {used[host]} GPUs of {host}'s {there}")
        if (task.processes or 0) > held:
            raise manifest.at("spec").fault(f"a pod starts {task.processes} ranks on {held} GPUs")
        ranks += [f"{host}:{first + rank}" for rank in range(task.processes or held)]
    is_whole = len(used) == len(pods) and len(ranks) == sum(map(topology.gpus, used))
    return None if is_whole else ranks
