"""How the speaker is configured. This is apart from it, as os-ken is slow to import."""

from dataclasses import dataclass, field

from aidc.errors import AidcError
from aidc.topology import Node

RESTART_SECONDS = 300
REPLICA_RESTART_SECONDS = 30
"""A new leader cannot withdraw the pins that came from another address, so they must go soon."""
MAX_RESTART_SECONDS = 4095
MAX_PASSWORD_BYTES = 80


@dataclass(frozen=True)
class BgpSettings:
    password: str | None = field(default=None, repr=False)
    """For TCP-MD5, on every session."""
    source: str | None = None
    """The address to connect from. Default: the one that the kernel chooses."""
    restart_seconds: int | None = None
    """How long switches keep anchored pins without a controller. 0 turns graceful restart off."""

    def __post_init__(self) -> None:
        if self.password is not None and not 0 < len(self.password.encode()) <= MAX_PASSWORD_BYTES:
            raise AidcError(f"a TCP-MD5 password has 1 to {MAX_PASSWORD_BYTES} bytes")
        if not 0 <= (self.restart_seconds or 0) <= MAX_RESTART_SECONDS:
            raise AidcError(f"BGP's restart time is from 0 to {MAX_RESTART_SECONDS} s")


def prefix_limit(switch: Node) -> int:
    """The most pins that a switch accepts. New pins are sent before the old are withdrawn."""
    return max(2 * switch.rule_budget, 1)
