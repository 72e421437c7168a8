"""Everything that an interactive map of a study can show."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from mfnb.beliefs.prediction import Prediction
from mfnb.core.absurdities import absurd
from mfnb.core.arrays import Floats
from mfnb.names import bare, plain, with_unit
from mfnb.planning.goal import Goal
from mfnb.study.study import Study
from mfnb.views import overview
from mfnb.views.screen import Screen

_FOCUS_SHARE = 0.25  # of the crystals, the best that a map opens on
_FEWEST_IN_FOCUS = 100
_MOST_IN_FOCUS = 500  # few enough for their error bars to be told apart
_USUAL = (0.02, 0.98)  # the quantiles that a colour scale spans
_MOST_CATEGORIES = 60  # a column of text with more distinct values is no use as a colour


class Span(NamedTuple):
    """A range of values. An open end is None."""

    low: float | None
    high: float | None


@dataclass
class Atlas:
    """Columns by id, named with their units.

    Attributes:
        numbers: What can go on an axis.
        categories: What can only give a colour.
        intervals: For the columns that hold predictions, their `lower` and `upper` 95 % ends.
        computed: For the columns of properties, whether each value is computed.
        focus: For the columns of properties, the range of the best crystals.
        own: For each property, the column of the level that is in view or else of its highest.
        relative: In a study of several compositions, the twin of each energy's `own` column that can be compared.
    """

    numbers: pd.DataFrame
    categories: pd.DataFrame
    intervals: dict[str, pd.DataFrame] = field(default_factory=dict)
    computed: dict[str, pd.Series] = field(default_factory=dict)
    focus: dict[str, Span] = field(default_factory=dict)
    own: dict[str, str] = field(default_factory=dict)
    relative: dict[str, str] = field(default_factory=dict)

    def add(self, label: str, table: pd.DataFrame, sign: int) -> None:
        """Add a prediction's `table` under a `label`. The `sign` makes low values best."""
        self.numbers[label] = table["mean"]
        self.computed[label] = table["computed"]
        if (table["upper"] > table["lower"]).any():
            self.intervals[label] = table[["lower", "upper"]]
        losses = np.sort(sign * sound(table["mean"]))
        count = int(np.clip(_FOCUS_SHARE * len(losses), _FEWEST_IN_FOCUS, _MOST_IN_FOCUS))
        ends = sign * losses[:count]
        self.focus[label] = Span(float(ends.min()), float(ends.max()))

    def first_axes(self, study: Study, name: str) -> dict[str, str]:
        """The "x" and "y" to open on for the property `name` of a `study`.

        An energy goes upwards, against a property of another kind, or else the density, or else any column.
        """
        energies = [other for other in self.own if study.get_property(other).is_energy]
        upright = name if name in energies or not energies else energies[0]
        across = [other for other in (name, *self.own) if other in self.own and other not in (upright, *energies)]
        densities = [column for column in self.numbers if bare(column) == "density"]
        y = self.own.get(upright) or next(iter([*self.own.values(), *self.numbers.columns.drop(densities), *densities]))
        candidates = [*(self.own[other] for other in across), *densities, *self.numbers.columns.drop(list(self.focus))]
        x = next((column for column in (*candidates, *self.numbers) if column != y), y)
        return {"x": x, "y": self.relative.get(y, y)}

    def limits(self, study: Study, goal: Goal) -> dict[str, Span]:
        """By column, what the limits of a `goal` allow in a `study`."""
        signs = {name: item.sign for name, item in study.properties.items()}
        by_name = {bare(column): column for column in self.numbers} | {plain(n): c for n, c in self.own.items()}
        spans = {}
        for name, limit in (goal.limits or {}).items():
            if column := by_name.get(plain(name)) or by_name.get(bare(name)):
                ends = limit.interval(sound(self.numbers[column]), signs.get(name, 1))
                spans[column] = Span(*(float(end) if np.isfinite(end) else None for end in ends))
        return spans


def sound(values: pd.Series) -> Floats:
    """The finite `values` that are not absurd, as -9999 for a failed job is."""
    numbers = values.to_numpy(float, na_value=np.nan)
    numbers = numbers[np.isfinite(numbers)]
    return np.asarray(numbers[~absurd(numbers, np.zeros(len(numbers), np.int64))])


def usual_range(values: pd.Series) -> Span:
    """The range of some `values` without their few most extreme."""
    numbers = sound(values)
    if not len(numbers):
        return Span(0.0, 1.0)
    low, high = np.quantile(numbers, _USUAL)
    return Span(float(low), float(high)) if low < high else Span(float(numbers.min()), float(numbers.max()))


def make_atlas(study: Study, screen: Screen) -> Atlas:
    """The columns of a `study`, with the property of a `screen` at its level and temperature."""
    numbers = overview.map_columns(study)
    spreads = [name for name in numbers if bare(name).endswith(", sd")]
    numbers = numbers[[*numbers.columns.drop(spreads), *spreads]]
    atlas = Atlas(numbers.drop(columns="space_group") if study.landscape.crystals else numbers, _categories(study))
    for name in study.properties:
        levels = study.chain(name).observed
        if not levels:
            continue
        for level in levels:
            prediction = study.predict(name, level)
            atlas.add(prediction.label, prediction.table, prediction.sign)
        if name == screen.name:
            prediction = screen.predict(study)
            atlas.add(prediction.label, prediction.table, prediction.sign)
        atlas.own[name] = prediction.label
        if study.get_property(name).is_energy:
            _add_relative(atlas, prediction)
    return atlas


def _add_relative(atlas: Atlas, prediction: Prediction) -> None:
    """An energy above the lowest of each crystal's composition."""
    table = prediction.table[["mean", "lower", "upper"]]
    groups = prediction.chain.groups
    lowest = table["mean"].where(prediction.chain.counted).groupby(groups).transform("min")
    label = with_unit(f"{prediction.label.removesuffix(f' ({prediction.unit})')} above the lowest", prediction.unit)
    atlas.add(label, table.sub(lowest, axis=0).assign(computed=prediction.table["computed"]), prediction.sign)
    if groups.any():
        atlas.relative[prediction.label] = label


def _categories(study: Study) -> pd.DataFrame:
    landscape = study.landscape
    columns = {}
    if landscape.crystals:
        structures = overview.structure_table(study)
        columns["space group"] = structures["symbol"]
        columns["Z′"] = structures["z_prime"].map(lambda z: "" if pd.isna(z) else f"{z:g}")
        if len(landscape.compositions.names) > 1:
            columns["composition"] = np.array(landscape.compositions.names)[landscape.compositions.of_crystal]
        if "geometry" in structures:
            columns["geometry from"] = structures["geometry"]
    for name, values in landscape.own_columns.items():
        is_text = not pd.api.types.is_numeric_dtype(values) and 1 < values.nunique() <= _MOST_CATEGORIES
        if is_text:
            columns.setdefault(str(name), values)
        elif "".join(filter(str.isalpha, bare(name))) in ("spacegroup", "spacegroupnumber", "sg"):
            columns.setdefault("space group", values.map(lambda x: f"{x:g}" if isinstance(x, float) else x, "ignore"))
    return pd.DataFrame(columns, landscape.ids)
