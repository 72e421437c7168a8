"""The risk, the hull and the crossovers as tables to read, with units in their headers."""

from __future__ import annotations

import pandas as pd

from mfnb.beliefs.crossovers import Crossovers
from mfnb.beliefs.hull import Hull
from mfnb.beliefs.risk import Risk
from mfnb.names import with_unit


def risk_table(risk: Risk) -> pd.DataFrame:
    """The packings that carry a `risk`."""
    unit = risk.prediction.unit
    headers = {
        "gap": with_unit("behind known form", unit),
        "mean": risk.prediction.label,
        "sd": with_unit("sd", unit),
    }
    return risk.table.rename(columns=headers)


def _hull_headers(hull: Hull) -> dict[str, str]:
    return {
        "best": "best crystal",
        "formation": hull.label,
        "above_hull": with_unit("above hull", hull.unit),
        "sd": with_unit("sd", hull.unit),
        "p_stable": "P(stable)",
    }


def composition_table(hull: Hull) -> pd.DataFrame:
    """Each composition of a `hull`, with its best crystal."""
    return hull.compositions[["best", "formation", "above_hull", "p_stable"]].rename(columns=_hull_headers(hull))


def hull_table(hull: Hull) -> pd.DataFrame:
    """Each packing of a `hull`, nearest to it first."""
    table = hull.table
    return table[table["packing"] == table.index].drop(columns="packing").rename(columns=_hull_headers(hull))


def crossover_table(crossovers: Crossovers) -> pd.DataFrame:
    """Each crossing of some `crossovers`."""
    headers = {
        "below": "better below",
        "above": "better above",
        "temperature": "temperature (K)",
        "lower": "95% lower (K)",
        "upper": "95% upper (K)",
        "changes_leader": "changes leader",
    }
    return crossovers.table.rename(columns=headers)
