"""The console in Chromium, on controllers with a model fabric and on saved pages."""

import signal
import time
from urllib.parse import quote

from playwright.sync_api import expect

from aidc.job import Flow, Job
from aidc.topology import Link, Node, Role, Topology
from tests.support.console import box, counted, fact, find, line, rows, section, table
from tests.support.guarded import FABRIC, client_of, configuration, token, write_configuration
from tests.support.serving import eventually

HTML = "<img/src=x/onerror=window.hacked=1>"
END = "</script><script>window.hacked=1</script>"
MARKED_UP = Topology(
    (Node(HTML, Role.HOST, END), Node("h&amp;", Role.HOST, END), Node(END, Role.LEAF, END)),
    (Link(f"{HTML}:<b>", f"{END}:1", 4e11), Link("h&amp;:eth0", f"{END}:2", 4e11)),
)
MARKED_UP_JOB = Job(HTML, flows=(Flow(f"{HTML}:<b>", "h&amp;:eth0", 10**9, phase=END),))


def test_an_empty_controller_and_a_lost_one_say_what_to_do(aidc, serve, page, two_sites):
    first = serve("--fabric", "model", "--http", "127.0.0.1:0")
    page.clock.install()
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

    second = serve("--fabric", "model", "--http", first.console.split("/")[2])
    expect(page.get_by_role("alert")).to_be_hidden()
    expect(page.locator("#connection")).to_contain_text("live")

    # One that falls silent counts as lost too.
    second.process.send_signal(signal.SIGSTOP)
    try:
        eventually(lambda: page.clock.run_for(5000) or page.get_by_role("alert").is_visible())
    finally:
        second.process.send_signal(signal.SIGCONT)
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
    page.goto(training.url)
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
    page.goto(training.url)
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
    assert rows(page, "Matches") == [["b-gw1:3", "port"]]
    for key in ("Tab", "Tab", "Enter"):
        press(key)
    expect(page.locator("#panel h2")).to_contain_text("b-gw1:3 ↔")
    expect(page.locator(".bundle.marked")).to_have_count(1)


def test_names_with_html_stay_text(console, page, tmp_path):
    console.client.apply_topology(MARKED_UP)
    console.client.submit_job(MARKED_UP_JOB)
    [flow] = console.client.get_plan().flows
    console.measure(counted(MARKED_UP, [flow], time.time(), flows_lost={flow.src: 3}))
    console.call(console.controller.events.add, "link_down", flow.src, END, [HTML])
    (saved := tmp_path / "saved.html").write_text(
        page.request.get(f"{console.url}api/page?job={quote(HTML)}&colour={quote(END)}").text()
    )
    for address in (console.url, f"{saved.as_uri()}#open="):
        page.goto(address)
        expect(page.locator(".site-name")).to_have_text(f"site {END}")
        table(page, "Jobs").get_by_role("link", name=HTML).click()
        expect(page.locator("#panel h2")).to_have_text(HTML)
        assert rows(page, "Flows")[0][:2] == [f"{HTML}:<b> → h&amp;:eth0", END]
        table(page, "Flows").get_by_role("link").click()
        assert rows(page, "Paths over time")[0][0] == END
        table(page, "Path, hop by hop").get_by_role("link").first.click()
        expect(fact(page, "ends")).to_have_text(f"{HTML}, {END}")
        expect(page.locator("#events")).to_contain_text(f"{END}affects {HTML}")
        fact(page, "ends").get_by_role("link", name=HTML).click()
        assert rows(page, "NICs")[0][::2] == [f"{HTML}:<b>", f"{END}:1"]
        box(page, END).click()
        expect(page.locator("#panel h2")).to_have_text(END)
        find(page, HTML)
        assert [row[:2] for row in rows(page, "Matches")][:2] == [[HTML, "job"], [HTML, "host"]]
        find(page, f"{HTML} h&amp;")
        assert rows(page, "Matches")[0][0] == f"{HTML}:<b> → h&amp;:eth0"
        assert page.locator("img").count() == 0
        assert page.evaluate("window.hacked") is None


def test_an_address_that_names_nothing_is_explained(training, page):
    page.goto(f"{training.url}#job=gone&open=nowhere&colour=pink")
    expect(page.locator("#panel h2")).to_have_text("There is no job gone")
    page.goto(f"{training.url}#seconds=soon")
    expect(page.locator("#advice")).to_contain_text("seconds must be a number")
    page.get_by_role("link", name="Show the whole fabric").click()
    expect(table(page, "Jobs")).to_be_visible()


def test_a_new_trouble_takes_no_focus_from_a_link_in_the_panel(training, page):
    page.goto(training.url)
    (job := table(page, "Jobs").get_by_role("link", name="train")).focus()
    training.client.drain("b-s1")
    expect(page.locator("#troubles")).to_contain_text("drained b-s1")
    expect(job).to_be_focused()

    (drained := page.locator("#troubles li", has_text="drained b-s1").locator("a").last).focus()
    training.set_link("a-l0:3", up=False)
    expect(page.locator("#troubles li").first).to_contain_text("link down")
    expect(drained).to_be_focused()

    page.goto(f"{training.url}#link=a-l1:3")
    (link := table(page, "Links, worst first").get_by_role("link").last).focus()
    name = link.text_content()
    training.client.drain("a-l1:3")
    expect(fact(page, "state")).to_contain_text("drained")
    expect(page.locator(":focus")).to_have_text(name)

    # The keyboard stays in the panel even when what it was on has gone.
    page.locator("#troubles li", has_text="by operator").get_by_role("link").first.focus()
    training.client.undrain("a-l1:3")
    expect(page.locator("#panel")).to_be_focused()


def test_a_phone_shows_the_troubles_and_what_is_chosen_first(training, page):
    training.set_link("a-l0:3", up=False)
    page.set_viewport_size({"width": 390, "height": 700})
    page.goto(training.url)
    expect(page.locator("#troubles li").first).to_be_in_viewport(ratio=1)
    box(page, "a-h1").click()
    expect(page.locator("#panel h2")).to_have_text("a-h1")
    expect(page.locator("#panel h2")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_a_long_table_leads_on_to_all_of_its_rows_with_the_largest_first(console, page):
    flows = (Flow("a-h0:eth0", "b-h0:eth0", n * 10**6, phase=f"p{n}") for n in range(1, 109))
    console.client.submit_job(Job("many", flows=tuple(flows)))
    largest_first = [f"p{n}" for n in range(108, 0, -1)]
    for ref, title in (("job=many", "Flows"), ("src=a-h0:eth0&dst=b-h0:eth0", "Granted rates")):
        page.goto(f"{console.url}#{ref}")
        assert [row[1] for row in rows(page, title)] == largest_first[:40]
        section(page, title).get_by_text("and 68 more").click()
        expect(section(page, title)).to_contain_text("1 to 100 of 108")
        seen = rows(page, title)
        page.locator(".more a", has_text="Next").click()
        expect(section(page, title)).to_contain_text("101 to 108 of 108")
        assert [row[1] for row in seen + rows(page, title)] == largest_first
        fact(page, "back to").get_by_role("link").click()
        expect(section(page, title)).to_contain_text("and 68 more")

    for n in range(48):
        console.call(console.controller.events.add, "healing", "healing", f"number {n}")
    page.goto(f"{console.url}#")
    section(page, "Events").locator(".more a").click()
    expect(page.locator("#events li", has_text="number")).to_have_count(48)
