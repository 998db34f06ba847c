"""The flag that gives SONiC switches' own files to `aidc export sonic` and `aidc audit`."""

from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from aidc.formats.sonic import SwitchConfig
    from aidc.topology import Topology

_FLAG = "--switch-config"

SwitchConfigs = Annotated[
    list[str] | None,
    typer.Option(
        _FLAG,
        metavar="[GLOB=]FILE",
        help="The port_config.ini or config_db.json of the SONiC switches that match, or of all."
        " Repeatable.",
    ),
]


def read_switch_configs(
    topology: "Topology", entries: list[str] | None
) -> dict[str, "SwitchConfig"]:
    """By switch. The first pattern that matches holds, and a file with no pattern has the rest."""
    from aidc.formats.inference.overrides import by_pattern
    from aidc.formats.sonic import read_switch_config

    patterns: dict[str, SwitchConfig] = {}
    for entry in sorted(entries or (), key=lambda entry: "=" not in entry):
        pattern, file = entry.split("=", 1) if "=" in entry else ("*", entry)
        patterns.setdefault(pattern, read_switch_config(file))
    return by_pattern(patterns, [switch.name for switch in topology.switches], _FLAG, "switch")
