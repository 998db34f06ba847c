"""Choosing the row of SONiC's headroom table for a cable, never below the switch's own figure.

SONiC looks a port's speed and cable length up in pg_profile_lookup.ini, and makes the buffer
profile itself. Vendors' rows differ by a factor of five, since each chip has delays of its own. So
a cable uses the switch's own row wherever one is enough, and a new row only adds to those.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from aidc.topology import Link
from aidc.units import FIBRE_SECONDS_PER_METRE
from aidc_flowctl.audit.profiles import Profile, cable_metres, covering
from aidc_flowctl.headroom import headroom_bytes, in_flight_bytes

USUAL_METRES = 300
"""Nearly every shipped table has a row for this length, and few switches ship with a longer one."""

# No row that SONiC 202605 ships exceeds our formula by more than the larger of these two.
_CHIP_BYTES = 1_000_000
_CHIP_SECONDS = 24e-6


class Lookup:
    """The switches' own table, which may not be known, and the rows that cables add to it."""

    def __init__(self, own: Sequence[Profile], mtu: int) -> None:
        self.own, self._mtu = own, mtu
        self._added: dict[str, Profile] = {}

    def row(self, capacity: float, metres: int, at_least: int = 0) -> Profile:
        """The row for a cable, at a port that is set to `at_least` metres now."""
        length = max(metres, at_least)
        needed = in_flight_bytes(capacity, metres * FIBRE_SECONDS_PER_METRE, self._mtu)
        # A row for a far longer cable would do, but would take much of the buffer.
        for row in covering(self.own, capacity, length):
            if row.xoff_bytes >= needed and row.length <= max(2 * length, USUAL_METRES):
                return row
        row = self._new_row(capacity, max(length, USUAL_METRES))
        return self._added.setdefault(row.name, row)

    def switch_has(self, row: Profile) -> bool:
        """Whether the row is in the switch's table, or is taken to be because that is usual."""
        return bool(row.place) if self.own else row.length == USUAL_METRES

    def text(self, links: Iterable[Link]) -> str:
        """A pg_profile_lookup.ini with the switches' own rows, and all that these links add."""
        for capacity, metres in {(link.capacity, cable_metres(link)) for link in links}:
            self.row(capacity, metres)
        rows = ({row.name: row for row in self.own} | self._added).values()
        lines = (
            f"{row.speed} {row.cable} {row.size_bytes} {row.xon_bytes} {row.xoff_bytes}"
            f" {row.threshold} {row.xon_offset}".rstrip()
            for row in sorted(rows, key=lambda row: (row.capacity, row.length))
        )
        return "\n".join(["# speed cable size xon xoff threshold xon_offset", *lines, ""])

    def _new_row(self, capacity: float, metres: int) -> Profile:
        """It keeps whatever the switch's next shorter row has beyond the formula."""
        xoff = self._formula(capacity, metres)
        if not (rows := covering(self.own, capacity, 0)):
            xoff += max(_CHIP_BYTES, round(capacity / 8 * _CHIP_SECONDS))
            xon = 2 * self._mtu
            return Profile(capacity, metres, xoff, size_bytes=xon + xoff, xon_bytes=xon)
        base = next((row for row in reversed(rows) if row.length <= metres), rows[0])
        xoff += max(0, base.xoff_bytes - self._formula(capacity, min(base.length, metres)))
        # A size below xoff means that the chip takes headroom from a shared pool.
        growth = xoff - base.xoff_bytes if base.size_bytes >= base.xoff_bytes else 0
        size = base.size_bytes + growth
        return replace(base, length=metres, xoff_bytes=xoff, size_bytes=size, place="")

    def _formula(self, capacity: float, metres: float) -> int:
        return headroom_bytes(capacity, metres * FIBRE_SECONDS_PER_METRE, self._mtu)
