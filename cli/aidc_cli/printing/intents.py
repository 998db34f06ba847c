"""One switch's Intent as text, with a line for each thing that the switch should do."""

from collections.abc import Iterator

from google.protobuf.json_format import MessageToDict

from aidc.v1.intent_pb2 import Intent
from aidc_cli.options import Format
from aidc_cli.output import print_json


def print_intent(intent: Intent, output: Format) -> None:
    if output is Format.JSON:
        print_json(
            MessageToDict(
                intent, preserving_proto_field_name=True, always_print_fields_with_no_presence=True
            )
        )
    else:
        print(*_lines(intent), sep="\n")


def _lines(intent: Intent) -> Iterator[str]:
    """The lines are in the order in which they decide a packet's fate."""
    for fence in intent.fences:
        yield f"fence   from {fence.port} to {' '.join(fence.prefixes)}: drop"
    for watch in intent.watches:
        yield f"watch   {watch.src} to {watch.dst}: report source ports"
    for port in intent.lossy_ports:
        yield f"lossy   from {port}: set DSCP 0 until the update has ended"
    for pin in sorted(intent.pins, key=lambda pin: (not pin.source_port, not pin.src)):
        source = f"{pin.src or 'any'}{f':{pin.source_port}' if pin.source_port else ''}"
        others = f", else {' '.join(pin.alternates)}" if pin.alternates else ""
        if pin.underlay.anchor:
            others = f" by the anchor {pin.underlay.anchor}, else ECMP"
        yield f"pin     {source} to {pin.dst}: {pin.port}{others}{_last_resort(pin.detour)}"
    for route in intent.routes:
        ports = " ".join(route.ports)
        yield f"route   {' '.join(route.prefixes)}: {ports}{_last_resort(route.detour)}"
    for detour in intent.detour_routes:
        mark = f" with DSCP {detour.dscp}" if detour.dscp else ""
        yield f"detour  {' '.join(detour.prefixes)}{mark}: {' '.join(detour.ports)}"


def _last_resort(detour: Intent.Detour) -> str:
    return f", else a detour by {detour.port} with DSCP {detour.dscp}" if detour.port else ""
