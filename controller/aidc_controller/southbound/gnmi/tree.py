"""Turns gNMI notifications into nested dicts, however the switch has divided and encoded them.

One switch sends each leaf as an update of its own, and another a whole container as JSON. Either
way, a container becomes a dict by its children's names, without their module's prefix, and a list
becomes a dict by its entries' keys:

    {"interfaces": {"interface": {"swp1": {"state": {"oper-status": "UP"}}}}}

Data of the wrong shape raises ValueError or TypeError.
"""

import json
import re
from collections.abc import Iterable
from typing import Any

from aidc_controller.southbound.gnmi import messages_pb2 as gnmi

Tree = dict[str, Any]

_LIST_KEYS = ("interface-id", "prefix", "index", "id", "name")
"""The leaves that are the keys of the lists that are read. An entry's first one counts."""
_ELEMENT = re.compile(r"([^/\[]+)(?:\[([^=]+)=([^]]*)\])?")


def path(text: str, origin: str = "") -> gnmi.Path:
    """The message for a path such as ``/interfaces/interface[name=*]/state``."""
    found = _ELEMENT.findall(text)
    elements = (gnmi.Element(name=name, keys={k: v} if k else {}) for name, k, v in found)
    return gnmi.Path(origin=origin, elements=elements)


def value_of(update: gnmi.Update) -> Any:
    """None for a value of a type that nothing here reads."""
    kind = update.value.WhichOneof("kind")
    value = getattr(update.value, kind) if kind else None
    return json.loads(value) if isinstance(value, bytes) else value


def tree_of(notifications: Iterable[gnmi.Notification]) -> Tree:
    root: Tree = {}
    for notification in notifications:
        prefix = _steps(notification.prefix)
        for update in notification.updates:
            steps, value = prefix + _steps(update.path), _normalised(value_of(update))
            # Some switches put the path's last container or list entry around its contents.
            for depth in (1, 2):
                if depth <= len(steps) and isinstance(value, dict) and [*value] == [steps[-depth]]:
                    steps = steps[:-depth]
                    break
            for step in reversed(steps):
                value = {step: value}
            _merge(root, value)
    return root


def at(tree: Any, names: str) -> Any:
    """What lies at a path such as ``state/counters``, or None."""
    for name in names.split("/"):
        if tree is None:
            break
        tree = _as_tree(tree).get(name)
    return tree


def entries(tree: Any, names: str) -> Tree:
    """The container or list at a path. It is empty if the switch has none there."""
    return _as_tree(at(tree, names) or {})


def count(value: Any) -> int | None:
    """A counter, which JSON may give as text. None if it is absent."""
    if value is None:
        return None
    if not re.fullmatch(r"[0-9]{1,20}", str(value)):
        raise ValueError(f"{value!r:.40} is not a counter")
    return int(value)


def total(counts: Iterable[int | None]) -> int | None:
    """The sum, or None if there is no part or any part is absent."""
    parts = list(counts)
    return sum(filter(None, parts)) if parts and None not in parts else None


def _steps(path: gnmi.Path) -> list[str]:
    steps = []
    for element in path.elements:
        steps.append(element.name.rpartition(":")[2])
        if element.keys:
            steps.append(" ".join(value for _, value in sorted(element.keys.items())))
    return steps


def _normalised(value: Any) -> Any:
    if isinstance(value, dict):
        return {name.rpartition(":")[2]: _normalised(item) for name, item in value.items()}
    if isinstance(value, list) and all(isinstance(item, dict) for item in value):
        items = map(_normalised, value)
        return {str(next((i[k] for k in _LIST_KEYS if k in i), "")): i for i in items}
    return value


def _merge(tree: Tree, more: Any) -> None:
    for name, value in _as_tree(more).items():
        if isinstance(value, dict) and isinstance(tree.get(name), dict):
            _merge(tree[name], value)
        else:
            tree[name] = value


def _as_tree(value: Any) -> Tree:
    if not isinstance(value, dict):
        raise TypeError(f"{value!r:.40} is not a container")
    return value
