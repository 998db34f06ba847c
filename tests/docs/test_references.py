"""What the manual names exists: commands, flags, files and headings. Its YAML is readable."""

import re

import pytest
import yaml

from aidc.formats import load_jobs, load_topology
from tests.support.command_tree import fault
from tests.support.manual import PAGES, ROOT, blocks, prose

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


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
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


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
