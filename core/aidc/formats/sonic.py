"""What a SONiC switch's own files say about it, and the names that it gives to its ports.

SONiC names a port after its first lane, so the second port of a switch may be Ethernet1, Ethernet4
or Ethernet8. Only a label or the switch's own port list can tell which.
"""

import json
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aidc.errors import AidcError, InputError, Problem, few
from aidc.fields import Port
from aidc.formats.document import parse
from aidc.formats.text import read_text
from aidc.topology import Topology

Tables = dict[str, dict[str, dict[str, Any]]]
"""CONFIG_DB, or a part of it: by table, by key and by field."""

UNTESTED = "nothing of this has run on SONiC itself"

_PORT_NAME = re.compile(r"Ethernet\d+", re.ASCII)
_USED_TABLE = re.compile(
    r"PORT($|\||_QOS)|BUFFER_|CABLE_|PFC_|QUEUE|WRED_|SCHEDULER|MAP_PFC|\w+_TO_\w+_MAP"
)
_DEFAULT_COLUMNS = ["name", "lanes", "alias", "index"]


@dataclass(frozen=True)
class SwitchConfig:
    """A switch's config_db.json, or else its port_config.ini as a PORT table."""

    file: str
    tables: Tables


def read_switch_config(path: str | Path) -> SwitchConfig:
    text, file = read_text(path), str(path)
    tables = config_db(text, file) if text.lstrip().startswith("{") else _port_config(text, file)
    if not tables.get("PORT"):
        cause = "it lists no ports: expected a port_config.ini, or a config_db.json with PORT"
        raise InputError(Problem(cause, file=file))
    return SwitchConfig(file, tables)


def config_db(text: str, file: str) -> Tables:
    """From SONiC's own JSON, or from a dump of its Redis with keys such as ``PORT|Ethernet0``.

    As in SONiC, the last of a repeated key holds. In the tables that aidc uses, both must agree.
    """
    try:
        pairs = json.loads(text, object_pairs_hook=tuple, parse_constant=str)
    except (ValueError, RecursionError):
        pairs = tuple(parse(text, file)[0].data.items())  # or its refusal, which has the line

    def mapping(value: object, table: str) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, item in (
            value.items() if isinstance(value, dict) else value if isinstance(value, tuple) else ()
        ):
            if found.setdefault(key, item) != item and _USED_TABLE.match(table or key):
                line = text.count("\n", 0, max(text.rfind(f'"{key}"'), 0)) + 1
                raise InputError(
                    Problem(f"{key!r:.60} is given twice, and differs", (), file, line)
                )
            found[key] = item
        return found

    tables: Tables = {}
    for name, value in mapping(pairs, "").items():
        table, is_flat, key = name.partition("|")
        entries = mapping(value, table)
        if is_flat:
            entries = {
                key: entries["value"]
                if entries.get("type") == "hash" and "value" in entries
                else entries
            }
        for key, entry in entries.items():
            if isinstance(entry, dict | tuple):
                fields = mapping(entry, table).items()
                # Redis holds a list as text, under a name that ends in @.
                tables.setdefault(table, {})[key] = {
                    k.removesuffix("@"): v.split(",")
                    if k.endswith("@") and isinstance(v, str)
                    else v
                    for k, v in fields
                    if k != "NULL"
                }
    return tables


def _port_config(text: str, file: str) -> Tables:
    """A comment with the word `name` in it gives the columns of the lines below."""
    columns, ports = _DEFAULT_COLUMNS, dict[str, dict[str, Any]]()
    for line, row in enumerate(text.split("\n"), start=1):
        content, _, comment = row.partition("#")
        if not content.strip():
            if {"name", "lanes"} <= set(titles := comment.strip("#").lower().split()):
                columns = titles
            continue
        entry = dict(zip(columns, content.split(), strict=False))
        if not (name := entry.pop("name", "")).startswith("Ethernet"):
            cause = f"expected a port of a port_config.ini, such as Ethernet0, got {row!r:.60}"
            raise InputError(Problem(cause, (), file, line))
        if ports.setdefault(name, entry) != entry:
            raise InputError(Problem(f"{name!r:.60} is listed twice", (), file, line))
    return {"PORT": ports}


def port_names(
    topology: Topology, configs: Mapping[str, SwitchConfig]
) -> dict[str, dict[Port, str]]:
    """SONiC's name for each port, by switch. A switch whose names are not known is left out."""
    found = {}
    for switch in topology.switches:
        labels = {port: port.partition(":")[2] for port in topology.ports[switch.name]}
        if config := configs.get(switch.name):
            found[switch.name] = _looked_up(labels, config)
        elif all(map(_PORT_NAME.fullmatch, labels.values())):
            found[switch.name] = labels
    return found


def unnamed_note(topology: Topology, names: Mapping[str, object]) -> str | None:
    """What to tell the user about the switches that `port_names` left out, if there are any."""
    if not (unnamed := [switch.name for switch in topology.switches if switch.name not in names]):
        return None
    return (
        f"no SONiC file for {few(unnamed)}, whose ports do not have SONiC's names: label them"
        " as the switch does (Ethernet0, Ethernet8), or give its port_config.ini (--switch-config)"
    )


def _looked_up(labels: Mapping[Port, str], config: SwitchConfig) -> dict[Port, str]:
    """The labels of one switch are all names, all aliases or all front-panel numbers.

    They cannot be mixed, because one port's alias may be another port's name.
    """
    lacking: dict[str, list[Port]] = {}
    for column in ("name", "alias", "index"):
        names = defaultdict[str, list[str]](list)
        for name, entry in config.tables["PORT"].items():
            names[str((entry | {"name": name}).get(column))].append(name)
        lacking[column] = [port for port, label in labels.items() if label not in names]
        if lacking[column]:
            continue
        for port, label in labels.items():
            if len(names[label]) > 1:
                cause = f"{port} could be any of {few(names[label])}, which share its {column}"
                raise AidcError(f"{config.file}: {cause}: label it with one of those names")
        return {port: names[label][0] for port, label in labels.items()}
    column = min(lacking, key=lambda column: len(lacking[column]))
    raise AidcError(
        f"{config.file}: no port has the {column} of {few(lacking[column])}: a switch's"
        " labels must all be names, all aliases or all index numbers from this file"
    )
