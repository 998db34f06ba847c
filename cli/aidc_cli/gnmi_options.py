"""The flags of `aidc serve` that say how switches are watched by gNMI."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from aidc.units import DURATION
from aidc_cli.options import quantity

if TYPE_CHECKING:
    from aidc_controller.southbound.gnmi.settings import GnmiSettings

On = Annotated[
    bool, typer.Option("--gnmi", help="Watch every switch that has a management address.")
]
TcpPort = Annotated[
    int | None,
    typer.Option(
        min=1,
        max=65535,
        metavar="PORT",
        help="The port of switches without a gnmi_port. Default: 9339.",
    ),
]
Ca = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The CA that signed the switches' certificates.")
]
Certificate = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The certificate to show to switches.")
]
Key = Annotated[Path | None, typer.Option(metavar="FILE", help="That certificate's key.")]
ServerName = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="The name in a switch's certificate, such as {name}.dc. Default: its address.",
    ),
]
LoginFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A file with the switches' USER:PASSWORD.")
]
Plaintext = Annotated[bool, typer.Option("--gnmi-plaintext", help="Reach switches without TLS.")]
CounterAge = Annotated[
    float | None,
    typer.Option(
        parser=quantity(DURATION),
        metavar="DURATION",
        help="How old a switch's counters may be when it answers. Default: 2s.",
    ),
]


def settings(
    is_on: bool,
    port: int | None,
    ca: Path | None,
    certificate: Path | None,
    key: Path | None,
    server_name: str | None,
    login_file: Path | None,
    is_plaintext: bool,
    counter_age: float | None,
) -> "GnmiSettings | None":
    from aidc.credentials import Credentials
    from aidc_controller.southbound.gnmi import settings as gnmi

    if not is_on:
        given = port, ca, certificate, key, server_name, login_file, counter_age
        if is_plaintext or any(each is not None for each in given):
            raise typer.BadParameter("the flags that begin with --gnmi- need --gnmi")
        return None
    if is_plaintext == bool(ca):
        raise typer.BadParameter("--gnmi needs either --gnmi-ca, for TLS, or --gnmi-plaintext")
    return gnmi.GnmiSettings(
        Credentials(None, ca, certificate, key),
        server_name,
        gnmi.read_login(login_file) if login_file else None,
        port or gnmi.DEFAULT_PORT,
        gnmi.DEFAULT_COUNTER_AGE if counter_age is None else counter_age,
    )
