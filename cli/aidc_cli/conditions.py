"""The flags that set a prediction's conditions. Each is named after its field of `Conditions`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

import typer

from aidc import schema
from aidc.errors import AidcError, InputError

if TYPE_CHECKING:
    from aidc.prediction import Conditions


def _flag(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


_Text = str | None
MeasuredStep = Annotated[
    _Text, _flag("DURATION", "A real iteration's time, in place of gpu_tflops.")
]
InOneSite = Annotated[
    bool,
    typer.Option(
        "--measured-in-one-site", help="That step was measured in one site, not on this fabric."
    ),
]
GpuMemory = Annotated[_Text, _flag("SIZE", "The memory of one GPU. Default: 80GiB.")]
GpuLink = Annotated[_Text, _flag("RATE", "The rate between the GPUs of a host. Default: 3.6Tbps.")]
Window = Annotated[_Text, _flag("SIZE", "The most that a NIC pair has in flight. Default: enough.")]
SendWindow = Annotated[_Text, _flag("SIZE", "The window for pipeline sends and all-to-all.")]
Paths = Annotated[_Text, _flag("planned|ecmp|spray", "How flows are routed. Default: planned.")]
QueuePairs = Annotated[_Text, _flag("N", "RDMA connections for each NIC pair. Default: the job's.")]
Seeds = Annotated[
    _Text, _flag("N", "How many ECMP hashes to try. Default: 100; 20 for large jobs and sizing.")
]
Acknowledged = Annotated[
    bool, typer.Option("--acknowledged", help="A step waits for its last acknowledgement.")
]
PrefillTflops = Annotated[
    _Text, _flag("N", "Inference: a GPU's speed on the prompt. Default: 400.")
]
MemoryBandwidth = Annotated[
    _Text, _flag("RATE", "Inference: a GPU's memory bandwidth. Default: 26.8Tbps.")
]
DecodeBatch = Annotated[_Text, _flag("N", "Inference: requests on a decode host. Default: 64.")]
FirstTokenLimit = Annotated[_Text, _flag("DURATION", "Inference: the limit for the first token.")]
TokenLimit = Annotated[_Text, _flag("DURATION", "Inference: the limit for each further token.")]


def read(arguments: Mapping[str, object]) -> "Conditions":
    """The conditions among a command's arguments."""
    from aidc.prediction import Conditions

    names = schema.field_names(Conditions)
    given = {key: value for key, value in arguments.items() if key in names and value is not None}
    try:
        return schema.read(Conditions, given)
    except InputError as error:
        problem = error.problems[0]
        raise AidcError(f"--{problem.field.replace('_', '-')}: {problem.cause}") from None
