"""Watch FRR routers by gNMI alone: healthy traffic raises no alarm, and a loss is named in time.

    python -m benchmarks.gnmi [SECONDS]

For SECONDS, by default ten minutes, each router answers late by random times, and half-way one of
them clears its counters. Then the answers are prompt again, and three links in turn drop 1%.
"""

import sys
import time

from aidc.telemetry_client import TelemetryClient
from aidc_lab.experiments import watching
from aidc_lab.hosts import Hosts

SKEW_SECONDS = 0.3
LIMIT_SECONDS = 30
SUSPECTS = (("a-l0:3", "a-l0:4"), ("a-g0:3", "a-g0:4"), ("otn0:3",))


def main(seconds: float = 600) -> None:
    with watching.start_lab() as lab, Hosts(lab) as hosts:
        telemetry, switches = TelemetryClient(lab.client), [s.name for s in lab.topology.switches]
        began, longest = time.time(), seconds + 2 * len(SUSPECTS) * LIMIT_SECONDS
        with watching.traffic(lab, hosts, longest):
            for switch in switches:
                lab.gnmi.skew(switch, SKEW_SECONDS)
            time.sleep(seconds / 2)
            lab.gnmi.clear_counters("a-g0")
            time.sleep(seconds / 2)
            alarms = [event for event in telemetry.events() if event.time > began]
            links = [link for link in telemetry.loss(seconds).links if link.packets > 100 * seconds]
            for switch in switches:
                lab.gnmi.skew(switch, 0)
            named = []
            for ports in SUSPECTS:
                port = watching.busiest(lab, ports)
                found = watching.drop_until(lab, port, "silent_loss", 2 * LIMIT_SECONDS)
                named.append((port, *found))
    print(f"{seconds:g} s of healthy traffic: {len(alarms)} events", *alarms, sep="\n  ")
    for link in links:
        print(
            f"  {link.port:8} {link.packets:8,} packets, {link.silent_packets} to "
            f"{link.max_silent_packets:,} lost, {link.unknown_periods} intervals unknown"
        )
    for port, event, taken in named:
        print(f"1% dropped at {port}: {event.subject} named after {taken:.1f} s")
    is_late = any(event.subject != port or taken > LIMIT_SECONDS for port, event, taken in named)
    sys.exit(bool(alarms) or is_late or any("silent_packets" in link.missing for link in links))


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
