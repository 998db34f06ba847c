"""The top of the command tree. Help and completion come from a table, and import no command."""

from importlib import import_module
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup
from typer.main import get_command_name, get_group

from aidc_cli.commands import SECTIONS

COMMANDS = {name: text for section in SECTIONS.values() for name, text in section.items()}


class Menu(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        for name, summary in COMMANDS.items():
            self.add_command(TyperCommand(name, short_help=summary))

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] in COMMANDS:
            self.add_command(load(*args[:2]))
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, COMMANDS))
        for title, section in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), text) for name, text in section.items()])


def load(name: str, subcommand: str = "") -> Any:
    """A command or group. Building takes time, so a known subcommand's siblings are left out."""
    from aidc_cli.connection import CREDENTIAL_FLAGS
    from aidc_cli.overrides import READER_FLAGS

    module = import_module(f"aidc_cli.commands.{name}")
    tree = typer.Typer(rich_markup_mode=None)
    tree.registered_commands = _named(name, module.app)
    for group in module.app.registered_groups:
        if group.name == name:
            whole = group.typer_instance
            part = typer.Typer(help=whole.info.help, no_args_is_help=True)
            part.registered_commands = _named(subcommand, whole) or whole.registered_commands
            tree.add_typer(part, name=name)
    READER_FLAGS.add_to(tree)
    CREDENTIAL_FLAGS.add_to(tree)
    command = get_group(tree).commands[name]
    for leaf in _inside(command).values():
        leaf.help = _with_example_unbroken(leaf.help)
    return command


def leaves(name: str) -> dict[str, Any]:
    """A command, or each in a group, by the words that follow `aidc`."""
    return {f"{name} {word}".strip(): leaf for word, leaf in _inside(load(name)).items()}


def _inside(command: Any) -> dict[str, Any]:
    return getattr(command, "commands", {"": command})


def _with_example_unbroken(text: str) -> str:
    """Click wraps no paragraph that starts with a backspace, so the example can be pasted."""
    before, mark, rest = text.partition("Example:")
    example, gap, after = rest.partition("\n\n")
    return f"{before}\b\n{mark} {' '.join(example.split())}{gap}{after}"


def _named(name: str, app: typer.Typer) -> list[typer.models.CommandInfo]:
    return [
        found
        for found in app.registered_commands
        if found.callback and name == (found.name or get_command_name(found.callback.__name__))
    ]
