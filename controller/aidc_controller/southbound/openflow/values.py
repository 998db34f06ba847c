"""OpenFlow's rules and groups as plain, hashable values, which are the entries of its backend."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from ipaddress import IPv4Address
from typing import NamedTuple

from aidc_controller.southbound.backend import GROUPS_STAGE, INGRESS_STAGE, Entry

IPV4 = 0x0800
UDP = 17
CONTROLLER = 0xFFFFFFFD
"""The port that leads to the controller."""

EGRESS = 20
"""The table that a packet visits just before it leaves by a port, which `Field.OUT_PORT` names."""
LEAVE = 21
"""The table to which a group hands a packet, for EGRESS and then the output."""
TAGGED = 0x1000
"""Set in `Field.VLAN_VID` if the packet has a tag."""

GROUP_IDS = range(0xA0000000, 0xB0000000)
"""Groups have no cookie, so ours are known by their ids."""


class Field(IntEnum):
    """What a rule can match or set, by OpenFlow's names and numbers."""

    IN_PORT = 0
    METADATA = 2
    ETH_TYPE = 5
    VLAN_VID = 6
    IP_DSCP = 8
    IP_ECN = 9
    IP_PROTO = 10
    IPV4_SRC = 11
    IPV4_DST = 12
    UDP_SRC = 15
    UDP_DST = 16
    OUT_PORT = 0x00010004
    """Open vSwitch's first register, by its whole header. Only EGRESS may match it."""


Match = tuple[tuple[int, int, int | None], ...]
"""A `Field`, its value and its mask (None for all bits) for each field, in the fields' order."""


@dataclass(frozen=True, slots=True)
class Output:
    port: int


@dataclass(frozen=True, slots=True)
class OutputChosen:
    """Like `Output`, by the port that a group has chosen. Only for LEAVE."""


@dataclass(frozen=True, slots=True)
class ToGroup:
    group: int


@dataclass(frozen=True, slots=True)
class GoTo:
    """Go on in a later table. It comes last."""

    table: int


@dataclass(frozen=True, slots=True)
class Count:
    """Pass a meter that is too fast to drop anything. It comes first."""

    meter: int


@dataclass(frozen=True, slots=True)
class PushTag:
    vlan: int


@dataclass(frozen=True, slots=True)
class PopTag:
    pass


@dataclass(frozen=True, slots=True)
class CopyClass:
    """Set the tag's priority (PCP) to the top three bits of the DSCP."""


@dataclass(frozen=True, slots=True)
class Bar:
    """Set the metadata to the ways that the packet may not take: see `turns`."""

    ways: int


@dataclass(frozen=True, slots=True)
class Divert:
    """Mark the packet for a detour, and forget its in-port so that it may leave by that one."""

    dscp: int


@dataclass(frozen=True, slots=True)
class Demote:
    """Set the DSCP to 0, which is best effort: PFC does not pause the packet any more."""


@dataclass(frozen=True, slots=True)
class Foreign:
    """Something that a switch holds and we never write, so it equals nothing that we want."""


_Tagging = PushTag | PopTag | CopyClass
_Marking = Bar | Divert | Demote
Action = Output | OutputChosen | ToGroup | GoTo | Count | _Tagging | _Marking | Foreign


class Rule(NamedTuple):
    table: int
    priority: int
    match: Match
    actions: tuple[Action, ...] = ()
    """An empty tuple drops the packet."""

    @property
    def slot(self) -> tuple[int, int, Match]:
        """A switch holds one rule per slot: adding another replaces it, and keeps its counters."""
        return self[:3]

    def entry(self, stage: int = INGRESS_STAGE) -> Entry:
        return Entry(self[:3], self, stage)

    def __str__(self) -> str:
        fields = " ".join(_described(*field) for field in self.match) or "anything"
        actions = ", ".join(map(repr, self.actions)) or "drop"
        return f"rule in table {self.table:d}, priority {self.priority:d}: {fields} -> {actions}"


class GroupKind(IntEnum):
    ALL = 0
    SELECT = 1
    INDIRECT = 2
    FAST_FAILOVER = 3


class Exit(NamedTuple):
    """The start of a detour."""

    port: int
    dscp: int


class Group(NamedTuple):
    id: int
    kind: GroupKind
    ports: tuple[int, ...]
    """One bucket each, which is used only while its port is up."""
    fallback: int | None = None
    """A bucket after those, which hands the packet to this other group."""
    exit: Exit | None = None
    """The last bucket."""

    def entry(self) -> Entry:
        return Entry(self.id, self, GROUPS_STAGE)

    def __str__(self) -> str:
        return f"group {self.id}: {self.kind.name.lower()} over ports {sorted(set(self.ports))}"


@dataclass(slots=True)
class Tables:
    """All the rules and groups of aidc's that one switch holds."""

    rules: set[Rule] = field(default_factory=set)
    groups: set[Group] = field(default_factory=set)


def rules_and_groups(entries: Iterable[Entry]) -> tuple[list[Rule], list[Group]]:
    """The entries' values by kind. A group comes after the one that it falls back on."""
    values = [entry.value for entry in entries]
    groups = (value for value in values if isinstance(value, Group))
    rules = [value for value in values if isinstance(value, Rule)]
    return rules, sorted(groups, key=lambda group: group.fallback is not None)


def _described(field: int, value: int, mask: int | None) -> str:
    name = next((known.name.lower() for known in Field if known == field), f"field_{field:#x}")
    shown = IPv4Address if field in (Field.IPV4_SRC, Field.IPV4_DST) else int
    return f"{name}={shown(value)}" + ("" if mask is None else f"/{shown(mask)}")
