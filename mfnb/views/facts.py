"""What there is to say about one crystal, or about two side by side."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from mfnb.beliefs.prediction import Prediction
from mfnb.crystals.cells import cell_parameters
from mfnb.crystals.crystal import Crystal
from mfnb.crystals.matching import Overlay
from mfnb.crystals.symmetry import space_group_symbol
from mfnb.names import chance_text, listed
from mfnb.study.study import Study
from mfnb.views.screen import Ranked


class Fact(NamedTuple):
    """One row of a small table."""

    name: str
    text: str


def _quantity(prediction: Prediction) -> str:
    """Such as "pbe energy", or "free energy at 300 K"."""
    return prediction.label.removesuffix(f" ({prediction.unit})")


def structure_facts(study: Study, id: str) -> list[Fact]:
    """The formula, symmetry, density and cell of the latest geometry of the crystal `id` in a `study`."""
    if not study.landscape.crystals:
        return []
    crystal = study.latest_crystal(id)
    given = study.landscape.table.loc[id]
    latest = study.geometries().loc[id]
    counts = [] if pd.isna(given["z"]) else [f"Z = {given['z']}"]
    if not pd.isna(latest["z_prime"]):
        counts.append(f"Z′ = {latest['z_prime']:.3g}")
    a, b, c, alpha, beta, gamma = cell_parameters(crystal.cell)
    facts = [
        Fact("space group", f"{space_group_symbol(int(latest['space_group']))} (No. {latest['space_group']})"),
        Fact("formula", ", ".join([given["formula"], *(count.replace(" ", "\N{NO-BREAK SPACE}") for count in counts)])),
        Fact("density", f"{latest['density']:.3f} g/cm³"),
        Fact("a, b, c", f"{a:.2f}, {b:.2f}, {c:.2f} Å"),
        Fact("α, β, γ", f"{alpha:.1f}, {beta:.1f}, {gamma:.1f}°"),
    ]
    if not pd.isna(latest["rmsd"]):
        moved = f"moved {latest['rmsd']:.2f} Å, volume {latest['volume_change']:+.1%}"
        facts.append(Fact("geometry", f"{latest['geometry']}: {moved}"))
    return facts


class ValueFacts:
    """The values and the rank of any crystal of a `study`, in the ranking `ranked` if there is one."""

    def __init__(self, study: Study, ranked: Ranked | None) -> None:
        self.study = study
        self.ranked = ranked
        self.packings = study.packings()
        self.values = {
            (item.name, level): study.values(item.name, level)["value"]
            for item in study.properties.values()
            if not item.sum_of
            for level in reversed(list(item.levels))
        }
        self.units = {name: item.unit for name, item in study.properties.items()}

    def of(self, id: str) -> list[Fact]:
        """The facts of the crystal `id`: its place in the ranking, then its other computed values and its twins."""
        facts = self._ranking_facts(self.ranked, id) if self.ranked and id in self.ranked.table.index else []
        for (name, level), values in self.values.items():
            is_ranked = self.ranked and (name, level) == (self.ranked.prediction.name, self.ranked.prediction.level)
            if id in values.index and not is_ranked:
                facts.append(Fact(f"{level} {name}", f"{values[id]:.2f} {self.units[name]}".strip()))
        if twins := self.twins(id):
            facts.append(Fact("same packing", listed(twins, 3)))
        return facts

    def twins(self, id: str) -> list[str]:
        """The other members of the packing of the crystal `id`."""
        members = self.packings.index[self.packings == self.packings.get(id)]
        return [member for member in members if member != id]

    @staticmethod
    def _ranking_facts(ranked: Ranked, id: str) -> list[Fact]:
        row = ranked.table.loc[id]
        prediction = ranked.prediction
        origin = "computed" if row["computed"] else "predicted"
        facts = [Fact(_quantity(prediction), f"{row['mean']:.2f} {prediction.unit}, {origin}")]
        if row["upper"] > row["lower"]:
            facts.append(Fact("95% interval", f"{row['lower']:.2f} to {row['upper']:.2f}"))
        if not pd.isna(row["rank"]):
            gap = f" ({row['gap']:.2f} behind)" if row["rank"] > 1 else ""
            facts.append(Fact(f"{prediction.level} rank", f"{row['rank']:,}{gap}"))
            facts.append(Fact(f"P(top {ranked.ranking.top})", chance_text(row["p_top"])))
        if row.get("flag"):
            facts.append(Fact("in doubt", row["flag"]))
        return facts

    def gap(self, first: str, second: str) -> list[Fact]:
        """How far the crystal `second` lies above the crystal `first`, and how sure that is."""
        if not self.ranked:
            return []
        prediction = self.ranked.prediction
        name = f"{_quantity(prediction)} gap"
        groups = prediction.chain.groups[prediction.pool.rows([first, second])]
        if np.ptp(groups):
            return [Fact(name, "none: their compositions differ")]
        table = prediction.table.loc[[first, second]]
        origin = "computed" if table["computed"].all() else "predicted"
        facts = [Fact(name, f"{np.diff(table['mean'])[0]:+.2f} {prediction.unit}, {origin}")]
        if table["sd"].any():
            facts.append(Fact("P(second is lower)", chance_text(prediction.probability_below(second, first), True)))
        return facts

    def relaxation_gaps(self, id: str) -> list[Fact]:
        """At each level of the ranked property at which the crystal `id` is computed, its gap to the best one there."""
        if not self.ranked:
            return []
        chain = self.ranked.prediction.chain
        item = chain.property
        groups = pd.Series(chain.groups, chain.pool.ids)
        facts = []
        for level in () if item.sum_of else item.levels:
            losses = item.sign * self.values[item.name, level]
            if id in losses.index:
                gap = losses[id] - losses[groups[losses.index] == groups[id]].min()
                facts.append(Fact(f"{level} gap", f"{gap:.2f} {item.unit} behind the best computed"))
        return facts


def overlay_facts(overlay: Overlay, first: Crystal, second: Crystal) -> list[Fact]:
    """How well two crystals, `first` and `second`, agree in their `overlay`."""
    densities = Fact("densities", f"{first.density:.3f}, {second.density:.3f} g/cm³")
    if not overlay.size:
        return [Fact("overlay", "none: their molecules differ"), densities]
    return [
        Fact("RMSD", f"{overlay.rmsd:.2f} Å" + ("" if overlay.same else ", to the nearest atoms")),
        Fact("in place", f"{overlay.matched} of {overlay.size} molecules"),
        Fact("packing", "the same" if overlay.same else "different"),
        densities,
    ]
