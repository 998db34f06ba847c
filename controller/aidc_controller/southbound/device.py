"""A device is the connection to one switch: it lists the switch's entries, and writes others."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple, Protocol

from aidc.fields import Port
from aidc_controller.forwarding.intent import Switch
from aidc_controller.southbound.backend import Entries, Entry


class SwitchError(Exception):
    """The switch refused a request, or went away."""


class SilentSiteError(SwitchError):
    """The site process that has the switch's connection does not answer. The switch may be well."""


class OutrankedError(SwitchError):
    """The switch obeys a controller of a higher generation."""


class Sample(NamedTuple):
    """The headers of a packet that a switch copied to the controller."""

    src: str
    dst: str
    source_port: int
    """0 for anything but RoCEv2."""
    is_data: bool = True
    """False for an acknowledgement, or another short message that takes no capacity."""


class Device(Protocol):
    """One connected switch. Its coroutines raise SwitchError, and are safe to repeat."""

    @property
    def id(self) -> Hashable:
        """What its backend's `device_id` gives for its node in the topology."""

    def port_states(self, switch: Switch) -> Mapping[Port, bool]:
        """Whether each of the switch's ports is up, as far as this connection can tell."""

    async def read(self) -> Entries:
        """The entries that it holds of aidc's, and of nobody else's. Their stages are unknown."""

    async def apply(self, put: Sequence[Entry], delete: Sequence[Entry]) -> None:
        """Put some entries and then delete others. Returns once the switch has confirmed both.

        Where the protocol acknowledges nothing, it returns once both are sent.
        """

    def caught_up(self) -> None:
        """Told whenever it holds all that it should, which a BGP session marks by End-of-RIB."""


class SwitchEvents(Protocol):
    """What devices report to. The calls come on the event loop, and must not block."""

    def connected(self, device: Device) -> None: ...

    def disconnected(self, device: Device) -> None: ...

    def ports_changed(self, device: Device) -> None: ...

    def sampled(self, device: Device, sample: Sample) -> None: ...
