"""`aidc lab`: run a topology or an experiment in Mininet."""

import os
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from aidc.errors import AidcError, InputError
from aidc.fields import Range
from aidc.units import DURATION, RATE
from aidc_cli.options import Format, Output, TopologyFile, in_range, quantity, read_topology
from aidc_cli.output import note, print_json, print_table, progress
from aidc_cli.printing.experiments import print_result

if TYPE_CHECKING:
    from aidc_lab import Lab

app = typer.Typer()
group = typer.Typer(
    help="Run a topology in Mininet, under the real controller.", no_args_is_help=True
)
app.add_typer(group, name="lab")


class SwitchKind(StrEnum):
    OVS = "ovs"
    FRR = "frr"


SwitchesOption = Annotated[
    SwitchKind, typer.Option(help="Open vSwitch under OpenFlow, or FRR routers that run BGP.")
]


@group.command()
def up(
    file: TopologyFile,
    switches: SwitchesOption = SwitchKind.OVS,
    nic_rate: Annotated[
        float,
        typer.Option(
            parser=quantity(RATE),
            metavar="RATE",
            help="The rate of the fastest NIC. All links are slowed alike.",
        ),
    ] = "10Mbps",  # type: ignore[assignment]
    queue: Annotated[
        float,
        typer.Option(
            parser=quantity(DURATION),
            metavar="DURATION",
            help="How much each port's queue holds, as a time at line rate.",
        ),
    ] = "250ms",  # type: ignore[assignment]
    agents: Annotated[bool, typer.Option(help="Start `aidc agent` on every Open vSwitch.")] = True,
    prompt: Annotated[
        bool, typer.Option("--prompt", help="Open Mininet's prompt; leaving it ends the lab.")
    ] = False,
    output: Output = Format.TEXT,
) -> None:
    """Start a lab and its controller, and leave them running.

    AIDC_LAB_DIR chooses where the lab keeps its files, and so which lab the other commands find.

    Example: aidc lab up examples/two-sites.yaml
    """
    from aidc_lab import Lab, Settings, Switches

    topology = read_topology(file)
    is_ovs = switches is SwitchKind.OVS
    settings = Settings(
        nic_rate, queue_seconds=queue, agents=agents and is_ovs, switches=Switches(switches)
    )
    if is_ovs and any(switch.effective_driver != "openflow" for switch in topology.switches):
        note("note: every switch will be Open vSwitch; `--switches frr` keeps the file's drivers")
    with progress() as report:
        report(f"starting Mininet, {'Open vSwitch' if is_ovs else 'FRR'} and the controller")
        try:
            lab = Lab.start(topology, settings, shared=True, terminal=prompt)
        except InputError as error:
            raise AidcError(f"{file}: {error}") from None
    if any(switch.driver == "hosts" for switch in lab.topology.switches):
        lab.host_daemons.start()
    _print_lab(lab, output)
    if prompt:
        lab.prompt()
    else:
        lab.stay()


@group.command("exec")
def execute(
    node: Annotated[str, typer.Argument(metavar="NODE", help="A host or a switch.")],
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...")],
    output: Output = Format.TEXT,
) -> None:
    """Run a command inside a node of the running lab, and exit as it does.

    Example: aidc lab exec a-l0 -- ovs-ofctl -O OpenFlow13 dump-flows a-l0
    """
    import subprocess

    from aidc_lab import Lab

    line = Lab.attach().command(node, command)
    if output is Format.TEXT:
        os.execvp(line[0], line)
    done = subprocess.run(line, capture_output=True, text=True, errors="replace")
    print_json({"exit_code": done.returncode, "stdout": done.stdout, "stderr": done.stderr})
    raise typer.Exit(done.returncode)


@group.command()
def link(
    port: Annotated[
        str, typer.Argument(metavar="PORT", help="The port at either end, such as a-l0:3.")
    ],
    mend: Annotated[
        bool | None, typer.Option("--up/--down", help="Mend or cut the link.", show_default=False)
    ] = None,
    drop_every: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="Lose every Nth packet leaving by PORT; 0 for none."),
    ] = None,
    output: Output = Format.TEXT,
) -> None:
    """Cut, mend or damage a link of the running lab, and show what has left by PORT.

    Example: aidc lab link a-l0:3 --drop-every 100
    """
    from aidc import schema
    from aidc_lab import Lab

    lab = Lab.attach()
    lab.layout.link(port)
    if drop_every is not None:
        lab.drop_every(port, drop_every)
    if mend is not None:
        lab.set_link(port, up=mend)
        note(f"the link at {port} is {'up' if mend else 'down'}")
    state = {"port": port, "peer": lab.topology.peer(port), **schema.plain(lab.counters()[port])}
    if output is Format.JSON:
        print_json(state)
    else:
        print_table([key.replace("_", " ") for key in state], [list(state.values())])


@group.command()
def send(
    job: Annotated[str, typer.Argument(metavar="JOB", help="The name of a submitted job.")],
    length: Annotated[
        float,
        typer.Option(
            "--length",
            parser=in_range(Range(DURATION.parse, 0.01, 3600.0, "s")),
            metavar="DURATION",
            help="Shrink the flows, so that the NICs alone would take this long.",
        ),
    ] = "3s",  # type: ignore[assignment]
    output: Output = Format.TEXT,
) -> None:
    """Send one iteration of a submitted job through the running lab, as RoCEv2 frames.

    Example: aidc lab send copy --length 10s
    """
    from aidc_lab import Lab
    from aidc_lab.sending import send_job

    sent = send_job(Lab.attach(), job, length)
    print_result(sent, output)
    raise typer.Exit(sent.seconds is None)


@group.command()
def run(
    experiment: Annotated[
        str | None,
        typer.Argument(
            metavar="EXPERIMENT", help="The experiment's name. Leave it out to list them."
        ),
    ] = None,
    output: Output = Format.TEXT,
) -> None:
    """Run an experiment in a lab of its own, and print what was measured.

    Example: aidc lab run collectives
    """
    from aidc_lab import experiments

    if experiment is not None:
        with progress() as report:
            result = experiments.run(experiment, report)
        print_result(result, output)
    elif output is Format.JSON:
        print_json({"experiments": experiments.EXPERIMENTS})
    else:
        print_table(["experiment", "what it measures"], experiments.EXPERIMENTS.items())


@group.command()
def down(output: Output = Format.TEXT) -> None:
    """End the running lab, if there is one, and remove its files.

    Example: aidc lab down
    """
    from aidc_lab import Lab

    stopped = Lab.stop_shared()
    if output is Format.JSON:
        print_json({"stopped": stopped})
    else:
        note("The lab is down." if stopped else "No lab was running.")


@group.command()
def doctor(
    switches: SwitchesOption = SwitchKind.OVS,
    rdma: Annotated[
        bool, typer.Option("--rdma", help="Also check what `lab run rdma` needs.")
    ] = False,
    output: Output = Format.TEXT,
) -> None:
    """Check that this machine can run the lab, and say what is missing.

    Example: aidc lab doctor
    """
    from aidc_lab import Switches
    from aidc_lab.doctor import examine

    checks = examine(Switches(switches), rdma=rdma)
    ok = all(check.ok for check in checks)
    if output is Format.JSON:
        print_json({"ok": ok, "checks": checks})
    else:
        states = ((c.name, "ok" if c.ok else f"{c.problem}: {c.fix}") for c in checks)
        print_table(["needed", "state"], states)
    raise typer.Exit(0 if ok else 1)


def _print_lab(lab: "Lab", output: Format) -> None:
    import shlex

    layout, topology, console = lab.layout, lab.topology, lab.open_console()
    for remark in lab.notes:
        note(f"note: {remark}")
    if output is Format.JSON:
        place = {"server": lab.server, "pid": lab.pid, "directory": str(lab.directory.path)}
        scale = {"rate_scale": layout.scale, "addresses": topology.address}
        print_json({**place, "console": console, **scale})
        return
    print(
        f"The lab is up: {len(topology.hosts)} hosts, {len(topology.switches)} switches and"
        f" {len(topology.links)} links.\n"
        f"Links run {layout.scale:,.0f} times slower than declared; delays are real.\n"
        f"Its console is at {console}\n\n"
        f"export AIDC_SERVER={shlex.quote(lab.server)}",
        flush=True,
    )
