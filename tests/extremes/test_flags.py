"""Extreme values in every numeric flag. The flags come from the commands' own declarations."""

import json
from collections import defaultdict

import pytest
import typer

from aidc import schema
from aidc.client import Client
from aidc.job import Job
from tests.support.command_tree import commands
from tests.support.extremes import (
    COMPACT,
    JOBS,
    REALS,
    RIVAL,
    TOPOLOGY,
    WHOLES,
    assert_none,
    fault_of,
    some,
)

QUANTITIES = {"DURATION", "SIZE", "RATE", "LENGTH", "TIME", "FACTOR", "N"}
INSIDE_TEXT = {
    "--sweep": ["distance={}", "bandwidth={}", "gpus={}"],
    "--change": ["{},a-gw0:3,100G", "1us,a-gw0:3,{}"],
}
NOT_RUN = ("lab", "serve", "agent", "slurm", "discover")
"""Of these commands only the flags are read, since they need a lab, switches or a cluster."""

ARGUMENTS = {
    "topology generate": "draft",
    "topology apply": "TOPOLOGY",
    "job submit": "RIVAL",
    "job update": "RIVAL",
    "job delete": "rival",
    "job sync": "rival --tenant other",
    "simulate": "TOPOLOGY RIVAL --duration 100us",
    "availability": "TOPOLOGY JOB --duration 100d",
    "advise": "TOPOLOGY JOB --search",
    "place": "JOB",
    "trace": "a-h0:eth0 b-h0:eth0",
    "endpoints": "a-h0 b-h0",
    "drain": "a-s0",
    "undrain": "a-s0",
}
"""Other commands get a topology and a job for the files that they need."""


def is_numeric(flag):
    return flag.type.name.split()[0] in ("int", "integer", "float") or flag.metavar in QUANTITIES


def numeric_flags():
    """A flag that several commands share is tried on a sample of them."""
    users = defaultdict(list)
    for name, command in commands().items():
        for flag in command.params:
            if is_numeric(flag) or flag.opts[0] in INSIDE_TEXT:
                case = pytest.param(name, flag, id=f"{name} {flag.opts[0]}")
                users[flag.opts[0], flag.help].append(case)
    return [case for key, cases in users.items() for case in some(cases, 1, key)]


def arguments_of(name):
    needed = (p.name for p in commands()[name].params if p.required and p.type.name == "path")
    files = " ".join(
        "OUT" if n == "folder" else "JOB" if "job" in n else "TOPOLOGY" for n in needed
    )
    return ARGUMENTS.get(name, files).split()


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flags")
    contents = {"TOPOLOGY": COMPACT, "JOB": JOBS[0], "SERVING": JOBS[4], "RIVAL": RIVAL}
    for name, data in contents.items():
        (folder / name).write_text(json.dumps(data))
    return {name: folder / name for name in (*contents, "OUT")}


@pytest.fixture(scope="module")
def server(shared_controller):
    with Client(shared_controller.address) as client:
        client.apply_topology(TOPOLOGY)
        yield client


def parsed(flag, text):
    try:
        return flag.type.convert(text, flag, None)
    except typer.BadParameter:
        return None


def faults_of(name, flag, files, client, address):
    option, command = flag.opts[0], commands()[name]
    texts = [
        form.format(value)
        for form in INSIDE_TEXT.get(option, ["{}"])
        for value in (*REALS, *WHOLES[2:])
        if parsed(flag, form.format(value)) is not None
    ]
    if name.split()[0] in NOT_RUN:
        values = (parsed(flag, text) for text in texts)
        yield from (f"{v} is taken" for v in values if not isinstance(v, str) and not 0 <= v < 1e31)
        return
    words = [*name.split(), *(files.get(word, word) for word in arguments_of(name))]
    if "Inference" in (flag.help or ""):
        words[-1] = files["SERVING"]
    if is_live := any("--server" in p.opts for p in command.params):
        words += ["--server", address]
    for text in some(texts, 1, (name, option)):
        if is_live:
            client.submit_job(schema.read(Job, RIVAL))
        if name == "undrain":
            client.drain("a-s0")
        # A wait that runs out says "after 1e-30 s", which is no fault.
        keys = [option[2:].replace("-", "_"), *[r"after \S+ s"] * (option == "--wait")]
        if fault := fault_of([*words, f"{option}={text}"], keys):
            yield f"{text}: {fault:.900}"


@pytest.mark.slow
@pytest.mark.parametrize(("name", "flag"), numeric_flags())
def test_each_value_is_refused_by_name_or_gives_finite_results(
    name, flag, files, server, shared_controller
):
    assert_none(faults_of(name, flag, files, server, shared_controller.address))
