"""A table of any length. Only the rows on the screen are worked out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from aidc_controller.web.view import parts
from aidc_controller.web.view.parts import UNKNOWN, Cell, Json, Ref
from aidc_te.flows import Ints

ROWS = 40
"""Beside other tables, a table shows so many rows, and a link to all of them."""
PAGE_ROWS = 100
"""By itself, it shows so many at a time."""


@dataclass(frozen=True)
class Listing:
    title: str
    columns: Sequence[str] | None
    """None for a list of troubles or events, whose rows are not cells."""
    items: Sequence[Any] | Ints
    """The most important comes first."""
    row: Callable[[Any], Sequence[Cell] | Json] = list
    note: str = ""
    shown: int = ROWS

    def top(self, ref: Ref) -> Json:
        """Its first rows. `ref` chooses the page that it is on."""
        left = len(self.items) - self.shown
        more = parts.link(f"and {left:,} more", {**ref, "table": self.title})
        return self._rows(0, self.shown) | {"more": [more] if left > 0 else []}

    def page(self, ref: Ref, first: int) -> Json:
        """The rows from that one on, or the last ones if the table has become shorter."""
        count, ref = len(self.items), {**ref, "table": self.title}
        first = max(min(first, count - 1), 0) // PAGE_ROWS * PAGE_ROWS
        more: list[Cell] = []
        if count > PAGE_ROWS:
            more.append(f"{first + 1:,} to {min(first + PAGE_ROWS, count):,} of {count:,}")
        for text, row in (("Previous", first - PAGE_ROWS), ("Next", first + PAGE_ROWS)):
            if 0 <= row < count:
                more.append(parts.link(text, {**ref, "row": str(row)} if row else ref))
        return self._rows(first, PAGE_ROWS) | {"more": more}

    def _rows(self, first: int, count: int) -> Json:
        """A column with nothing in it is left out, and the note names any that is not measured."""
        rows: list[Any] = [self.row(item) for item in self.items[first : first + count]]
        if self.columns is None:
            return {"title": self.title, "columns": None, "rows": rows, "note": self.note}
        places = range(len(self.columns))
        kept = [i for i in places if any(row[i] not in ("", UNKNOWN) for row in rows)]
        unknown = [i for i in places if i not in kept and any(row[i] for row in rows)]
        names = ", ".join(self.columns[i] for i in unknown)
        return {
            "title": self.title,
            "columns": [self.columns[i] for i in kept],
            "rows": [[row[i] for i in kept] for row in rows],
            "note": f"{self.note} Not measured: {names}.".strip() if names else self.note,
        }
