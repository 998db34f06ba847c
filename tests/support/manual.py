"""The manual's pages, and the fenced blocks in them."""

import re
from pathlib import Path
from textwrap import dedent

ROOT = Path(__file__).parent.parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

_FENCED = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


def blocks(page, *languages):
    found = _FENCED.findall(page.read_text())
    return [(language, dedent(code)) for _, language, code in found if language in languages]


def prose(page):
    return _FENCED.sub("", page.read_text())
