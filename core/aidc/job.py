"""What a scheduler knows of a job: training, bare collectives, bare flows, storage or inference.

A job is checked here as far as it can be alone. `aidc_te.traffic` checks it against a topology.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import chain
from typing import Annotated

from aidc import fields, schema
from aidc.errors import InputError, Problem, refuse_if_any, suggestion
from aidc.fields import (
    ABOVE_ZERO,
    FINITE,
    MOST,
    Bytes,
    Count,
    Hosts,
    Name,
    Parse,
    Port,
    Positive,
    Seconds,
    Whole,
    whole_number,
)
from aidc.models import PRESETS, Layers, Shape
from aidc.units import DURATION

MAX_RANKS = 2**20
MAX_FLOWS = 4_000_000
MAX_QUEUE_PAIRS = 128
MAX_COLLECTIVES = 1000
STORAGE_WEIGHT = 0.25

AXES = ("tp", "cp", "ep", "dp", "pp")
NAMED_ORDERS = {
    "megatron": "tp-cp-ep-dp-pp",
    "deepspeed": "tp-cp-ep-dp-pp",
    "device-mesh": "tp-cp-ep-dp-pp",
    "llama3": "tp-cp-ep-pp-dp",
}
_MESH = re.compile(r"device-?mesh\((.*)\)")


def _order(value: object) -> str:
    """Axes from fastest to slowest, from such a list, a framework's name or a mesh's dimensions."""
    written = fields.text(value)
    word = written.lower().replace("_", "-").replace(" ", "")
    mesh = _MESH.fullmatch(word)
    axes = mesh[1].split(",")[::-1] if mesh else NAMED_ORDERS.get(word, word).split("-")
    if not set(axes) <= set(AXES) or len(set(axes)) < len(axes):
        raise ValueError(
            f"{written!r:.60} is not an order: list axes from fastest to slowest, each once, "
            f"like {'-'.join(AXES)}, or name one of {', '.join(NAMED_ORDERS)}"
        )
    return "-".join(axes)


def _preset(value: object) -> str:
    if (word := fields.text(value).lower()) not in PRESETS:
        hint = suggestion(word, PRESETS) or f"; the presets are {', '.join(PRESETS)}"
        raise ValueError(f"unknown model {value!r:.60}{hint}")
    return word


UdpPort = Annotated[int, Parse(whole_number(1, 2**16 - 1))]
QueuePairNumber = Annotated[int, Parse(whole_number(0, 2**24 - 1))]
MinRate = Annotated[float, Parse(replace(fields.rate, least=ABOVE_ZERO))]
Period = Annotated[float, Parse(replace(fields.span, or_zero=True))]
Lifetime = Annotated[float, Parse(fields.Range(DURATION.parse, 0.0, FINITE, "s"))]


class Op(StrEnum):
    ALL_REDUCE = "all-reduce"
    REDUCE_SCATTER = "reduce-scatter"
    ALL_GATHER = "all-gather"
    BROADCAST = "broadcast"
    REDUCE = "reduce"
    ALL_TO_ALL = "all-to-all"
    SEND_RECEIVE = "send-receive"


class Algorithm(StrEnum):
    RING = "ring"
    TREE = "tree"
    HALVING_DOUBLING = "halving-doubling"
    HIERARCHICAL = "hierarchical"


OPS_OF: Mapping[Algorithm, tuple[Op, ...]] = {
    Algorithm.RING: tuple(Op),
    Algorithm.TREE: (Op.ALL_REDUCE,),
    Algorithm.HALVING_DOUBLING: (Op.ALL_REDUCE, Op.REDUCE_SCATTER, Op.ALL_GATHER),
    Algorithm.HIERARCHICAL: tuple(op for op in Op if op is not Op.SEND_RECEIVE),
}


NCCL_KEYS = {
    "NCCL_IB_QPS_PER_CONNECTION": "queue_pairs",
    "NCCL_ALGO": "algorithm",
    "NCCL_PXN_DISABLE": "pxn",
}
"""NCCL's variables that change a job's flows, each with the key of a job that says the same."""


class Library(StrEnum):
    """What runs a job's collectives."""

    NCCL = "nccl"
    GLOO = "gloo"


class Precision(StrEnum):
    FP32 = "fp32"
    BF16 = "bf16"
    FP16 = "fp16"
    FP8 = "fp8"

    @property
    def bytes(self) -> int:
        return int(self.value[2:]) // 8


class Sharding(StrEnum):
    """What the data-parallel ranks divide among themselves."""

    DDP = "ddp"
    ZERO1 = "zero1"
    ZERO2 = "zero2"
    ZERO3 = "zero3"
    FSDP = "fsdp"
    HSDP = "hsdp"


class Dispatcher(StrEnum):
    """How tokens reach the ranks that hold their experts. The names are Megatron's."""

    ALLTOALL = "alltoall"
    ALLGATHER = "allgather"


@dataclass(frozen=True, slots=True)
class Flow:
    """Bytes from one NIC to another, once per iteration."""

    src: Port
    dst: Port
    bytes: Bytes
    phase: Name = "main"
    start: Seconds = 0.0


@dataclass(frozen=True, slots=True)
class Collective:
    op: Op
    bytes: Bytes
    """The whole buffer at one rank: an all-gather's output, a reduce-scatter's input."""
    algorithm: Algorithm = Algorithm.RING
    ranks: tuple[Whole, ...] = ()
    """Empty for all of the job's GPUs. The first is the root."""
    phase: Name | None = None
    """By default each collective has a phase to itself."""

    def __post_init__(self) -> None:
        if self.op not in OPS_OF[self.algorithm]:
            others = ", ".join(name for name, ops in OPS_OF.items() if self.op in ops)
            cause = f"{self.op} has no {self.algorithm} form; it has {others}"
            raise InputError.at("algorithm", cause=cause)
        refuse_if_any(_repeats(self.ranks, "ranks"))


@dataclass(frozen=True, slots=True)
class Parallelism:
    tp: Count = 1
    pp: Count = 1
    cp: Count = 1
    ep: Count = 1
    etp: Count | None = None
    """By default `tp`."""
    dp: Count | None = None
    """Follows from the GPU count. If given, it is checked."""
    order: Annotated[str, Parse(_order)] = NAMED_ORDERS["megatron"]


@dataclass(frozen=True, slots=True)
class Training:
    global_batch: Count
    sequence: Count
    micro_batch: Count = 1
    gpu_tflops: Positive = 400.0
    """Achieved per GPU, in model FLOPs."""
    virtual_stages: Layers = 1
    stage_layers: tuple[Whole, ...] = ()
    """The layers of each stage or each virtual stage; by default as even as they can be."""
    sequence_parallel: bool = True
    recompute: bool = False
    """Whether the backward pass runs each layer's forward pass again."""
    precision: Precision = Precision.BF16
    """Of activations."""
    parameter_precision: Precision | None = None
    """When they are gathered; by default `precision`."""
    gradient_precision: Precision = Precision.FP32
    sharding: Sharding = Sharding.DDP
    replicas: Count = 1
    """How many copies of the sharded state there are, each on consecutive data-parallel ranks."""
    algorithm: Algorithm = Algorithm.RING
    """Of the data-parallel collectives."""
    overlap: bool = False
    """Whether gradients are reduced during the backward pass."""
    dispatcher: Dispatcher | None = None
    """By default alltoall."""
    sync_every: Count | None = None
    """Each site trains by itself, and they exchange updates once in this many steps (DiLoCo)."""
    sync_fragments: Count | None = None
    """The model is exchanged in this many parts, at evenly spaced steps. By default it is whole."""
    sync_overlap: Whole | None = None
    """How many steps may run while an exchange is under way. By default none."""
    sync_precision: Precision | None = None
    """Of the updates that sites exchange; by default `gradient_precision`."""
    sync_compression: Annotated[float, Parse(fields.Range(fields.number, 1.0, 1e6))] | None = None
    """How many times smaller compression makes those updates."""
    recompute_layers: Layers | None = None
    """With `recompute`, how many layers of each virtual stage are recomputed. By default all."""

    def __post_init__(self) -> None:
        refuse_if_any(self._problems())

    @property
    def syncs_sites_apart(self) -> bool:
        """Whether gradients stay in their site, and updates cross in an exchange of their own."""
        is_smaller = self.sync_precision is not None or (self.sync_compression or 1) > 1
        return (self.sync_every or 1) > 1 or bool(self.sync_overlap) or is_smaller

    def _problems(self) -> Iterator[Problem]:
        for key in ("sync_fragments", "sync_overlap"):
            if (getattr(self, key) or 0) > (steps := self.sync_every or 1):
                yield Problem(f"must be at most sync_every, which is {steps:,}", (key,))
        if not 1e-3 <= self.gpu_tflops <= 1e6:
            yield Problem("expected TFLOP/s, from 0.001 to 1,000,000", ("gpu_tflops",))
        if self.sharding is Sharding.HSDP and self.replicas == 1:
            yield Problem("hsdp needs 'replicas' of 2 or more; with one it is fsdp", ("sharding",))
        if self.sharding is Sharding.DDP and self.replicas > 1:
            yield Problem("ddp shards nothing: choose a 'sharding' too", ("replicas",))
        if self.sharding is not Sharding.DDP and self.algorithm is Algorithm.TREE:
            cause = f"{self.sharding} needs reduce-scatter, which has no tree form"
            yield Problem(cause, ("algorithm",))


@dataclass(frozen=True, slots=True)
class Storage:
    """What the job's hosts write to storage and read from it, once per period."""

    hosts: Hosts
    checkpoint: Bytes | None = None
    """By default the weights and optimiser state of the job's model, if it names one."""
    dataset: Bytes | None = None

    def __post_init__(self) -> None:
        schema.read_strings(self, "hosts")


@dataclass(frozen=True, slots=True)
class Inference:
    """Key-value caches that go from prefill hosts to decode hosts."""

    prefill: Hosts
    decode: Hosts
    prompt: Count
    """Tokens per request."""
    requests: Count = 1
    """Per period."""
    precision: Precision = Precision.BF16

    def __post_init__(self) -> None:
        schema.read_strings(self, "prefill", "decode")


@dataclass(frozen=True, slots=True)
class Connection:
    """One queue pair between two NICs, as its host reports it."""

    src: Port
    dst: Port
    queue_pair: Whole = 0
    """Its index among those of the NIC pair: NCCL opens `queue_pairs` for each channel."""
    source_port: UdpPort | None = None
    src_qp: QueuePairNumber | None = None
    dst_qp: QueuePairNumber | None = None


@dataclass(frozen=True, slots=True)
class Device:
    """A network device as NCCL numbers and names it."""

    host: Name
    index: Whole
    name: str | None = None
    """For a device that NCCL merged from several NICs, their names joined by ``+``."""


@dataclass(frozen=True, slots=True)
class ObservedPair:
    src: Device
    dst: Device
    channels: Count = 1


@dataclass(frozen=True, slots=True)
class Job:
    name: Name
    hosts: Hosts = ()
    """In rank order."""
    rank_map: tuple[Port, ...] = field(default=(), metadata={MOST: MAX_RANKS})
    """Each rank's ``host:gpu``, where ranks do not simply fill `hosts` in order."""
    parallelism: Parallelism | None = None
    model: Annotated[str, Parse(_preset)] | None = None
    shape: Shape | None = None
    """In place of `model`."""
    training: Training | None = None
    collectives: tuple[Collective, ...] = ()
    flows: tuple[Flow, ...] = field(default=(), metadata={MOST: MAX_FLOWS})
    storage: Storage | None = None
    inference: Inference | None = None
    observed: tuple[ObservedPair, ...] = field(default=(), metadata={MOST: MAX_FLOWS})
    """The NIC pairs in the job's NCCL logs, which take the place of the expected ones."""
    pxn: bool = True
    """Whether a GPU's direct sends leave by the NIC on the receiver's rail, or by its own."""

    tenant: Name = "default"
    weight: Positive = 0.0
    """If not given, 1; for a storage job, STORAGE_WEIGHT."""
    min_rate: MinRate | None = None
    """Guaranteed to the largest flow of each phase, and to the others in proportion."""
    period: Period | None = None
    ttl: Lifetime | None = None
    """The controller deletes the job after this long, unless it is renewed."""
    attempt: Annotated[int, Parse(whole_number(0, 2**32 - 1))] = 0
    """How often the scheduler has restarted the job."""
    queue_pairs: Annotated[int, Parse(whole_number(1, MAX_QUEUE_PAIRS))] = 1
    source_ports: tuple[UdpPort, ...] = ()
    """The UDP source port of each queue pair, where all NIC pairs use the same ones."""
    connections: tuple[Connection, ...] = field(default=(), metadata={MOST: MAX_FLOWS})
    library: Library | None = None
    """By default NCCL."""

    def __post_init__(self) -> None:
        schema.read_strings(self, "hosts", "rank_map")
        if not self.weight:
            object.__setattr__(self, "weight", STORAGE_WEIGHT if self.storage else 1.0)
        refuse_if_any(_kind_problems(self))
        refuse_if_any((*_model_problems(self), *_host_problems(self), *_queue_pair_problems(self)))

    @property
    def model_shape(self) -> Shape | None:
        return PRESETS[self.model] if self.model else self.shape

    @property
    def most_queue_pairs(self) -> int:
        """Of one NIC pair. It has more than `queue_pairs` if it carries several channels."""
        is_fixed = self.source_ports or self.queue_pairs == 1
        return (
            self.queue_pairs if is_fixed else MAX_QUEUE_PAIRS - MAX_QUEUE_PAIRS % self.queue_pairs
        )

    def named_hosts(self) -> Iterator[str]:
        """Every host that it names under any key, some of them more than once."""
        yield from self.hosts
        if self.storage:
            yield from self.storage.hosts
        if self.inference:
            yield from (*self.inference.prefill, *self.inference.decode)
        pairs: Iterator[Flow | Connection] = chain(self.flows, self.connections)
        nics = (end for pair in pairs for end in (pair.src, pair.dst))
        yield from (place.partition(":")[0] for place in chain(self.rank_map, nics))
        yield from (end.host for pair in self.observed for end in (pair.src, pair.dst))


def _kind_problems(job: Job) -> Iterator[Problem]:
    kinds = ("training", "collectives", "flows", "storage", "inference")
    given = [kind for kind in kinds if getattr(job, kind)]
    if len(given) > 1:
        cause = f"a job has either {given[0]} or {given[1]}: make them two jobs"
        yield Problem(cause, (given[1],))
    elif not job.training and (job.parallelism or (job.model_shape and not given)):
        yield Problem("'training' is missing, with global_batch and sequence")
    elif not given and not job.observed:
        yield Problem(f"the job sends nothing: give it one of {', '.join(kinds)}")
    if len(job.collectives) > MAX_COLLECTIVES:
        yield Problem(f"more than {MAX_COLLECTIVES:,} collectives", ("collectives",))


def _model_problems(job: Job) -> Iterator[Problem]:
    if job.model and job.shape:
        yield Problem("give 'model' or 'shape', not both", ("shape",))
    if (job.training or job.inference) and not job.model_shape:
        yield Problem("'model' is missing")
    if job.storage and not (job.storage.checkpoint or job.storage.dataset or job.model_shape):
        yield Problem("give 'checkpoint' or 'dataset', or the job's 'model'", ("storage",))


def _host_problems(job: Job) -> Iterator[Problem]:
    lists: dict[tuple[str, ...], tuple[str, ...]] = {}
    if job.hosts or job.storage or ((job.training or job.collectives) and not job.rank_map):
        lists["hosts",] = job.hosts
    if job.storage:
        lists["storage", "hosts"] = job.storage.hosts
    if job.inference:
        lists["inference", "prefill"] = job.inference.prefill
        lists["inference", "decode"] = job.inference.decode
    for path, hosts in lists.items():
        if not hosts:
            yield Problem(f"{path[-1]!r} is missing", path[:-1])
        yield from _repeats(hosts, *path)


def _queue_pair_problems(job: Job) -> Iterator[Problem]:
    if job.source_ports and len(job.source_ports) != job.queue_pairs:
        cause = f"{len(job.source_ports)} source ports for {job.queue_pairs} queue_pairs"
        yield Problem(cause, ("source_ports",))
    yield from _repeats(job.source_ports, "source_ports")
    for index, connection in enumerate(job.connections):
        if connection.queue_pair >= job.most_queue_pairs:
            cause = f"must be below {job.most_queue_pairs}, as queue_pairs is {job.queue_pairs}"
            yield Problem(cause, ("connections", index, "queue_pair"))


def _repeats(items: tuple[object, ...], *path: str) -> Iterator[Problem]:
    """The first item that is listed twice."""
    seen = set()
    for item in items:
        if item in seen:
            yield Problem(f"{item} is listed twice", path)
            return
        seen.add(item)
