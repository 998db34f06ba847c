"""The compact form of a topology: the shape of each site, and the long links between sites.

Each tier is fully meshed with the next one that exists, leaves and spines within their pod.
With `planes`, spine i of a pod meets only the switches above it in plane i modulo `planes`.
With `leaf_planes`, leaf i likewise meets only some of the spines.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations, islice, product

from aidc.errors import InputError, Problem, refuse_if_any, suggestion
from aidc.fields import (
    MAX_NAME_LENGTH,
    BitsPerSecond,
    Bytes,
    Count,
    Metres,
    Name,
    Seconds,
    Teraflops,
    Whole,
)
from aidc.schema import MAX_PROBLEMS
from aidc.topology import MAX_LINKS, MAX_NODES, Driver, Link, Node, Role, Topology

MAX_SITES = 256
MAX_LONG_LINK_ENTRIES = MAX_SITES * (MAX_SITES - 1) // 2


@dataclass(frozen=True)
class Uplinks:
    """What joins a switch to each switch of the next tier."""

    links: Count = 1
    capacity: BitsPerSecond | None = None


@dataclass(frozen=True)
class Site:
    name: Name
    leaves: Count
    """Per pod, like `spines`."""
    hosts_per_leaf: Count
    pods: Count = 1
    rails: Count = 1
    """Leaves per host: each group of this many leaves serves the same hosts."""
    gpus: Whole | None = None
    spines: Whole = 0
    cores: Whole = 0
    gateways: Whole = 0
    otns: Whole = 0
    planes: Count = 1
    nic_capacity: BitsPerSecond | None = None
    leaf_uplinks: Uplinks = Uplinks()
    spine_uplinks: Uplinks = Uplinks()
    core_uplinks: Uplinks = Uplinks()
    gateway_uplinks: Uplinks = Uplinks()
    nics_per_rail: Count = 1
    leaf_planes: Count = 1
    driver: Driver | None = None
    """Of the site's switches, in place of what the top level says."""
    drivers: Mapping[Role, Driver] | None = None
    """By role, in place of `driver`."""
    gpu_tflops: Teraflops | None = None

    def __post_init__(self) -> None:
        refuse_if_any(self._problems())

    def _problems(self) -> Iterator[Problem]:
        yield from _driver_problems(self.drivers)
        if self.leaves % self.rails:
            yield Problem(f"{self.rails} rails do not divide {self.leaves} leaves", ("rails",))
        for key in ("spines", "cores", "gateways", "otns"):
            if (count := getattr(self, key)) % self.planes:
                yield Problem(f"{self.planes} planes do not divide {count} {key}", ("planes",))
        if self.rails % self.leaf_planes or self.spines % self.leaf_planes:
            cause = f"{self.leaf_planes} leaf planes must divide both the rails and the spines"
            yield Problem(cause, ("leaf_planes",))
        if len(f"{self.name}-otn{MAX_NODES}") > MAX_NAME_LENGTH:
            yield Problem("too long to start the names of its nodes", ("name",))
        has_upper_tier = self.cores or self.gateways or self.otns
        if self.pods > 1 and not has_upper_tier:
            yield Problem("several pods need cores or gateways to join them", ("pods",))
        if self.leaves > self.rails and not (self.spines or has_upper_tier):
            yield Problem("the leaves need spines to join them", ("leaves",))


@dataclass(frozen=True)
class LongLinks:
    """Links from the i-th switch in one site's top tier to the i-th in each other site's."""

    between: tuple[Name, ...] = ()
    """Empty for all sites."""
    links: Whole = 1
    capacity: BitsPerSecond | None = None
    length: Metres | None = None
    delay: Seconds | None = None
    pfc: bool | None = None
    risk_groups: tuple[str, ...] = ()
    spares: Whole = 0
    """Wavelengths beside the `links`, which the controller lights on demand."""

    def __post_init__(self) -> None:
        if not (self.links or self.spares):
            raise InputError.at("links", cause="must be at least 1, unless there are spares")


@dataclass(frozen=True)
class Fabric:
    sites: tuple[Site, ...]
    capacity: BitsPerSecond
    """Of every link that states none."""
    long_links: tuple[LongLinks, ...] = ()
    buffer: Bytes | None = None
    max_rules: Whole | None = None
    driver: Driver | None = None
    """Of every switch. Default: openflow."""
    drivers: Mapping[Role, Driver] | None = None
    """By role, in place of `driver`."""

    def driver_of(self, site: Site, role: Role) -> Driver | None:
        for scope in (site, self):
            if driver := (scope.drivers or {}).get(role, scope.driver):
                return driver
        return None


def _driver_problems(drivers: Mapping[Role, Driver] | None) -> Iterator[Problem]:
    for role in drivers or ():
        if role in (Role.HOST, Role.ROUTER):
            cause = "choose among the tiers of switches: leaf, spine, core, gateway and otn"
            yield Problem(cause, ("drivers", str(role)))


def expand(fabric: Fabric) -> Topology:
    """The explicit form. Hosts are ``a-h0``...; switches ``a-l0``, ``a-s0``, ``a-c0``, ``a-gw0``
    and ``a-otn0``..., numbered through the whole site."""
    check(fabric)
    builder = _Builder(fabric)
    tops = {site.name: builder.site(site) for site in fabric.sites}
    # Spare links come last, so that adding some renumbers no port.
    for spare, long in product((False, True), fabric.long_links):
        for near, far in combinations([tops[name] for name in long.between or tops], 2):
            for i in range(max(len(near), len(far))):
                builder.long_links(near[i % len(near)], far[i % len(far)], long, spare)
    return Topology(tuple(builder.nodes), tuple(builder.links))


def check(fabric: Fabric) -> None:
    """Refuse a fabric that cannot be expanded, without building any of it."""
    refuse_if_any(islice(_problems(fabric), MAX_PROBLEMS))


def _problems(fabric: Fabric) -> Iterator[Problem]:
    yield from _driver_problems(fabric.drivers)
    names = [site.name for site in fabric.sites]
    if not 1 <= len(names) <= MAX_SITES:
        yield Problem(f"a topology needs 1 to {MAX_SITES} sites, not {len(names):,}", ("sites",))
        return
    if len(fabric.long_links) > MAX_LONG_LINK_ENTRIES:
        yield Problem(f"the limit is {MAX_LONG_LINK_ENTRIES:,} entries", ("long_links",))
        return
    for index, name in enumerate(names):
        if name in names[:index]:
            yield Problem(f"site {name!r} is declared twice", ("sites", index, "name"))
    for index, long in enumerate(fabric.long_links):
        place = ("long_links", index, "between")
        for name in long.between:
            if name not in names:
                yield Problem(f"unknown site {name!r}{suggestion(name, names)}", place)
        ends = long.between or names
        if len(set(ends)) < max(2, len(ends)):
            yield Problem("long links need two or more different sites", place)
    if (count := _most_links(fabric)) > MAX_LINKS:
        yield Problem(f"this shape has about {count:,} links; the limit is {MAX_LINKS:,}")
    elif (count := sum(map(_node_count, fabric.sites))) > MAX_NODES:
        yield Problem(f"this shape has {count:,} nodes; the limit is {MAX_NODES:,}")


def _node_count(site: Site) -> int:
    pod = site.leaves // site.rails * site.hosts_per_leaf + site.leaves + site.spines
    return site.pods * pod + site.cores + site.gateways + site.otns


def _most_links(fabric: Fabric) -> int:
    """The number of links, or a little more, without building them."""
    total = widest = 0
    for site in fabric.sites:
        below, uplinks, planes = site.pods * site.leaves, site.leaf_uplinks, 1
        total += below * site.hosts_per_leaf * site.nics_per_rail
        if site.spines:
            total += below * site.spines * uplinks.links // site.leaf_planes
            below, uplinks, planes = site.pods * site.spines, site.spine_uplinks, site.planes
        for _, count, next_uplinks in _upper_tiers(site):
            total += below * count * uplinks.links // planes
            below, uplinks, planes = count, next_uplinks, site.planes
        widest = max(widest, below)
    for long in fabric.long_links:
        ends = len(long.between or fabric.sites)
        total += ends * (ends - 1) // 2 * widest * (long.links + long.spares)
    return total


def _upper_tiers(site: Site) -> list[tuple[Role, int, Uplinks]]:
    tiers = [
        (Role.CORE, site.cores, site.core_uplinks),
        (Role.GATEWAY, site.gateways, site.gateway_uplinks),
        (Role.OTN, site.otns, Uplinks()),
    ]
    return [tier for tier in tiers if tier[1]]


_STEMS = {
    Role.HOST: "h",
    Role.LEAF: "l",
    Role.SPINE: "s",
    Role.CORE: "c",
    Role.GATEWAY: "gw",
    Role.OTN: "otn",
}


@dataclass
class _Builder:
    fabric: Fabric
    nodes: list[Node] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)
    named: Counter[str] = field(default_factory=Counter)
    ports_used: Counter[str] = field(default_factory=Counter)

    def site(self, site: Site) -> list[str]:
        """Build a site, and return the switches of its top tier."""
        below = [switch for _ in range(site.pods) for switch in self.pod(site)]
        uplinks, planes = (
            (site.spine_uplinks, site.planes) if site.spines else (site.leaf_uplinks, 1)
        )
        for role, count, next_uplinks in _upper_tiers(site):
            above = self.add(site, role, count)
            self.mesh(below, above, uplinks, planes)
            below, uplinks, planes = above, next_uplinks, site.planes
        return below

    def pod(self, site: Site) -> list[str]:
        """Build a pod, and return its spines, or its leaves if it has none."""
        leaves = self.add(site, Role.LEAF, site.leaves)
        capacity = site.nic_capacity or self.fabric.capacity
        for first in range(0, site.leaves, site.rails):
            group = leaves[first : first + site.rails]
            for host in self.add(site, Role.HOST, site.hosts_per_leaf):
                for nic in range(site.rails * site.nics_per_rail):
                    port = self.port(group[nic // site.nics_per_rail])
                    self.links.append(Link(f"{host}:eth{nic}", port, capacity))
        spines = self.add(site, Role.SPINE, site.spines)
        self.mesh(leaves, spines, site.leaf_uplinks, site.leaf_planes)
        return spines or leaves

    def add(self, site: Site, role: Role, count: int) -> list[str]:
        stem = f"{site.name}-{_STEMS[role]}"
        names = [f"{stem}{self.named[stem] + i}" for i in range(count)]
        self.named[stem] += count
        buffer, max_rules = self.fabric.buffer, self.fabric.max_rules
        driver = self.fabric.driver_of(site, role)
        self.nodes.extend(
            Node(name, role, site.name, gpus=site.gpus, gpu_tflops=site.gpu_tflops)
            if role is Role.HOST
            else Node(name, role, site.name, buffer=buffer, max_rules=max_rules, driver=driver)
            for name in names
        )
        return names

    def port(self, switch: str) -> str:
        self.ports_used[switch] += 1
        return f"{switch}:{self.ports_used[switch]}"

    def mesh(
        self, lower: Sequence[str], upper: Sequence[str], uplinks: Uplinks, planes: int
    ) -> None:
        capacity = uplinks.capacity or self.fabric.capacity
        # `product` lists its arguments first, so it must not see a count that no link bounds.
        for plane in range(planes if upper else 0):
            for a, b, _ in product(
                lower[plane::planes], upper[plane::planes], range(uplinks.links)
            ):
                self.links.append(Link(self.port(a), self.port(b), capacity))

    def long_links(self, a: str, b: str, long: LongLinks, spare: bool) -> None:
        self.links.extend(
            Link(
                self.port(a),
                self.port(b),
                long.capacity or self.fabric.capacity,
                long.length,
                long.delay,
                pfc=long.pfc,
                risk_groups=long.risk_groups,
                spare=spare,
            )
            for _ in range(long.spares if spare else long.links)
        )
