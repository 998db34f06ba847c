"""What each kind of training job says of its replicas, and how its operator marks their pods."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

from aidc import fields
from aidc.schedulers.kubernetes.objects import Value

MAX_REPLICAS = 100_000

_COUNT = fields.whole_number(0, MAX_REPLICAS)
_ACCELERATOR = re.compile(
    r"[\w.-]+/(gpu|tpu|npu|xpu|gaudi|neuron(device)?|ascend\w*|mig-[\w.]+|i915|xe)", re.I
)
_PROCESSES = re.compile(r"--nproc[-_]per[-_]node[= ]+[\\\"']*([^\s\\\"']+)")
_MPIRUN = re.compile(r"(?<![\w-])(?:mpirun|mpiexec(?:\.hydra)?|horovodrun)\s.*")
_PER_NODE = r"\s(?:-N|--?npernode|-ppn)\s+"
_MPI_PROCESSES = re.compile(rf"{_PER_NODE}(\d{{1,5}})\b|ppr:(\d{{1,5}}):node")
_MPI_VARIABLE = re.compile(rf"(?:{_PER_NODE}|ppr:)[\\\"']*(\$[^\s\\\"':]+)")
_MPI_TOTAL = re.compile(r"\s--?np?\s+[\\\"']*(\d{1,9}\b|\$[^\s\\\"']{1,60})")
_KUBEFLOW, _JOBSET, _VOLCANO = "training.kubeflow.org/", "jobset.sigs.k8s.io/", "volcano.sh/"
_FIRST = ("master", "launcher")


@dataclass(frozen=True)
class Task:
    """Pods that are alike."""

    name: str
    replicas: Sequence[str]
    """What `Operator.replica` gives for each pod, in rank order."""
    gpus: int
    """Of each pod; 0 if it asks for none."""
    processes: int | None
    """Of each pod, if the job says."""
    command: str = ""
    doubt: str = ""
    """What had to be assumed."""


@dataclass(frozen=True)
class Operator:
    job_label: str
    replica: Callable[[Value], tuple[str, str]]
    """A pod's task, and which of its replicas the pod is."""
    tasks: Callable[[Value, Sequence[Value]], Iterator[Task]]
    """From the job and its live pods."""
    attempt_key: str = "retryCount"
    any_launcher: bool = False
    """Whether the operator leaves it to the pods' commands which of them starts the ranks."""

    def ranked_tasks(self, manifest: Value, pods: Sequence[Value]) -> list[Task]:
        """Those with ranks, in rank order: the master, then the others as they are listed."""
        tasks, replicas = [], 0
        for task in self.tasks(manifest, pods):
            if (replicas := replicas + len(task.replicas)) > MAX_REPLICAS:
                raise manifest.at("spec").fault(f"more than {MAX_REPLICAS:,} replicas")
            tasks.append(task)
        tasks.sort(key=lambda task: task.name not in _FIRST)
        calls = (_MPIRUN.search(task.command) for task in tasks if self.any_launcher)
        if mpirun := next(filter(None, calls), None):
            # One that calls mpirun is a launcher under any name, unless it has accelerators.
            tasks = [t for t in tasks if t.gpus or not _MPIRUN.search(t.command)] or tasks
        # Beside tasks with accelerators, one without is a launcher.
        working = [task for task in tasks if task.gpus]
        working = working or [task for task in tasks if task.name != "launcher"]
        if not mpirun or _PROCESSES.search(mpirun[0]):
            return working
        working = [replace(task, processes=task.processes or task.gpus) for task in working]
        return list(_started_by(mpirun[0], working))


def operator_of(manifest: Value) -> Operator | None:
    is_volcano = manifest.text("apiVersion").startswith("batch.volcano.sh/")
    kind = manifest.text("kind")
    return OPERATORS.get("Volcano job" if is_volcano and kind == "Job" else kind)


def _task(name: str, replicas: Sequence[str], pod_spec: Value, stated: Value | None = None) -> Task:
    gpus, words, variables = 0, list[object](), dict[str, str]()
    for container in pod_spec.at("containers").items():
        asked = {
            key: amounts.at(key).read(fields.whole_number(0))
            for amounts in (container.at("resources", kind) for kind in ("requests", "limits"))
            for key in filter(_ACCELERATOR.fullmatch, map(str, amounts.keys()))
        }
        gpus += sum(asked.values())
        words += (word.data for key in ("command", "args") for word in container.at(key).items())
        variables |= {v.text("name"): str(v.at("value").data) for v in container.at("env").items()}
    command = re.sub(r"(?m)(?:^|\s)#.*", "", "\n".join(map(str, words))).replace("\n", " ")
    # The launcher's own flag wins over what the operator tells it.
    flag = _PROCESSES.search(command)
    written = flag[1] if flag else variables.get("PET_NPROC_PER_NODE", "")
    written = variables.get(written.strip("$(){}"), written) or str(stated.data if stated else None)
    task = Task(name, replicas, gpus, None, command)
    if written.isdecimal():
        return replace(task, processes=int(written[:9]) or None)
    if written.lower() in ("none", "auto", "gpu"):
        return task
    return replace(task, doubt=f"{written!r:.60} processes a pod is no number: assumed one a GPU")


def _numbered(name: str, spec: Value, stated: Value | None = None) -> Task:
    replicas = [str(n) for n in range(spec.at("replicas").read(_COUNT, 1))]
    return _task(name.lower(), replicas, spec.at("template", "spec"), stated)


def _last_number(pod: Value) -> str:
    return pod.text("metadata", "name").rpartition("-")[2]


def _pytorch_tasks(manifest: Value, pods: Sequence[Value]) -> Iterator[Task]:
    spec = manifest.at("spec")
    stated = spec.at("nprocPerNode")
    stated = spec.at("elasticPolicy", "nProcPerNode") if stated.data is None else stated
    for name in (specs := spec.at("pytorchReplicaSpecs")).keys():  # noqa: SIM118
        yield _numbered(name, specs.at(name), stated)


def _volcano_tasks(manifest: Value, pods: Sequence[Value]) -> Iterator[Task]:
    return (_numbered(task.text("name"), task) for task in manifest.at("spec", "tasks").items())


def _mpi_tasks(manifest: Value, pods: Sequence[Value]) -> Iterator[Task]:
    spec = manifest.at("spec")
    specs, slots = spec.at("mpiReplicaSpecs"), spec.at("slotsPerWorker")
    tasks = [_numbered(name, specs.at(name), slots) for name in specs.keys()]  # noqa: SIM118
    mpirun = " ".join(task.command for task in tasks if task.name == "launcher")
    if not spec.at("runLauncherAsWorker").read(fields.flag, False):
        tasks = [task for task in tasks if task.name != "launcher"]
    return _started_by(mpirun, tasks)


def _started_by(mpirun: str, tasks: Sequence[Task]) -> Iterator[Task]:
    """The tasks with the ranks that this command starts on each pod."""
    each, total = _MPI_PROCESSES.search(mpirun), _MPI_TOTAL.search(mpirun)
    counts = [int(each[1] or each[2]) if each else task.processes or 1 for task in tasks]
    ranks = sum(count * len(task.replicas) for count, task in zip(counts, tasks, strict=True))
    doubt = (
        f"mpirun starts {total[1]} ranks, but its pods' {ranks} are assumed"
        if total and total[1] != str(ranks)
        else ""
    )
    if variable := _MPI_VARIABLE.search(mpirun):
        doubt = f"mpirun's {variable[1]!r:.60} ranks a pod is no number: assumed {ranks} in all"
    for task, processes in zip(tasks, counts, strict=True):
        yield replace(task, processes=processes, doubt=task.doubt or doubt)


def _mpi_replica(pod: Value) -> tuple[str, str]:
    """A worker's label counts from 1 if the launcher works too, but its name always from 0."""
    role = (pod.mark(_KUBEFLOW + "job-role") or pod.mark(_KUBEFLOW + "replica-type")).lower()
    return ("worker", _last_number(pod)) if role == "worker" else ("launcher", "0")


def _jobset_tasks(manifest: Value, pods: Sequence[Value]) -> Iterator[Task]:
    """Where it runs in steps, only those that have pods now."""
    steps, running = (
        manifest.at("spec", "replicatedJobs").items(),
        {_jobset_replica(p)[0] for p in pods},
    )
    if running and any(each.at("dependsOn").data for each in steps):
        steps = [each for each in steps if each.text("name") in running]
    for each in steps:
        jobs, job = each.at("replicas").read(_COUNT, 1), each.at("template", "spec")
        if jobs * (width := job.at("parallelism").read(_COUNT, 1)) > MAX_REPLICAS:
            raise each.fault(f"more than {MAX_REPLICAS:,} replicas")
        replicas = [f"{a}-{b}" for a, b in product(range(jobs), range(width))]
        yield _task(each.text("name"), replicas, job.at("template", "spec"))


def _jobset_replica(pod: Value) -> tuple[str, str]:
    within = pod.mark("batch.kubernetes.io/job-completion-index") or "0"
    job = pod.mark(_JOBSET + "job-index") or "0"
    return pod.mark(_JOBSET + "replicatedjob-name").lower(), f"{job}-{within}"


def _trainjob_tasks(manifest: Value, pods: Sequence[Value]) -> Iterator[Task]:
    """Its runtime holds the templates, so the pods stand in for them."""
    trainer = manifest.at("spec", "trainer")
    specs = {_jobset_replica(pod)[0]: pod.at("spec") for pod in pods}
    launcher = _task("launcher", ["0-0"], specs["launcher"]) if "launcher" in specs else None
    works_too = bool(launcher and launcher.gpus)
    seen = sum(_jobset_replica(pod)[0] == "node" for pod in pods)
    nodes = trainer.at("numNodes").read(_COUNT, max(seen + works_too, 1)) - works_too
    stated = trainer.at("numProcPerNode")
    if works_too:
        yield _task("launcher", ["0-0"], specs["launcher"], stated)
    yield _task("node", [f"0-{n}" for n in range(nodes)], specs.get("node", trainer), stated)


def _by_labels(task: str, index: str) -> Callable[[Value], tuple[str, str]]:
    """Older Volcano numbers its pods only in their names."""
    return lambda pod: (pod.mark(task).lower(), pod.mark(index) or _last_number(pod))


OPERATORS = {
    "PyTorchJob": Operator(
        _KUBEFLOW + "job-name",
        _by_labels(_KUBEFLOW + "replica-type", _KUBEFLOW + "replica-index"),
        _pytorch_tasks,
    ),
    "TrainJob": Operator(_JOBSET + "jobset-name", _jobset_replica, _trainjob_tasks),
    "JobSet": Operator(
        _JOBSET + "jobset-name", _jobset_replica, _jobset_tasks, "restarts", any_launcher=True
    ),
    "MPIJob": Operator(_KUBEFLOW + "job-name", _mpi_replica, _mpi_tasks),
    "Volcano job": Operator(
        _VOLCANO + "job-name",
        _by_labels(_VOLCANO + "task-spec", _VOLCANO + "task-index"),
        _volcano_tasks,
        any_launcher=True,
    ),
}
