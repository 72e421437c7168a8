"""What a view is made of. A part describes; it holds no state, and is made afresh whenever its view is drawn.

The browser draws each kind in browser/src/sheet.jsx. A `key` is the address of a part within its view, and its name for
screen readers.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Self

import pandas as pd

from mfnb.widgets.columns import Packed, pack_table

Json = dict[str, Any]


class Part:
    """Anything that a view shows."""

    def to_json(self, drawing: Drawing) -> Json:
        """What the browser needs. The part leaves the rest in the `drawing`."""
        raise NotImplementedError


MaybeParts = Iterable[Part | None]  # None stands for a part that is not needed now


class Control(Part):
    """A part that the browser answers."""

    key: str

    def receive(self, value: Any) -> None:
        """Take what the user entered, or raise `InputError`."""
        raise NotImplementedError


@dataclass
class Drawing:
    """What is gathered, by key, while a view's parts are turned into JSON."""

    is_busy: bool  # whether an action is running, so that no other may start
    rejected: dict[str, Any]  # entries that could not be taken, which stay in their fields
    controls: dict[str, Control] = field(default_factory=dict)
    tables: dict[str, Packed] = field(default_factory=dict)
    images: dict[str, list[Json]] = field(default_factory=dict)

    def all(self, parts: MaybeParts) -> list[Json]:
        """The JSON of some parts."""
        return [self.one(part) for part in parts if part is not None]

    def one(self, part: Part) -> Json:
        """The JSON of a part."""
        if isinstance(part, Control):
            self.controls[part.key] = part
        return part.to_json(self)


@dataclass
class Text(Part):
    """Plain text. The `style` is "plain", "note", "heading", "name", "lead", "warning" or "error"."""

    text: str
    style: str = "plain"

    def to_json(self, drawing: Drawing) -> Json:
        return {"kind": "text", "text": self.text, "style": self.style}


def note(text: str) -> Text | None:
    """A remark in small type, unless it is empty."""
    return Text(text, "note") if text else None


def heading(text: str) -> Text:
    """A section's title."""
    return Text(text, "heading")


class Group(Part):
    """Parts side by side or, by the `style`, in a "column", a "card" or a "question"."""

    def __init__(self, *parts: Part | None, style: str = "row") -> None:
        self.parts = parts
        self.style = style

    def to_json(self, drawing: Drawing) -> Json:
        return {"kind": "group", "style": self.style, "parts": drawing.all(self.parts)}


@dataclass
class Grid(Part):
    """A few `rows` of parts or plain text under `headers`. The `style` is "form" or "facts"."""

    rows: Sequence[Sequence[Part | str]]
    headers: Sequence[str] = ()
    style: str = "form"

    def to_json(self, drawing: Drawing) -> Json:
        rows = [[cell if isinstance(cell, str) else drawing.one(cell) for cell in row] for row in self.rows]
        return {"kind": "grid", "rows": rows, "headers": list(self.headers), "style": self.style}


@dataclass
class Progress(Part):
    """A bar that is filled to a `share`, or that only shows life if that is 0."""

    share: float

    def to_json(self, drawing: Drawing) -> Json:
        return {"kind": "progress", "share": self.share}


@dataclass
class Code(Part):
    """Program text to copy."""

    text: str

    def to_json(self, drawing: Drawing) -> Json:
        return {"kind": "code", "text": self.text}


@dataclass
class Button(Control):
    """A button whose `task` is done at once. While it `lacks` something, it is disabled and says what."""

    key: str
    task: Callable[..., object]
    _: KW_ONLY
    lacks: str = ""
    hint: str = ""
    caption: str = ""  # by default the key
    primary: bool = False

    def is_disabled(self, drawing: Drawing) -> bool:
        """Whether it cannot be pressed now."""
        return bool(self.lacks)

    def receive(self, value: Any) -> object:  # type: ignore[override]
        if self.lacks:
            return None
        return self.task() if value is None else self.task(value)

    def to_json(self, drawing: Drawing) -> Json:
        return {
            "kind": "button",
            "key": self.key,
            "caption": self.caption or self.key,
            "lacks": self.lacks,
            "hint": self.hint,
            "primary": self.primary,
            "disabled": self.is_disabled(drawing),
        }


class Action(Button):
    """A button whose `task` runs in the background, one at a time. Text that the task returns is shown."""

    def is_disabled(self, drawing: Drawing) -> bool:
        return bool(self.lacks) or drawing.is_busy


@dataclass
class Table(Control):
    """A table that scrolls, sorts and filters in the browser.

    It is `rows` high at most or, for 0, fills its view. Its rows are crystals, and follow the selection, unless
    `on_pick` is given; that then gets the index of a clicked row as text, and `value` names the row to highlight.
    """

    key: str
    packed: Packed
    rows: int = 0
    on_pick: Callable[[str], object] | None = None
    value: str = ""

    @classmethod
    def of(cls, key: str, table: pd.DataFrame, rows: int = 0) -> Self:
        """The part for a `table` whose index names its rows."""
        return cls(key, pack_table(table), rows)

    def __len__(self) -> int:
        return len(self.packed["ids"])

    def receive(self, value: str) -> None:
        if self.on_pick:
            self.on_pick(value)

    def to_json(self, drawing: Drawing) -> Json:
        drawing.tables[self.key] = self.packed
        of_crystals = self.on_pick is None and self.packed["columns"][0]["name"] == "id"
        return {"kind": "table", "key": self.key, "rows": self.rows, "of_crystals": of_crystals, "value": self.value}


def small_table(key: str, table: pd.DataFrame, rows: int = 8) -> Iterator[Table]:
    """A table of at most so many `rows` in sight, unless it is empty."""
    if len(table):
        yield Table.of(key, table, rows)
