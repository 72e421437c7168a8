"""A sortable table of crystals. Clicking a row selects its crystal everywhere."""

from __future__ import annotations

import threading
from functools import partial
from html import escape

import ipywidgets as w
import numpy as np
import pandas as pd

from mfnb.markup import as_text, formatters
from mfnb.names import shortened
from mfnb.widgets.controls import Text, button, row, show, styled
from mfnb.widgets.state import State

_ID_LENGTH = 18


class CrystalTable(w.VBox):
    """One page of a table indexed by id. Only that page is sent to the browser, whatever the table's size."""

    def __init__(self, state: State, rows: int = 10) -> None:
        self.state, self.rows, self.page, self.sorting = state, rows, 0, ("", True)
        self.source = self.table = pd.DataFrame()
        self._lock = threading.RLock()
        self.header_buttons: list[w.Button] = []
        self.headers, self.cells = styled(w.HBox(), "mfnb-headers"), styled(w.HTML(), "mfnb-cells")
        self.row_buttons = [button("", partial(self._click, place)) for place in range(rows)]
        sheet = styled(w.Box([self.cells, styled(w.VBox(self.row_buttons), "mfnb-hits")]), "mfnb-sheet")
        self.place = Text("", "mfnb-note")
        self.pager = row(button("Previous", partial(self.turn, -1)), button("Next", partial(self.turn, 1)), self.place)
        super().__init__([styled(w.VBox([self.headers, sheet]), "mfnb-scroll"), self.pager])
        state.on("selected", self._follow)
        show(self, False)

    def set(self, table: pd.DataFrame | None) -> None:
        """Show a table, or nothing."""
        with self._lock:
            self.source = pd.DataFrame() if table is None else table.rename_axis("id")
            self._arrange()

    def sort(self, column: str) -> None:
        """Sort by a column, or the other way if that is done already."""
        with self._lock:
            self.sorting, self.page = (column, self.sorting != (column, True)), 0
            self._arrange()

    def turn(self, pages: int) -> None:
        """Go forward or back."""
        self.page += pages
        self._draw()

    def _arrange(self) -> None:
        column, rising = self.sorting
        known = column == "id" or column in self.source
        self.table = (
            self.source.sort_values(column, ascending=rising, kind="stable")
            if known and len(self.source)
            else self.source
        )
        self._formatters = formatters(self.table)
        self._draw()

    def _click(self, place: int) -> None:
        if (at := self.page * self.rows + place) < len(self.table):
            self.state.selected = self.table.index[at]

    def _follow(self) -> None:
        with self._lock:
            pages = np.flatnonzero(self.table.index == self.state.selected) // self.rows
            if len(pages) and self.page not in pages:
                self.page = int(pages[0])
            self._draw()

    def _draw(self) -> None:
        with self._lock:
            count = len(self.table)
            show(self, count)
            if not count:
                return
            self.page = max(min(self.page, (count - 1) // self.rows), 0)
            start = self.page * self.rows
            text = as_text(self.table, slice(start, start + self.rows), self._formatters)
            names, ids = list(text.columns), text.iloc[:, 0].tolist()
            text.iloc[:, 0] = [shortened(id, _ID_LENGTH) for id in ids]
            words = [True, *(not pd.api.types.is_numeric_dtype(dtype) for dtype in self.table.dtypes)]
            widths = [_width(name, cells) for name, cells in text.items()]
            self._draw_headers(names, widths, words)
            lines = []
            for id, cells in zip(ids, text.to_numpy(), strict=True):
                spans = zip(cells, widths, words, strict=True)
                inner = "".join(
                    f'<span class="{"mfnb-words" * left}" style="width:{px}px">{escape(cell)}</span>'
                    for cell, px, left in spans
                )
                lines.append(f'<div class="{"mfnb-selected" * (id == self.state.selected)}">{inner}</div>')
            self.cells.value = "".join(lines)
            for place, control in enumerate(self.row_buttons):
                show(control, place < len(text))
                control.description = control.tooltip = ids[place] if place < len(text) else ""
            self.place.say(f"Rows {start + 1:,} to {start + len(text):,} of {count:,}")
            show(self.pager, count > self.rows)

    def _draw_headers(self, names: list[str], widths: list[int], words: list[bool]) -> None:
        self._names = names
        while len(self.header_buttons) < len(names):
            self.header_buttons.append(button("", partial(self._sort_at, len(self.header_buttons))))
        for control, name, width, left in zip(self.header_buttons, names, widths, words, strict=False):
            control.description = _unbroken(name) + (
                (" ▲" if self.sorting[1] else " ▼") if name == self.sorting[0] else ""
            )
            control.tooltip, control.layout.width = f"Sort by {name}", f"{width}px"
            (control.add_class if left else control.remove_class)("mfnb-words")
        self.headers.children = self.header_buttons[: len(names)]

    def _sort_at(self, place: int) -> None:
        self.sort(self._names[place])


def _unbroken(name: str) -> str:
    """The header with no line break allowed inside its unit."""
    head, bracket, unit = name.partition("(")
    return head + bracket + unit.replace(" ", "\u00a0")


def _width(name: str, cells: pd.Series) -> int:
    """Pixels for the cells, and for the header on two lines."""
    words = _unbroken(name).split(" ")
    header = min(max(len(" ".join(words[:k])), len(" ".join(words[k:]))) for k in range(len(words)))
    return int(min(max(7.7 * cells.map(len).max(), 7.4 * header + 4), 420)) + 11
