from tests.support.controllers import ovs, serve
from tests.support.labs import lab_home

__all__ = ["lab_home", "ovs", "serve"]
