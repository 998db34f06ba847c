"""Kinds of file that people may give, but that aidc does not read."""

import re

from aidc.errors import InputError, Problem

_HEAD = 20_000
"""How many characters are searched for the signs of a kind."""
_SIGNS = {
    "the output of ibnetdiscover": r'^(vendid=0x|switchguid=0x|(Switch|Ca)\s++\d++ "[SH]-)',
    "the output of iblinkinfo": r"^(Switch|CA):? .*:$\n\s++(0x\w++\s++)?\d++\s++\d++\[",
    "the output of nvidia-smi topo": r"^[ \t]*+(\x1b\[4m)?GPU0\s++GPU1\b",
    "the output of an LLDP command": r"^(LLDP neighbors:|Capability codes:|LocalPort\s++Remote)",
    "an NCCL log": r" NCCL (INFO|WARN) ",
    "XML": r"\A\s*+<[?!\w]",
    "GML": r"\A\s*+(Creator .*\s*+)?graph\s*+\[",
    "a Mermaid diagram": r"\A\s*+(graph|flowchart) (TD|TB|LR|RL|BT)\s*+$",
    "a Python program": r"^(from [\w.]++ )?import \w|\A#!.*python",
    "a shell script": r"\A#!|^#SBATCH ",
    "a list of flags": r"\A\s*+--\w",
    "a switch's configuration": r"^(hostname \S++$|interface \S++$|router bgp \d|nv set )",
    "Terraform": r'^(resource|provider|module) "[\w-]++".*\{$',
    "an INI file or an Ansible inventory": r"\A(\s*+[#;].*+)*+\s*+\[[\w:.-]++]\s*+\n\s*+\w",
}


def refuse_if_foreign(text: str, file: str, expected: str) -> None:
    """For text that could not be read as the `expected` thing, such as ``a topology``."""
    for kind, sign in _SIGNS.items():
        if re.search(sign, text[:_HEAD], re.MULTILINE):
            raise InputError(Problem(f"not {expected} that aidc reads: it is {kind}", file=file))
