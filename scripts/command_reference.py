"""Write the tables of docs/cli.md from the commands' help, or with --check fail if they differ."""

import sys
from pathlib import Path

from aidc_cli.commands import SECTIONS
from aidc_cli.menu import leaves

PAGE = Path(__file__).parent.parent / "docs" / "cli.md"
MARK = "help. -->\n"

# The top of the page describes these once.
SHARED = {"--output", "--link-speed", "--long-haul-length"}
SHARED |= {"--site-pattern", "--role-pattern", "--driver-pattern"}
LIVE = {"--server", "--token-file", "--ca", "--certificate", "--key"}


def row(words, command):
    arguments = [
        name if p.required else f"[{name}]"
        for p in command.params
        if p.param_type_name == "argument" and (name := (p.metavar or p.name.upper()).strip("[]"))
    ]
    options = [p for p in command.params if p.param_type_name == "option" and not p.hidden]
    flags = [flag for p in options for flag in (p.opts[0], *p.secondary_opts)]
    live = "--server" in flags
    own = [f"`{flag}`" for flag in flags if flag not in SHARED and not (live and flag in LIVE)]
    summary = " ".join(command.help.split("\n\n")[0].split())
    cells = [f"`aidc {' '.join([words, *arguments])}`", "yes" * live, summary, " ".join(own)]
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |\n"


def page():
    text = PAGE.read_text().partition(MARK)[0] + MARK
    for title, section in SECTIONS.items():
        text += f"\n## {title}\n\n| command | live | does | flags |\n|---|---|---|---|\n"
        text += "".join(row(*leaf) for name in section for leaf in leaves(name).items())
    return text


if __name__ == "__main__":
    if "--check" not in sys.argv:
        PAGE.write_text(page())
    elif PAGE.read_text() != page():
        sys.exit("docs/cli.md is stale: run make stubs")
