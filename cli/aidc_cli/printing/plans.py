"""Prints a plan, or how it differs from the one before."""

from typing import TYPE_CHECKING

from aidc import schema
from aidc.units import DURATION, RATE, count_of
from aidc_cli.options import Format
from aidc_cli.output import print_json, print_table

if TYPE_CHECKING:
    from aidc.plan import Plan, PlannedFlow, Summary
    from aidc_te.planning import Diff

ROWS_SHOWN = 200
PINS_SHOWN = 6


def print_plan(plan: "Plan", output: Format) -> None:
    if output is Format.JSON:
        print_json(plan)
        return
    if not plan.flows:
        print("No flows are planned.")
        return
    print_table(
        ["job", "phase", "dst", "rate", "ceiling", "path"],
        (
            [
                flow.job,
                flow.phase,
                flow.dst if flow.queue_pair is None else f"{flow.dst}#{flow.queue_pair}",
                RATE.format(flow.rate_bps),
                RATE.format(flow.ceiling_bps) if flow.ceiling_bps else "-",
                _way(flow),
            ]
            for flow in plan.flows[:ROWS_SHOWN]
        ),
    )
    _print_rest(len(plan.flows))
    _print_summary(plan)


def _way(flow: "PlannedFlow") -> str:
    if flow.pinned:
        return " ".join(flow.path)
    if not (ports := flow.pinned_ports):
        return f"{flow.src} (ECMP)"
    more = f" and {len(ports) - PINS_SHOWN} more" if len(ports) > PINS_SHOWN else ""
    return f"{flow.src} (ECMP, pinned to {' '.join(ports[:PINS_SHOWN])}{more})"


def _print_rest(rows: int) -> None:
    if rows > ROWS_SHOWN:
        print(f"and {rows - ROWS_SHOWN:,} more: -o json lists them all")
    print()


def _print_summary(plan: "Plan") -> None:
    summary = plan.summary
    print_table(
        ["links", "max load", "mean load", "forced", "busiest"],
        (
            [t.tier, f"{t.max_load:.3f}", f"{t.mean_load:.3f}", f"{t.lower_bound:.3f}", t.busiest]
            for t in summary.tiers
        ),
    )
    verdict = "optimal" if summary.optimal else f"gap {summary.gap:.1%}"
    free = "conflict-free" if summary.conflict_free else "not conflict-free"
    scope = ", but only for the flows that have a route" if plan.unrouted else ""
    basis = "modelled"
    if summary.unsteered_flows:
        basis, free = "modelled, if switches spread evenly", "no promise against collisions"
        verdict = verdict if summary.gap else "no pins can do better"
    print(
        f"\nmax_load {summary.max_load:.4g} ({basis}), lower bound {summary.lower_bound:.4g}:"
        f" {verdict}, {free}{scope}"
    )
    if summary.cut and summary.lower_bound > 1:
        print(f"Unavoidable: {summary.cut.description}.")
    if summary.standing_load is not None:
        print(f"Without the jobs that seldom send, max_load is {summary.standing_load:.4g}.")
    if summary.gap and summary.tiers:
        worst = max(summary.tiers, key=lambda tier: tier.max_load)
        excess = summary.max_load - summary.lower_bound
        print(f"Collision: {worst.busiest} is {excess:.4g} above what is proven unavoidable.")
    if summary.max_load_until_bound > summary.max_load:
        print(f"Until source ports are known, max_load is {summary.max_load_until_bound:.4g}.")
    if summary.unsteered_flows:
        _print_what_is_not_promised(summary)
    if lacking := summary.unpinned_flows - summary.unsteered_flows:
        paths = "an even spread" if plan.expected_links else "one draw of their paths"
        print(
            f"ECMP places {count_of(lacking, 'flow')} for lack of rules (max_rules);"
            f" the loads are for {paths}."
        )


def _print_what_is_not_promised(summary: "Summary") -> None:
    counts = [f"{t.expected_links:,} {t.tier}" for t in summary.tiers if t.expected_links]
    links = f"the links that they may take ({', '.join(counts)})" if counts else "their links"
    flows = count_of(summary.unsteered_flows, "flow")
    print(
        f"Not promised: {flows} through switches that take no pins (driver: none)."
        f" On {links}, loads and rates hold only if traffic is spread evenly, and ceilings"
        " do not protect them. Spraying and adaptive routing come close to that; hashing a few"
        " large flows does not, as `aidc compare` shows."
    )


def print_diff(made: "Plan", changes: "Diff", output: Format) -> None:
    if output is Format.JSON:
        print_json(schema.given_fields(made) | {"diff": changes})
        return
    print(
        f"Flows: {len(changes.moves):,} moved, {changes.added_flows:,} added,"
        f" {changes.removed_flows:,} removed. max_load was {changes.max_load_before:.4g}."
    )
    for move in changes.moves[:ROWS_SHOWN]:
        part = "" if move.queue_pair is None else f", queue pair {move.queue_pair}"
        print(f"{move.job}: {move.src} to {move.dst}{part}")
        print(f"  - {' '.join(move.before)}\n  + {' '.join(move.after)}")
    _print_rest(len(changes.moves))
    if changes.hurt:
        print_table(
            ["job hurt", "slowdown", "pairs cut off"],
            (
                [job.job, "stalls" if job.lost_pairs else f"{job.slowdown:.2f}", job.lost_pairs]
                for job in changes.hurt
            ),
        )
    else:
        print("No job is hurt.")
    if made.flows:
        print()
        _print_summary(made)


def planning_gain(planned: float, other: float, name: str) -> str:
    """What planned paths do to an iteration that takes `other` seconds under `name`."""
    from aidc.prediction import LITTLE_GAIN

    gain, times = (
        1 - planned / other,
        f"{DURATION.format(planned)} against {DURATION.format(other)}",
    )
    if gain < LITTLE_GAIN:
        return f"Planning gains {'little' if gain > 0 else 'nothing'} over {name}: {times}."
    return f"Planning shortens an iteration by {gain:.1%} from {name}: {times}."
