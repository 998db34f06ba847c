"""The small languages in which Megatron's flags describe layers and stages."""

import ast
import re
from collections.abc import Callable

from aidc import fields
from aidc.models import MAX_LAYERS

_REPEAT = re.compile(r"(?:\(([EtmL|]+)\)|([EtmL|]))\*(\d{1,9})")


def hybrid_stages(text: str) -> list[str]:
    """The layers between the bars of ``M-M*|M-ME/MM``. Multi-token prediction follows a slash."""
    stages = text.partition("/")[0].split("|")
    if not (layers := "".join(stages)) or layers.strip("MG*D+-E"):
        raise ValueError("expected one of M, G, *, D, +, - and E for each layer, such as M-M*ME")
    if len(layers) > MAX_LAYERS:
        raise ValueError(f"it lists more than {MAX_LAYERS:,} layers")
    return stages


def layer_list(text: str, layers: int, every: Callable[[int, int], bool]) -> list[bool]:
    """By layer, from a list such as ``[0]*3+[1]*11``, or from a number n and `every(layer, n)`."""
    if text.isdecimal():
        step = fields.whole_number(1)(text)
        return [every(layer, step) for layer in range(layers)]
    try:
        pattern = _list_expression(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError("expected a number, or lists such as [0]*3+[1]*11") from None
    if len(pattern) != layers:
        raise ValueError(f"it lists {len(pattern)} layers, but the model has {layers}")
    return pattern


def _list_expression(node: ast.expr) -> list[bool]:
    match node:
        case ast.List(items) if all(ast.unparse(item) in ("0", "1") for item in items):
            found = [ast.unparse(item) == "1" for item in items]
        case ast.BinOp(left, ast.Add(), right):
            found = _list_expression(left) + _list_expression(right)
        case ast.BinOp(part, ast.Mult(), ast.Constant(int(times))) | ast.BinOp(
            ast.Constant(int(times)), ast.Mult(), part
        ):
            found = _list_expression(part) * min(times, MAX_LAYERS + 1)
        case _:
            raise SyntaxError
    if len(found) > MAX_LAYERS:
        raise ValueError(f"it lists more than {MAX_LAYERS:,} layers")
    return found


def stage_layout(text: str) -> list[int]:
    """The decoder layers (``t``) between the bars of a layout such as ``Et*2|(tt|)*5tL``."""
    text = text.replace(",", "").replace("\\", "")
    while repeat := _REPEAT.search(text):
        part, times = repeat[1] or repeat[2], int(repeat[3])
        if len(text) + len(part) * times > 4 * MAX_LAYERS:
            raise ValueError(f"it lists more than {MAX_LAYERS:,} layers")
        text = text[: repeat.start()] + part * times + text[repeat.end() :]
    if not text or text.strip("EtmL|"):
        raise ValueError("expected stages of E, t, m and L between bars, such as Ett|(tt|)*2tL")
    return [stage.count("t") for stage in text.split("|")]
