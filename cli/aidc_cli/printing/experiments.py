"""Prints the result of a lab experiment."""

import textwrap
from typing import TYPE_CHECKING

from aidc_cli.options import Format
from aidc_cli.output import print_json, print_table

if TYPE_CHECKING:
    from aidc_lab.experiments.result import Result

_WIDTH = 88


def print_result(result: "Result", output: Format) -> None:
    if output is Format.JSON:
        print_json(result)
        return
    for index, section in enumerate(result.sections()):
        if index:
            print()
        if isinstance(section, str):
            print(textwrap.fill(section, _WIDTH, break_on_hyphens=False))
        else:
            print_table(section.header, section.rows)
