"""The console in Chromium, on a lab that carries packets."""

import re
import threading
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from aidc.formats import load_job
from aidc.topology import node_of
from aidc_lab import Hosts, Lab, Settings, Transfer
from tests.support.console import line, rows, table
from tests.support.serving import eventually

pytestmark = pytest.mark.lab

SRC, DST = "a-h0:eth0", "b-h0:eth0"
ORANGE = ".lane:is(.orange1, .orange2, .orange3)"


@pytest.fixture(scope="module")
def lab(lab_home, two_sites, examples):
    with Lab.start(two_sites, Settings(agents=True)) as lab:
        lab.client.submit_job(load_job(examples / "train.yaml"))
        lab.client.wait_installed()
        yield lab


@contextmanager
def sending(lab):
    has_ended = threading.Event()
    transfers = [Transfer(SRC, DST, 10**9, rate=1e6, reliable=False)]
    with Hosts(lab) as hosts:
        options = {"timeout": 120, "until": has_ended.is_set}
        sender = threading.Thread(target=hosts.send, args=(transfers,), kwargs=options)
        sender.start()
        try:
            yield
        finally:
            has_ended.set()
            sender.join()


def test_a_flow_shows_its_path_and_injected_loss_shows_on_its_link(aidc, lab, page):
    topology = lab.topology
    path = next(f.current_path for f in lab.client.get_plan().flows if (f.src, f.dst) == (SRC, DST))
    page.goto(lab.open_console())
    table(page, "Jobs").get_by_role("link", name="train").click()
    page.get_by_role("link", name=f"{SRC} → {DST}").first.click()

    hops = [f"{port} → {node_of(topology.peer(port))}" for port in path]
    assert [row[0] for row in rows(page, "Path, hop by hop")] == hops
    expect(page.locator(".bundle.marked")).to_have_count(len(path))
    for port in path:
        expect(line(page, topology, port)).to_contain_class("marked")

    lossy = path[2]
    with sending(lab):
        page.get_by_role("link", name="Loss", exact=True).click()
        expect(table(page, "Path, hop by hop")).to_contain_text("bit/s")
        expect(table(page, "Path, hop by hop")).to_contain_text("delay")
        expect(page.locator("#charts figure.traffic")).to_be_visible()
        expect(page.locator("#panel")).to_contain_text("No sender has been slowed")
        orange = page.locator("#map").locator(ORANGE)
        expect(orange).to_have_count(0)

        lab.drop_every(lossy, 20)
        expect(line(page, topology, lossy).locator(ORANGE)).to_have_count(1)
        page.keyboard.press("Escape")
        troubles = page.locator("#troubles li")
        for kind in ("silent loss", "quarantined"):
            expect(troubles.filter(has_text=f"{kind} {lossy}")).to_contain_text("affects train")
        expect(orange).to_have_count(1)
        expect(page.locator("#events")).to_contain_text("silent loss")
        said = aidc.text("status", "--all", "--server", lab.server)
    assert f"FAULT    silent loss {lossy}, since " in said
    assert "affects train" in said

    page.get_by_role("link", name=lossy, exact=True).first.click()
    [(name, load, *_), _] = rows(page, "Links, worst first")
    assert (name, load) == (hops[2], "quarantined")

    def shown_and_counted():
        shown = table(page, "Links, worst first").locator(".fault").inner_text().split()[0]
        links = aidc.json("loss", "--server", lab.server)["links"]
        [counted] = (link["lost_packets"] for link in links if link["port"] == lossy)
        return counted if shown == f"{counted:,}" else 0

    # The lab also drops the probes of the quarantine, which are not counted as loss.
    assert eventually(shown_and_counted) <= lab.counters()[lossy].injected_drops
    metrics = page.request.get(f"{lab.open_console()}metrics").text()
    assert f'aidc_link_lost_packets_total{{port="{lossy}"}}' in metrics

    # All that the flow lost stays with the path that it had then.
    page.goto(f"{lab.open_console()}#src={SRC}&dst={DST}")
    expect(table(page, "Paths over time")).to_contain_text(re.compile(r"now0.*lost on " + lossy))
    expect(page.locator("#events")).to_contain_text(f"quarantined {lossy}")
