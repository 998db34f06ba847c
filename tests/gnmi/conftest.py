from tests.support.controllers import planner_in_this_process, serve
from tests.support.labs import lab_home

__all__ = ["lab_home", "planner_in_this_process", "serve"]
