"""The console in Chromium, on controllers with a model fabric and on saved pages."""

import re
import signal

import pytest
from playwright.sync_api import expect

from aidc.formats import load_job
from aidc.job import Flow, Job
from aidc.topology import Link, Node, Role, Topology
from aidc_controller.web import export
from tests.support.console import box, line, rows, table
from tests.support.guarded import FABRIC, client_of, configuration, token, write_configuration
from tests.support.serving import Served, eventually

HTML = "<img/src=x/onerror=window.hacked=1>"
END = "</script><script>window.hacked=1</script>"
MARKED_UP = Topology(
    (Node(HTML, Role.HOST, END), Node("h&amp;", Role.HOST, END), Node(END, Role.LEAF, END)),
    (Link(f"{HTML}:<b>", f"{END}:1", 4e11), Link("h&amp;:eth0", f"{END}:2", 4e11)),
)
MARKED_UP_JOB = Job(HTML, flows=(Flow(f"{HTML}:<b>", "h&amp;:eth0", 10**9, phase=END),))


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    served = Served("--fabric", "model", "--state", tmp_path_factory.mktemp("state"))
    yield served
    served.kill()


@pytest.fixture
def served(shared):
    yield shared
    for job in shared.client.list_jobs():
        shared.client.delete_job(job.name)


@pytest.fixture
def training(served, two_sites, examples):
    served.client.apply_topology(two_sites)
    served.client.submit_job(load_job(examples / "train.yaml"))
    return served


def test_an_empty_controller_and_a_lost_one_say_what_to_do(aidc, serve, page, two_sites):
    first = serve("--fabric", "model", "--http", "127.0.0.1:0")
    page.goto(first.console)
    expect(page.locator("#advice")).to_contain_text("aidc topology apply")
    assert "aidc topology apply" in aidc.text("status", "--server", first.address)

    first.client.apply_topology(two_sites)
    expect(page.locator(".box")).to_have_count(len(two_sites.nodes))
    expect(page.locator("#panel")).to_contain_text("aidc job submit")

    first.process.terminate()
    assert first.process.wait() == 0
    expect(page.get_by_role("alert")).to_contain_text("Lost the connection to the controller")
    expect(page.locator("#connection")).to_contain_text("offline")
    expect(page.locator(".box")).to_have_count(len(two_sites.nodes))
    assert "is `aidc serve` running" in aidc.refusal("status", "--server", first.address)

    serve("--fabric", "model", "--http", first.console.split("/")[2])
    expect(page.get_by_role("alert")).to_be_hidden()
    expect(page.locator("#connection")).to_contain_text("live")


def test_a_controller_that_falls_silent_counts_as_lost(training, page):
    page.clock.install()
    page.goto(training.console)
    expect(page.locator("#connection")).to_contain_text("live")
    training.process.send_signal(signal.SIGSTOP)
    try:
        eventually(lambda: page.clock.run_for(5000) or page.get_by_role("alert").is_visible())
    finally:
        training.process.send_signal(signal.SIGCONT)
    expect(page.get_by_role("alert")).to_be_hidden()


def test_a_token_is_asked_for_and_a_wrong_one_is_explained(aidc, serve, page, tmp_path):
    served = serve("--config", write_configuration(tmp_path, configuration(fabric="model")))
    with client_of(served.address, "admin") as admin:
        admin.apply_topology(FABRIC)
    page.goto(served.console)
    for user, said in (
        ("stranger", "asks for a token"),
        ("red", "does not know that token"),
        ("viewer", "red has the tenant role"),
    ):
        expect(page.locator("#advice")).to_contain_text(said)
        expect(page.locator(".box")).to_have_count(0)
        page.get_by_label("Token").fill(token(user))
        page.get_by_role("button", name="Sign in").click()
    expect(page.locator(".box")).to_have_count(len(FABRIC.nodes))
    assert token("viewer") not in page.url

    (wrong := tmp_path / "wrong.token").write_text(token("stranger"))
    said = aidc.refusal("status", "--server", served.address, "--token-file", wrong)
    assert "does not know this token" in said
    assert "--token-file" in said


def test_a_drain_shows_without_a_reload_and_takes_no_focus(training, page, two_sites):
    page.goto(training.console)
    expect(page.locator("#verdict")).to_have_text("nothing is wrong")
    box(page, "b-s1").focus()
    training.client.drain("a-l0:3", "new <b>optics</b>")
    expect(page.locator("#troubles")).to_contain_text("by operator: new <b>optics</b>")
    expect(line(page, two_sites, "a-l0:3")).to_contain_class("out")
    expect(line(page, two_sites, "a-l0:4").locator(".orange2")).to_have_count(2)
    expect(box(page, "b-s1")).to_be_focused()
    training.client.wait_drains()
    expect(page.locator("#events")).to_contain_text("drained a-l0:3")
    training.client.undrain("a-l0:3")
    expect(page.locator("#events")).to_contain_text("no longer drained")
    expect(page.locator(".badge")).to_have_count(0)


def test_the_keyboard_reaches_nodes_links_and_search(training, page):
    page.goto(training.console)
    expect(table(page, "Jobs")).to_be_visible()
    press = page.keyboard.press
    for _ in range(12):
        if not page.locator(".box:focus").count():
            press("Tab")
    expect(box(page, "a-l0")).to_be_focused()
    press("ArrowUp")
    press("ArrowRight")
    press("Enter")
    expect(page.locator("#panel h2")).to_have_text("a-s1")
    assert [job for job, *_ in rows(page, "Jobs affected")] == ["train"]
    press("Escape")
    expect(table(page, "Jobs")).to_be_visible()

    press("/")
    page.keyboard.type("b-gw1:3\n")
    assert rows(page, "Matches") == [["b-gw1:3", "link"]]
    for key in ("Tab", "Tab", "Enter"):
        press(key)
    expect(page.locator("#panel h2")).to_contain_text("b-gw1:3 ↔")
    expect(page.locator(".bundle.marked")).to_have_count(1)


@pytest.mark.parametrize("is_saved", [False, True])
def test_names_with_html_stay_text(served, page, tmp_path, is_saved):
    served.client.apply_topology(MARKED_UP)
    served.client.submit_job(MARKED_UP_JOB)
    (saved := tmp_path / "saved.html").write_text(
        page.request.get(f"{served.console}api/page").text()
    )
    page.goto(saved.as_uri() if is_saved else served.console)
    expect(page.locator(".site-name")).to_have_text(f"site {END}")
    table(page, "Jobs").get_by_role("link", name=HTML).click()
    expect(page.locator("#panel h2")).to_have_text(HTML)
    assert rows(page, "Flows")[0][:2] == [f"{HTML}:<b> → h&amp;:eth0", END]
    box(page, END).click()
    expect(page.locator("#panel h2")).to_have_text(END)
    page.get_by_role("searchbox").fill(HTML)
    page.keyboard.press("Enter")
    expect(page.locator("#panel h2")).to_have_text(HTML)
    assert page.locator("img").count() == 0
    assert page.evaluate("window.hacked") is None


def test_an_address_that_names_nothing_is_explained(training, page):
    page.goto(f"{training.console}#job=gone&open=nowhere&colour=pink")
    expect(page.locator("#panel h2")).to_have_text("There is no job gone")
    page.goto(f"{training.console}#seconds=soon")
    expect(page.locator("#advice")).to_contain_text("seconds must be a number")
    page.get_by_role("link", name="Show the whole fabric").click()
    expect(table(page, "Jobs")).to_be_visible()


def test_a_plan_is_one_file_that_needs_no_network(aidc, page, examples, two_sites, tmp_path):
    files = examples / "two-sites.yaml", examples / "train.yaml"
    plan = aidc.json("plan", *files, "--fail", "a-s0", "--html", tmp_path / "new" / "plan.html")
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(address := (tmp_path / "new" / "plan.html").as_uri())
    expect(page.locator("#troubles")).to_contain_text("overloaded")
    expect(page.locator("#map .badge.down")).to_have_count(len(two_sites.ports["a-s0"]))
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


def test_16384_gpus_fold_into_pods_and_unfold_down_to_a_host(page, large, tmp_path):
    (tmp_path / "large.html").write_text(export.page(large, max_bytes=1_500_000))
    page.goto((tmp_path / "large.html").as_uri())
    expect(page.locator("#headline")).to_contain_text("16,384 GPUs")
    expect(page.locator(".box")).to_have_count(26)
    page.get_by_label("pod 0, 256 hosts").first.dblclick()
    expect(page.locator("#trail")).to_contain_text("pod 0")
    page.get_by_label(re.compile("^block 0, 32 hosts")).focus()
    page.keyboard.press("+")
    expect(box(page, "a-h31")).to_be_visible()
    assert page.locator(".box").count() < 120
