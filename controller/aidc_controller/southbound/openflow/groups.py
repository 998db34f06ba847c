"""The groups behind a switch's rules: ECMP, and failing over without the controller."""

import hashlib
from collections.abc import Iterator
from enum import IntEnum
from functools import lru_cache

from aidc_controller.southbound.openflow.values import (
    GROUP_IDS,
    Action,
    Exit,
    Group,
    GroupKind,
    Output,
    ToGroup,
)

ECMP_BUCKETS = 32


class Layer(IntEnum):
    """Routes, pins and detours each have group ids of their own, and so are lowered apart."""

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
        self.by_id: dict[int, Group] = {}
        """The groups that have been made so far."""
        self.have_collided = False
        """Whether the id of one depends on which others there are."""
        self._ecmp_over: dict[tuple[int, ...], ToGroup] = {}

    def spread(self, ports: tuple[int, ...], last: Exit | None = None) -> Output | ToGroup:
        """Hash over the ports that are up. If none is, take the `last` way out."""
        if not ports[1:]:
            return self.prefer(ports[0], (), last)
        ecmp = self._ecmp(ports)
        return (
            self._named(Group(0, GroupKind.FAST_FAILOVER, (), ecmp.group, last)) if last else ecmp
        )

    def prefer(self, port: int, others: tuple[int, ...], last: Exit | None) -> Output | ToGroup:
        """Send by one port while it is up, and else spread over the others."""
        if others[1:]:
            ecmp = self._ecmp((port, *others))
            return self._named(Group(0, GroupKind.FAST_FAILOVER, (port,), ecmp.group, last))
        if others or last:
            return self._named(Group(0, GroupKind.FAST_FAILOVER, (port, *others), None, last))
        return Output(port)

    def behind(self, action: Action) -> Iterator[Group]:
        """The group that an action names, if any, and the one that this falls back on."""
        number = action.group if isinstance(action, ToGroup) else None
        while number is not None:
            yield self.by_id[number]
            number = self.by_id[number].fallback

    def _ecmp(self, ports: tuple[int, ...]) -> ToGroup:
        # Pins that prefer different uplinks all fall back on the same group.
        if (ports := tuple(sorted(ports))) not in self._ecmp_over:
            contents = Group(0, GroupKind.SELECT, _buckets(self._dpid, ports))
            self._ecmp_over[ports] = self._named(contents)
        return self._ecmp_over[ports]

    def _named(self, contents: Group) -> ToGroup:
        index = _hash_of(*contents[1:])
        while True:
            group = Group(self._ids[index % len(self._ids)], *contents[1:])
            if self.by_id.setdefault(group.id, group) == group:
                return ToGroup(group.id)
            index, self.have_collided = index + 1, True


@lru_cache(maxsize=2**14)
def _buckets(dpid: int, ports: tuple[int, ...]) -> tuple[int, ...]:
    """The sorted ports, repeated and in the switch's own order.

    Switches of one make hash alike, so with their ports in order, the flows that one sends left
    would all go left at the next.
    """
    buckets = ports * max(1, ECMP_BUCKETS // len(ports))
    order = _order(dpid, max(len(buckets), ECMP_BUCKETS))
    return tuple([buckets[index] for index in order if index < len(buckets)])


@lru_cache(maxsize=2**16)
def _order(dpid: int, count: int) -> list[int]:
    return sorted(range(count), key=lambda index: _digest(f"({dpid}, {index})"))


@lru_cache(maxsize=2**16)
def _hash_of(
    kind: GroupKind, ports: tuple[int, ...], fallback: int | None, last: Exit | None
) -> int:
    """Switches hold groups under ids made from this very text, so it must never change."""
    kind_text = "SELECT: 1" if kind is GroupKind.SELECT else "FAST_FAILOVER: 3"
    exit_text = last and f"Exit(port={last.port}, dscp={last.dscp})"
    fields = f"kind=<GroupKind.{kind_text}>, ports={ports}, fallback={fallback}, exit={exit_text}"
    return _digest(f"Group(id=0, {fields})")


def _digest(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())
