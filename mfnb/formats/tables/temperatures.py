"""Tables of values over temperature: long, with a column of temperatures, or wide, with a column for each."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from mfnb.crystals.landscape import as_numbers
from mfnb.dimensions import tidy
from mfnb.errors import InputError
from mfnb.formats.tables.numbers import is_empty, is_number, parse_cell, split_quantity
from mfnb.formats.tables.stated import StatedUnits
from mfnb.formats.tables.table import Table
from mfnb.formats.tables.words import ENERGY_WORDS, RESULT_WORDS, header_words, words
from mfnb.names import find_name, listed

_ZERO_CELSIUS = 273.15  # K
_SCALES = {"K": r"k|kelvins?", "°C": r"(?:[°o] ?|deg(?:rees?)?\.? ?)?(?:c|celsius)", "°F": r"[°o] ?f|deg ?f|fahrenheit"}
_SCALE = "|".join(_SCALES.values())
_IN_HEADER = re.compile(rf"(?:\bT ?= ?)?(?P<number>(?:(?<!\w)-)?\d+(?:[.,]\d+)?) ?(?P<scale>{_SCALE})(?![a-z])", re.I)
_TEMPERATURE_HEADER = re.compile(r"(?:t|temp\.?|temperature)(?:[ (\[/]+(?:in )?(?P<scale>[^)\]]+)[)\]]?)?", re.I)
_IN_NOTE = re.compile(rf"\b(?:t|temperatures?)(?: are| is)?(?: in |: ?| ?[(\[/] ?)(?P<scale>{_SCALE})(?![a-z])", re.I)
_CURVE_WORDS = (
    ENERGY_WORDS
    | RESULT_WORDS
    | set(words("f g a t free helmholtz gibbs vib vibrational fvib harmonic thermal correction term contribution"))
)


class Point(NamedTuple):
    """A crystal's value at a temperature (K), with its unit and its line in the file."""

    id: str
    temperature: float
    value: float
    unit: str
    line: int


def temperature_points(table: Table, column: str | None, unit: str | None) -> list[Point]:
    """Every value in the table. `column` names the quantity, and `unit` adds to what the table states."""
    headers = {name: _TEMPERATURE_HEADER.fullmatch(tidy(name)) for name in table.columns}
    long = {name: match["scale"] or "" for name, match in headers.items() if match and table.holds_numbers(name)}
    if len(long) > 1:
        raise InputError(f"the columns {listed(long)} all hold temperatures. Keep one.")
    if long:
        name, scale = long.popitem()
        others = [other for other in table.columns if other != name and table.holds_numbers(other)]
        columns = {_quantity(others, column): _column_temperatures(table, name, scale)}
    else:
        columns = {name: np.full(len(table.ids), kelvin) for name, kelvin in _wide_columns(table, column).items()}

    stated = StatedUnits(table)
    points: list[Point] = []
    for name, temperatures in columns.items():
        values = as_numbers(table.values(name), f"Column '{name}'")
        not_units = [word for match in _IN_HEADER.finditer(tidy(name)) for word in words(match[0])]
        units = stated.of_rows(name, given=unit, target="kJ/mol", not_units=[*not_units, *_CURVE_WORDS])
        points += map(Point, table.ids, temperatures.tolist(), values.tolist(), units, table.lines)
    points = [point for point in points if not pd.isna(point.value)]
    for point in points:
        if not point.temperature >= 0:
            raise InputError(
                f"line {point.line} has no temperature, or one below 0 K. Correct it, or say that it is in °C."
            )
    return points


def _quantity(names: list[str], column: str | None) -> str:
    """The one of these headers that the user names, or else the one that names a free energy."""
    if column:
        return find_name(column, names, "column")
    found = [name for name in names if set(header_words(name)) <= _CURVE_WORDS]
    if len(found) != 1:
        raise InputError(f"it is not clear which column holds the curves. Name one of {listed(found or names, 40)}.")
    return found[0]


def _wide_columns(table: Table, column: str | None) -> dict[str, float]:
    """The temperature (K) of each column of the quantity."""
    by_quantity: dict[str, dict[str, float]] = {}
    for name in table.columns:
        text = tidy(name)
        if is_number(name):
            quantity = "value"
            kelvin = _kelvin(parse_cell(name, "A header"), _noted_scale(table))
        elif match := _IN_HEADER.search(text):
            rest = header_words(f"{text[: match.start()]} {text[match.end() :]}")
            quantity = " ".join(word for word in rest if word != "at") or "value"
            kelvin = _kelvin(float(match["number"].replace(",", ".")), match["scale"])
        else:
            continue
        by_quantity.setdefault(quantity, {})[name] = kelvin
    if not by_quantity:
        raise InputError("there is no column called temperature, and no header such as 'F at 300 K'. Add one.")
    return by_quantity[_quantity(list(by_quantity), column)]


def _column_temperatures(table: Table, name: str, header_scale: str) -> np.ndarray:
    temperatures = []
    scale = header_scale or _noted_scale(table)
    values = as_numbers(table.values(name), f"Column '{name}'")
    for value, cell in zip(values, table.columns[name], strict=True):
        own_scale = "" if is_empty(cell) else split_quantity(cell)[1]
        if own_scale and header_scale and _kelvin(0, own_scale) != _kelvin(0, header_scale):
            raise InputError(f"'{cell}' stands under the header '{name}'. Correct the unit of one.")
        temperatures.append(_kelvin(value, own_scale or scale))
    return np.array(temperatures)


def _noted_scale(table: Table) -> str:
    """The scale that a title or a comment gives the temperatures; otherwise they are in kelvin."""
    return next((match["scale"] for note in table.notes if (match := _IN_NOTE.search(tidy(note.text)))), "K")


def _kelvin(number: float, scale: str) -> float:
    if re.fullmatch(_SCALES["K"], tidy(scale), re.IGNORECASE):
        return number
    if re.fullmatch(_SCALES["°C"], tidy(scale), re.IGNORECASE):
        return round(number + _ZERO_CELSIUS, 9)
    raise InputError(f"temperatures in '{scale}' are not understood. Give them in K or °C.")
