"""For any test that needs a lab. Import `lab_home` into a conftest.py, and mark the test `lab`."""

import tempfile
from functools import cache
from pathlib import Path

import pytest

from aidc_lab import doctor
from aidc_lab.directory import HOME_VARIABLE

_obstacle = cache(doctor.obstacle)


@pytest.fixture(scope="module")
def lab_home():
    """Skips where the lab cannot run. Keeps the module's labs apart from the user's own."""
    if reason := _obstacle():
        pytest.skip(f"the lab cannot run here: {reason}")
    # pytest's own directories can be too long for a Unix socket.
    with tempfile.TemporaryDirectory() as home, pytest.MonkeyPatch.context() as patch:
        patch.setenv(HOME_VARIABLE, home)
        yield Path(home)
