import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from aidc.formats import load_job, load_topology
from aidc.plan import Plan, PlannedFlow, Summary
from aidc_controller.web import site
from aidc_controller.web.plan_snapshot import plan_snapshot
from aidc_te.routing import Routes
from tests.support.console import Console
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


@pytest.fixture(scope="package")
def shared_console(tmp_path_factory):
    console = Console(tmp_path_factory.mktemp("state"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(site, "UPDATE_SECONDS", 0.25)
        yield console
    console.stop()


@pytest.fixture
def console(shared_console, two_sites):
    """It has the two sites and no past. Starting a controller for each test would be slow."""
    console, client = shared_console, shared_console.client
    client.apply_topology(two_sites)
    client.wait_installed()
    console.call(console.controller.monitor.look)
    console.call(console.controller.events._events.clear)
    yield console
    for job in client.list_jobs():
        client.delete_job(job.name)
    for drain in client.get_operations().drains:
        client.undrain(drain.target, owner=drain.owner)
    for port in client.wait_installed().down_ports:
        console.set_link(port, up=True)
    client.set_bypass(False)
    client.wait_drains()
    telemetry = console.controller.telemetry
    telemetry.history.entries, telemetry.healer.ongoing, telemetry.healer._health = (), (), None
    telemetry.healer._records.clear()


@pytest.fixture
def training(console, examples):
    console.client.submit_job(load_job(examples / "train.yaml"))
    console.client.wait_installed()
    return console


@pytest.fixture(scope="session")
def large(examples):
    """A snapshot of 16,384 GPUs, with one flow."""
    topology = load_topology(examples / "large" / "fabric.yaml")
    src, dst = topology.nics[0], topology.nics[-1]
    flow = PlannedFlow("copy", "main", src, dst, 1, 4e11, Routes(topology).ecmp_path(src, dst, 0))
    return plan_snapshot(topology, Plan(Summary(), (flow,)))
