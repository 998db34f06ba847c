"""`aidc wavelengths`: which spare wavelengths are lit, or would be."""

import typer

from aidc.units import RATE
from aidc_cli.connection import connect
from aidc_cli.options import DEFAULT_SERVER, Format, OptionalFiles, Output, Server, read_files
from aidc_cli.output import note, print_json, print_table

app = typer.Typer()


@app.command()
def wavelengths(
    files: OptionalFiles = None, server: Server = DEFAULT_SERVER, output: Output = Format.TEXT
) -> None:
    """Show which spare wavelengths are lit or, given files, which the jobs would light.

    Example: aidc wavelengths examples/spare-wavelengths.yaml examples/turns.yaml
    """
    from aidc.operations import Wavelength, WavelengthStage

    if files:
        topology, traffic = read_files(files)
        from aidc_te.wavelengths import needed_wavelengths

        lit = dict.fromkeys(needed_wavelengths(topology, traffic), WavelengthStage.LIT)
        found = tuple(
            Wavelength(link.a, link.b, link.capacity, lit.get(link.a, WavelengthStage.DARK))
            for link in topology.spare_links
        )
    else:
        with connect(server) as client:
            found = client.get_operations().wavelengths
    if output is Format.JSON:
        print_json({"wavelengths": found, "basis": "modelled" if files else "live"})
    elif found:
        print_table(
            ["port", "peer", "capacity", "modelled stage" if files else "stage", "fault"],
            ([*w.ends, RATE.format(w.capacity), w.stage, w.fault or "-"] for w in found),
        )
    else:
        no_driver = "" if files else ", or the controller has no --optical-driver"
        note(f"the topology has no spare links{no_driver}")
