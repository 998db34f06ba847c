"""The agent's loop. With no traffic it sleeps until a frame, a policy or a signal comes."""

import logging
import math
import select
import signal
import sys
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, replace

from aidc.client import Client
from aidc.errors import InputError
from aidc_flowctl.agent.policy import PortPolicy
from aidc_flowctl.agent.stamping import Stamper
from aidc_flowctl.agent.switch import Switch
from aidc_flowctl.agent.tap import Tap
from aidc_flowctl.agent.uplink import Update, Uplink

log = logging.getLogger(__name__)

PERIODS = (1e-4, 0.05)
REPORT_SECONDS = 0.25
_BATCH = 128
"""Frames between two looks at the clock, so that a flood cannot hold up limits and pauses."""


@dataclass(frozen=True)
class Settings:
    switch: str
    period: float
    interfaces: str = "{label}"
    """A port's interface, from the ``{label}`` after its colon or its OpenFlow ``{number}``."""
    slowdown: float = 1.0
    buffer_bytes: int | None = None
    priorities: Mapping[int, int] | None = None
    """By DSCP, where the NICs' map is not the usual one."""

    def __post_init__(self) -> None:
        if not PERIODS[0] <= self.period <= PERIODS[1]:
            raise InputError.at("--period", cause="a software agent's period is 100us to 50ms")
        if not 1 <= self.slowdown < math.inf:
            raise InputError.at("--slowdown", cause="must be a number, 1 or more")
        if "{label}" not in self.interfaces and "{number}" not in self.interfaces:
            raise InputError.at("--interfaces", cause="must hold {label} or {number}")

    def interface(self, port: PortPolicy) -> str:
        label = port.port.partition(":")[2]
        return self.interfaces.replace("{number}", str(port.number)).replace("{label}", label)


def run(client: Client, settings: Settings) -> Mapping[str, int]:
    """Run until SIGINT or SIGTERM, and return the counters."""
    sys.setswitchinterval(settings.period / 10)  # reading a policy must not hold up the loop
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    log.info("waiting for the policy of a switch named %r", settings.switch)
    with (
        closing(Tap()) as tap,
        closing(Uplink(client, settings.switch)) as uplink,
        closing(Stamper(client, settings.switch)) as stamper,
    ):
        agent = Agent(settings, tap, uplink, stamper)
        with suppress(KeyboardInterrupt):
            while True:
                agent.step()
        return agent.switch.counters


class Agent:
    def __init__(self, settings: Settings, tap: Tap, uplink: Uplink, stamper: Stamper) -> None:
        self.switch = Switch(tap, settings.period, settings.priorities)
        self._settings, self._tap, self._uplink = settings, tap, uplink
        self._stamper = stamper
        self._serial = 0
        self._now = time.monotonic()
        self._report_at = math.inf

    def step(self) -> None:
        wait = min(self.switch.due, self._report_at) - time.monotonic()
        sources: list[Tap | Uplink] = [self._tap, self._uplink]
        ready, _, _ = select.select(sources, [], [], None if wait == math.inf else max(wait, 0))
        if self._uplink in ready and (update := self._uplink.take()):
            self._apply(update)
        if self._tap in ready:
            self._watch()
        if self.switch.due <= (now := time.monotonic()):
            self._now = now
            self.switch.tick(now)
        if self._report_at <= now:
            self._report()

    def _watch(self) -> None:
        """Each frame counts at the time that it passed, so a late agent sees no false burst."""
        offset = time.time() - time.monotonic()
        for seen in self._tap.sightings(_BATCH):
            self._now = max(self._now, min(seen.time_ns / 1e9 - offset, time.monotonic()))
            self.switch.see(seen, self._now)
            self._stamper.see(seen)
        self._report_at = min(self._report_at, self._now + REPORT_SECONDS)

    def _apply(self, update: Update) -> None:
        settings = self._settings
        policy = update.policy.scaled(settings.slowdown, settings.buffer_bytes)
        found = self._tap.attach({port.number: settings.interface(port) for port in policy.ports})
        self._stamper.attach(self._tap.indexes())
        ports = tuple(port for port in policy.ports if port.number in found)
        self.switch.apply(replace(policy, ports=ports), update.key)
        log.info("policy for %d ports and %d planned flows", len(ports), len(policy.grants))
        self._serial = update.serial
        self._report()

    def _report(self) -> None:
        if missed := self._tap.take_missed():
            self.switch.counters["missed_frames"] += missed
        self._uplink.report(self._serial, self.switch.counters)
        self._report_at = math.inf
