"""Every scheme of flow control at 400G, in the packet simulator. All figures are modelled.

python -m benchmarks.flow_control [near] [far] [turns] [onsets] [losses] [periods]
"""

import random
import sys

from aidc_cli.output import print_table
from aidc_sim.packet.settings import Change, Enforcement, NicTuning, Scheme
from benchmarks import packet_cases as cases
from benchmarks.packet_cases import LINE_RATE, LONG_LINK, bystander, crossing, goodput, run

DISTANCES = (100, 1000)
CNP = {"enforcement": Enforcement.CNP}
SCHEMES = {
    "pfc": {"scheme": Scheme.PFC},
    "dcqcn": {"scheme": Scheme.DCQCN},
    "dcqcn, for distance": {"scheme": Scheme.DCQCN, "tuning": NicTuning.DISTANCE},
    "first-hop, pause": {"scheme": Scheme.FIRST_HOP},
    "first-hop, cnp": {"scheme": Scheme.FIRST_HOP, **CNP},
    "first-hop, cnp, stock NICs": {"scheme": Scheme.FIRST_HOP, "tuning": NicTuning.STOCK, **CNP},
    "planned, pause": {},
    "planned, cnp": CNP,
    "admitted slowly, pause": {"unplanned": ("copy",)},
}
HELD_TO_TARGETS = ("first-hop, pause", "first-hop, cnp", "planned, pause", "planned, cnp")
misses = []


def check(holds, *case):
    if not holds:
        misses.append(", ".join(map(str, case)))


def megabytes(size):
    return f"{size / 1e6:.1f}"


def near():
    """16 senders onto the long link, or 4 that fill it until its capacity halves."""
    yield "case", "km", "scheme", "dropped MB", "peak MB", "link %", "bystander %", "reaction us"
    for case, senders, onset, capacity in (("4:1", 16, 0, LONG_LINK), ("halved", 4, 1e-3, 0.8e12)):
        for km in DISTANCES:
            fabric, jobs = cases.two_sites(km), [crossing(senders, senders), bystander()]
            port, end = cases.long_port(fabric), 0.04
            # The halving is never replanned, so flow control has to cope alone.
            changes = {"changes": (Change(onset, port, capacity),), "replan_after": 1.0}
            for name in list(SCHEMES)[:-1]:
                options = SCHEMES[name] | changes
                result = run(fabric, jobs, duration=end, sample_interval=1e-4, **options)
                start = run(fabric, jobs, duration=onset + 1e-3, sample_interval=1e-6, **options)
                reaction = cases.reaction(start, onset, capacity)
                used = cases.rate(result, cases.sent_by(result, [port]), onset, end) / capacity
                beside = goodput(result, 0, end, bystanding=True) / LINE_RATE
                dropped, peak = result.totals.dropped_bytes, result.totals.peak_queue_bytes
                if name in HELD_TO_TARGETS:
                    slowest, longest, least = cases.NEAR_TARGETS[name.split(", ")[1]]
                    check(dropped == 0 and beside >= 0.99, case, km, name)
                    check(reaction <= slowest and peak < longest and used >= least, case, km, name)
                figures = megabytes(dropped), megabytes(peak), f"{used * 100:.1f}"
                micros = "-" if reaction is None else f"{reaction * 1e6:.0f}"
                yield case, km, name, *figures, f"{beside * 100:.1f}", micros


def far():
    """Senders that meet at one receiver beyond the long link, for 200 ms from the first arrival."""
    yield "case", "km", "scheme", "dropped MB", "peak MB", "receiver %"
    for senders in (2, 8):
        for km in DISTANCES:
            for name, options in SCHEMES.items():
                yield f"{senders}:1", km, name, *_far_run(km, name, [0.0] * senders, options)
            for name in HELD_TO_TARGETS[2:]:
                rows = []
                for seed, spread in enumerate((1e-5, 1e-3, 1e-2, 5e-2)):
                    draw = random.Random(seed).random
                    starts = [spread * draw() for _ in range(senders)]
                    rows.append(_far_run(km, name, starts, SCHEMES[name]))
                dropped, peak, used = (
                    sorted(column, key=float) for column in zip(*rows, strict=True)
                )
                yield f"{senders}:1", km, f"{name}, worst start", dropped[-1], peak[-1], used[0]


def _far_run(km, name, starts, options):
    first = max(starts) + km * 5e-6
    jobs = [crossing(len(starts), 1, starts=starts)]
    result = run(cases.two_sites(km), jobs, duration=first + 0.2, **options)
    used, totals = goodput(result, first, first + 0.2) / LINE_RATE, result.totals
    if name.startswith("planned"):
        check(totals.dropped_bytes == 0 and used >= 0.98, "far", km, name, starts)
    return megabytes(totals.dropped_bytes), megabytes(totals.peak_queue_bytes), f"{used * 100:.1f}"


def turns():
    """Ten planned jobs burst in turn, three times each. Each is granted a tenth of the link."""
    yield "km", "scheme", "dropped MB", "slowest job, % of the long link"
    for km in DISTANCES:
        for name in HELD_TO_TARGETS[2:]:
            jobs = cases.jobs_in_turn(size=40_000_000, slot=2e-3)
            result = run(cases.two_sites(km), jobs, iterations=3, **SCHEMES[name])
            slowest = min(cases.burst_rates(result, round_trip=km * 1e-5)) / LONG_LINK
            check(slowest >= 0.9 and result.totals.dropped_bytes == 0, "turns", km, name)
            yield km, name, megabytes(result.totals.dropped_bytes), f"{slowest * 100:.1f}"


def onsets():
    """Planned flows that start at a bad moment, at 1,000 km, for 100 ms from their arrival."""
    runs = {
        "against an unplanned flow": (
            cases.two_sites(1000),
            cases.late_start(0.04),
            0.04,
            ("copy",),
        ),
        "1,024 senders at once": (*cases.crowded(), 0.0, ()),
    }
    yield "case", "scheme", "dropped MB", "peak MB", "receiver %"
    for case, (fabric, jobs, start, unplanned) in runs.items():
        for name in HELD_TO_TARGETS[2:]:
            first = start + 5e-3
            result = run(fabric, jobs, duration=first + 0.1, unplanned=unplanned, **SCHEMES[name])
            used, totals = goodput(result, first, first + 0.1) / LINE_RATE, result.totals
            check(totals.dropped_bytes == 0 and used >= 0.9, case, name)
            sizes = megabytes(totals.dropped_bytes), megabytes(totals.peak_queue_bytes)
            yield case, name, *sizes, f"{used * 100:.1f}"


def losses():
    """What still loses packets under the planned scheme at 1,000 km, in 100 ms."""
    fabric, pair = cases.two_sites(1000), crossing(2, 1)
    receiver, port = cases.nic("b", 0), cases.long_port(fabric)
    runs = {
        "the long link is cut for 1 ms": (
            fabric,
            [crossing(4, 4)],
            {"changes": (Change(0.02, port, 0), Change(0.021, port, LONG_LINK))},
        ),
        "a far link halves": (fabric, [pair], {"changes": (Change(0.02, receiver, 200e9),)}),
    }
    yield "case", "dropped MB"
    for case, (topology, jobs, options) in runs.items():
        yield case, megabytes(run(topology, jobs, duration=0.1, **options).totals.dropped_bytes)


def periods():
    """The near 4:1 case by pause at 1,000 km, with the law at slower periods."""
    fabric, jobs = cases.two_sites(1000), [crossing(16, 16), bystander()]
    yield "period us", "dropped MB", "peak MB", "bystander %"
    for period in (10e-6, 100e-6, 1e-3):
        result = run(fabric, jobs, scheme=Scheme.FIRST_HOP, period=period, duration=0.02)
        beside, totals = goodput(result, 0, 0.02, bystanding=True) / LINE_RATE, result.totals
        sizes = megabytes(totals.dropped_bytes), megabytes(totals.peak_queue_bytes)
        yield round(period * 1e6), *sizes, f"{beside * 100:.1f}"


def main() -> None:
    tables = {table.__name__: table for table in (near, far, turns, onsets, losses, periods)}
    for name in sys.argv[1:] or tables:
        print(f"\n{name}: {tables[name].__doc__}\n")
        header, *rows = tables[name]()
        print_table(header, rows)
    sys.exit(f"missed: {'; '.join(misses)}" if misses else 0)


if __name__ == "__main__":
    main()
