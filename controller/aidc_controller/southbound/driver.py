"""What the controller needs of a switch, and what a switch may tell it."""

from collections.abc import Collection, Sequence
from typing import NamedTuple, Protocol

from aidc_controller.southbound.openflow.values import Group, Rule, Tables


class SwitchError(Exception):
    """The switch refused a request, or went away."""


class Sample(NamedTuple):
    """The headers of a UDP packet that a rule copied to the controller."""

    src: str
    dst: str
    source_port: int


class Driver(Protocol):
    """One connected switch. Each call is idempotent, and returns once the switch has confirmed."""

    @property
    def dpid(self) -> int: ...

    @property
    def live_ports(self) -> Collection[int]:
        """The ports that exist and are up."""

    async def read(self) -> Tables:
        """Our rules and groups, and nobody else's."""

    async def put_groups(self, groups: Sequence[Group]) -> None: ...

    async def put_rules(self, rules: Sequence[Rule]) -> None: ...

    async def delete_rules(self, rules: Sequence[Rule]) -> None: ...

    async def delete_groups(self, groups: Sequence[Group]) -> None: ...


class SwitchEvents(Protocol):
    """Whoever owns the drivers. The calls come on the event loop, and must not block."""

    def connected(self, driver: Driver) -> None: ...

    def disconnected(self, driver: Driver) -> None: ...

    def ports_changed(self, driver: Driver) -> None: ...

    def sampled(self, driver: Driver, sample: Sample) -> None: ...
