"""A backend turns an Intent into the entries that one kind of switch holds, with no I/O.

Entries are such things as OpenFlow rules or BGP routes. The rest of the controller only compares
them, by their keys and values.
"""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple, Protocol

from aidc.abilities import Abilities
from aidc.topology import Node
from aidc_controller.forwarding.intent import Intent

GROUPS_STAGE, EGRESS_STAGE, INGRESS_STAGE = -2, -1, 0
"""The install stages that come before those of the ports: for the next-hop groups that other
entries refer to, for what happens as a packet leaves, and for the rest that chooses no port."""


class Entry(NamedTuple):
    """One thing that a device holds."""

    key: Hashable
    """A device holds one entry for each key. Putting another replaces it, with no gap."""
    value: Any
    """Only the backend and its devices look inside. Its `str` describes it to an operator."""
    stage: int = INGRESS_STAGE
    """All switches put the entries of one stage before any puts those of the next."""


Entries = Mapping[Hashable, Entry]
"""By key."""


class Backend(Protocol):
    @property
    def abilities(self) -> Abilities:
        """What its devices can do. The planner asks no more of them."""

    @property
    def acknowledges(self) -> bool:
        """Whether its devices confirm what they install. If not, an observer has to check."""

    def device_id(self, node: Node) -> Hashable:
        """The `Device.id` of the device that is this switch of the topology."""

    def lower(self, intent: Intent) -> Entries:
        """The entries that carry out an Intent. Equal Intents give equal entries."""


class Difference(NamedTuple):
    """How the entries that a device holds differ from those that it should hold."""

    put: list[Entry]
    """The wanted entries that it lacks, or holds with another value."""
    delete: list[Entry]
    """The entries whose keys are not wanted at all."""
    replaced: list[Entry]
    """The entries that it holds with the wrong value, which `put` overwrites."""

    def __bool__(self) -> bool:
        return bool(self.put or self.delete)


def compare(held: Entries, wanted: Entries) -> Difference:
    """The one comparison behind every write to a switch, and behind `aidc verify`."""
    # Most entries are the very objects that were put, and looking up a key costs more.
    same = set(map(id, held.values()))
    put = [
        entry
        for entry in wanted.values()
        if id(entry) not in same
        if (old := held.get(entry.key)) is None or old.value != entry.value
    ]
    delete = [held[key] for key in set(held).difference(wanted)]
    return Difference(put, delete, [held[entry.key] for entry in put if entry.key in held])
