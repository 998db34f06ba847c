from tests.support.controllers import client, embedded, shared_controller  # noqa: F401
