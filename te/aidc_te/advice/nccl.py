"""NCCL's settings: the algorithm that the plan expects, and buffers for the distance.

A channel has one buffer in flight, so the buffers set the window that predictions assume.
"""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace

from aidc.job import Algorithm, Op
from aidc.prediction import Conditions
from aidc.units import DURATION, SIZE
from aidc_te.collectives.schedule import SLICES
from aidc_te.prediction.iteration import times
from aidc_te.prediction.network import Network
from aidc_te.traffic import Workload
from aidc_te.traffic.exchange import DIRECT_OPS

CHANNELS_PER_NIC = 2
DEFAULT_BUFFER = 4 * 2**20
MAX_BUFFER = 2**28
"""NCCL keeps the offsets of a connection's buffers in 29 bits."""
DEFAULT_CHUNK = 2**17
MAX_CHUNK = 2**20
"""Direct sends share a pool of up to 64 channels x 16 chunks, whose size NCCL keeps in an int."""
NO_SLOWER = 1.001

_BUFFERS = [1 << power for power in range(DEFAULT_BUFFER.bit_length() - 1, MAX_BUFFER.bit_length())]
_MORE_CHANNELS = (1, 2, 4, 8, 16, 32)


def largest_buffer(conditions: Conditions) -> int:
    """Within what NCCL can hold, and within the window that is given."""
    allowed = (conditions.window or CHANNELS_PER_NIC * MAX_BUFFER) / CHANNELS_PER_NIC
    return max((size for size in _BUFFERS if size <= allowed), default=DEFAULT_BUFFER)


def with_buffer(conditions: Conditions, buffer: int, times_the_channels: float = 1) -> Conditions:
    channels = round(CHANNELS_PER_NIC * times_the_channels)
    window, send_window = channels * buffer, channels * SLICES * _chunk(buffer)
    return replace(conditions, window=window, send_window=send_window)


def least_buffer(network: Network, workload: Workload, conditions: Conditions) -> int:
    """The smallest with which no phase takes longer than with the largest, hidden or not.

    Only half of it is counted on, since a GPU fills a part while the rest is in flight.
    """
    sizes = [size for size in _BUFFERS if size <= largest_buffer(conditions)]

    def seconds(size: int) -> float:
        halved = network.balanced().with_windows(with_buffer(conditions, size, 0.5))
        return sum(phase.seconds for phase in times(halved, workload).phases)

    limit = NO_SLOWER * seconds(sizes[-1])
    return sizes[bisect_left(sizes, True, hi=len(sizes) - 1, key=lambda s: seconds(s) <= limit)]


def environment(workload: Workload, buffer: int) -> Iterator[tuple[str, str]]:
    job, exchanges = workload.job, workload.exchanges
    if buffer > DEFAULT_BUFFER:
        yield "NCCL_BUFFSIZE", str(buffer)
        # The low-latency protocols have small buffers of their own.
        yield "NCCL_PROTO", "Simple"
        if any(each.op in DIRECT_OPS for each in exchanges):
            yield "NCCL_P2P_NET_CHUNKSIZE", str(_chunk(buffer))
    # Left to itself, NCCL picks by message size, and the plan would not know which flows to expect.
    trees = {each.algorithm is Algorithm.TREE for each in exchanges if each.op is Op.ALL_REDUCE}
    if trees == {True}:
        yield "NCCL_ALGO", "ring;allreduce:tree"
    elif True not in trees:
        yield "NCCL_ALGO", "ring"
    if job.queue_pairs > 1:
        yield "NCCL_IB_QPS_PER_CONNECTION", str(job.queue_pairs)
    if not job.pxn:
        yield "NCCL_PXN_DISABLE", "1"


def notes(
    network: Network, workload: Workload, conditions: Conditions, buffer: int
) -> Iterator[str]:
    """What the buffer costs in memory, and in time where it is too small."""
    if buffer > DEFAULT_BUFFER:
        size = SIZE.format(buffer)
        yield f"NCCL_BUFFSIZE takes {size} of GPU memory for every connection of every channel."
    filled = _seconds(network, workload, replace(conditions, window=None, send_window=None))

    def seconds(factor: int) -> float:
        return _seconds(network, workload, with_buffer(conditions, buffer, factor))

    enough = next((n for n in _MORE_CHANNELS if seconds(n) <= NO_SLOWER**2 * filled), None)
    if enough != 1:
        limit = "the window allows" if conditions.window else "NCCL can hold"
        remedy = f" It would take {enough} times NCCL's channels." if enough else ""
        yield (
            f"The buffers that {limit} are too small for the distance, which adds"
            f" {DURATION.format(seconds(1) - filled)} ({seconds(1) / filled - 1:.1%}) to an"
            f" iteration (modelled).{remedy}"
        )


def _chunk(buffer: int) -> int:
    return DEFAULT_CHUNK if buffer == DEFAULT_BUFFER else min(buffer // SLICES, MAX_CHUNK)


def _seconds(network: Network, workload: Workload, conditions: Conditions) -> float:
    return times(network.balanced().with_windows(conditions), workload).total
