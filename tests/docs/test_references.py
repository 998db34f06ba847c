"""What the manual names exists: commands, flags, files and headings. Its YAML is readable."""

import re

import pytest
import yaml

from aidc.formats import load_jobs, load_topology
from tests.support.command_tree import fault
from tests.support.manual import PAGES, ROOT, blocks, prose

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def sections(page):
    """The text under each heading, by the heading's anchor."""
    _, *parts = re.split(r"^#+ (.*)", prose(page), flags=re.MULTILINE)
    anchors = [re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in parts[::2]]
    return dict(zip(anchors, parts[1::2], strict=True))


def figures(text):
    """Its numbers, each alone and with the unit or the end of the range that follows it."""
    number = r"(?<![\w.,])\d+(?:[.,:]\d+)*"
    text = " ".join(text.split())
    joined = re.findall(rf"(?=({number}(?: to {number}|%| (?:s|ms|km)\b)))", text)
    return {*re.findall(number, text), *joined}


@each_page
def test_commands_and_flags_exist(page):
    lines = re.findall(r"`(aidc [^`]*)`", prose(page))
    for _, code in blocks(page, "console"):
        lines += re.findall(r"^\$ (aidc .*)", code.replace("\\\n", ""), re.MULTILINE)
    assert {line: found for line in lines if (found := fault(line))} == {}


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in sections(target), f"{path}#{anchor}"


@each_page
def test_jobs_and_topologies_load(page, write):
    for _, code in blocks(page, "yaml"):
        keys = next(yaml.safe_load_all(code)).keys()
        if keys & {"nodes", "sites"}:
            assert load_topology(write(code)).nodes
        elif "name" in keys:
            assert load_jobs(write(code))


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name}" not in readme] == []


def test_each_figure_in_the_readme_stands_where_its_line_links_to():
    lines = re.findall(
        r"^(.*)\(docs/measurements\.md#([\w-]+)\)(.*)", prose(PAGES[0]), re.MULTILINE
    )
    measured = sections(ROOT / "docs/measurements.md")
    for before, anchor, after in lines:
        assert figures(before + after) <= figures(measured[anchor]), before
    rows = [line for line in prose(PAGES[0]).splitlines() if line.startswith("|")]
    assert [row for row in rows if figures(row) and "measurements.md#" not in row] == []


def test_a_figure_is_told_from_one_with_another_unit_or_range():
    assert figures("5.8 to 8.7 s") == {"5.8", "8.7", "5.8 to 8.7", "8.7 s"}
    assert not figures("7 ms") <= figures("7 packets in 17 ms")
