"""The parts that take a value. Each shows a `Slot`, which is where the value lives."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

from mfnb.errors import InputError
from mfnb.formats.tables.numbers import parse_cell
from mfnb.widgets.parts import Control, Drawing, Json


class Slot(NamedTuple):
    """A present value, and how to store another."""

    value: Any
    store: Callable[[Any], object]


def slot(form: object, name: str) -> Slot:
    """An attribute of a form."""
    return Slot(getattr(form, name), lambda value: setattr(form, name, value))


def item_slot(mapping: dict[Any, Any], key: object, default: Any = None) -> Slot:
    """An item of a dictionary, which shows a `default` until it is set."""
    return Slot(mapping.get(key, default), lambda value: mapping.__setitem__(key, value))


@dataclass
class Field(Control):
    """A labelled value. The `caption` before it is by default the key."""

    key: str
    slot: Slot
    _: KW_ONLY
    caption: str | None = None
    unit: str = ""
    hint: str = ""

    def receive(self, value: Any) -> None:
        self.slot.store(value)

    def _json(self, kind: str, value: object, **more: object) -> Json:
        caption = self.key if self.caption is None else self.caption
        common = {"kind": kind, "key": self.key, "caption": caption, "unit": self.unit, "hint": self.hint}
        return common | {"value": value} | more


@dataclass(kw_only=True)
class Entry(Field):
    """Text, at least `width` characters wide or else `wide`, which fills the line. It may have several `lines`."""

    width: int = 8
    wide: bool = False
    lines: bool = False
    placeholder: str = ""
    suggestions: Sequence[str] = ()
    is_live = True  # whether each keystroke is sent

    def text(self) -> str:
        """The value as it is shown."""
        return str(self.slot.value)

    def to_json(self, drawing: Drawing) -> Json:
        return self._json(
            "entry",
            drawing.rejected.get(self.key, self.text()),
            is_rejected=self.key in drawing.rejected,
            is_live=self.is_live,
            width=self.width,
            wide=self.wide,
            lines=self.lines,
            placeholder=self.placeholder,
            suggestions=list(self.suggestions),
        )


@dataclass(kw_only=True)
class Number(Entry):
    """A number, or None while the field is empty. It may have to be `whole`, at `least` something, or `positive`."""

    width: int = 5
    required: bool = False
    whole: bool = False
    least: float | None = None
    positive: bool = False
    is_live = False

    def text(self) -> str:
        return "" if self.slot.value is None else f"{self.slot.value:.12g}"

    def receive(self, value: str) -> None:
        self.slot.store(self._parsed(value.strip()))

    def _parsed(self, text: str) -> float | None:
        if not text:
            if self.required:
                raise InputError(f"{self.key} is empty. Type a number.")
            return None
        number = parse_cell(text, self.key)
        if self.whole and not number.is_integer():
            raise InputError(f"{self.key} is {text}. Type a whole number.")
        if self.least is not None and number < self.least:
            raise InputError(f"{self.key} is {text}. Type a number from {self.least:g} up.")
        if self.positive and number <= 0:
            raise InputError(f"{self.key} is {text}. Type a number above 0.")
        return int(number) if self.whole else number


@dataclass
class Choice(Field):
    """A drop-down list. `options` maps each label to its value, or lists values that are their own labels."""

    options: Mapping[str, Any] | Iterable[str] = ()

    def __post_init__(self) -> None:
        given = self.options
        self._values = dict(given) if isinstance(given, Mapping) else {str(option): option for option in given}
        if self.slot.value not in self._values.values():  # the field never shows another value than the one in use
            self._values[str(self.slot.value or "")] = self.slot.value

    def receive(self, value: str) -> None:
        if value in self._values:
            self.slot.store(self._values[value])

    def to_json(self, drawing: Drawing) -> Json:
        label = next(label for label, value in self._values.items() if value == self.slot.value)
        return self._json("choice", label, options=list(self._values))


@dataclass
class Segments(Choice):
    """A few options, all in sight. The `style` is "segments" or "tabs"."""

    style: str = "segments"

    def to_json(self, drawing: Drawing) -> Json:
        return super().to_json(drawing) | {"kind": "segments", "style": self.style}


class Tick(Field):
    """Yes or no."""

    def to_json(self, drawing: Drawing) -> Json:
        return self._json("tick", bool(self.slot.value))
