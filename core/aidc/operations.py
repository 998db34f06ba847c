"""What operators ask of a running fabric beside its topology and jobs."""

from dataclasses import dataclass
from enum import StrEnum

from aidc.fields import Port
from aidc.status import PinCounts

OPERATOR = "operator"
"""The owner of a drain that names none."""
OPTICAL = "optical"
"""The owner of the drains of wavelengths that come and go."""
HEALING = "healing"
"""The owner of quarantines."""


class DrainStage(StrEnum):
    """In the order that a drain passes through them."""

    SLOWING = "SLOWING"
    """Rates are lowered to what will fit. No path has moved."""
    MOVING = "MOVING"
    """Paths leave the target. No rate rises."""
    DRAINED = "DRAINED"
    RETURNING = "RETURNING"
    """After an undrain, paths may come back. No rate rises."""


@dataclass(frozen=True, slots=True)
class Drain:
    """A link or a switch that is kept free of traffic while it is still up."""

    target: str
    """A switch, or the port at either end of a link."""
    reason: str = ""
    owner: str = OPERATOR
    """Each owner lifts only its own drains, so that no automatic action undoes a person's."""
    stage: DrainStage = DrainStage.SLOWING
    peer: Port | None = None
    """The link's other end."""
    suspended: bool = False
    """Failures have made the target a last path, so it carries traffic for now."""
    forced: bool = False
    """Its stages do not wait for switches that are disconnected or degraded."""
    still_routed: bool = False
    """Switches that run their own routing still send unplanned traffic by the target."""
    obstacle: str = ""
    """Why planned flows still take the target. Empty if none does."""

    @property
    def caveat(self) -> str:
        """What still takes the target once it is drained, in words. Empty if nothing does."""
        routed = "the switches' own routing still sends unplanned traffic by it: drain it there too"
        return self.obstacle or (routed if self.still_routed else "")

    def is_of(self, target: str, owner: str) -> bool:
        return owner == self.owner and target in (self.target, self.peer)


@dataclass(frozen=True, slots=True)
class SpareNic:
    """A NIC whose link is down, and another of its host to use in its place."""

    failed: Port
    use: Port


class WavelengthStage(StrEnum):
    """In the order that a wavelength passes through them."""

    DARK = "DARK"
    LIGHTING = "LIGHTING"
    LIT = "LIT"
    DRAINING = "DRAINING"
    RELEASING = "RELEASING"


@dataclass(frozen=True, slots=True)
class Wavelength:
    """A spare link of the topology."""

    port: Port
    peer: Port
    capacity: float
    stage: WavelengthStage = WavelengthStage.DARK
    fault: str = ""
    """Why the driver last failed. It is tried again later."""

    @property
    def ends(self) -> tuple[Port, Port]:
        return self.port, self.peer

    @property
    def is_in_use(self) -> bool:
        return self.stage in (WavelengthStage.LIT, WavelengthStage.DRAINING)


@dataclass(frozen=True, slots=True)
class Operations:
    drains: tuple[Drain, ...] = ()
    """Oldest first."""
    bypass: bool = False
    """Switches hold default routes and no planned rules."""
    spare_nics: tuple[SpareNic, ...] = ()
    wavelengths: tuple[Wavelength, ...] = ()
    """Dark ones are listed only by a controller that has an optical driver."""
    healing_off: bool = False
    """No link goes into quarantine, and none comes out."""

    @property
    def lit_ports(self) -> frozenset[Port]:
        return frozenset(end for each in self.wavelengths if each.is_in_use for end in each.ends)

    @property
    def dark_ports(self) -> frozenset[Port]:
        """It is no fault that these are down."""
        return frozenset(end for each in self.wavelengths for end in each.ends) - self.lit_ports


@dataclass(frozen=True, slots=True)
class SwitchDifference:
    """How one switch's tables differ from the wanted ones. Rules and groups count alike."""

    switch: str
    missing: int = 0
    unexpected: int = 0
    examples: tuple[str, ...] = ()
    fault: str = ""
    """Why its tables could not be read."""
    fallen_back: int = 0
    """BGP pins that its forwarding table sends by other ports than the planned ones."""

    def __str__(self) -> str:
        more = f", {self.fallen_back:,} fallen back" if self.fallen_back else ""
        return self.fault or f"{self.missing:,} missing, {self.unexpected:,} unexpected{more}"


@dataclass(frozen=True, slots=True)
class Verification:
    switches: int = 0
    rules: int = 0
    """How many they should hold."""
    differences: tuple[SwitchDifference, ...] = ()
    pins: PinCounts | None = None
    """Given if any switch is sent pins by BGP."""
