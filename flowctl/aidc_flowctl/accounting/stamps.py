"""Choosing the packets to time, so that switches that never confer choose the same ones.

Each switch keeps, for each address pair and window, the few packets with the lowest digest. The
digest covers only bytes that no hop changes, so it needs no second mark.
"""

import zlib
from typing import NamedTuple

WINDOW_SECONDS = 0.5
PACKETS_PER_PAIR = 4
MAX_PAIRS = 256
MAX_SIGHTINGS = 4
"""Of one packet at one switch: in and out, and once more if a detour bounces it."""
MAX_STAMPS = MAX_PAIRS * PACKETS_PER_PAIR * MAX_SIGHTINGS

_VLAN, _IPV4 = b"\x81\x00", b"\x08\x00"
_DIGESTED_BYTES = 64


class Stamp(NamedTuple):
    addresses: bytes
    """The source's four, then the destination's."""
    digest: int
    port: int
    leaving: bool
    time_ns: int


class Sampler:
    """One window's choice."""

    def __init__(self) -> None:
        self._chosen: dict[bytes, dict[int, list[Stamp]]] = {}

    def see(self, frame: bytes, port: int, leaving: bool, time_ns: int) -> None:
        ip = 18 if frame[12:14] == _VLAN else 14
        if frame[ip - 2 : ip] != _IPV4 or len(frame) < ip + 20:
            return
        addresses = frame[ip + 12 : ip + 20]
        if (chosen := self._chosen.get(addresses)) is None:
            if len(self._chosen) >= MAX_PAIRS:
                return
            chosen = self._chosen[addresses] = {}
        digest = zlib.crc32(frame[ip + 2 : ip + 8] + frame[ip + 12 : ip + _DIGESTED_BYTES])
        if digest not in chosen and len(chosen) == PACKETS_PER_PAIR:
            if digest > (highest := max(chosen)):
                return
            del chosen[highest]
        if len(seen := chosen.setdefault(digest, [])) < MAX_SIGHTINGS:
            seen.append(Stamp(addresses, digest, port, leaving, time_ns))

    def stamps(self) -> list[Stamp]:
        return [s for chosen in self._chosen.values() for seen in chosen.values() for s in seen]
