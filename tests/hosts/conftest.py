from tests.support.controllers import client, embedded, shared_controller  # noqa: F401
from tests.support.labs import lab_home  # noqa: F401
