"""Values that depend on temperature: reading them at any temperature, and the range that all of them cover."""

from __future__ import annotations

import json
import math
from numbers import Real

import numpy as np

from mfnb.core.arrays import Floats
from mfnb.errors import InputError
from mfnb.result import Curve
from mfnb.study.store.rows import ResultRow

ROOM_TEMPERATURE = 300.0  # K; where a curve is read unless the property says otherwise
_SAME_TEMPERATURE = 1e-6  # K


def checked_temperature(temperature: float) -> float:
    """The temperature as a float, or `InputError`."""
    if not isinstance(temperature, Real) or not 0 <= temperature < math.inf:
        raise InputError(f"The temperature is {temperature!r}. Give a number in K, from 0 up.")
    return float(temperature)


def check(id: str, curve: Curve) -> None:
    """Raise `InputError` unless a curve is finite numbers at rising temperatures."""
    temperatures = np.asarray(curve.temperatures, float)
    values = np.asarray(curve.values, float)
    is_sound = (
        temperatures.shape == values.shape == (max(len(values), 1),) and np.isfinite([temperatures, values]).all()
    )
    if not is_sound or temperatures[0] < 0 or (np.diff(temperatures) <= 0).any():
        raise InputError(f"The curve of '{id}' needs one finite value for each of some rising temperatures in K.")


def value_at(id: str, curve: Curve, temperature: float) -> float:
    """A curve's value at a temperature, from a cubic spline, or `InputError` outside its range."""
    return float(_values_at(id, curve.temperatures, np.array([curve.values], float), temperature)[0])


def _values_at(id: str, temperatures: tuple[float, ...], values: Floats, temperature: float) -> Floats:
    """(curves,) from `values` (curves, temperatures)."""
    from scipy.interpolate import CubicSpline

    first = temperatures[0]
    last = temperatures[-1]
    if not first - _SAME_TEMPERATURE <= temperature <= last + _SAME_TEMPERATURE:
        raise InputError(
            f"The curve of '{id}' runs from {first:g} to {last:g} K, and does not reach {temperature:g} K. "
            "Choose a temperature in that range."
        )
    return (
        values[:, 0] if len(temperatures) == 1 else np.asarray(CubicSpline(temperatures, values, axis=1)(temperature))
    )


def _stored(result: ResultRow) -> Curve:
    return Curve(*map(tuple, json.loads(result.curve or "")))


def shifts(results: list[ResultRow], temperature: float) -> Floats:
    """(results,) what each stored value changes by at a temperature; NaN for one without a curve."""
    by_grid: dict[tuple[float, ...], dict[int, tuple[float, ...]]] = {}
    for at, result in enumerate(results):
        if result.curve:
            curve = _stored(result)
            by_grid.setdefault(curve.temperatures, {})[at] = curve.values
    found = np.full(len(results), np.nan)
    for temperatures, curves in by_grid.items():
        id = results[next(iter(curves))].id
        found[list(curves)] = _values_at(id, temperatures, np.array(list(curves.values())), temperature)
    return found - np.array([result.value for result in results], float)


def common_range(results: list[ResultRow]) -> tuple[float, float]:
    """The lowest and highest temperature that every curve among these results reaches."""
    grids = [_stored(result).temperatures for result in results if result.curve]
    return max((grid[0] for grid in grids), default=0.0), min((grid[-1] for grid in grids), default=math.inf)
