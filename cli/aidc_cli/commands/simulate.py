"""`aidc simulate`."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from aidc.units import DURATION, RATE, SIZE
from aidc_cli.options import (
    Format,
    JobFiles,
    Output,
    TopologyFile,
    quantity,
    read_topology,
    with_notes,
)
from aidc_cli.output import check_targets, note, print_json, print_table, progress, write_file
from aidc_sim.packet.settings import Change, Enforcement, NicTuning, Paths, Scheme, Settings

if TYPE_CHECKING:
    from aidc.topology import Topology
    from aidc_sim.packet.results import Result
    from aidc_te.flows import Traffic

app = typer.Typer()

PORTS_SHOWN = 5


def _time(meaning: str) -> Any:
    return typer.Option(parser=quantity(DURATION), metavar="DURATION", help=meaning)


def _change(text: str) -> Change:
    if text.count(",") < 2:
        raise typer.BadParameter(f"{text!r} is not like 2ms,a-gw0:5,800Gbps or 2ms,a-gw0:5,down")
    at, rest = text.split(",", 1)
    port, capacity = (part.strip() for part in rest.rsplit(",", 1))
    return Change(
        quantity(DURATION)(at), port, 0 if capacity == "down" else quantity(RATE)(capacity)
    )


@app.command()
def simulate(
    topology_file: TopologyFile,
    job_files: JobFiles,
    flow_control: Annotated[
        Scheme, typer.Option(help="What slows senders. planned is first-hop with the plan's rates.")
    ] = Scheme.PLANNED,
    enforce: Annotated[
        Enforcement,
        typer.Option(help="How a first hop slows a sender. auto: cnp where the job gives src_qp."),
    ] = Enforcement.AUTO,
    paths: Annotated[Paths, typer.Option(help="Which paths flows take.")] = Paths.PLANNED,
    dcqcn: Annotated[
        NicTuning | None,
        typer.Option(help="The NICs' tuning. Default: stock for dcqcn, else first-hop."),
    ] = None,
    unplanned: Annotated[
        list[str] | None, typer.Option(metavar="JOB", help="Leave this job out of the plan.")
    ] = None,
    change: Annotated[
        list[Change] | None,
        typer.Option(
            parser=_change,
            metavar="TIME,PORT,RATE",
            help="Change a link's capacity at a time, or cut it with `down`.",
        ),
    ] = None,
    replan_after: Annotated[
        float, _time("The time from a change until new paths are in place.")
    ] = DURATION.format(Settings().replan_after),  # type: ignore[assignment]
    duration: Annotated[
        float | None, _time("How long to simulate. Periodic jobs repeat until then.")
    ] = None,
    iterations: Annotated[
        int | None, typer.Option(help="How often each job runs. Default: once.")
    ] = None,
    scale: Annotated[
        float | None, typer.Option(help="Multiply bytes, starts and periods by this.")
    ] = None,
    mtu: Annotated[int, typer.Option(help="Payload bytes in a packet.")] = Settings().mtu,
    period: Annotated[float | None, _time("The control law's period. Default: 10us.")] = None,
    sample_interval: Annotated[
        float | None, _time("The time between samples in --plot and --csv.")
    ] = None,
    seed: Annotated[
        int, typer.Option(help="The random seed for ECMP, ECN and start times.")
    ] = Settings().seed,
    plot: Annotated[Path | None, typer.Option(help="Plot queues and rates: PNG, SVG, PDF.")] = None,
    csv: Annotated[Path | None, typer.Option(help="Write queues and rates over time.")] = None,
    output: Output = Format.TEXT,
) -> None:
    """Send the jobs' packets through a model of the fabric, under one scheme of flow control.

    Example: aidc simulate examples/long-haul.yaml examples/incast.yaml --flow-control dcqcn
    """
    settings = Settings(
        scheme=flow_control,
        enforcement=enforce,
        paths=paths,
        tuning=dcqcn,
        unplanned=tuple(unplanned or ()),
        changes=tuple(change or ()),
        replan_after=replan_after,
        duration=duration,
        iterations=iterations,
        scale=scale,
        mtu=mtu,
        period=period,
        sample_interval=sample_interval,
        seed=seed,
    )
    check_targets(plot, csv, [topology_file, *job_files])
    topology = read_topology(topology_file)
    traffic = _read_traffic(topology, job_files)

    from aidc_sim.packet import simulation

    with progress() as report:
        result = simulation.simulate(topology, traffic, settings, report)
    for remark in result.notes:
        note(remark)
    if output is Format.JSON:
        _print_json(result, flow_control)
    else:
        _print_text(result, flow_control)
    _export(result, flow_control, plot, csv)


def _read_traffic(topology: "Topology", files: list[Path]) -> list["Traffic"]:
    from aidc.formats import load_jobs
    from aidc_te.traffic import Workload

    traffic = []
    for source in map(with_notes, load_jobs(*files)):
        with source.document.located():
            workload = Workload.of(topology, source.job)
            job = replace(source.job, period=workload.period)
            traffic.append(replace(workload.expected(), job=job))
    return traffic


def _export(result: "Result", scheme: Scheme, plot: Path | None, csv: Path | None) -> None:
    from aidc_sim.packet import export

    if csv:
        write_file(csv, export.to_csv(result))
    if plot:
        title = f"{scheme} flow control (modelled)"
        write_file(plot, export.to_plot(result, title, plot.suffix[1:].lower()))


def _print_json(result: "Result", scheme: Scheme) -> None:
    about = {"flow_control": scheme, "basis": "modelled", "scale": result.scale}
    # Unlike the files' schema, asdict keeps the null time of a flow that did not finish.
    rows = {name: list(map(asdict, getattr(result, name))) for name in ("jobs", "flows", "ports")}
    print_json(about | asdict(result.totals) | {"notes": result.notes} | rows)


def _print_text(result: "Result", scheme: Scheme) -> None:
    totals = result.totals
    finished = sum(flow.finish_seconds is not None for flow in result.flows)
    print(
        f"{scheme} flow control, modelled over {DURATION.format(totals.seconds)}: "
        f"{finished:,} of {len(result.flows):,} flows finished\n"
        f"delivered {SIZE.format(totals.delivered_bytes)}, "
        f"dropped {SIZE.format(totals.dropped_bytes)}, "
        f"sent again {SIZE.format(totals.resent_bytes)}, "
        f"peak queue {SIZE.format(totals.peak_queue_bytes)}, "
        f"{totals.pauses:,} pauses, {totals.cnps:,} CNPs\n"
    )
    print_table(
        ["job", "iterations", "finished"],
        (
            [job.name, job.iterations, DURATION.format(end) if (end := job.finish_seconds) else "-"]
            for job in result.jobs
        ),
    )
    ports = sorted(result.ports, key=lambda port: (-port.dropped_bytes, -port.peak_queue_bytes))
    if ports:
        print()
        print_table(
            ["port", "peak queue", "dropped", "sent"],
            (
                [p.port, *map(SIZE.format, (p.peak_queue_bytes, p.dropped_bytes, p.sent_bytes))]
                for p in ports[:PORTS_SHOWN]
            ),
        )
