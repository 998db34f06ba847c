"""`aidc serve`."""

import math
import os
import sys
from enum import StrEnum, auto
from ipaddress import IPv4Address
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from aidc.units import DURATION
from aidc_cli import gnmi_options
from aidc_cli.configuration import Config, configured_security
from aidc_cli.options import DEFAULT_SERVER, Format, Output, quantity
from aidc_cli.output import print_json

if TYPE_CHECKING:
    from aidc.credentials import Credentials

app = typer.Typer()


class LogLevel(StrEnum):
    DEBUG = auto()
    INFO = auto()
    WARNING = auto()
    ERROR = auto()


class SwitchKind(StrEnum):
    OPENFLOW = "openflow"
    MODEL = "model"


DEFAULT_HTTP = "127.0.0.1:8051"
DEFAULT_STATE = Path("aidc-state")

StateDirectory = Annotated[
    Path, typer.Option(metavar="DIR", help="Where the topology, jobs and plan are kept.")
]
StoreUrl = Annotated[
    str | None,
    typer.Option(
        metavar="URL", help="Keep them in etcd instead: etcd://HOST:PORT[,HOST:PORT...][/NAME]."
    ),
]
StoreCa = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Reach etcd over TLS, and trust this CA.")
]
StoreCertificate = Annotated[
    Path | None, typer.Option(metavar="FILE", help="To show to etcd, for mutual TLS.")
]
StoreKey = Annotated[Path | None, typer.Option(metavar="FILE", help="That certificate's key.")]


def store_credentials(store: str | None, *files: Path | None) -> "Credentials":
    """From --store-ca, --store-certificate and --store-key."""
    from aidc.credentials import Credentials

    if any(files) and not store:
        raise typer.BadParameter("--store-ca, --store-certificate and --store-key need --store")
    return Credentials(None, *files)


@app.command()
def serve(
    context: typer.Context,
    config: Config = None,
    state: StateDirectory = DEFAULT_STATE,
    store: StoreUrl = None,
    store_ca: StoreCa = None,
    store_certificate: StoreCertificate = None,
    store_key: StoreKey = None,
    listen: Annotated[
        str, typer.Option(metavar="ADDRESS", help="For gRPC: HOST:PORT or unix:PATH.")
    ] = DEFAULT_SERVER,
    advertise: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Where clients reach this replica, if not --listen."),
    ] = None,
    openflow: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="For switches. Default: unix:DIR/openflow.sock."),
    ] = None,
    http: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS",
            help=f"For the web console and /metrics, or none. Default: {DEFAULT_HTTP}.",
        ),
    ] = None,
    fabric: Annotated[
        SwitchKind, typer.Option(help="model programs in-process switches instead of real ones.")
    ] = SwitchKind.OPENFLOW,
    observe_only: Annotated[
        bool, typer.Option("--observe-only", help="Plan and compare, but write to no switch.")
    ] = False,
    bgp_password_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Holds the BGP sessions' TCP-MD5 password.")
    ] = None,
    bgp_source: Annotated[
        IPv4Address | None,
        typer.Option(parser=IPv4Address, metavar="ADDRESS", help="Where BGP sessions come from."),
    ] = None,
    bgp_restart_time: Annotated[
        float | None,
        typer.Option(
            parser=quantity(DURATION),
            metavar="DURATION",
            help="How long BGP pins outlive the controller. Default: 300s, or 30s for a replica.",
        ),
    ] = None,
    optical_driver: Annotated[
        str | None,
        typer.Option(metavar="COMMAND", help="The program that lights and releases wavelengths."),
    ] = None,
    wavelength_hold: Annotated[
        float | None,
        typer.Option(
            parser=quantity(DURATION),
            metavar="DURATION",
            help="How long a wavelength stays lit once no job needs it. Default: 60s.",
        ),
    ] = None,
    accounting: Annotated[
        bool, typer.Option(help="Count packets, to find loss and route around it.")
    ] = True,
    gnmi: gnmi_options.On = False,
    gnmi_port: gnmi_options.TcpPort = None,
    gnmi_ca: gnmi_options.Ca = None,
    gnmi_certificate: gnmi_options.Certificate = None,
    gnmi_key: gnmi_options.Key = None,
    gnmi_server_name: gnmi_options.ServerName = None,
    gnmi_login_file: gnmi_options.LoginFile = None,
    gnmi_plaintext: gnmi_options.Plaintext = False,
    gnmi_counter_age: gnmi_options.CounterAge = None,
    insecure: Annotated[
        bool, typer.Option("--insecure", help="Listen beyond loopback without TLS or users.")
    ] = False,
    log_level: Annotated[LogLevel, typer.Option(help="The least that is logged.")] = LogLevel.INFO,
    log_format: Annotated[
        Format, typer.Option(help="json logs one object a line, on standard error.")
    ] = Format.TEXT,
    output: Output = Format.TEXT,
) -> None:
    """Run the controller until it is stopped. It prints its addresses once it is ready.

    Example: aidc serve --state /var/lib/aidc --openflow 127.0.0.1:6653
    """
    if log_format is Format.JSON:
        # gRPC's core writes lines of its own, and reads this when it is imported.
        os.environ.setdefault("GRPC_VERBOSITY", "NONE")

    import asyncio

    from aidc.credentials import is_unix
    from aidc.formats.text import read_text
    from aidc_controller import daemon, server
    from aidc_controller.optical.wavelengths import HOLD_SECONDS
    from aidc_controller.process import logs
    from aidc_controller.process.listening import place_of
    from aidc_controller.southbound.bgp.settings import BgpSettings

    def announce(address: str, switches: str | None, site: str | None) -> None:
        if site and not is_unix(site):
            site = f"{'https' if settings.security.tls else 'http'}://{site}/"
        if output is Format.JSON:
            print_json({"server": address, "openflow": switches, "console": site})
        else:
            southbound = f"OpenFlow on {switches}" if switches else "model fabric"
            print(f"serving gRPC on {address}, {southbound}")
            if site:
                print(f"the console is at {site}")
        sys.stdout.flush()

    if openflow and fabric is SwitchKind.MODEL:
        raise typer.BadParameter("the model fabric takes no --openflow")
    if gnmi and fabric is SwitchKind.MODEL:
        raise typer.BadParameter("the model fabric takes no --gnmi")
    if store and not openflow and fabric is SwitchKind.OPENFLOW:
        raise typer.BadParameter("a replica needs --openflow, as it has no state directory")
    if advertise:
        if not store:
            raise typer.BadParameter("only a replica has an address to --advertise: add --store")
        place_of(advertise)
    if store and observe_only:
        raise typer.BadParameter("a replica may come to lead, so it cannot be --observe-only")
    logs.start_logging(log_level, as_json=log_format is Format.JSON)
    settings = server.Settings(
        state,
        listen,
        openflow,
        _http_addresses(http, listen),
        model_fabric=fabric is SwitchKind.MODEL,
        observe_only=observe_only,
        accounting=accounting,
        store=store,
        advertise=advertise,
        store_credentials=store_credentials(store, store_ca, store_certificate, store_key),
        security=configured_security(context, insecure),
        optical_driver=optical_driver,
        wavelength_hold=HOLD_SECONDS if wavelength_hold is None else wavelength_hold,
        bgp=BgpSettings(
            read_text(bgp_password_file).strip() if bgp_password_file else None,
            str(bgp_source) if bgp_source else None,
            None if bgp_restart_time is None else math.ceil(bgp_restart_time),
        ),
        gnmi=gnmi_options.settings(
            gnmi,
            gnmi_port,
            gnmi_ca,
            gnmi_certificate,
            gnmi_key,
            gnmi_server_name,
            gnmi_login_file,
            gnmi_plaintext,
            gnmi_counter_age,
        ),
    )
    asyncio.run(daemon.serve(settings, announce))


def _http_addresses(given: str | None, listen: str) -> list[str]:
    if given is not None:
        return [] if given == "none" else [given]
    # A Unix socket keeps other users of this machine out, and a port would let them look.
    return [] if listen.startswith("unix:") else [DEFAULT_HTTP, "127.0.0.1:0"]
