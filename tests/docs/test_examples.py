"""Each page's `sh` and `python` blocks run in order, beside a controller on the model fabric.

`console` blocks need a lab or a deployment: test_references.py checks their commands and flags.
"""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from aidc.client import Client
from aidc_cli.options import DEFAULT_SERVER
from aidc_controller.embedded import EmbeddedController
from aidc_lab import Lab
from tests.support.manual import PAGES, ROOT, blocks

RUNNERS = {"sh": ["bash", "-euo", "pipefail", "-c"], "python": [sys.executable, "-c"]}


def starts_lab(page):
    return any("aidc lab up" in code for _, code in blocks(page, "sh"))


def needs_lab(page):
    return starts_lab(page) or any("aidc_lab" in code for _, code in blocks(page, "python"))


def examples(page):
    """A page that starts a lab is one shell session, which keeps the lab's address."""
    found = blocks(page, *RUNNERS)
    return [("sh", "".join(code for _, code in found))] if starts_lab(page) else found


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[pytest.mark.lab] * needs_lab(page))
        for page in PAGES
        if blocks(page, *RUNNERS)
    ],
)
def test_the_examples_run(page, tmp_path, two_sites, request):
    if needs_lab(page):
        request.getfixturevalue("lab_home")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    with ExitStack() as stack:
        address = stack.enter_context(EmbeddedController()).address
        stack.enter_context(Client(address)).apply_topology(two_sites)
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        if starts_lab(page):
            stack.callback(Lab.stop_shared)
        for language, code in examples(page):
            if code.startswith("grpcurl") and not shutil.which("grpcurl"):
                pytest.skip("grpcurl is not installed")
            done = subprocess.run(
                [*RUNNERS[language], code.replace(DEFAULT_SERVER, address)],
                cwd=tmp_path,
                env={**os.environ, "PATH": path, "AIDC_SERVER": address},
                capture_output=True,
                text=True,
                check=False,
            )
            assert done.returncode == 0, f"{code}\n{done.stdout}\n{done.stderr}"
