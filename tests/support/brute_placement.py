"""The best placement of a small job, found by trying all."""

from dataclasses import replace
from itertools import permutations, product

from aidc.domains import levels
from aidc_te.advice import cost
from aidc_te.placement.crowding import Crowding
from aidc_te.traffic import Workload, expand
from aidc_te.traffic.longhaul import LongHaul
from aidc_te.traffic.timing import Stopwatch


def least_bytes(topology, job, count):
    """For each way to share `count` hosts among sites a, b and c, smallest share first.

    Those bytes depend only on which ranks share a site, so sites are named as they first appear.
    """
    stopwatch, least = Stopwatch(LongHaul(topology)), {}
    for sites in product("abc", repeat=count):
        if "abc".startswith("".join(dict.fromkeys(sites))):
            hosts = tuple(f"{site}-h{rank}" for rank, site in enumerate(sites))
            size = cost(stopwatch, replace(job, hosts=hosts)).long_haul_bytes
            shares = tuple(sorted(map(sites.count, "abc")))
            least[shares] = min(size, least.get(shares, size))
    return least


def least_within(least, free):
    fits = (s for s in least if all(n <= most for n, most in zip(s, sorted(free), strict=True)))
    return min(map(least.__getitem__, fits))


def least_harm(topology, job, count, free, running):
    """Of every choice and order of free hosts: the least bytes, and with them the least harm."""
    stopwatch = Stopwatch(LongHaul(topology))
    traffic = [expand(topology, each) for each in running]
    crowding = Crowding(stopwatch, list(levels(topology)), traffic)
    jobs = [replace(job, hosts=hosts) for hosts in permutations(free, count)]
    sizes = [cost(stopwatch, each).long_haul_bytes for each in jobs]
    least = min(sizes)
    lean = (each for each, size in zip(jobs, sizes, strict=True) if size <= 1.01 * least)
    return least, min(crowding.harm(Workload(stopwatch.long_haul, j).expected()) for j in lean)
