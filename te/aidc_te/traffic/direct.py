"""The jobs that run no collectives: bare flows, storage and inference."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from aidc.errors import Problem, refuse_if_any, suggestion
from aidc.job import Connection, Flow, Inference, Job, Storage
from aidc.models import Shape
from aidc.topology import Topology, node_of
from aidc_te.flows import Ints
from aidc_te.traffic import transformer
from aidc_te.traffic.gpus import MAX_PROBLEMS, check_hosts, host_fault, nic_ranges, spread
from aidc_te.traffic.rows import Rows, check_flow_count

CHECKPOINT_BYTES_PER_PARAMETER = 14
"""16-bit weights, and Adam's 32-bit copy of them and its two moments."""


def check_nics(topology: Topology, pairs: Sequence[Flow | Connection], key: str) -> None:
    known = topology.nic_index
    problems = (
        Problem(_nic_fault(topology, nic), (key, index, end))
        for index, pair in enumerate(pairs)
        if pair.src not in known or pair.dst not in known
        for end, nic in (("src", pair.src), ("dst", pair.dst))
        if nic not in known
    )
    refuse_if_any(islice(problems, MAX_PROBLEMS))


def _nic_fault(topology: Topology, nic: str) -> str:
    if cause := host_fault(topology, node_of(nic)):
        return cause
    nics = topology.ports[node_of(nic)]
    return f"unknown NIC {nic!r}{suggestion(nic, nics) or '; its host has ' + ', '.join(nics[:8])}"


def bare_flows(topology: Topology, flows: Sequence[Flow]) -> Iterator[Rows]:
    check_flow_count(len(flows), "flows")
    check_nics(topology, flows, "flows")
    phases: dict[str, list[Flow]] = {}
    for flow in flows:
        if node_of(flow.src) != node_of(flow.dst):
            phases.setdefault(flow.phase, []).append(flow)
    index = topology.nic_index
    for phase, members in phases.items():
        yield Rows(
            phase,
            np.array([index[flow.src] for flow in members]),
            np.array([index[flow.dst] for flow in members]),
            np.array([flow.bytes for flow in members]),
            np.array([flow.start for flow in members], dtype=np.float64),
        )


def checkpoint_bytes(storage: Storage, shape: Shape | None) -> int:
    if storage.checkpoint or not shape:
        return storage.checkpoint or 0
    return CHECKPOINT_BYTES_PER_PARAMETER * transformer.parameters(shape)


def storage_flows(topology: Topology, job: Job, storage: Storage) -> Iterator[Rows]:
    """Every compute NIC moves an equal share, and so does every storage NIC."""
    check_hosts(topology, storage.hosts, "storage", "hosts")
    (client, client_host), (server, server_host) = (
        _all_nics(topology, hosts) for hosts in (job.hosts, storage.hosts)
    )
    # Lay both sets of NICs along the data, and pair those whose shares overlap.
    whole = len(client) * len(server)
    bounds = np.union1d(np.arange(0, whole + 1, len(server)), np.arange(0, whole, len(client)))
    near, far = bounds[:-1] // len(server), bounds[:-1] // len(client)
    apart = client_host[near] != server_host[far]
    src, dst, share = client[near[apart]], server[far[apart]], np.diff(bounds)[apart] / whole
    if written := checkpoint_bytes(storage, job.model_shape):
        yield Rows("checkpoint", src, dst, share * float(written))
    if storage.dataset:
        yield Rows("dataset", dst, src, share * storage.dataset)


def _all_nics(topology: Topology, hosts: Sequence[str]) -> tuple[Ints, Ints]:
    """The hosts' NICs, and for each the first NIC of its host."""
    first, counts = nic_ranges(topology, hosts)
    host, rail = spread(counts)
    return first[host] + rail, first[host]


def cache_bytes(inference: Inference, shape: Shape) -> int:
    """Of one request."""
    return transformer.cache_numbers(shape, inference.prompt) * inference.precision.bytes


def inference_flows(topology: Topology, inference: Inference, shape: Shape) -> Iterator[Rows]:
    """Any prefill host may serve any decode host, so each pair carries an equal share, by rail."""
    check_hosts(topology, inference.prefill, "inference", "prefill")
    check_hosts(topology, inference.decode, "inference", "decode")
    near, near_nics = nic_ranges(topology, inference.prefill)
    far, far_nics = nic_ranges(topology, inference.decode)
    pairs = len(near) * len(far)
    check_flow_count(pairs * int(max(near_nics.max(), far_nics.max())), "inference")
    src, dst = np.nonzero(near[:, None] != far)
    lanes = np.maximum(near_nics[src], far_nics[dst])
    row, lane = spread(lanes)
    src, dst = src[row], dst[row]
    size = inference.requests * cache_bytes(inference, shape) / pairs / lanes[row]
    yield Rows("cache", near[src] + lane % near_nics[src], far[dst] + lane % far_nics[dst], size)
