"""The console as one file: saved from a live view, or written for a plan."""

import re
import threading
import time

import pytest
from playwright.sync_api import expect

from aidc_controller.web import export, live
from tests.support.console import box, counted, fact, find, records, rows, section, table


def open_saved(page, download, tmp_path):
    download.save_as(tmp_path / "saved.html")
    page.goto((tmp_path / "saved.html").as_uri())


@pytest.fixture(scope="module")
def large_file(large, tmp_path_factory):
    """Saved while a host deep in a folded pod was chosen."""
    path = tmp_path_factory.mktemp("large") / "large.html"
    path.write_text(export.page(large, {"node": "b-h700"}, max_bytes=1_500_000))
    return path.as_uri()


def test_a_saved_file_opens_at_the_view_and_window_that_were_saved(
    training, page, two_sites, tmp_path
):
    flows, now = training.client.get_plan().flows, time.time()
    flow = next(each for each in flows if each.src == "a-h0:eth0" and each.dst == "b-h0:eth0")
    training.client.delete_job("train")
    old = counted(two_sites, [flow], now - 1800, flows_lost={flow.src: 7})
    training.measure(old, counted(two_sites, [flow], now))
    page.goto(f"{training.url}#src={flow.src}&dst={flow.dst}&colour=loss&seconds=3600")
    with page.expect_download() as download:
        page.get_by_role("button", name="Save").click()
    open_saved(page, download.value, tmp_path)
    expect(page.locator("#connection")).to_contain_text("saved at")
    expect(page.locator("#panel h2")).to_have_text(f"{flow.src} → {flow.dst}")
    expect(page.locator("#legend")).to_contain_text("Loss, measured")
    expect(page.locator("#window")).to_have_text("covers 1 h")
    expect(fact(page, "lost between switches")).to_have_text("7 (0.35%)")
    page.keyboard.press("Escape")
    expect(page.locator("#figures")).to_be_visible()


def test_saving_shows_its_work_keeps_the_page_live_and_makes_one_file(training, page, monkeypatch):
    may_finish, calls, downloads = threading.Event(), [], []

    def slow_page(*arguments):
        calls.append(may_finish.wait(120))
        return export.page(*arguments)

    monkeypatch.setattr(live, "page", slow_page)
    page.on("download", lambda download: downloads.append(download))
    page.goto(training.url)
    try:
        page.locator("#save").dblclick()
        expect(page.locator("#save")).to_have_text("Saving…")
        page.keyboard.press("Enter")
        training.client.drain("a-s0")
        expect(page.locator("#troubles")).to_contain_text("a-s0")
    finally:
        with page.expect_download():
            may_finish.set()
    expect(page.locator("#save")).to_have_text("Save")
    assert (calls, len(downloads)) == ([True], 1)

    page.route("**/api/page*", lambda route: route.fulfill(status=429, body="too many calls"))
    page.locator("#save").click()
    expect(page.get_by_role("alert")).to_have_text("Nothing was saved: too many calls.")


def test_a_large_file_holds_the_chosen_host_and_names_what_it_leaves_out(page, large, large_file):
    page.goto(large_file)
    expect(page.locator("#panel h2")).to_have_text("b-h700")
    assert len(rows(page, "NICs")) == 8
    find(page, "a-h500")
    assert records(page, "Matches")[0] == {
        "name": "a-h500",
        "kind": "host",
        "address": "",
        "page": "left out of this file",
    }
    find(page, large.indexed.topology.address["a-h500:eth3"])
    assert rows(page, "Matches")[0][0] == "a-h500:eth3"
    page.goto(f"{large_file}#node=a-h500")
    expect(page.locator("#panel h2")).to_have_text("This file leaves out a-h500")

    find(page, "-h1")
    page.get_by_role("link", name="Next").click()
    expect(section(page, "Matches")).to_contain_text("101 to 200 of")


def test_16384_gpus_fold_into_pods_and_unfold_down_to_a_host(page, large_file):
    page.goto(f"{large_file}#open=")
    expect(page.locator("#headline")).to_contain_text("16,384 GPUs")
    expect(page.locator(".box")).to_have_count(26)
    page.get_by_label("pod 0, 256 hosts").first.dblclick()
    expect(page.locator("#trail")).to_contain_text("pod 0")
    page.get_by_label(re.compile("^block 0, 32 hosts")).focus()
    page.keyboard.press("+")
    expect(box(page, "a-h31")).to_be_visible()
    assert page.locator(".box").count() < 120


def test_a_plan_is_one_file_that_names_its_failures(aidc, page, examples, two_sites, tmp_path):
    files = examples / "two-sites.yaml", examples / "train.yaml"
    failures = "--fail", "a-s0", "--fail", "b-l0:3"
    plan = aidc.json("plan", *files, *failures, "--html", tmp_path / "new" / "plan.html")
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(address := (tmp_path / "new" / "plan.html").as_uri())
    troubles = section(page, "What is wrong").locator("li")
    expect(troubles).to_contain_text(["switch down a-s0", "link down b-l0:3", "overloaded"])
    expect(troubles.filter(has_text="affects train")).to_have_count(3)
    expect(page.locator("#map .badge.down")).to_have_count(len(two_sites.ports["a-s0"]) + 1)
    flow = plan["flows"][0]
    table(page, "Jobs").get_by_role("link", name="train").click()
    page.get_by_role("link", name=f"{flow['src']} → {flow['dst']}").first.click()
    assert [row[0].split()[0] for row in rows(page, "Path, hop by hop")] == flow["path"]
    assert asked == [address]
    assert "overwrite" in aidc.refusal("plan", *files, "--html", files[1])


def test_the_demo_writes_its_page(aidc, page, tmp_path):
    result = aidc.json("demo", "--backend", "model", "--html", tmp_path / "demo.html")
    page.goto((tmp_path / "demo.html").as_uri())
    assert rows(page, "Jobs")[0][1] == f"{result['flows']:,}"
