"""The difference between two long tuples, so that only that is sent between processes."""

from dataclasses import dataclass
from itertools import compress, count
from operator import is_not, not_
from typing import Generic, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Splice(Generic[T]):
    removed: list[int]
    """Places in the old tuple."""
    added: dict[int, T]
    """By place in the new one."""

    @classmethod
    def between(cls, old: tuple[T, ...], new: tuple[T, ...]) -> "Splice[T]":
        """An item stays if both hold the very same object."""
        start = next(compress(count(), map(is_not, old, new)), min(len(old), len(new)))
        had, has = list(map(id, old[start:])), list(map(id, new[start:]))
        stays, stayed = list(map(set(has).__contains__, had)), list(map(set(had).__contains__, has))
        if list(compress(had, stays)) != list(compress(has, stayed)):
            return cls(list(range(len(old))), dict(enumerate(new)))
        removed, added = (list(compress(count(start), map(not_, own))) for own in (stays, stayed))
        return cls(removed, {place: new[place] for place in added})

    def applied_to(self, old: tuple[T, ...]) -> tuple[T, ...]:
        items = list(old)
        for place in reversed(self.removed):
            del items[place]
        for place, item in self.added.items():
            items.insert(place, item)
        return tuple(items)
