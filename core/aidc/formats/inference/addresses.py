"""Reading the addresses that another tool's file gives to ports and switches."""

import re
from collections import Counter
from collections.abc import Callable, Collection
from typing import Any, TypeVar

from aidc import addressing
from aidc.formats.cabling import Cabling

T = TypeVar("T")

_LIKE_IPV4 = re.compile(
    r"(?<![\w:.])(?:\d+(?:\.+\d+){2}|\d\w{0,2}(?:\.\w{1,3}){3})[\w.]*"
    r"(?: */ *\S*[^\s,;]| +255\.[\d.]+)?"
)
"""An address with its length or mask, even if it lacks a part or has a letter for a digit."""
_SPACE_BEFORE_LENGTH = re.compile(" */ *| +")
_ASN = re.compile(r"(?:ASN? ?)?(\d.*?)(?:\.0)?", re.I)


class Addresses:
    """Each method gives keys of the topology. Text that is no address at all is noted.

    Such text is common: `unnumbered`, `n/a`, an IPv6 address, or a variable of a template.
    """

    def __init__(self, cabling: Cabling) -> None:
        self._cabling = cabling
        self._ignored: dict[str, None] = {}

    def of_links(self) -> dict[int, dict[str, Any]]:
        """By the index of each cable that has any."""
        cables = self._cabling.cables
        found = {
            index: {
                key: self._address(cable.place, text, addressing.interface_address)
                for key, text in cable.addresses.items()
            }
            for index, cable in enumerate(cables)
            if cable.addresses
        }
        # A column such as `Switch IP` may hold the device's own address, on each of its rows.
        bare = [
            (keys, f"{end}_address", (device, address))
            for index, keys in found.items()
            for end, device in (("a", cables[index].a), ("b", cables[index].b))
            if (address := keys.get(f"{end}_address")) and "/" not in address
        ]
        repeated = {use: None for use, count in Counter(b[2] for b in bare).items() if count > 1}
        for keys, key, use in bare:
            if use in repeated:
                del keys[key]
        self._cabling.note(
            "ignored {} address(es) that have no prefix length and stand at several ports",
            [f"{address} of {device}" for device, address in repeated],
        )
        return found

    def of_switches(self, switches: Collection[str]) -> dict[str, dict[str, Any]]:
        """By the name of each switch that has any."""
        return {
            name: {
                key: self._asn(place, text) if key == "asn" else self._address(place, text, _host)
                for key, (place, text) in inventory.items()
            }
            for name in switches
            if (inventory := self._cabling.devices[name].inventory)
        }

    def note_ignored(self) -> None:
        self._cabling.note("ignored {} value(s) that are no IPv4 address or ASN", self._ignored)

    def _address(self, place: int, text: str, parse: Callable[[str], str]) -> str | None:
        match [] if "$" in text else _LIKE_IPV4.findall(text):
            case []:
                self._ignored[text] = None
            case [address]:
                return self._parsed(place, _SPACE_BEFORE_LENGTH.sub("/", address), parse)
            case _:
                self._cabling.fault(place, f"{text!r:.60} holds several addresses: give one")
        return None

    def _asn(self, place: int, text: str) -> int | None:
        if match := _ASN.fullmatch(text):
            return self._parsed(place, match[1], addressing.asn)
        self._ignored[text] = None
        return None

    def _parsed(self, place: int, text: str, parse: Callable[[str], T]) -> T | None:
        try:
            return parse(text)
        except ValueError as error:
            self._cabling.fault(place, str(error))
            return None


def _host(text: str) -> str:
    """The address alone. Inventories write a management address with its network's length."""
    return addressing.without_length(addressing.interface_address(text))
