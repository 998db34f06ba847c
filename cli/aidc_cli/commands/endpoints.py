"""`aidc endpoints`: rank endpoints by the load and delay of their paths."""

from typing import Annotated

import typer

from aidc.endpoints import DEFAULT_TRANSFER_BYTES
from aidc.units import DURATION, SIZE
from aidc_cli.connection import connect
from aidc_cli.options import DEFAULT_SERVER, Format, Output, Server, quantity
from aidc_cli.output import print_json, print_table

app = typer.Typer()


@app.command()
def endpoints(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="A host, a NIC or an address.")],
    candidates: Annotated[
        list[str],
        typer.Argument(metavar="CANDIDATE...", help="Hosts, NICs, addresses or host lists."),
    ],
    size: Annotated[
        float | None,
        typer.Option(
            "--bytes",
            parser=quantity(SIZE),
            metavar="SIZE",
            help="The size of the transfer. Default: 100MB.",
        ),
    ] = None,
    inbound: Annotated[
        bool, typer.Option("--inbound", help="The data flows from the candidate to SOURCE.")
    ] = False,
    server: Server = DEFAULT_SERVER,
    output: Output = Format.TEXT,
) -> None:
    """Rank candidate endpoints by the load and delay of the path to each, the best first.

    Example: aidc endpoints a-h0 a-h1 'b-h[0-1]' --bytes 2GB
    """
    from aidc import hostlist
    from aidc.fields import MAX_BYTES

    if size is not None and size > MAX_BYTES:
        raise typer.BadParameter("must be at most 1 EiB", param_hint="--bytes")
    try:
        names = [name for each in candidates for name in hostlist.expand(each)]
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="CANDIDATE") from None
    with connect(server) as client:
        transfer = DEFAULT_TRANSFER_BYTES if size is None else round(size)
        ranked = client.rank_endpoints(source, names, transfer, inbound=inbound)
    if output is Format.JSON:
        print_json({"endpoints": ranked})
        return
    rows = (
        [e.name, "no route", "-", "-", "-", "-"]
        if e.seconds is None
        else [
            *(e.name, DURATION.format(e.seconds), f"{e.load:.2f}", e.load_basis),
            *(DURATION.format(e.delay_seconds), e.delay_basis),
        ]
        for e in ranked
    )
    print_table(["endpoint", "modelled time", "load", "basis", "delay", "basis"], rows)
