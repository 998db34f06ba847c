"""`aidc audit`."""

from collections import Counter
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from aidc.errors import AidcError
from aidc.units import SIZE, count_of
from aidc_cli.options import Format, Output, TopologyFile, read_topology
from aidc_cli.output import note, print_json, print_table, write_file
from aidc_cli.switch_configs import SwitchConfigs, read_switch_configs
from aidc_flowctl.headroom import JUMBO_FRAME_BYTES

if TYPE_CHECKING:
    from aidc.topology import Topology
    from aidc_flowctl.audit import Audit

app = typer.Typer()


class FlowControl(StrEnum):
    DCQCN = "dcqcn"
    FIRST_HOP = "first-hop"


@app.command()
def audit(
    file: TopologyFile,
    check: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Also check a pg_profile_lookup.ini or config_db.json. --write builds on it.",
        ),
    ] = None,
    write: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write matching SONiC, NIC and NCCL settings here."),
    ] = None,
    switch_config: SwitchConfigs = None,
    flow_control: Annotated[
        FlowControl, typer.Option(help="The flow control to write settings for.")
    ] = FlowControl.DCQCN,
    mtu: Annotated[
        int, typer.Option(min=64, max=65535, help="The largest frame, in bytes.")
    ] = JUMBO_FRAME_BYTES,
    strict: Annotated[bool, typer.Option("--strict", help="Fail if it finds an error.")] = False,
    output: Output = Format.TEXT,
) -> None:
    """Check that a fabric can be lossless: headroom, PFC cycles and weak points.

    Example: aidc audit examples/routed.yaml --write settings
    """
    import aidc_flowctl.audit as lossless
    from aidc.formats.text import read_text
    from aidc_flowctl.audit.profiles import read_profiles
    from aidc_flowctl.audit.settings import settings

    topology = read_topology(file)
    profiles = read_profiles(read_text(check), str(check)) if check else []
    configs = read_switch_configs(topology, switch_config)
    report = lossless.audit(topology, mtu, profiles)
    if output is Format.JSON:
        print_json(report)
    else:
        _print_audit(topology, report)
    if write:
        first_hop = flow_control is FlowControl.FIRST_HOP
        files, notes = settings(topology, mtu, first_hop=first_hop, own=profiles, configs=configs)
        for path, text in files.items():
            write_file(write / path, text)
        for message in notes:
            note(f"warning: {message}")
        note(f"wrote {count_of(len(files), 'file')} under {write}, untested on hardware")
    errors = sum(finding.severity is lossless.Severity.ERROR for finding in report.findings)
    if strict and errors:
        raise AidcError(f"{file}: the audit found {count_of(errors, 'error')}")


def _print_audit(topology: "Topology", report: "Audit") -> None:
    from aidc.topology import node_of
    from aidc.units import DURATION, RATE

    kinds = Counter(
        (
            "-".join(topology.node[node_of(port)].role for port in (end.port, end.peer)),
            RATE.format(link.capacity),
            DURATION.format(link.delay_seconds),
            "on" if end.pfc else "off",
            SIZE.format(end.headroom_bytes),
        )
        for end in report.links
        if (link := topology.link[end.port]).a == end.port
    )
    print_table(
        ["links", "capacity", "delay", "PFC", "headroom a port (modelled)", "count"],
        ([*kind, count] for kind, count in kinds.items()),
    )
    print()
    for finding in report.findings:
        print(f"{finding.severity}: {finding.message}")
    if not report.findings:
        print("No findings.")
