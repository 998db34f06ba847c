from tests.support.controllers import client, embedded, ovs, serve, shared_controller
from tests.support.labs import lab_home

__all__ = ["client", "embedded", "lab_home", "ovs", "serve", "shared_controller"]
