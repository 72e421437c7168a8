"""Evaluators: anything that takes a crystal's `Atoms` and returns a number, a `Measurement` or a `Result`."""

from __future__ import annotations

import importlib
import math
import runpy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mfnb.crystals.landscape import Landscape, Origin
from mfnb.errors import InputError
from mfnb.evaluators.calculators import CalculatorEnergy, is_calculator, is_factory
from mfnb.evaluators.named import named_evaluators
from mfnb.evaluators.worker import Failure
from mfnb.formats.bundled import column_structures
from mfnb.names import listed, safe_name
from mfnb.result import Measurement, Result, attached

if TYPE_CHECKING:
    from ase import Atoms

Evaluator = Callable[["Atoms"], "float | Measurement | Result"]


@dataclass(frozen=True)
class Lookup:
    """Known values by id, for replays. It needs no structures, and a crystal without a value fails.

    Args:
        values: By id.
        errors: Their standard errors.
        unit: Their energy unit; by default the property's.
        structures: By id, those that the values were computed on, with any forces and stress attached in ASE's way.
    """

    values: pd.Series
    errors: pd.Series | None = None
    unit: str | None = None
    structures: Mapping[str, Atoms] | None = None

    def result(self, id: str) -> Result | Failure:
        """The value of the crystal `id`."""
        value = float(self.values.get(id, math.nan))
        if not math.isfinite(value):
            return Failure("The table has no value for this crystal.")
        error = 0.0 if self.errors is None else float(np.nan_to_num(self.errors.get(id, 0.0)))
        atoms = (self.structures or {}).get(id)
        return Result(value, error, **({} if atoms is None else attached(atoms)))


def as_evaluator(given: Any, landscape: Landscape) -> Evaluator | Lookup:
    """An evaluator from a function, an ASE calculator or what makes one, known values by id, or a name.

    A name is a built-in one, "column:NAME" of the landscape's table, "module:attribute" or "file.py:attribute".
    """
    given = _named(given, landscape) if isinstance(given, str) else given
    if isinstance(given, pd.Series | Mapping):
        values = pd.Series(given)
        return Lookup(values.set_axis(values.index.astype(str)))
    if is_calculator(given) or is_factory(given):
        return CalculatorEnergy(given)
    if not callable(given) and not isinstance(given, Lookup):
        raise InputError(f"{given!r} is no evaluator. Give a function of Atoms, an ASE calculator or known values.")
    return given


def _named(name: str, landscape: Landscape) -> Any:
    if name.startswith("column:"):
        values = landscape.column(name.removeprefix("column:"))
        unit = landscape.origins.get(str(values.name), Origin("")).unit
        return Lookup(values, unit=unit, structures=column_structures(landscape, str(values.name)))
    home, _, attribute = name.rpartition(":")
    try:
        if name in named_evaluators():
            return named_evaluators()[name].make()
        if home:
            return (runpy.run_path(home) if home.endswith(".py") else vars(importlib.import_module(home)))[attribute]
    except (ImportError, OSError, KeyError, SyntaxError) as error:
        raise InputError(
            f"The evaluator '{name}' cannot be loaded ({error!r}). Install it or correct the name."
        ) from None
    raise InputError(
        f"There is no evaluator '{name}'. Choose {listed(named_evaluators(), 40)}, 'column:NAME' or 'file.py:function'."
    )


def job_name(row: int, id: str, *kind: str) -> str:
    """A folder name that is distinct for each crystal and level, whatever the ids hold."""
    return "-".join([*(safe_name(part, 20) for part in kind), f"{row + 1:05}", safe_name(id)])
