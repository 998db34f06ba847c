"""One job's efficiency over many long hauls. What happens inside its sites is worked out once."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from statistics import fmean, stdev

import numpy as np

from aidc.errors import InputError
from aidc.job import Job
from aidc.prediction import Conditions, Paths
from aidc.topology import Topology
from aidc.units import DURATION, SIZE
from aidc_te.prediction import variants
from aidc_te.prediction.iteration import times
from aidc_te.prediction.network import Network
from aidc_te.prediction.outline import TwoParts, outline, packed
from aidc_te.prediction.predict import FEW_SEEDS, calibrated, routings
from aidc_te.prediction.routing import Fabric, Routing
from aidc_te.traffic import expand
from aidc_te.traffic.longhaul import LongHaul

MOST_PLANNED_NICS = 64
"""If more send across sites, their flows are packed onto the long links in place of a plan."""
_LEAST_SEEDS = 6
_SURE = 4
"""Standard errors."""


class Trials:
    def __init__(self, topology: Topology, job: Job, conditions: Conditions) -> None:
        self._network, self._conditions = Network.of(topology, conditions), conditions
        self.job = calibrated(self._network, job, conditions)
        self._workload = self._network.workload(self.job)
        self._ideal = times(self._network.ideal(), self._workload).total

        flows = expand(topology, self.job), self._workload.expected()
        src, dst = np.hstack([(each.src, each.dst) for each in flows])
        far = self._network.stopwatch.crosses(src, dst)
        self.outline = outline(topology, np.union1d(src[far], dst[far]).tolist())
        """The topology that `efficiency` takes variants of."""
        self._place = np.array([self.outline.nic_index.get(nic, -1) for nic in topology.nics])

        narrowest = min(link.capacity for link in variants.long_links(topology))
        nics = float(self._network.stopwatch.nics.capacity.sum())
        self.ample = variants.long_haul_capacity(topology) * nics / narrowest
        """With this capacity in all, any one long link can carry all that the NICs can send."""
        wide = Fabric(variants.with_capacity(topology, self.ample))
        seeds = (conditions.seeds or FEW_SEEDS) if conditions.paths is Paths.ECMP else 1
        self._sites = routings(wide, conditions.paths, seeds)

    def efficiency(self, long_haul: Topology) -> float:
        """0 if the job cannot run."""
        return self._efficiency(self._network, long_haul)

    def reaches(self, long_haul: Topology, aim: float) -> bool:
        """As `efficiency` would tell, but with no more seeds than it takes to be sure."""
        limit, seconds = self._ideal / aim, list[float]()
        for each in self._seconds(self._network, long_haul):
            seconds.append(each)
            if len(seconds) >= _LEAST_SEEDS:
                error = stdev(seconds) / len(seconds) ** 0.5
                if abs(fmean(seconds) - limit) > _SURE * error:
                    break
        return bool(seconds) and fmean(seconds) <= limit

    def obstacle(self, failure: variants.Part) -> str:
        """What costs the most when capacity is ample, as the start of a sentence."""
        wide, network = variants.with_capacity(self.outline, self.ample), self._network
        unlimited = network.stopwatch.with_windows(None, None)
        given, filled = self.efficiency(wide), replace(network, stopwatch=unlimited)
        without_window = self._efficiency(filled, wide)
        without_delay = self._efficiency(filled, variants.with_distance(wide, 0))
        delay = max((seconds for _, seconds in LongHaul(wide).hops.values()), default=0.0)
        window = min(
            filter(None, (self._conditions.window, self._conditions.send_window)), default=0
        )
        is_hashed = self._conditions.paths is Paths.ECMP
        damaged = self.efficiency(wide.with_links_down(failure.ports))
        costs = {
            f"the loss of {failure.name} holds": given - damaged if failure.ports else -1.0,
            f"the window of {SIZE.format(window)} holds": without_window - given,
            f"the delay of {DURATION.format(delay)} holds": without_delay - without_window,
            f"{'collisions on ' * is_hashed}the sites' own links hold": 1 - without_delay,
        }
        return max(costs, key=costs.__getitem__)

    def _efficiency(self, network: Network, long_haul: Topology) -> float:
        if not (seconds := list(self._seconds(network, long_haul))):
            return 0.0
        return self._ideal / fmean(seconds) if any(seconds) else 1.0

    def _seconds(self, network: Network, long_haul: Topology) -> Iterator[float]:
        """The iteration under each seed; none if the job cannot run."""
        stopwatch = network.stopwatch.over(LongHaul(long_haul))
        fabric, paths = Fabric(long_haul), self._conditions.paths
        across = routings(fabric, paths, len(self._sites))
        if paths is Paths.PLANNED and len(long_haul.nics) > MOST_PLANNED_NICS:
            across = [Routing(fabric, packed)]
        with suppress(InputError):
            for pair in zip(self._sites, across, strict=True):
                router = TwoParts(*pair, stopwatch.nics.site, self._place)
                yield times(
                    replace(network, stopwatch=stopwatch, router=router), self._workload
                ).total
