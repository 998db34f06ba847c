"""Keeping tenants apart in the data plane.

Two hosts may talk if some tenant has both, or if no tenant has either. A first hop drops the rest
by the port that it came in on, which a host cannot forge as it can a source address.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from aidc.fields import Port
from aidc.topology import node_of
from aidc_controller.forwarding.prefixes import prefixes
from aidc_te.flows import Traffic

Tenants = Mapping[str, Collection[str]]
"""The hosts of each tenant that is isolated."""

NOBODY: Tenants = {}
FENCED = "isolate_tenants drops its traffic"

_NO_TENANT = frozenset({""})


class Fences:
    """Says which NICs of one topology may not reach each other."""

    def __init__(
        self, tenants: Tenants, addresses: Mapping[Port, int], unfenced: Collection[Port] = ()
    ) -> None:
        """`unfenced` are the NICs whose first hops cannot drop what they send."""
        owners = defaultdict(set)
        for tenant, hosts in tenants.items():
            for host in hosts:
                owners[host].add(tenant)
        self._owners = {host: frozenset(names) for host, names in owners.items()}
        self._addresses, self._unfenced = addresses, unfenced
        self._barred: dict[frozenset[str], tuple[str, ...]] = {}

    def fault(self, nics: Sequence[Port], traffic: Traffic) -> str:
        """Names a flow that a fence stops. Empty if there is none."""
        if self._owners:
            for src, dst in zip(traffic.src.tolist(), traffic.dst.tolist(), strict=True):
                if nics[src] not in self._unfenced and self.separates(nics[src], nics[dst]):
                    return f"{FENCED} from {nics[src]} to {nics[dst]}: no tenant has both hosts"
        return ""

    def barred_to(self, nic: Port) -> tuple[str, ...]:
        """The fewest prefixes that hold every NIC which this one may not reach, and no other."""
        if not self._owners:
            return ()
        if (tenants := self._tenants_of(nic)) not in self._barred:
            barred: list[int] = []
            allowed: list[int] = []
            for other, address in self._addresses.items():
                (barred if self.separates(nic, other) else allowed).append(address)
            self._barred[tenants] = tuple(_cover(sorted(barred), sorted(allowed), 0, 2**32))
        return self._barred[tenants]

    def separates(self, src: Port, dst: Port) -> bool:
        return self._tenants_of(src).isdisjoint(self._tenants_of(dst))

    def _tenants_of(self, nic: Port) -> frozenset[str]:
        return self._owners.get(node_of(nic), _NO_TENANT)


def _cover(barred: Sequence[int], allowed: Sequence[int], start: int, size: int) -> Iterator[str]:
    def holds_any(addresses: Sequence[int]) -> bool:
        return bisect_left(addresses, start) < bisect_left(addresses, start + size)

    if holds_any(barred) and holds_any(allowed):
        yield from _cover(barred, allowed, start, size // 2)
        yield from _cover(barred, allowed, start + size // 2, size // 2)
    elif holds_any(barred):
        yield from prefixes(start, start + size)
