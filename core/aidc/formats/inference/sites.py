"""Which site each node is in: as stated, else by the names and the links' delays."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from string import ascii_lowercase

from aidc.formats.inference.graph import Neighbours, components, neighbours_of
from aidc.formats.inference.words import is_device_word
from aidc.units import DURATION

LONG_DELAY = 50e-6
"""A link with this one-way delay, 10 km of fibre, is taken to leave its site."""

Sites = dict[str, str]
"""By node. A node that is missing lies between sites."""

_SITE_WORD = re.compile(
    r"(?<![a-z])(?:(?:dc|site|az|region)[-_]?\d++|(?:dc[-_]|site[-_]?)[a-z](?![a-z\d]))", re.I
)
_DIGEST = re.compile(r"[0-9a-f]{12}")
"""Hashed host names hold ``dc1`` by chance."""
_INSIDE_A_SITE = re.compile(r"(p|pod|su|r|rack|row|rail|plane|stripe|cell|block|zone|)\d*", re.I)
_BACKBONE = re.compile(r"(?<![a-z])(backbone|bb|wan|router|rtr|pe?|transit|isp)(?![a-z])", re.I)
_ABOVE_LEAVES = re.compile("spine|core|agg", re.I)
_SEPARATOR = re.compile(r"[-_.]")


def site_name(index: int) -> str:
    return ascii_lowercase[index] if index < len(ascii_lowercase) else f"site{index}"


def find_sites(
    near: Neighbours,
    hosts: Collection[str],
    stated: Sites,
    delays: Sequence[tuple[str, str, float]],
    circuits: Collection[tuple[str, str]] = (),
) -> tuple[Sites, str]:
    """The sites, and what they follow from. `delays` has every link's ends and delay."""
    if stated:
        return _spread(near, hosts, stated), "as stated"
    if found := _by_site_word(near, hosts):
        return _spread(near, hosts, found), "from the nodes' names"
    if found := _by_delay(near, hosts, delays):
        return found, f"parted by links of {DURATION.format(LONG_DELAY)} or more"
    for end in (0, -1):
        found = _by_word(near, hosts, end)
        if found and _keeps_hosts_home(near, hosts, found) and _are_whole(near, found):
            return _spread(near, hosts, found), "from the nodes' names"
    found = _by_switch_word(near, hosts)
    if found and _keeps_hosts_home(near, hosts, found) and _are_whole(near, found):
        return _spread(near, hosts, found), "from the switches' names"
    if circuits:
        long = set(circuits)
        marked = [(a, b, math.inf if (a, b) in long else 0.0) for a, b, _ in delays]
        if found := _by_delay(near, hosts, marked):
            return found, "parted by circuits"
    if found := _by_backbone(near, hosts):
        return found, "parted by a backbone"
    return dict.fromkeys(near, site_name(0)), "as nothing tells of another"


def _by_delay(
    near: Neighbours, hosts: Collection[str], delays: Sequence[tuple[str, str, float]]
) -> Sites:
    if all(delay < LONG_DELAY for _, _, delay in delays):
        return {}
    # Some simulations give every link the same long delay, hosts' too.
    slowest_nic = max((delay for a, b, delay in delays if a in hosts or b in hosts), default=0.0)
    least = max(LONG_DELAY, 2 * slowest_nic)
    short = neighbours_of(near, ((a, b) for a, b, delay in delays if delay < least))
    parts = [part for part in components(short, near) if len(part) > 1]
    parts = [part for part in parts if any(name in hosts for name in part)]
    sites = {name: site_name(index) for index, part in enumerate(parts) for name in part}
    return _spread(near, hosts, sites, only=hosts) if len(parts) > 1 else {}


def _by_site_word(near: Neighbours, hosts: Collection[str]) -> Sites:
    """By a word such as ``dc1`` or ``site-b``."""
    sites = {
        name: found[0].lower()
        for name in near
        if (found := _SITE_WORD.search(name)) and not _DIGEST.search(name)
    }
    return sites if len(set(sites.values())) > 1 and _keeps_hosts_home(near, hosts, sites) else {}


def _by_word(near: Neighbours, hosts: Collection[str], end: int) -> Sites:
    """By whatever first or last word hosts share with switches, as in ``oslo-leaf1``."""

    def word_of(name: str) -> str:
        return _SEPARATOR.split(name)[end]

    words = set()
    for host in hosts:
        if (word := word_of(host)) not in words:
            if word == host or _INSIDE_A_SITE.fullmatch(word) or is_device_word(word):
                return {}
            words.add(word)
    sites = {name: word for name in near if (word := word_of(name)) in words}
    has_switches = {site for name, site in sites.items() if name not in hosts}
    return sites if len(words) > 1 and has_switches == words else {}


def _by_switch_word(near: Neighbours, hosts: Collection[str]) -> Sites:
    """By the first word of the switches alone, where each word has leaves and spines of its own."""
    switches = {name: _SEPARATOR.split(name)[0] for name in near if name not in hosts}
    words = {switches[switch] for host in hosts for switch in near[host]}
    if len(words) < 2 or any(_INSIDE_A_SITE.fullmatch(w) or is_device_word(w) for w in words):
        return {}
    sites = {name: word for name, word in switches.items() if word in words}
    sites |= {host: sites[next(iter(near[host]))] for host in hosts}
    spines = [name for name in switches if name in sites and _ABOVE_LEAVES.search(name)]
    serves_others = (
        sites.get(other, sites[spine]) != sites[spine] and not _ABOVE_LEAVES.search(other)
        for spine in spines
        for other in near[spine]
    )
    return sites if {sites[name] for name in spines} == words and not any(serves_others) else {}


def _by_backbone(near: Neighbours, hosts: Collection[str]) -> Sites:
    """Fabrics that each have hosts and spines, and that only routers join."""
    between = {
        name
        for name in near
        if name not in hosts and _BACKBONE.search(name) and not any(n in hosts for n in near[name])
    }
    rest = {name: None for name in near if name not in between} if between else {}
    parts = [part for part in components(near, rest) if any(name in hosts for name in part)]
    is_fabric = (any(map(_ABOVE_LEAVES.search, part)) for part in parts)
    is_joined = (any(not between.isdisjoint(near[name]) for name in part) for part in parts)
    if len(parts) < 2 or not all(is_fabric) or not all(is_joined):
        return {}
    return {name: site_name(index) for index, part in enumerate(parts) for name in part}


def _keeps_hosts_home(near: Neighbours, hosts: Collection[str], sites: Mapping[str, str]) -> bool:
    return all(
        sites.get(switch, sites[host]) == sites[host]
        for host in hosts
        if host in sites
        for switch in near[host]
    )


def _are_whole(near: Neighbours, sites: Mapping[str, str]) -> bool:
    """Whether each site is connected and has a way out, and not just to the spines of all."""
    inside = {name: [n for n in near[name] if sites.get(n) == site] for name, site in sites.items()}
    count = len(set(sites.values()))
    exits = [name for name in sites if len(inside[name]) < len(near[name])]
    beyond = {other for name in exits for other in near[name] if other not in sites}
    return (
        sum(1 for _ in components(inside, sites)) == count
        and len({sites[name] for name in exits}) == count
        and not any(_ABOVE_LEAVES.search(name) for name in beyond)
    )


def _spread(
    near: Neighbours, hosts: Collection[str], known: Sites, only: Collection[str] | None = None
) -> Sites:
    """Give a site to each host and its switches, and to whatever borders on one site alone."""
    sites = dict(known)
    for host in hosts:
        group = (host, *near[host])
        if site := next(filter(None, map(sites.get, group)), None):
            sites |= {name: site for name in group if name not in sites}
    rest = {name: None for name in (near if only is None else only) if name not in sites}
    for part in components(near, rest):
        around = {sites[other] for name in part for other in near[name] if other in sites}
        if len(around) == 1:
            sites |= dict.fromkeys(part, around.pop())
        elif any(name in hosts for name in part):
            sites |= dict.fromkeys(part, "other")
    return sites
