"""The role of each switch: from its words where it has any, else from its height above the hosts.

Routes go up, across one tier, and down. So roles are kept only if that joins every two switches
with hosts that cables join. Failing that the words are set aside, then the switches that leave a
site, such as border leaves, become gateways, then each site is layered from its top down, and then
the top tiers are merged one by one. That always ends well, since a single tier can be crossed in
any direction.
Roles that the user gave are never changed.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import reduce
from operator import or_

from aidc.formats.inference.graph import Neighbours, components, distances
from aidc.topology import Role

Roles = Mapping[str, Role]

_BY_HEIGHT = (Role.LEAF, Role.SPINE, Role.CORE, Role.GATEWAY, Role.OTN)


def find_roles(
    near: Neighbours, edge: Collection[str], sites: Mapping[str, str], said: Roles, given: Roles
) -> tuple[Roles, list[str]]:
    """The roles in one connected fabric, and the switches whose roles had to give way.

    `near` has only the switches, and `edge` those with hosts. The file `said` some roles, and the
    user has `given` some.
    """
    choices = _choices(near, edge, sites, said)
    first = {**next(choices), **given}
    if _joins_all(near, edge, first):
        return first, []
    for choice in choices:
        if _joins_all(near, edge, roles := {**choice, **given}):
            return roles, [name for name in near if roles[name] is not first[name]]
    return first, []


def _choices(
    near: Neighbours, edge: Collection[str], sites: Mapping[str, str], said: Roles
) -> Iterator[Roles]:
    leaves = [name for name in near if name in edge or said.get(name) is Role.LEAF]
    worded = _by_height(near, leaves, sites)
    for name in near:
        if name in said and (name in sites or said[name].is_wide_area):
            worded[name] = said[name]
    yield worded
    yield (plain := _by_height(near, edge, sites))
    exits = [n for n in near if n in sites and any(sites.get(o) != sites[n] for o in near[n])]
    worded = worded | {name: Role.GATEWAY for name in exits if not worded[name].is_wide_area}
    yield worded
    yield _from_the_top(near, sites, worded)
    for floor in reversed(_BY_HEIGHT[:-1]):
        merged = floor if all(name in sites for name in near) else Role.ROUTER
        yield {name: merged if role.tier >= floor.tier else role for name, role in plain.items()}


def _from_the_top(near: Neighbours, sites: Mapping[str, str], roles: Roles) -> Roles:
    """Each switch above those that reach the top through it, like a leaf above an access switch."""
    tops: dict[str, int] = defaultdict(int)
    for name in filter(sites.__contains__, near):
        tops[sites[name]] = max(tops[sites[name]], min(roles[name].tier, Role.GATEWAY.tier))
    inside = _inside_sites(near, sites)
    depth = distances(inside, (n for n in inside if roles[n].tier >= tops[sites[n]]), inside)
    height: dict[str, int] = {}
    for name in reversed(depth):
        below = (height[other] + 1 for other in inside[name] if depth[other] > depth[name])
        height[name] = max(below, default=0)
    layered = {
        n: _BY_HEIGHT[min(h, 2)] for n, h in height.items() if roles[n].tier < Role.GATEWAY.tier
    }
    # The switches at the top stay level, so that each can stand in for the others.
    level = {sites[n]: layered[n] for n in sorted(layered, key=height.__getitem__) if not depth[n]}
    return {**roles, **{n: role if depth[n] else level[sites[n]] for n, role in layered.items()}}


def _inside_sites(near: Neighbours, sites: Mapping[str, str]) -> Neighbours:
    return {
        name: [other for other in others if sites.get(other) == sites[name]]
        for name, others in near.items()
        if name in sites
    }


def _by_height(
    near: Neighbours, leaves: Collection[str], sites: Mapping[str, str]
) -> dict[str, Role]:
    inside = _inside_sites(near, sites)
    height = distances(inside, (name for name in leaves if name in sites), inside)

    def role(name: str) -> Role:
        if name not in sites:
            return Role.ROUTER
        if name not in height:
            return Role.GATEWAY if len(inside[name]) < len(near[name]) else Role.LEAF
        by_height = _BY_HEIGHT[min(height[name], len(_BY_HEIGHT) - 1)]
        is_exit = len(inside[name]) < len(near[name]) and by_height in (Role.SPINE, Role.CORE)
        is_top = is_exit and all(height[other] <= height[name] for other in inside[name])
        return Role.GATEWAY if is_top else by_height

    return {name: role(name) for name in near}


def _joins_all(near: Neighbours, edge: Collection[str], roles: Roles) -> bool:
    """Follows, as a bit mask for each switch, the edge switches that it can reach."""
    tier = {name: role.tier for name, role in roles.items()}
    levels: dict[int, dict[str, None]] = defaultdict(dict)
    for name in sorted(near, key=tier.__getitem__):
        levels[tier[name]][name] = None
    # Twins under the same switch reach each other and the same others, so they can share a bit.
    bits: dict[object, int] = {}
    reach = dict.fromkeys(near, 0)
    for name in edge:
        goes_up = any(tier[other] > tier[name] for other in near[name])
        twins = (tier[name], *near[name]) if goes_up else name
        reach[name] = 1 << bits.setdefault(twins, len(bits))

    for level, names in levels.items():
        for name in names:
            reach[name] = reduce(
                or_, (reach[n] for n in near[name] if tier[n] < level), reach[name]
            )
    for level, names in reversed(levels.items()):
        for part in components(near, names):
            across = reduce(or_, (reach[name] for name in part))
            for name in part:
                reach[name] = reduce(or_, (reach[n] for n in near[name] if tier[n] > level), across)
    return all(reach[name].bit_count() == len(bits) for name in edge)
