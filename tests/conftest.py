import json
import os
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, settings

from aidc.formats import load_topology
from tests.support.cases import EXAMPLES

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=50,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_itemcollected(item):
    """A test that starts the command, a server or a browser is slow."""
    if {"aidc", "serve", "browser"}.intersection(item.fixturenames):
        item.add_marker(pytest.mark.slow)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """CI exists to run the lab, so there a lab test that cannot run is a failure."""
    report = yield
    if report.skipped and item.get_closest_marker("lab") and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"a lab test was skipped in CI: {report.longrepr}"
    return report


class Command:
    """The real `aidc` command, in a process of its own."""

    def run(self, *arguments, **options):
        command = [sys.executable, "-m", "aidc_cli", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, check=False, **options)

    def text(self, *arguments, **options):
        done = self.run(*arguments, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def json(self, *arguments, **options):
        return json.loads(self.text(*arguments, "-o", "json", **options))

    def refusal(self, *arguments, **options):
        done = self.run(*arguments, **options)
        assert done.returncode != 0
        assert "Traceback" not in done.stderr
        return done.stderr


@pytest.fixture(scope="session")
def aidc():
    return Command()


@pytest.fixture(scope="session")
def examples():
    return EXAMPLES


@pytest.fixture(scope="session")
def two_sites():
    return load_topology(EXAMPLES / "two-sites.yaml")


@pytest.fixture
def write(tmp_path):
    """Write text, bytes or JSON data to a new file, and return its path."""

    def write(content, name="input.yaml"):
        if not isinstance(content, str | bytes):
            content = json.dumps(content, indent=1)
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write
