"""One iteration of any job on one network: the model of time behind every prediction."""

import numpy as np

from aidc.prediction import PhaseTime
from aidc_te.flows import Traffic
from aidc_te.prediction.network import Network
from aidc_te.prediction.step import Step, Times
from aidc_te.traffic import Workload, expand
from aidc_te.traffic.rows import Rows

MAX_STARTS = 8
"""Of a phase's different start times, this many are looked at, the first and last among them."""


def times(network: Network, workload: Workload) -> Times:
    """A job that does not train is all communication: its phases, one after another."""
    job = workload.job
    if job.training:
        return Step.of(network, workload).times(job.training.gpu_tflops)
    flows = expand(workload.long_haul.topology, job)
    seconds = {name: _phase(network, workload, flows, name) for name in flows.phases}
    for exchange in workload.exchanges:
        call = network.call(workload, exchange)
        seconds[exchange.phase] = max(seconds.get(exchange.phase, 0.0), call)
    return Times(phases=tuple(PhaseTime(name, each, each) for name, each in seconds.items()))


def _phase(network: Network, workload: Workload, flows: Traffic, name: str) -> float:
    """A phase cannot end before the flows that start at any one time or later have had theirs."""
    members = flows.phase == flows.phases.index(name)
    starts = np.unique(flows.start[members])
    ends = []
    for start in starts[np.unique(np.linspace(0, len(starts) - 1, MAX_STARTS).astype(int))]:
        later = members & (flows.start >= start)
        rows = Rows("", flows.src[later], flows.dst[later], flows.bytes[later])
        ends.append(float(start) + network.at_once(workload, rows))
    return max(ends)
