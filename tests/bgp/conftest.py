from tests.support.controllers import planner_in_this_process, serve  # noqa: F401
