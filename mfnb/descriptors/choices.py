"""The descriptors that a property can name, as plain tables (crystals, features)."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mfnb.core.arrays import Floats
from mfnb.core.designs import sample_rows
from mfnb.core.progress import track
from mfnb.crystals.crystal import Crystal
from mfnb.crystals.landscape import Landscape
from mfnb.descriptors.cache import Arrays, cached, cached_rows
from mfnb.descriptors.reduction import SAMPLE, describe_reduced, principal_axes
from mfnb.descriptors.symmetry_functions import MOST_CLASSES, SymmetryFunctions, landscape_types
from mfnb.errors import InputError

KEPT_VARIANCE = 0.99


def pore_table(landscape: Landscape) -> pd.DataFrame:
    """The pore geometry of each crystal, indexed by id."""
    from mfnb.descriptors.pores import PORE_FEATURES, pore_features

    def describe(crystal: Crystal) -> Floats:
        return pore_features(crystal.cell, crystal.positions, crystal.numbers)

    rows = cached_rows(landscape, f"pores 1 {PORE_FEATURES}", describe, "Measuring pores")
    return pd.DataFrame(rows.astype(float), landscape.ids, list(PORE_FEATURES))


def share_with_channels(landscape: Landscape) -> float:
    """The share of the crystals through which a sphere as wide as a hydrogen molecule can pass."""
    return float((pore_table(landscape)["largest free sphere (Å)"] >= 2.8).mean())


def symmetry_function_components(landscape: Landscape) -> Floats:
    """Class-averaged symmetry functions, reduced to the principal components that hold 99 % of their variance."""

    def compute() -> Arrays:
        types = landscape_types(landscape, MOST_CLASSES)

        def describe(crystals: Sequence[Crystal]) -> Arrays:
            return {"means": SymmetryFunctions().class_means(crystals, types)}

        means = describe_reduced(landscape.crystals, describe, 512, "Computing symmetry functions")["means"]
        return {"components": leading_components(means)}

    return cached(landscape, "symmetry function components 1", compute)["components"]


def jarvis_components(landscape: Landscape) -> Floats:
    """JARVIS's CFID descriptor, standardised and reduced to 99 % of its variance. Takes tens of seconds per crystal."""
    try:
        from jarvis.ai.descriptors.cfid import CFID
        from jarvis.core.atoms import ase_to_atoms
    except ImportError:
        raise InputError("The jarvis descriptor needs jarvis-tools. Run: pip install jarvis-tools") from None

    def describe(crystal: Crystal) -> Floats:
        return np.nan_to_num(np.array(CFID(ase_to_atoms(crystal.to_atoms())).get_comp_descp(), float))

    return leading_components(standardised(cached_rows(landscape, "jarvis 1", describe, "Computing JARVIS CFID")))


NAMED: dict[str, Callable[[Landscape], Floats]] = {
    "pores": lambda landscape: pore_table(landscape).to_numpy(),
    "symmetry-functions": symmetry_function_components,
    "jarvis": jarvis_components,
}


def from_function(landscape: Landscape, function: Callable[..., Any]) -> Floats:
    """(crystals, features) from a function of `Atoms` that gives a number or a vector."""
    rows = [
        np.ravel(function(landscape[name])).astype(float) for name in track(landscape, "Describing", len(landscape))
    ]
    for name, row in zip(landscape, rows, strict=True):
        if len(row) != len(rows[0]) or np.isinf(row).any():
            raise InputError(
                f"The descriptor function gives {len(row)} numbers for '{name}' and {len(rows[0])} for "
                f"'{landscape.ids[0]}'. It must give equally many finite numbers for every crystal."
            )
    return np.array(rows)


def standardised(features: Floats) -> Floats:
    """Columns of mean 0 and sd 1, without constant ones. Gaps take the median, and a last column marks their rows."""
    filled = np.array(features, float)
    if (gaps := np.isnan(filled)).any():
        filled, gaps = filled[:, ~gaps.all(axis=0)], gaps[:, ~gaps.all(axis=0)]
        filled = np.column_stack([np.where(gaps, np.nanmedian(filled, axis=0), filled), gaps.any(axis=1)])
    varying = filled[:, np.ptp(filled, axis=0) > 1e-12 * np.abs(filled).max(axis=0)]
    return np.ascontiguousarray((varying - varying.mean(axis=0)) / varying.std(axis=0))


def by_range(features: Floats) -> Floats:
    """Standardised columns scaled to one range and a mean variance of 1, so that a rare trait is no vast distance."""
    scaled = features / np.ptp(features, axis=0)
    return np.asarray(scaled / np.sqrt(scaled.var(axis=0).mean()))


def leading_components(features: Floats) -> Floats:
    """The principal components that hold 99 % of the variance."""
    centred = features - features.mean(axis=0)
    if not centred.any():
        return centred[:, :0]
    return centred @ principal_axes(centred[sample_rows(len(centred), 5 * SAMPLE)], SAMPLE, KEPT_VARIANCE)
