import os
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

import pytest

import aidc_cli.commands
from aidc.client import Client
from aidc_cli.menu import leaves
from aidc_controller.embedded import EmbeddedController
from tests.support.cases import EXAMPLES
from tests.support.command_tree import commands, fault, flags

HEAVY = {"ortools", "numpy", "numba", "networkx", "os_ken", "scapy", "matplotlib", "rich", "yaml"}


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "aidc_cli", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return set(re.findall(r"\| +(\w+)$", done.stderr, re.MULTILINE))


@pytest.mark.parametrize("name", commands())
def test_each_command_prints_json_and_has_a_true_example(name):
    command = commands()[name]
    assert {"-o", "--output"} <= flags(command)
    (example,) = re.findall(r"Example: .*?(aidc .*)", " ".join(command.help.split()))
    assert example.startswith(f"aidc {name}")
    assert fault(example) is None


@pytest.mark.parametrize("name", commands())
def test_help_keeps_the_example_on_one_line_and_gives_durations_a_unit(name):
    command = commands()[name]
    context = command.context_class(command, terminal_width=60)
    assert re.search(r"^ *Example: .*\n\n", command.get_help(context), re.MULTILINE)
    for option in (p for p in command.params if p.metavar == "DURATION"):
        _, meaning = option.get_help_record(context)
        assert not re.search(r"default: [\d.]+\]", meaning), option.name


def test_the_menu_leads_to_every_command_and_each_is_in_the_module_of_its_name():
    defined = 0
    for name in (module.name for module in iter_modules(aidc_cli.commands.__path__)):
        module = import_module(f"aidc_cli.commands.{name}")
        apps = [module.app, *(group.typer_instance for group in module.app.registered_groups)]
        callbacks = [command.callback for app in apps for command in app.registered_commands]
        assert {callback.__module__ for callback in callbacks} == {module.__name__}
        assert len(callbacks) == len(leaves(name))
        defined += len(callbacks)
    assert defined == len(commands())


def test_help_imports_no_command():
    assert imported_by("--help").isdisjoint({*HEAVY, "grpc"})


@pytest.mark.slow
def test_live_commands_import_no_solver(two_sites):
    with EmbeddedController() as embedded, Client(embedded.address) as client:
        client.apply_topology(two_sites)
        for words in ("job list", "status", "paths", "loss", "events"):
            loaded = imported_by(*words.split(), "--server", embedded.address)
            assert "grpc" in loaded
            assert loaded.isdisjoint(HEAVY), words


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("aidc simu", "simulate"), ("aidc job subm", "submit"), ("aidc plan --fa", "--fail")],
)
def test_completion(typed, offered):
    place = str(len(typed.split()) - 1)
    asked = {"_AIDC_COMPLETE": "complete_bash", "COMP_WORDS": typed, "COMP_CWORD": place}
    program = Path(sys.executable).with_name("aidc")
    assert subprocess.check_output(program, env=os.environ | asked, text=True).split() == [offered]


def test_exit_codes_tell_a_mistyped_command_from_a_refusal(aidc):
    mistyped = aidc.run("plna")
    assert (mistyped.returncode, "Did you mean 'plan'" in mistyped.stderr) == (2, True)
    assert aidc.run("topology", "show", "absent.yaml").returncode == 1


def test_files_in_the_wrong_order_are_named_for_what_they_are(aidc):
    topology, job = EXAMPLES / "two-sites.yaml", EXAMPLES / "train.yaml"
    assert "this is a job, where a topology is expected" in aidc.refusal("plan", job, topology)
    (message,) = aidc.refusal("plan", topology, topology).splitlines()
    assert message.endswith("two-sites.yaml:2: this is a topology, where a job is expected")


@pytest.mark.parametrize(("capacity", "warned"), [("400", True), ("400G", False)])
def test_a_capacity_that_lacks_its_unit_is_pointed_out(aidc, tmp_path, capacity, warned):
    file = tmp_path / "fabric.yaml"
    file.write_text((EXAMPLES / "two-sites.yaml").read_text().replace("400Gbps", capacity))
    done = aidc.run("topology", "show", file)
    assert done.returncode == 0
    assert ("only 400 bit/s; for Gbit/s, write 400G" in done.stderr) == warned
