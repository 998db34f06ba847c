"""One training iteration: compute, the pipeline's bubble, and the communication that shows."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from aidc.errors import InputError
from aidc.job import Op
from aidc.prediction import PhaseTime
from aidc.units import DURATION
from aidc_te.flows import Floats
from aidc_te.prediction.network import Network
from aidc_te.prediction.pipeline import Pipeline
from aidc_te.traffic import Workload, transformer
from aidc_te.traffic.exchange import Exchange
from aidc_te.traffic.sync import SYNC
from aidc_te.traffic.training import Iteration

TFLOPS_RANGE = (1e-6, 1e6)
_AXES_IN_LAYERS = ("tp", "cp", "ep")


@dataclass(frozen=True)
class Times:
    compute: float = 0.0
    bubble: float = 0.0
    phases: tuple[PhaseTime, ...] = ()

    @property
    def total(self) -> float:
        return self.compute + self.bubble + sum(phase.exposed_seconds for phase in self.phases)

    @classmethod
    def mean(cls, times: Sequence["Times"], weights: Sequence[float] | None = None) -> "Times":
        """Of one job's iterations under different conditions."""
        shares = np.divide(weights, sum(weights)) if weights else [1 / len(times)] * len(times)
        compute = bubble = 0.0
        phases: dict[str, Floats] = defaultdict(lambda: np.zeros(2))
        for each, share in zip(times, shares, strict=True):
            compute, bubble = compute + share * each.compute, bubble + share * each.bubble
            for phase in each.phases:
                phases[phase.phase] += share * np.array([phase.seconds, phase.exposed_seconds])
        means = tuple(PhaseTime(name, *pair.tolist()) for name, pair in phases.items())
        return cls(float(compute), float(bubble), means)


def pipeline_of(iteration: Iteration) -> Pipeline:
    stages, chunks = iteration.layout.dense["pp"], iteration.training.virtual_stages
    forward_share = 1 / (3 * (1 + float(iteration.recomputed_share.mean())))
    return Pipeline(stages, chunks, iteration.micro_batches, forward_share)


@dataclass(frozen=True, eq=False)
class Step:
    """A training job's communication, timed once, to be set against any speed of compute."""

    iteration: Iteration
    calls: list[tuple[Exchange, float]]
    """Each collective, and the seconds of one call."""
    sends: tuple[Floats, Floats] | None = None
    """The pipeline's: see `Network.sends`."""

    @classmethod
    def of(cls, network: Network, workload: Workload) -> "Step":
        assert workload.iteration
        sends = [each for each in workload.exchanges if _is_pipeline_send(each)]
        calls = [(each, network.call(workload, each)) for each in _collectives(workload)]
        return cls(workload.iteration, calls, network.sends(workload, sends) if sends else None)

    @classmethod
    def mean(cls, steps: Sequence["Step"]) -> "Step":
        """Of one workload's steps on different paths."""
        first = steps[0]
        seconds = np.mean([[each for _, each in step.calls] for step in steps], axis=0).tolist()
        calls = [(exchange, each) for (exchange, _), each in zip(first.calls, seconds, strict=True)]
        sends = [step.sends for step in steps if step.sends]
        return cls(first.iteration, calls, tuple(np.mean(sends, axis=0)) if sends else None)

    @classmethod
    def at_best(cls, network: Network, workload: Workload) -> "Step":
        """As if nothing between hosts took any time: a bound that is quick to work out."""
        assert workload.iteration
        calls = [(each, network.inside_hosts(workload, each)) for each in _collectives(workload)]
        return cls(workload.iteration, calls)

    def times(self, tflops: float) -> Times:
        """At this speed of compute, or less on the hosts that state a lower `gpu_tflops`."""
        pipeline, speed = pipeline_of(self.iteration), self.iteration.stage_tflops(tflops) * 1e12
        compute = self._flops / speed
        count = pipeline.micro_batches
        whole = {axis: self._seconds(axis) for axis in _AXES_IN_LAYERS}
        # Ring attention sends the next block while it attends to this one.
        attention = count * float(np.max(self._attention_flops / speed))
        exposed = whole | {"cp": max(whole["cp"] - attention, 0.0)}
        # These stand between a layer's kernels, so they lengthen every pass and the bubble too.
        work = compute + sum(exposed.values()) / count
        phases = [PhaseTime(axis, whole[axis], exposed[axis]) for axis in _AXES_IN_LAYERS]
        phases += self._pipeline_phase(work), self._data_phase(float(compute.max()))
        step = Times(
            compute=count * float(compute.max()),
            bubble=max(pipeline.unhindered(work) - count * float(work.max()), 0.0),
            phases=tuple(phase for phase in phases if phase.seconds),
        )
        sync = self._sync_phase(step.total)
        return replace(step, phases=(*step.phases, sync)) if sync.seconds else step

    def tflops_for(self, seconds: float) -> float:
        """The speed of compute at which the iteration takes this long."""
        slow, fast = TFLOPS_RANGE
        least, most = self.times(fast).total, self.times(slow).total
        if not least <= seconds <= most:
            nearest = DURATION.format(min(max(seconds, least), most))
            cause = f"no speed of compute gives a measured step of {DURATION.format(seconds)}"
            raise InputError.at(
                cause=f"{cause} beside this communication; the nearest is {nearest}"
            )
        while fast / slow > 1 + 1e-7:
            middle = (slow * fast) ** 0.5
            slow, fast = (middle, fast) if self.times(middle).total > seconds else (slow, middle)
        return fast

    def _pipeline_phase(self, work: Floats) -> PhaseTime:
        embeddings = self._seconds("pp")
        if not self.sends:
            return PhaseTime("pp", embeddings, embeddings)
        pipeline, (busy, delay) = pipeline_of(self.iteration), self.sends
        waiting = pipeline.waiting(work, busy, delay)
        stream = pipeline.micro_batches * pipeline.chunks * float(busy.max()) + float(delay.max())
        return PhaseTime("pp", max(stream, waiting) + embeddings, waiting + embeddings)

    def _data_phase(self, compute: float) -> PhaseTime:
        """`compute` is one micro-batch's on one stage."""
        whole, pipeline = self._seconds("dp"), pipeline_of(self.iteration)
        if not self.iteration.overlaps:
            return PhaseTime("dp", whole, whole)
        # A chunk's gradients are final after its last backward pass, and its parameters are due
        # before its first forward pass. The other chunks run a round of micro-batches meanwhile.
        round_ = min(pipeline.stages, pipeline.micro_batches)
        edge = compute * (1 + (pipeline.chunks - 1) * round_) / pipeline.chunks
        cover = {"throughout": compute * pipeline.micro_batches}
        forward = pipeline.forward_share * edge
        cover |= {"before": forward, "after": edge - forward}
        layers, exposed = max(float(self.iteration.by_stage().max()), 1.0), 0.0
        for when, hidden in cover.items():
            calls = [(e, s) for e, s in self._in_turn("dp") if _when(e) == when]
            seconds = sum(each * float(exchange.calls.max()) for exchange, each in calls)
            # The outermost layer's share has no compute beside it.
            exposed += max(seconds - hidden, sum(each for _, each in calls) / layers)
        return PhaseTime("dp", whole, exposed)

    def _sync_phase(self, step: float) -> PhaseTime:
        """The mean for one iteration. `step` is an iteration's seconds without the exchange."""
        whole, training = self._seconds(SYNC), self.iteration.training
        # An exchange hides behind the steps that it may overlap, until the next one is due.
        steps = (training.sync_overlap or 0) * (training.sync_fragments or 1)
        hidden = step * min(steps / (training.sync_every or 1), 1.0)
        return PhaseTime(SYNC, whole, max(whole - hidden, 0.0))

    def _seconds(self, axis: str) -> float:
        return sum((s * float(e.calls.max()) for e, s in self._in_turn(axis)), 0.0)

    def _in_turn(self, axis: str) -> list[tuple[Exchange, float]]:
        """An axis's calls. Where unequal sites each run their own at once, only the slowest."""
        slowest: dict[tuple[str, Op], tuple[Exchange, float]] = {}
        for call in self.calls:
            if call[0].axis == axis:
                key = call[0].what, call[0].op
                slowest[key] = max(slowest.get(key, call), call, key=lambda each: each[1])
        return list(slowest.values())

    @cached_property
    def _flops(self) -> Floats:
        """By stage, one GPU's for one micro-batch."""
        shape, sequence = self.iteration.shape, self.iteration.training.sequence
        again = self.iteration.recomputed_share
        flops = self.iteration.by_stage(transformer.layer_flops(shape, sequence) * (1 + again))
        flops[-1] += 6 * transformer.embedding_parameters(shape)
        return flops * self._tokens

    @cached_property
    def _attention_flops(self) -> Floats:
        shape, sequence = self.iteration.shape, self.iteration.training.sequence
        layer = transformer.layer_flops(shape, sequence) - transformer.layer_flops(shape, 0)
        return self.iteration.by_stage(layer * (1 + self.iteration.recomputed_share)) * self._tokens

    @property
    def _tokens(self) -> float:
        """One GPU's share of a micro-batch."""
        return self.iteration.tokens / self.iteration.layout.dense["tp"]


def _collectives(workload: Workload) -> list[Exchange]:
    return [each for each in workload.exchanges if not _is_pipeline_send(each)]


def _is_pipeline_send(exchange: Exchange) -> bool:
    return exchange.axis == "pp" and exchange.op is Op.SEND_RECEIVE


def _when(exchange: Exchange) -> str:
    """Where in the iteration a data-parallel collective runs."""
    if exchange.calls.max() > 1:
        return "throughout"
    return "before" if exchange.op is Op.ALL_GATHER else "after"
