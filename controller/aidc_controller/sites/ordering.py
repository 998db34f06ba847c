"""The Intents that lie between two revisions, by which an update that spans processes is ordered.

One reconciler puts entries stage by stage, from the destination back to the source, and deletes
last. Across processes the planner does the same with whole Intents: it publishes each switch's
Intent `up_to` one stage, and waits until all have installed that. So whatever a site has been
given is safe to install, at any time and with no word from the others.

A process that is away cannot install its part of a flow. The others then keep that flow's pins as
they are, except for those that lie after that part. Default routes never wait for it, and nor do
flows that move when a link fails or is drained: where a packet finds no pin it follows the default
routes, and where it finds no route it takes a detour.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Set

from aidc.fields import Port
from aidc_controller.forwarding.intent import Detour, Intent, Pin, Route
from aidc_controller.southbound.backend import INGRESS_STAGE

Flow = tuple[str | None, str]
"""The addresses of a source, or None for any, and of a destination."""


class Lacking:
    """The flows whose new pins some switches cannot be given yet."""

    def __init__(self, parts: Iterable[Mapping[Flow, int]], exempt: Set[Flow]) -> None:
        """Each of the `parts` is one switch's `new_pins`. The `exempt` flows wait for nothing."""
        self._stages: dict[str, dict[str | None, int]] = {}
        for part in parts:
            for (src, dst), stage in part.items():
                if (src, dst) not in exempt:
                    sources = self._stages.setdefault(dst, {})
                    sources[src] = min(stage, sources.get(src, stage))

    def __bool__(self) -> bool:
        return bool(self._stages)

    def stage(self, pin: Pin) -> float:
        """The first stage at which the pin's traffic lacks a pin. Infinite if it lacks none."""
        sources = self._stages.get(pin.dst, {})
        if pin.src is None:
            return min(sources.values(), default=math.inf)
        return min(sources.get(pin.src, math.inf), sources.get(None, math.inf))


def new_pins(old: Intent | None, new: Intent) -> dict[Flow, int]:
    """The flows that a switch is to send by another port than before, with that port's stage."""
    had = {pin[:4] for pin in old.pins} if old else set()
    ports = new.switch.ports
    return {(p.src, p.dst): ports[p.port].stage for p in new.pins if p[:4] not in had}


def held_back(old: Intent, new: Intent, lacking: Lacking) -> Intent:
    """As much of the new Intent as a switch may have while others lack their pins."""
    if not lacking or old.pins == new.pins:
        return new
    ports = new.switch.ports
    kept = (pin for pin in _usable_pins(old, new) if lacking.stage(pin) < math.inf)
    allowed = (pin for pin in new.pins if ports[pin.port].stage <= lacking.stage(pin))
    return new._replace(pins=_merged(kept, allowed, new.pins, old.pins))


def without_obsolete_pins(published: Intent, confirmed: Intent | None, wanted: Intent) -> Intent:
    """Less the pins that the switch may never have got, for flows that have gone since."""
    flows = {pin[:2] for intent in (confirmed, wanted) if intent for pin in intent.pins}
    return published._replace(pins=tuple(pin for pin in published.pins if pin[:2] in flows))


def stages(old: Intent | None, new: Intent) -> set[int]:
    """The stages at which the new Intent puts something."""
    if old is None:
        return {INGRESS_STAGE}
    ports, had = new.switch.ports, set(_by_prefix(old.routes))
    found = {ports[pin.port].stage for pin in set(new.pins).difference(old.pins)}
    found |= {ports[way[0]].stage for _, way, _ in set(_by_prefix(new.routes)) - had}
    is_rest_new = old._replace(routes=new.routes, pins=new.pins) != new
    return found | {INGRESS_STAGE} if is_rest_new else found


def up_to(stage: int, old: Intent | None, new: Intent) -> Intent:
    """The old Intent with what the new one puts at this stage or earlier, and with nothing deleted.

    A switch without an old Intent may hold all its rules already, so it gets the whole new one.
    """
    if old is None:
        return new
    ports = new.switch.ports
    pins = (pin for pin in new.pins if ports[pin.port].stage <= stage)
    return new._replace(
        routes=_routes_up_to(stage, old, new),
        pins=_merged(_usable_pins(old, new), pins, new.pins, old.pins),
        lossy_ports=new.lossy_ports or tuple(port for port in old.lossy_ports if port in ports),
    )


def _routes_up_to(stage: int, old: Intent, new: Intent) -> tuple[Route, ...]:
    if old.routes == new.routes:
        return new.routes
    ports = new.switch.ports
    added = [route for route in new.routes if ports[route.ports[0]].stage <= stage]
    replaced = {prefix for route in added for prefix in route.prefixes}
    usable = (route for route in old.routes if _has_ports(new, route.ports, route.detour))
    rest = (r._replace(prefixes=tuple(p for p in r.prefixes if p not in replaced)) for r in usable)
    routes = (*added, *(route for route in rest if route.prefixes))
    known = (each.routes for each in (new, old))
    return next((k for k in known if set(_by_prefix(k)) == set(_by_prefix(routes))), routes)


def _merged(old: Iterable[Pin], new: Iterable[Pin], *known: tuple[Pin, ...]) -> tuple[Pin, ...]:
    """New pins replace old ones for the same traffic. A known result is not made again."""
    pins = {pin[:3]: pin for some in (old, new) for pin in some}.values()
    return next((k for k in known if len(k) == len(pins) and set(k) == set(pins)), tuple(pins))


def _usable_pins(old: Intent, new: Intent) -> Iterable[Pin]:
    """A new topology may have taken some of the switch's ports away."""
    if old.switch.ports.keys() <= new.switch.ports.keys():
        return old.pins
    return (pin for pin in old.pins if _has_ports(new, (pin.port, *pin.alternates), pin.detour))


def _has_ports(intent: Intent, ports: Iterable[Port], detour: Detour | None) -> bool:
    return all(port in intent.switch.ports for port in (*ports, *(detour or ())[:1]))


def _by_prefix(routes: Iterable[Route]) -> Iterator[tuple[str, tuple[Port, ...], Detour | None]]:
    return ((prefix, r.ports, r.detour) for r in routes for prefix in r.prefixes)
