"""What programs can rely on, as plain data: commands, flags, and Python names with parameters."""

import inspect
from enum import Enum
from importlib import import_module

from tests.support.command_tree import commands, flags

PUBLIC_MODULES = """
    aidc.advice aidc.client aidc.credentials aidc.endpoints aidc.errors aidc.events aidc.formats
    aidc.interleaving aidc.job aidc.operations aidc.placement aidc.plan aidc.prediction aidc.status
    aidc.telemetry aidc.telemetry_client aidc.topology aidc.troubles
    aidc_te.advice aidc_te.compare aidc_te.flows aidc_te.planning aidc_te.prediction
    aidc_te.placement aidc_te.routing aidc_te.traffic
    aidc_flowctl.frames aidc_flowctl.law
    aidc_sim.availability aidc_sim.packet.results aidc_sim.packet.settings
    aidc_sim.packet.simulation
    aidc_controller.embedded aidc_lab
"""
TAUGHT_MODULES = """
    aidc.schema aidc_te.ddp aidc_te.traffic.replay aidc_flowctl.frame_layers
    aidc_lab.capture aidc_lab.tables aidc_lab.experiments
"""
"""Those that only examples in the manual use."""


def command_surface():
    return {name: sorted(flags(command)) for name, command in commands().items()}


def python_surface(modules=PUBLIC_MODULES):
    """Each name's parameters. A `*` before one means keyword only, and a `=` after it, optional."""
    found = {}
    for module in map(import_module, modules.split()):
        for name in getattr(module, "__all__", None) or _defined_in(module):
            value = getattr(module, name)
            found[f"{module.__name__}.{name}"] = _parameters(value)
            for member in _public(vars(value)) if inspect.isclass(value) else ():
                found[f"{module.__name__}.{name}.{member}"] = _parameters(getattr(value, member))
    return found


def takes_the_same_calls(old, new):
    """Whether every call that fitted the parameters `old` fits `new`."""

    def positional(parameters):
        return [p.rstrip("=") for p in parameters if not p.startswith("*")]

    def names(parameters):
        return {p.strip("*=") for p in parameters}

    def required(parameters):
        return names(p for p in parameters if not p.endswith("="))

    in_order = positional(new)[: len(positional(old))] == positional(old)
    return in_order and names(old) <= names(new) and required(new) <= required(old)


def _public(names):
    return [name for name in names if not name.startswith("_")]


def _defined_in(module):
    owner = {name: getattr(value, "__module__", None) for name, value in vars(module).items()}
    return _public(n for n in owner if owner[n] == module.__name__ and callable(vars(module)[n]))


def _parameters(value):
    if inspect.isclass(value) and not issubclass(value, Enum):
        value = value.__init__
    if not (inspect.isfunction(value) or inspect.ismethod(value)):
        return []
    return [
        "*" * (p.kind is p.KEYWORD_ONLY) + p.name + "=" * (p.default is not p.empty)
        for p in inspect.signature(value).parameters.values()
        if p.name != "self" and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    ]
