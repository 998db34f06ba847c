"""Where the controller's state outlives it."""

from collections.abc import Mapping
from typing import Protocol

from aidc.status import ControllerError, Reason

UNREADABLE = b"\xff unreadable"
"""Stands for a value that is lost or altered. It is neither a protobuf message nor JSON."""


class DamagedStoreError(ControllerError):
    """The store no longer holds what was committed to it, so trying again will not help."""

    def __init__(self, damage: str, other_remedy: str = "") -> None:
        remedy = "Put a backup in its place with `aidc restore FILE --replace`"
        remedy += f", or {other_remedy}" if other_remedy else ""
        super().__init__(Reason.STORE_FAILED, f"the state is damaged: {damage}. {remedy}")
        self.args, self.damage = (damage, other_remedy), damage


class Store(Protocol):
    """Bytes by key. Calls may block, and come from one thread at a time.

    A failure is a ControllerError with the reason STORE_FAILED.
    """

    def load(self) -> dict[str, bytes]:
        """All that was committed. Raises DamagedStoreError if some of it is gone.

        Where the damage is confined to known keys, their values are `UNREADABLE` instead.
        """

    def commit(self, writes: Mapping[str, bytes | None]) -> None:
        """Make all of the writes durable, or none. None deletes its key."""

    def close(self) -> None: ...
