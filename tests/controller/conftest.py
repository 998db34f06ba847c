from tests.support.controllers import client, embedded, ovs, serve, shared_controller  # noqa: F401
