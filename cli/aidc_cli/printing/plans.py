"""Prints a plan, or how it differs from the one before."""

from typing import TYPE_CHECKING

from aidc import schema
from aidc.units import RATE
from aidc_cli.options import Format
from aidc_cli.output import print_json, print_table

if TYPE_CHECKING:
    from aidc.plan import Plan
    from aidc_te.planning import Diff

ROWS_SHOWN = 200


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
                " ".join(flow.path) if flow.pinned else f"{flow.src} (ECMP)",
            ]
            for flow in plan.flows[:ROWS_SHOWN]
        ),
    )
    _print_rest(len(plan.flows))
    _print_summary(plan)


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
    print(
        f"\nmax_load {summary.max_load:.4g} (modelled), lower bound {summary.lower_bound:.4g}:"
        f" {verdict}, {free}{scope}"
    )
    if summary.cut and summary.lower_bound > 1:
        print(f"Unavoidable: {summary.cut.description}.")
    if summary.gap and summary.tiers:
        worst = max(summary.tiers, key=lambda tier: tier.max_load)
        excess = summary.max_load - summary.lower_bound
        print(f"Collision: {worst.busiest} is {excess:.4g} above what is proven unavoidable.")
    if summary.max_load_until_bound > summary.max_load:
        print(f"Until source ports are known, max_load is {summary.max_load_until_bound:.4g}.")
    if summary.unpinned_flows:
        print(
            f"{summary.unpinned_flows:,} flows are left to ECMP for lack of rules (max_rules);"
            " the loads are for one draw of their paths."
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
