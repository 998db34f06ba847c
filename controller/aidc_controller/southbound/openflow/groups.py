"""The groups behind a switch's rules: ECMP, and failing over without the controller."""

import hashlib
from enum import IntEnum
from functools import lru_cache

from aidc_controller.southbound.openflow.values import (
    GROUP_IDS,
    Exit,
    Group,
    GroupKind,
    Output,
    ToGroup,
)

ECMP_BUCKETS = 32


class Layer(IntEnum):
    """Each has group ids of its own, so that it can change without looking at the others."""

    DEFAULT = 0
    PLANNED = 1
    DETOUR = 2


class Groups:
    """One layer's groups on one switch.

    A group is named by its contents, so a restart or an undone change gives the same one, and
    no group ever changes under the rules that use it.
    """

    def __init__(self, dpid: int, layer: Layer) -> None:
        self._dpid, self._ids = dpid, GROUP_IDS[layer :: len(Layer)]
        self._by_id: dict[int, Group] = {}

    @property
    def made(self) -> set[Group]:
        return set(self._by_id.values())

    def spread(self, ports: tuple[int, ...], last: Exit | None = None) -> Output | ToGroup:
        """Hash over the ports that are up. If none is, take the `last` way out."""
        if not ports[1:]:
            return self.prefer(ports[0], (), last)
        ecmp = self._named(Group(0, GroupKind.SELECT, _buckets(self._dpid, ports)))
        return (
            self._named(Group(0, GroupKind.FAST_FAILOVER, (), ecmp.group, last)) if last else ecmp
        )

    def prefer(self, port: int, ports: tuple[int, ...], last: Exit | None) -> Output | ToGroup:
        """Send by one port while it is up, and else as `spread` would."""
        others = tuple(other for other in ports if other != port)
        if others[1:]:
            ecmp = self._named(Group(0, GroupKind.SELECT, _buckets(self._dpid, ports)))
            return self._named(Group(0, GroupKind.FAST_FAILOVER, (port,), ecmp.group, last))
        if others or last:
            return self._named(Group(0, GroupKind.FAST_FAILOVER, (port, *others), None, last))
        return Output(port)

    def _named(self, contents: Group) -> ToGroup:
        index = _digest(contents)
        while True:
            group = contents._replace(id=self._ids[index % len(self._ids)])
            if self._by_id.setdefault(group.id, group) == group:
                return ToGroup(group.id)
            index += 1


@lru_cache(maxsize=2**14)
def _buckets(dpid: int, ports: tuple[int, ...]) -> tuple[int, ...]:
    """The ports, repeated and in the switch's own order.

    Switches of one make hash alike, so with their ports in order, the flows that one sends left
    would all go left at the next.
    """
    buckets = ports * max(1, ECMP_BUCKETS // len(ports))
    order = sorted(range(len(buckets)), key=lambda index: _digest((dpid, index)))
    return tuple(buckets[index] for index in order)


@lru_cache(maxsize=2**16)
def _digest(value: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(value).encode(), digest_size=8).digest())
