"""Prints the explanation of a job: its groups, collectives and phases."""

from typing import TYPE_CHECKING

from aidc.units import DURATION, SIZE
from aidc_cli.output import print_table

if TYPE_CHECKING:
    from aidc_te.traffic.explain import Explanation
    from aidc_te.traffic.observed import Comparison

MAX_PAIRS_SHOWN = 16


def print_explanation(job: "Explanation", *, is_live: bool = False) -> None:
    facts = [f"{job.parameters / 1e9:.4g} billion parameters"] if job.parameters else []
    if job.period_seconds:
        facts.append(f"a period of {DURATION.format(job.period_seconds)}")
    print(f"{job.name}: {', '.join([*facts, 'modelled bytes per iteration'])}")

    used = [axis for axis, size in job.degrees.items() if size > 1]
    if job.degrees.get("ep") == 1:
        used = [axis for axis in used if axis not in ("etp", "edp")]
    _section(
        ["axis", "size", "groups", "first group"],
        [[a, job.degrees[a], len(job.groups[a]), _ranks(job.groups[a][0])] for a in used],
    )
    _section(
        ["axis", "what", "collective", "buffer", "calls", "between hosts", "between sites"],
        [
            [
                each.axis,
                each.what,
                each.op if each.algorithm == "ring" else f"{each.op}, {each.algorithm}",
                SIZE.format(each.buffer_bytes),
                f"{round(each.calls, 6):,}",
                *map(SIZE.format, (each.bytes, each.long_haul_bytes)),
            ]
            for each in job.collectives
        ],
    )
    _section(
        ["phase", "flows", "between hosts", "between sites"],
        [
            [each.name, f"{each.flows:,}", *map(SIZE.format, (each.bytes, each.long_haul_bytes))]
            for each in job.phases
        ],
    )
    if not job.phases:
        print("\nNothing leaves a host, so the job has no flows.")
    _section(
        ["from site", "to site", "bytes"],
        [[way.src, way.dst, SIZE.format(way.bytes)] for way in job.between_sites],
    )
    if job.observed:
        _print_comparison(job.observed, "only seen" if is_live else "only in the logs")
    if job.assumptions:
        print("\nAssumptions:", *job.assumptions, sep="\n- ")


def _print_comparison(pairs: "Comparison", only_real: str) -> None:
    print(
        f"\nNIC pairs: {len(pairs.matching):,} as expected, {len(pairs.unexpected):,} "
        f"{only_real}, {len(pairs.unseen):,} only expected"
    )
    for where, found in ((only_real, pairs.unexpected), ("only expected", pairs.unseen)):
        _section([where, "to"], [list(pair) for pair in found[:MAX_PAIRS_SHOWN]])
        if len(found) > MAX_PAIRS_SHOWN:
            print(f"and {len(found) - MAX_PAIRS_SHOWN:,} more: see -o json")


def _section(header: list[str], rows: list[list[object]]) -> None:
    if rows:
        print()
        print_table(header, rows)


def _ranks(ranks: list[int]) -> str:
    shown = ranks if len(ranks) <= 8 else [*ranks[:3], "...", ranks[-1]]
    return f"[{', '.join(map(str, shown))}]"
