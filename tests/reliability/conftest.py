from tests.support.controllers import (
    client,
    embedded,
    ovs,
    planner_in_this_process,
    serve,
    shared_controller,
)
from tests.support.labs import lab_home

__all__ = [
    "client",
    "embedded",
    "lab_home",
    "ovs",
    "planner_in_this_process",
    "serve",
    "shared_controller",
]
