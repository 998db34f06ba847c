import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from aidc.formats import load_topology
from aidc.plan import Plan, PlannedFlow, Summary
from aidc_controller.web.export import plan_snapshot
from aidc_te.routing import Routes
from tests.support.controllers import client, embedded, serve, shared_controller
from tests.support.labs import lab_home

__all__ = ["client", "embedded", "lab_home", "serve", "shared_controller"]

PATIENCE_MS = 60_000


# Playwright holds the thread's event loop while it runs, so it must not outlive a module.
@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """The test fails if a script does, or if the page breaks its own content policy."""
    errors = []
    with browser.new_context(viewport={"width": 1280, "height": 760}) as context:
        context.set_default_timeout(PATIENCE_MS)
        context.on("weberror", lambda error: errors.append(error.error.message))
        context.on("console", lambda said: "Policy" in said.text and errors.append(said.text))
        yield context.new_page()
    assert errors == []


@pytest.fixture(scope="session")
def large(examples):
    """A snapshot of 16,384 GPUs, with one flow."""
    topology = load_topology(examples / "large" / "fabric.yaml")
    src, dst = topology.nics[0], topology.nics[-1]
    flow = PlannedFlow("copy", "main", src, dst, 1, 4e11, Routes(topology).ecmp_path(src, dst, 0))
    return plan_snapshot(topology, Plan(Summary(), (flow,)))
