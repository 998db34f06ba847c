"""The collectives of one training iteration. docs/traffic.md derives each formula."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from aidc.errors import Problem, refuse_if_any
from aidc.job import Algorithm, Dispatcher, Job, Op, Parallelism, Sharding, Training
from aidc.models import Shape
from aidc_te.flows import Floats, Ints
from aidc_te.traffic import transformer
from aidc_te.traffic.exchange import Exchange
from aidc_te.traffic.gpus import Gpus, spread
from aidc_te.traffic.layout import Layout, lay_out
from aidc_te.traffic.sync import SYNC, between_sites, site_parts, within_sites

_SHARDED_PARAMETERS = (Sharding.ZERO3, Sharding.FSDP, Sharding.HSDP)


@dataclass(frozen=True)
class Iteration:
    """A training job laid out over its GPUs. Building one that cannot run raises InputError."""

    shape: Shape
    training: Training
    layout: Layout
    gpus: Gpus

    def __post_init__(self) -> None:
        refuse_if_any((*self._degree_problems(), *self._batch_problems(), *self._stage_problems()))

    @classmethod
    def of(cls, job: Job, gpus: Gpus) -> "Iteration":
        shape = job.model_shape
        assert shape
        assert job.training
        layout = lay_out(job.parallelism or Parallelism(), len(gpus), shape.experts is not None)
        return cls(shape, job.training, layout, gpus)

    @property
    def micro_batches(self) -> int:
        """Through each pipeline."""
        return self.training.global_batch // (self.training.micro_batch * self.layout.dense["dp"])

    @cached_property
    def chunk_layers(self) -> Ints:
        """The layers of each chunk, in the model's order. Chunks are dealt round the stages."""
        pp, chunks = self.layout.dense["pp"], self.training.virtual_stages
        counts = np.array(self.training.stage_layers or _even_stages(self.shape.layers, pp))
        if len(counts) == pp:
            counts = (counts + np.arange(chunks)[:, None]) // chunks
        return counts.ravel()

    @cached_property
    def stage_of_layer(self) -> Ints:
        stages = np.arange(len(self.chunk_layers)) % self.layout.dense["pp"]
        return np.repeat(stages, self.chunk_layers)

    def by_stage(self, by_layer: Floats | None = None) -> Floats:
        """The sum over each pipeline stage's layers; by default, their count."""
        sums = np.bincount(self.stage_of_layer, by_layer, minlength=self.layout.dense["pp"])
        return sums.astype(np.float64)

    def rank_parameters(self) -> tuple[Floats, Floats]:
        """By stage, a rank's parameters outside routed experts and in them, before sharding."""
        dense, expert = map(self.by_stage, transformer.layer_parameters(self.shape))
        first, last = transformer.end_parameters(self.shape)
        dense[0] += first
        dense[-1] += last
        if self.shape.tied_embeddings and len(dense) == 1:
            dense -= transformer.embedding_parameters(self.shape)
        sizes = self.layout.degrees
        return dense / sizes["tp"], expert / (sizes["etp"] * sizes["ep"])

    @property
    def flops(self) -> float:
        """The model's, which leave out what is recomputed."""
        tokens = self.training.global_batch * self.training.sequence
        return tokens * transformer.token_flops(self.shape, self.training.sequence)

    @property
    def seconds(self) -> float:
        """The compute alone, at `gpu_tflops`: the shortest that the period can be."""
        training = self.training
        layers = float(
            transformer.layer_flops(self.shape, training.sequence) @ self.recomputed_share
        )
        again = training.global_batch * training.sequence * layers
        tflops = float(self.stage_tflops(training.gpu_tflops).mean())
        return (self.flops + again) / (self.layout.world * tflops * 1e12)

    @cached_property
    def recomputed(self) -> Floats:
        """By layer, 1 if the backward pass runs its forward pass again, and else 0."""
        in_chunk = spread(self.chunk_layers)[1]
        most = self.training.recompute * (self.training.recompute_layers or self.shape.layers)
        return (in_chunk < most).astype(np.float64)

    @property
    def recomputed_share(self) -> Floats:
        """By layer, what recomputing adds to its FLOPs, of which the forward pass is a third."""
        return self.recomputed / 3

    def stage_tflops(self, most: float) -> Floats:
        """By stage, the speed of its slowest GPU, for which the others wait; at most `most`."""
        return np.minimum(self._slowest_gpus, most)

    @cached_property
    def _slowest_gpus(self) -> Floats:
        return np.asarray(self.gpus.tflops[self.layout.groups("pp")].min(axis=0))

    def shard_ranks(self, *axes: str) -> int:
        """The fewest ranks, along these axes, that divide one copy of the sharded state."""
        groups = self.layout.groups(*axes)
        shards = groups.reshape(-1, groups.shape[1] // self.training.replicas)
        if not self.training.syncs_sites_apart:
            return int(shards.shape[1])
        return min(site_parts(shards, self.gpus.site))

    @property
    def overlaps(self) -> bool:
        """Whether data-parallel traffic runs beside the rest. Sharded parameters always do."""
        return self.training.overlap or self.training.sharding in _SHARDED_PARAMETERS

    @property
    def acts_as(self) -> Sharding:
        """The ZeRO stage with the same traffic. In a pipeline, FSDP keeps what it has gathered."""
        if self.training.sharding in (Sharding.FSDP, Sharding.HSDP):
            return Sharding.ZERO1 if self.layout.dense["pp"] > 1 else Sharding.ZERO3
        return self.training.sharding

    def exchanges(self) -> list[Exchange]:
        """Each axis has a phase of its own, unless they overlap."""
        axes = (self._tensor, self._context, self._expert, self._pipeline, self._data)
        found = [
            exchange
            for axis in axes
            for exchange in axis()
            if exchange.groups.shape[1] > 1 and (exchange.bytes * exchange.calls).any()
        ]
        if self.overlaps and any(exchange.axis == "dp" for exchange in found):
            return [e if e.axis == SYNC else replace(e, phase="overlapped") for e in found]
        return found

    @property
    def tokens(self) -> float:
        """In one micro-batch, on one rank of a context-parallel group."""
        return self.training.micro_batch * self.training.sequence / self.layout.dense["cp"]

    @property
    def _activation(self) -> float:
        """The bytes that pass from one layer to the next, over a whole tensor-parallel group."""
        return self.tokens * self.shape.hidden * self.training.precision.bytes

    @property
    def _held_activation(self) -> float:
        """One rank's part of them."""
        return self._activation / (
            self.layout.dense["tp"] if self.training.sequence_parallel else 1
        )

    def _passes(self, by_layer: Floats, backward: int) -> Floats:
        """By stage, how often an iteration goes through these blocks: forward, and perhaps back."""
        return self.by_stage(by_layer * (1 + self.recomputed + backward)) * self.micro_batches

    def _exchange(
        self,
        axis: str,
        what: str,
        op: Op,
        groups: Ints,
        size: Floats | float,
        calls: Floats | float,
    ) -> Exchange:
        """`size` and `calls` are the same for all groups, or given by pipeline stage."""
        stage, stages = self.layout.stage(groups[:, 0]), self.layout.dense["pp"]
        size, calls = (np.broadcast_to(np.float64(1) * x, stages)[stage] for x in (size, calls))
        algorithm = self.training.algorithm if axis == "dp" else Algorithm.RING
        return Exchange(axis, axis, what, op, groups, size, calls, algorithm)

    def _tensor(self) -> Iterator[Exchange]:
        # Attention and the MLP each sum their output going forward, and their input going back.
        # Routed experts do so in their own groups; a shared expert is an MLP like any other.
        routed_only = self.shape.experts is not None and not self.shape.experts.shared_ffn
        blocks = transformer.blocks(self.shape) - routed_only * transformer.expert_layers(
            self.shape
        )
        calls = self._passes(blocks, backward=1)
        ops = {Op.ALL_REDUCE: calls}
        if self.training.sequence_parallel:
            # The backward pass gathers each block's input once more, for the weights' gradient.
            ops = {Op.ALL_GATHER: self._passes(blocks, backward=2), Op.REDUCE_SCATTER: calls}
        groups = self.layout.groups("tp")
        for op, count in ops.items():
            yield self._exchange("tp", "activations", op, groups, self._activation, count)

    def _context(self) -> Iterator[Exchange]:
        # Ring attention passes keys and values round, and then back with their gradients.
        tp, cp = self.layout.dense["tp"], self.layout.dense["cp"]
        width = transformer.key_value_width(self.shape) / tp
        size = self.tokens * width * self.training.precision.bytes
        layers = transformer.attention_layers(self.shape)
        back = self.by_stage(layers) * self.micro_batches
        groups, ring = self.layout.groups("cp"), (*range(cp), 0)
        for what, route, block, calls in (
            ("keys and values", ring, size, self._passes(layers, backward=0)),
            ("keys, values and their gradients", ring[::-1], 2 * size, back),
        ):
            exchange = self._exchange("cp", what, Op.SEND_RECEIVE, groups, block, calls * (cp - 1))
            yield replace(exchange, route=route)
        # Linear attention needs whole sequences, so the ranks swap their tokens for heads and back.
        for linear in self.shape.linear:
            size = (
                self.tokens * transformer.linear_width(linear) / tp * self.training.precision.bytes
            )
            calls = self._passes(transformer.among(self.shape, linear.layers), backward=1)
            yield self._exchange("cp", f"{linear.kind} heads", Op.ALL_TO_ALL, groups, size, calls)

    def _expert(self) -> Iterator[Exchange]:
        if not self.shape.experts:
            return
        held = self._held_activation * (transformer.routed_width(self.shape) / self.shape.hidden)
        size = held * self.shape.experts.active
        passes = self._passes(transformer.expert_layers(self.shape), backward=1)
        if self.training.dispatcher is Dispatcher.ALLGATHER:
            groups = self.layout.groups("etp", "ep")
            gathered = held * groups.shape[1]
            for op in (Op.ALL_GATHER, Op.REDUCE_SCATTER):
                yield self._exchange("ep", "all tokens", op, groups, gathered, passes)
            return
        groups = self.layout.groups("ep")
        yield self._exchange("ep", "routed tokens", Op.ALL_TO_ALL, groups, size, 2 * passes)
        groups = self.layout.groups("etp")
        for op in (Op.ALL_GATHER, Op.REDUCE_SCATTER):
            yield self._exchange("tp", "routed tokens", op, groups, size * groups.shape[1], passes)

    def _pipeline(self) -> Iterator[Exchange]:
        groups, chunks = self.layout.groups("pp"), self.training.virtual_stages
        line, wrap = tuple(range(groups.shape[1])), (groups.shape[1] - 1, 0)
        for what, route, times in (
            ("activations", line, chunks),
            ("activations, last stage to first", wrap, chunks - 1),
            ("their gradients", line[::-1], chunks),
            ("their gradients, first stage to last", wrap[::-1], chunks - 1),
        ):
            size, calls = self._held_activation, self.micro_batches * times
            exchange = self._exchange("pp", what, Op.SEND_RECEIVE, groups, size, calls)
            yield replace(exchange, route=route)
        if self.shape.tied_embeddings and len(line) > 1:
            words = transformer.embedding_parameters(self.shape) / self.layout.dense["tp"]
            size = words * self.training.gradient_precision.bytes
            ends = groups[:, [0, -1]]
            exchange = self._exchange("pp", "tied embeddings", Op.ALL_REDUCE, ends, size, 1)
            yield replace(exchange, phase="embeddings")

    def _data(self) -> Iterator[Exchange]:
        dense, expert = self.rank_parameters()
        # Context-parallel ranks hold the same weights, so they reduce gradients together.
        yield from self._synchronise("", self.layout.groups("dp", "cp"), dense)
        if self.shape.experts:
            yield from self._synchronise("expert ", self.layout.groups("edp"), expert)

    def _synchronise(self, kind: str, groups: Ints, held: Floats) -> Iterator[Exchange]:
        if not self.training.syncs_sites_apart:
            yield from self._reduce(kind, groups, held)
            return
        for exchange in self._reduce(kind, groups, held):
            yield from within_sites(exchange, self.gpus.site)
        numbers = self._exchange(SYNC, f"{kind}updates", Op.ALL_REDUCE, groups, held, 1)
        yield from between_sites(numbers, self.gpus.site, self.training)

    def _reduce(self, kind: str, groups: Ints, held: Floats) -> Iterator[Exchange]:
        training = self.training
        gradients = held * training.gradient_precision.bytes
        if training.sharding is Sharding.DDP:
            yield self._exchange("dp", f"{kind}gradients", Op.ALL_REDUCE, groups, gradients, 1)
            return
        width = groups.shape[1] // training.replicas
        shards = groups.reshape(-1, width)
        across = groups.reshape(-1, training.replicas, width).swapaxes(1, 2)
        copies = across.reshape(-1, training.replicas)
        reductions, gathers = self._sharded_calls()
        weights = held * (training.parameter_precision or training.precision).bytes
        for what, op, ranks, size, calls in (
            ("gradients", Op.REDUCE_SCATTER, shards, gradients, reductions),
            ("gradient shards", Op.ALL_REDUCE, copies, gradients / width, 1),
            ("parameters", Op.ALL_GATHER, shards, weights, gathers),
        ):
            yield self._exchange("dp", kind + what, op, ranks, size, calls)

    def _sharded_calls(self) -> tuple[int, int]:
        """How often in an iteration gradients are reduced, and parameters gathered."""
        each = self.micro_batches
        return {Sharding.ZERO2: (each, 1), Sharding.ZERO3: (each, 2 * each)}.get(
            self.acts_as, (1, 1)
        )

    def _degree_problems(self) -> Iterator[Problem]:
        sizes, experts = self.layout.degrees, self.shape.experts
        if self.shape.heads % sizes["tp"]:
            cause = f"tp {sizes['tp']} does not divide the model's {self.shape.heads} heads"
            yield Problem(cause, ("parallelism", "tp"))
        if sizes["ep"] > 1 and (not experts or experts.count % sizes["ep"]):
            count = experts.count if experts else "no"
            cause = f"the model has {count} experts, which ep {sizes['ep']} cannot divide"
            yield Problem(cause, ("parallelism", "ep"))
        for ranks in (sizes["dp"] * sizes["cp"], *([sizes["edp"]] if experts else [])):
            if ranks % self.training.replicas:
                cause = f"{self.training.replicas} does not divide {ranks} data-parallel ranks"
                yield Problem(cause, ("training", "replicas"))

    def _batch_problems(self) -> Iterator[Problem]:
        training, cp, dp = self.training, self.layout.dense["cp"], self.layout.dense["dp"]
        if training.global_batch % (training.micro_batch * dp):
            step = f"micro_batch {training.micro_batch} x dp {dp}"
            cause = f"{training.global_batch} is not a multiple of {step}"
            yield Problem(cause, ("training", "global_batch"))
        if training.sequence % cp:
            cause = f"cp {cp} does not divide {training.sequence} tokens"
            yield Problem(cause, ("training", "sequence"))

    def _stage_problems(self) -> Iterator[Problem]:
        pp, chunks, layers = (
            self.layout.dense["pp"],
            self.training.virtual_stages,
            self.shape.layers,
        )
        given = self.training.stage_layers
        if given and (len(given) not in (pp, pp * chunks) or sum(given) != layers):
            cause = f"{len(given)} stages hold {sum(given)} layers, but {pp} must hold {layers}"
            yield Problem(cause, ("training", "stage_layers"))
        # The embedding and the output may each fill a stage.
        if pp * chunks > layers + 2:
            cause = f"{pp * chunks} stages are too many for the model's {layers} layers"
            place = ("training", "virtual_stages") if chunks > 1 else ("parallelism", "pp")
            yield Problem(cause, place)
        elif chunks > 1 and pp == 1:
            yield Problem("interleaving needs pp of 2 or more", ("training", "virtual_stages"))


def _even_stages(layers: int, stages: int) -> list[int]:
    """The last and first stages are the first to go short, since they hold the embeddings."""
    counts = [-(-layers // stages)] * stages
    for stage in [stages - 1, *range(stages - 1)][: -layers % stages]:
        counts[stage] -= 1
    return counts
