"""`aidc serve`."""

import math
import os
import sys
from collections.abc import Mapping, Sequence
from enum import StrEnum, auto
from ipaddress import IPv4Address
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from aidc import fields
from aidc.errors import AidcError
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
        metavar="URL", help="Keep the state in etcd: etcd://HOST:PORT[,HOST:PORT...][/NAME]."
    ),
]
StoreCa = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Reach etcd over TLS, and trust this CA.")
]
StoreCertificate = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The certificate to show to etcd.")
]
StoreKey = Annotated[Path | None, typer.Option(metavar="FILE", help="That certificate's key.")]
StoreLoginFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A file with an etcd user's USER:PASSWORD.")
]


def store_credentials(store: str | None, login: Path | None, *files: Path | None) -> "Credentials":
    """From --store-login-file, --store-ca, --store-certificate and --store-key."""
    from aidc.credentials import Credentials
    from aidc_controller.southbound.gnmi.settings import read_login

    if any(files) and not store:
        raise typer.BadParameter("--store-ca, --store-certificate and --store-key need --store")
    if login and not store:
        raise typer.BadParameter("--store-login-file needs --store")
    if " " in (token := ":".join(read_login(login)) if login else ""):
        raise AidcError(f"{login}: an etcd user and its password are written without spaces")
    return Credentials(token or None, *files)


@app.command()
def serve(
    context: typer.Context,
    config: Config = None,
    state: StateDirectory = DEFAULT_STATE,
    store: StoreUrl = None,
    store_ca: StoreCa = None,
    store_certificate: StoreCertificate = None,
    store_key: StoreKey = None,
    store_login_file: StoreLoginFile = None,
    sites: Annotated[
        bool,
        typer.Option("--sites", help="Plan and serve the API, and leave switches to --site."),
    ] = False,
    divide: Annotated[
        str | None,
        typer.Option(
            metavar="NAME=SWITCHES...",
            help="With --sites: give switches to processes of their own.",
        ),
    ] = None,
    site: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Drive this site's switches, for a planner on --store."),
    ] = None,
    listen: Annotated[
        str, typer.Option(metavar="ADDRESS", help="The gRPC address: HOST:PORT or unix:PATH.")
    ] = DEFAULT_SERVER,
    advertise: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Where clients reach this replica, if not --listen."),
    ] = None,
    openflow: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS", help="Where switches connect. Default: unix:DIR/openflow.sock."
        ),
    ] = None,
    http: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS",
            help=f"For the web console and /metrics, or none. Default: {DEFAULT_HTTP}.",
        ),
    ] = None,
    fabric: Annotated[
        SwitchKind, typer.Option(help="Drive real switches, or with `model`, switches in memory.")
    ] = SwitchKind.OPENFLOW,
    observe_only: Annotated[
        bool, typer.Option("--observe-only", help="Plan and compare, but write to no switch.")
    ] = False,
    bgp_password_file: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A file with the BGP sessions' TCP-MD5 password."),
    ] = None,
    bgp_source: Annotated[
        IPv4Address | None,
        typer.Option(
            parser=IPv4Address, metavar="ADDRESS", help="The local address of BGP sessions."
        ),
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
    log_level: Annotated[
        LogLevel, typer.Option(help="The lowest level that is logged.")
    ] = LogLevel.INFO,
    log_format: Annotated[
        Format, typer.Option(help="json logs one object a line, on standard error.")
    ] = Format.TEXT,
    output: Output = Format.TEXT,
) -> None:
    """Run the controller until it is stopped. It prints its addresses once it is ready.

    Example: aidc serve --state /var/lib/aidc --openflow 127.0.0.1:6653
    """
    _check_sites(context.params)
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
    from aidc_controller.sites.division import Division
    from aidc_controller.southbound.bgp.settings import BgpSettings

    def announce(address: str, switches: str | None, console: str | None) -> None:
        if console and not is_unix(console):
            console = f"{'https' if settings.security.tls else 'http'}://{console}/"
        if output is Format.JSON:
            print_json({"server": address, "openflow": switches, "console": console})
        else:
            southbound = "model fabric" if fabric is SwitchKind.MODEL else "without OpenFlow"
            southbound = f"OpenFlow on {switches}" if switches else southbound
            print(f"serving gRPC on {address}, {'for site processes' if sites else southbound}")
            if console:
                print(f"the console is at {console}")
        sys.stdout.flush()

    if openflow and fabric is SwitchKind.MODEL:
        raise typer.BadParameter("the model fabric takes no --openflow")
    if gnmi and fabric is SwitchKind.MODEL:
        raise typer.BadParameter("the model fabric takes no --gnmi")
    if store and not (openflow or sites or site) and fabric is SwitchKind.OPENFLOW:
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
        store_credentials=store_credentials(
            store, store_login_file, store_ca, store_certificate, store_key
        ),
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
        sites=Division.parse(divide or "") if sites else None,
        site=site,
    )
    asyncio.run(daemon.serve(settings, announce))


def _check_sites(given: Mapping[str, Any]) -> None:
    """A flag that belongs to the other kind of process would do nothing."""

    def refuse_any(names: Sequence[str], where: str) -> None:
        for name in filter(given.get, names):
            raise typer.BadParameter(f"--{name.replace('_', '-')} is for {where}")

    is_site = given["site"] is not None
    if (given["sites"] or is_site) and not given["store"]:
        raise typer.BadParameter("the planner and its sites meet in etcd: add --store")
    if not given["sites"]:
        refuse_any(["divide"], "the planner, which has --sites")
    if is_site:
        try:
            fields.name(given["site"])
        except ValueError as error:
            raise typer.BadParameter(f"--site: {error}") from None
        refuse_any(["sites", "optical_driver", "wavelength_hold"], "the planner, not for --site")
        if given["http"] not in (None, "none") or not given["accounting"]:
            raise typer.BadParameter(
                "--http and --no-accounting are for the planner, not for --site"
            )
    elif given["sites"]:
        switches = ["openflow", "gnmi", "bgp_password_file", "bgp_source", "bgp_restart_time"]
        refuse_any(switches, "each --site, as the planner has no switches")
        if given["fabric"] == SwitchKind.MODEL:
            raise typer.BadParameter("--fabric is for each --site, as the planner has no switches")


def _http_addresses(given: str | None, listen: str) -> list[str]:
    if given is not None:
        return [] if given == "none" else [given]
    # A Unix socket keeps other users of this machine out, and a port would let them look.
    return [] if listen.startswith("unix:") else [DEFAULT_HTTP, "127.0.0.1:0"]
