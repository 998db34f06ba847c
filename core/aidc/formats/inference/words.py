"""What the words in names and attributes say about a device."""

import re
from enum import Enum, auto
from functools import lru_cache

from aidc.formats.cabling import Device
from aidc.topology import Role


class Kind(Enum):
    """What a word can say besides a role."""

    SWITCH = auto()
    MANAGEMENT = auto()
    FAKE = auto()


Meaning = Role | Kind | None

# The first entry that matches holds: `oob-server` is no host, and `gpu-leaf` no GPU. A word with a
# star may be part of a longer one, as in `beleaf`.
_VOCABULARY: dict[Role | Kind, str] = {
    Kind.FAKE: "fake",
    Kind.MANAGEMENT: "oob oobm *mgmt* mgt management console* pdu bmc ipmi netq",
    Role.CORE: "superspine* ssp core dsw",
    Role.GATEWAY: "sspine *gw gateway exit border* bleaf dci",
    Role.SPINE: "*spine* agg aggr aggregation psw",
    Role.LEAF: "*leaf* leaves tor asw access",
    Role.OTN: "otn dwdm roadm",
    Role.ROUTER: "wan internet",
    Kind.SWITCH: "*switch* sw router rtr firewall fw bridge fanout* *sonic* *cumulus*"
    " frr* quagga bird vyos srl srlinux eos ceos veos",
    Role.HOST: "*host hosts server* serv srv svr client* cli gpu* dgx hgx compute worker storage"
    " pc vm h tg *ixia* snappi",
}
_GENERAL_PURPOSE = "node linux ubuntu debian centos rocky alpine multitool generic kind ext"
"""Words that make a host of a device that nothing else describes."""


def _pattern(words: str) -> re.Pattern[str]:
    return re.compile("|".join(word.replace("*", ".*") for word in words.split()))


_PATTERNS = {meaning: _pattern(words) for meaning, words in _VOCABULARY.items()}
_LETTERS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_DIGITS = str.maketrans("123456789", "0" * 9)
"""Names that differ only in their numbers then share a cache entry."""
_SUPER_SPINE = re.compile(r"\b(super|s)[ _-]spine", re.I)
_MANAGEMENT_PORT = re.compile(
    r"(mgmt|management|oob|bmc|ipmi|idrac|ilo|cimc|xcc|console|psu|power|outlet)(?![a-z]{4})"
    r"|(fxp|me|ma)\d|vme$",
    re.I,
)


def meaning(name: str, device: Device) -> Meaning:
    """By its stated role, else its name, else the other clues. A role refines `SWITCH`."""
    stated = _of_text(device.role)
    if stated is not None and stated is not Kind.SWITCH:
        return stated
    said = [stated, _of_text(name.translate(_DIGITS)), *map(_of_text, device.clues)]
    found = [word for word in said if word is not None]
    if not found:
        return Role.HOST if any(map(is_general_purpose, (name, *device.clues))) else None
    if found[0] is Kind.SWITCH:
        return next((w for w in found if isinstance(w, Role) and w is not Role.HOST), Kind.SWITCH)
    return found[0]


@lru_cache(maxsize=4096)
def is_management_port(label: str) -> bool:
    return _MANAGEMENT_PORT.match(label) is not None


def may_be_host(name: str, device: Device, word: Meaning) -> bool:
    """Whether only the cabling can tell: nothing is known, or the name is like ``leaf1-host2``."""
    if word is not Role.LEAF or device.role:
        return word is None
    return any(map(_PATTERNS[Role.HOST].fullmatch, _words(name)))


def is_general_purpose(text: str) -> bool:
    return not set(_words(text)).isdisjoint(_GENERAL_PURPOSE.split())


def is_device_word(text: str) -> bool:
    return _of_text(text) is not None


def _words(text: str) -> list[str]:
    text = _SUPER_SPINE.sub(r"\1spine", text[:300].replace("SuperSpine", "superspine"))
    return [word.lower() for word in _LETTERS.findall(text)]


@lru_cache(maxsize=4096)
def _of_text(text: str) -> Meaning:
    words = _words(text)
    return next((m for m, known in _PATTERNS.items() if any(map(known.fullmatch, words))), None)
