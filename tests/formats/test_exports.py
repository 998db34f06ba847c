import csv
import json
import os
import shutil
import subprocess

import jsonschema
import pytest
import yaml

from aidc import hostlist
from aidc.errors import AidcError
from aidc.formats import load_topology
from aidc.formats.exports.dot import to_dot
from aidc.formats.exports.paths import to_csv
from aidc.formats.exports.slurm import to_slurm
from aidc.formats.json_schema import job_schema, topology_schema
from aidc.plan import Plan, PlannedFlow, Summary
from tests.support.reading import drawing
from tests.support.topology_files import PODS


def test_slurm_gets_a_tree_of_rail_groups_pods_and_sites(write):
    assert to_slurm(load_topology(write(PODS))).splitlines()[1:] == [
        "SwitchName=a-l0 Nodes=a-h[0-5]",
        "SwitchName=a-l2 Nodes=a-h[6-11]",
        "SwitchName=a-l4 Nodes=a-h[12-17]",
        "SwitchName=a-l6 Nodes=a-h[18-23]",
        "SwitchName=b-l0 Nodes=b-h[0-5]",
        "SwitchName=b-l2 Nodes=b-h[6-11]",
        "SwitchName=a-s0 Switches=a-l0,a-l2",
        "SwitchName=a-s2 Switches=a-l4,a-l6",
        "SwitchName=b-s0 Switches=b-l0,b-l2",
        "SwitchName=a-gw0 Switches=a-s0,a-s2",
        "SwitchName=b-gw0 Switches=a-gw0,b-s0",
    ]


def test_slurm_host_lists_expand_to_the_same_names(write):
    hosts = ["h08", "h09", "h10", "h9", "h0", "h1", "h01", "h099", "h100", "h99", "host", "gpu1a"]
    line = to_slurm(load_topology(write(drawing(" ".join(f"{h}/leaf#1" for h in hosts)))))
    assert "SwitchName=leaf_1 " in line
    assert hostlist.expand(line.split("Nodes=")[1].strip()) == hosts
    with pytest.raises(AidcError, match="cannot be a Slurm node"):
        to_slurm(load_topology(write(drawing("host#1/leaf"))))


def test_graphviz_reads_the_dot(two_sites):
    if not shutil.which("dot"):
        pytest.skip("needs Graphviz")
    done = subprocess.run(
        ["dot", "-Tjson0"], input=to_dot(two_sites), capture_output=True, text=True
    )
    drawn = json.loads(done.stdout)
    assert len(drawn["edges"]) == len(two_sites.links)
    assert len(drawn["objects"]) == len(two_sites.nodes) + len(two_sites.sites)


def test_csv_cells_stay_text():
    flow = PlannedFlow("=1+1", "0010", "1:20", '@a;"b:0', 5, 4e11, ("-x:1", "y:2"))
    (row,) = csv.DictReader(to_csv(Plan(Summary(), (flow,))).splitlines())
    cells = [row[key] for key in ("job", "phase", "src", "dst", "path", "rate_bps")]
    assert cells == ["'=1+1", "'0010", "'1:20", "'@a;\"b:0", "'-x:1 y:2", "400000000000"]


@pytest.mark.parametrize("form", ["yaml", "dot", "slurm", "paths", "frr", "sonic"])
def test_exports_are_byte_stable(aidc, examples, tmp_path, form):
    fabric, job = ("routed", "all-reduce") if form == "sonic" else ("two-sites", "train")
    arguments = [examples / f"{fabric}.yaml"]
    arguments += [examples / f"{job}.yaml"] * (form in ("paths", "frr", "sonic"))
    arguments += ["--write", tmp_path] * (form in ("frr", "sonic"))

    def export(seed):
        text = aidc.text("export", form, *arguments, env=os.environ | {"PYTHONHASHSEED": seed})
        return text, {path.name: path.read_bytes() for path in tmp_path.iterdir()}

    assert export("1") == export("2")


def test_the_schemas_take_the_examples_and_catch_mistakes(aidc, examples):
    schemas = {"topology": topology_schema(), "job": job_schema()}
    assert aidc.json("export", "schema", "job") == schemas["job"]
    explicit = yaml.safe_load(aidc.text("export", "yaml", examples / "two-sites.yaml"))
    compact, job = (
        yaml.safe_load((examples / f"{n}.yaml").read_text()) for n in ("two-sites", "train")
    )
    for kind, data in [("topology", explicit), ("topology", compact), ("job", job), ("job", [job])]:
        jsonschema.validate(data, schemas[kind])
    for kind, data in [
        ("topology", explicit | {"nodes": [{"name": "x", "role": "lief"}]}),
        ("topology", compact | {"capacity": "fast"}),
        ("job", job | {"hots": "a"}),
    ]:
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(data, schemas[kind])


def test_output_is_utf_8_in_any_locale(aidc, write):
    path, env = write("from,to\nhé-host,leaf\n"), os.environ | {"PYTHONIOENCODING": "ascii"}
    assert '"hé-host"' in aidc.text("export", "dot", path, env=env, encoding="utf-8")
