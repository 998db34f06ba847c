"""The host file, arguments and settings that make a job run as it is written."""

from collections.abc import Iterator, Sequence

import numpy as np

from aidc.advice import Launch
from aidc.job import Algorithm, Op, Precision
from aidc_te.advice import megatron, nccl
from aidc_te.traffic import Workload
from aidc_te.traffic.training import Iteration

MASTER_PORT = 29500


def launch(workload: Workload, buffer: int, own_arguments: Sequence[str]) -> Launch:
    gpus, iteration = workload.gpus, workload.iteration
    slots = np.bincount(gpus.host).tolist()
    torchrun = {
        "nnodes": len(slots),
        "nproc-per-node": slots[0] if len(set(slots)) == 1 else "gpu",
        # The c10d rendezvous would ignore --node-rank and order the hosts itself.
        "rdzv-backend": "static",
        "master-addr": gpus.hosts[0],
        "master-port": MASTER_PORT,
    }
    environment, notes = dict(nccl.environment(workload, buffer)), list(_notes(workload))
    flags = arguments = tuple[str, ...]()
    if iteration and (cause := megatron.refusal(iteration)):
        notes.append(f"Megatron-LM cannot launch this layout, so it gets no arguments: {cause}.")
    elif iteration:
        flags = tuple(megatron.layout_flags(iteration))
        arguments = megatron.arguments(iteration, own_arguments)
        environment.update(megatron.environment(iteration))
        notes += _megatron_notes(iteration, own_arguments)
    return Launch(
        tuple(f"{host} slots={count}" for host, count in zip(gpus.hosts, slots, strict=True)),
        tuple(f"--{key}={value}" for key, value in torchrun.items()),
        flags,
        environment,
        tuple(notes),
        arguments,
    )


def _megatron_notes(iteration: Iteration, own: Sequence[str]) -> Iterator[str]:
    training = iteration.training
    if not own:
        yield "Add Megatron's flags for the data, tokenizer, optimiser, norms and checkpoints."
    if unresolved := [word for word in own if "$" in word]:
        yield f"Write out these shell variables in Megatron's arguments: {' '.join(unresolved)}"
    if iteration.shape.attention_only_layers and not any("--spec" in word for word in own):
        yield "A hybrid model also needs Megatron's script for hybrids, and its --spec."
    if "--deepspeed" in own:
        yield "These arguments are for Megatron-LM: those of Megatron-DeepSpeed are translated."
    if "--use-torch-fsdp2" in own:
        yield "Megatron's own FSDP takes the place of --use-torch-fsdp2: convert the checkpoints."
    if not own and Precision.FP8 in (training.precision, training.parameter_precision):
        yield "Add Megatron's FP8 flags, with the recipe that you train with."
    if training.syncs_sites_apart:
        yield "Megatron-LM has no flags for the sync_ settings: the training loop must apply them."


def _notes(workload: Workload) -> Iterator[str]:
    job, iteration = workload.job, workload.iteration
    ops = {each.op for each in workload.exchanges if each.algorithm is Algorithm.HIERARCHICAL}
    if Op.ALL_REDUCE in ops:
        yield "For the hierarchical all-reduce in PyTorch, use aidc_te.ddp.HierarchicalAllReduce."
    if others := ", ".join(sorted(ops - {Op.ALL_REDUCE})):
        yield f"NCCL has no hierarchical {others}: build it from groups inside and across sites."
    if iteration and (replicas := iteration.training.replicas) > 1:
        shard = iteration.layout.groups("dp", "cp").shape[1] // replicas
        yield f"With {replicas} replicas, sharded state takes {replicas} times the memory of one."
        yield f"For PyTorch's FSDP, use a (replicate, shard) device mesh of ({replicas}, {shard})."
    if job.rank_map:
        yield "A host file cannot hold a rank map: the launcher must still apply it."
