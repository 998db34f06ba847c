"""`aidc size`: the long-haul capacity that a target efficiency needs."""

from typing import Annotated

import typer

from aidc.errors import AidcError, InputError, Problem
from aidc.units import RATE
from aidc_cli import conditions as flags
from aidc_cli.options import Format, JobFile, Output, TopologyFile, read_topology, with_notes
from aidc_cli.output import print_assumptions, print_json, print_table

app = typer.Typer()


@app.command()
def size(
    topology_file: TopologyFile,
    job_file: JobFile,
    efficiency: Annotated[
        float, typer.Option(help="The target, against one ideal site: above 0, up to 1.")
    ] = 0.95,
    paths: flags.Paths = None,
    queue_pairs: flags.QueuePairs = None,
    seeds: flags.Seeds = None,
    measured_step: flags.MeasuredStep = None,
    measured_in_one_site: flags.InOneSite = False,
    gpu_link: flags.GpuLink = None,
    window: flags.Window = None,
    send_window: flags.SendWindow = None,
    acknowledged: flags.Acknowledged = False,
    output: Output = Format.TEXT,
) -> None:
    """Find the fewest long links for a target efficiency, also after any one failure.

    Example: aidc size examples/two-sites.yaml examples/train.yaml --efficiency 0.95
    """
    conditions = flags.read(locals())
    from aidc.formats.jobs import open_job
    from aidc_te.prediction import sizing, variants

    if not 0 < efficiency <= 1:
        raise AidcError(f"--efficiency: must be above 0 and at most 1, like 0.95; got {efficiency}")
    topology, source = read_topology(topology_file), with_notes(open_job(job_file))
    if not variants.long_links(topology):
        raise InputError(
            Problem("no long link is up, so there is none to size", file=str(topology_file))
        )
    with source.document.located():
        found = sizing.size(topology, source.job, efficiency, conditions)
    if output is Format.JSON:
        print_json(found)
        return
    print(f"The {found.long_links:,} long links now carry {RATE.format(found.present_bps)}.")
    print(f"For {100 * found.target:g}% of one ideal site (modelled):")
    print()
    print_table(
        ["between", "each link", "present", "needed", "with one failure"],
        (
            [
                " and ".join(pair.between),
                RATE.format(pair.link_bps),
                pair.present_links,
                *("-" if n is None else n for n in (pair.links, pair.links_with_one_failure)),
            ]
            for pair in found.site_pairs
        ),
    )
    print("\nIf the present links were instead made wider or narrower alike, they would need:")
    for name, need in (("healthy", found.healthy), ("any one failure", found.any_one_failure)):
        if need.met and need.capacity_bps is not None:
            worst = f"; the worst is {need.worst_failure}" if need.worst_failure else ""
            print(f"  {name}: {RATE.format(need.capacity_bps)}{worst}")
        else:
            print(f"  {name}: out of reach, since {need.reason}")
    print_assumptions(found.assumptions)
