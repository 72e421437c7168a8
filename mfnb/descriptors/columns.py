"""Descriptors that are plain tables (crystals, features): columns of the landscape, or what a function returns."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mfnb.core.arrays import Floats
from mfnb.core.progress import track
from mfnb.crystals.landscape import Landscape
from mfnb.errors import InputError

_CONSTANT = 1e-12  # a column that varies by less than this share of its size holds only rounding error


def from_function(landscape: Landscape, function: Callable[..., Any]) -> Floats:
    """(crystals, features) from a function of `Atoms` that gives a number or a vector."""
    rows: list[Floats] = []
    for id in track(landscape, "Describing", len(landscape)):
        row = np.ravel(function(landscape[id])).astype(float)
        rows.append(row)
        if len(row) != len(rows[0]) or np.isinf(row).any():
            raise InputError(
                f"The descriptor function gives {len(row)} numbers for '{id}' and {len(rows[0])} for "
                f"'{landscape.ids[0]}'. It must give equally many finite numbers for every crystal."
            )
    return np.array(rows)


def standardised(features: Floats) -> Floats:
    """Columns of mean 0 and sd 1, without constant ones. Gaps take the median, and a last column marks their rows."""
    filled = np.array(features, float)
    if np.isnan(filled).any():
        filled = filled[:, ~np.isnan(filled).all(axis=0)]
        gaps = np.isnan(filled)
        filled = np.column_stack([np.where(gaps, np.nanmedian(filled, axis=0), filled), gaps.any(axis=1)])
    varying = filled[:, np.ptp(filled, axis=0) > _CONSTANT * np.abs(filled).max(axis=0)]
    return np.ascontiguousarray((varying - varying.mean(axis=0)) / varying.std(axis=0))


def by_range(features: Floats) -> Floats:
    """Standardised columns scaled to one range and a mean variance of 1, so that a rare trait is no vast distance."""
    scaled = features / np.ptp(features, axis=0)
    return np.asarray(scaled / np.sqrt(scaled.var(axis=0).mean()))
