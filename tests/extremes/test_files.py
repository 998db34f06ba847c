"""Extreme values in every numeric key of every file. The keys come from the files' dataclasses."""

import json
import re

import pytest

from aidc import schema
from aidc.errors import InputError
from aidc.formats import compact
from aidc.job import Job
from aidc.plan import Plan
from aidc.topology import Topology
from aidc_controller.access.settings import Security
from aidc_sim.availability.failures import Failures
from aidc_te.planning import plan
from aidc_te.traffic import expand
from tests.support.extremes import (
    COMPACT,
    JOBS,
    REALS,
    RIVAL,
    TOPOLOGY,
    assert_none,
    fault_of,
    keys_in,
    names,
    numeric_keys,
    some,
)

PLAN = plan(TOPOLOGY, [expand(TOPOLOGY, schema.read(Job, job)) for job in (JOBS[0], RIVAL)])
FILES = {
    "TOPOLOGY": COMPACT,
    "JOB": JOBS[0],
    "RIVAL": RIVAL,
    "PLAN": schema.plain(PLAN),
    "FAILURES": {},
}

ON_ANY_JOB = [
    "job explain TOPOLOGY JOB",
    "plan TOPOLOGY JOB RIVAL",
    "plan TOPOLOGY JOB RIVAL --html OUT.html",
    "compare TOPOLOGY JOB RIVAL --seeds 1",
    "predict TOPOLOGY JOB",
    "simulate TOPOLOGY JOB RIVAL --duration 100us",
]
ON_TRAINING = [
    "advise TOPOLOGY JOB",
    "size TOPOLOGY JOB",
    "availability TOPOLOGY JOB --duration 100d",
]
ON_TOPOLOGY = [*ON_ANY_JOB, *ON_TRAINING, "topology show TOPOLOGY", "audit TOPOLOGY"]

KINDS = {
    Topology: ("TOPOLOGY", [schema.plain(TOPOLOGY)], ON_TOPOLOGY),
    compact.Fabric: ("TOPOLOGY", [COMPACT], ON_TOPOLOGY),
    Job: ("JOB", JOBS, ON_ANY_JOB),
    Plan: ("PLAN", [FILES["PLAN"]], ["plan TOPOLOGY JOB RIVAL --diff PLAN"]),
    Failures: ("FAILURES", [{}], [f"{ON_TRAINING[-1]} --failures FAILURES"]),
    Security: ("CONFIG", [{"tenants": {"red": {"hosts": "a-h0"}}}], []),
}
"""For each kind of file: its place in a command, valid contents, and the commands that use it."""


def holds(data, path):
    if not path or not data:
        return bool(data)
    return holds(data[0] if path[0] is list else data.get(path[0]), path[1:])


def put(data, path, value):
    """A copy of the data with the value at a path. What is missing on the way is added."""
    if not path:
        return str(value)
    step, *rest = path
    if step is list:
        return [put(item, rest, value) for item in data or [None]]
    if step is dict:
        return {key: put(item, rest, value) for key, item in (data or {"a": None}).items()}
    data = data or {}
    if "role" in data and (step == "gpus") != (data["role"] == "host"):
        return data
    return data | {step: put(data.get(step), rest, value)}


def files_of(kind):
    """A path, a value, and the contents of a file that has it there."""
    for path, values in numeric_keys(kind):
        samples = KINDS[kind][1]
        record = path[:-2] if path[-1] is list else path[:-1]
        for sample in [data for data in samples if holds(data, record)] or samples:
            yield from ((path, value, put(sample, path, value)) for value in values)


def faults_of(kind, folder):
    place, _, commands = KINDS[kind]
    runs = []
    for path, value, data in files_of(kind):
        try:
            schema.read(kind, data)
        except InputError as error:
            if not names(str(error), path):
                yield f"{keys_in(path)} = {value}: {error}"
        else:
            usable = commands + ON_TRAINING * ("training" in data)
            runs += [(path, value, data, command) for command in usable]
    for path, value, data, command in some(runs, 12, kind.__name__):
        for name, contents in (FILES | {place: data}).items():
            (folder / name).write_text(json.dumps(contents))
        words = [folder / word if word[0].isupper() else word for word in command.split()]
        if fault := fault_of(words, path):
            yield f"{keys_in(path)} = {value}, in {command}: {fault:.900}"


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)
def test_each_value_is_refused_by_name_or_gives_finite_results(kind, tmp_path):
    assert_none(faults_of(kind, tmp_path))


FOREIGN = {
    "ns3.txt": "<3> <1> <2>\n<2>\n<0> 2 <100>Gbps <1>us <0>\n1 <2> 100Gbps 1us 0\n",
    "simai.txt": "<3> <1> <0> <1> <2> A100\n2\n0 2 <100>Gbps <1>us 0\n1 2 100Gbps 1us 0\n",
    "sheet.csv": "From,To,Speed,Length,Delay\nh1:a,leaf1:a,<100>G,<3>m,<1>us\nh2:a,leaf1:b,100G,,",
    "bare.csv": "From,To,Speed,Length\nh1:a,leaf1:a,<100>,<3>\nh2:a,leaf1:b,100,3",
    "graph.dot": 'graph { h1 -- leaf1 [speed="<100>G" length="<3>" delay="<1>us"]; h2 -- leaf1 }',
    "lab.clab.yml": (
        "name: lab\ntopology:\n  nodes: {h1: {}, h2: {}, leaf1: {}}\n  links:\n"
        "  - {endpoints: ['h1:a', 'leaf1:a'], vars: {speed: <100>G, length: <3>, delay: <1>us}}\n"
        "  - {endpoints: ['h2:a', 'leaf1:b']}\n"
    ),
    "config.json": (
        '{"model_type": "mixtral", "num_hidden_layers": <2>, "hidden_size": <64>, '
        '"num_attention_heads": <4>, "num_key_value_heads": <4>, "intermediate_size": <64>, '
        '"vocab_size": <64>, "num_local_experts": <2>, "num_experts_per_tok": <1>}'
    ),
}
"""Other programs' files have no schema here, so each of their numbers is marked with < and >."""


@pytest.mark.parametrize("name", FOREIGN)
def test_so_is_each_value_in_other_programs_files(name, tmp_path):
    path, parts = tmp_path / name, re.split("[<>]", FOREIGN[name])
    words = ["topology", "show", path]
    if name == "config.json":
        job = {key: value for key, value in JOBS[0].items() if key != "shape"} | {"model": name}
        (tmp_path / "job").write_text(json.dumps(job))
        (tmp_path / "topology").write_text(json.dumps(COMPACT))
        words = ["job", "explain", tmp_path / "topology", tmp_path / "job"]

    path.write_text("".join(parts))
    assert fault_of(words, []) is None
    for index in range(1, len(parts), 2):
        for value in REALS:
            path.write_text("".join([*parts[:index], str(value), *parts[index + 1 :]]))
            assert fault_of(words, [name]) is None, path.read_text()
