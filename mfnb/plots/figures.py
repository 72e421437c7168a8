"""The standard figures of a study, as drawings by title."""

from __future__ import annotations

from functools import partial

import pandas as pd

from mfnb.beliefs.prediction import Prediction, Ranking
from mfnb.planning.outlook import Outlook
from mfnb.plots import maps, predictions, rankings, stability
from mfnb.plots.style import Drawing
from mfnb.properties import Kind
from mfnb.study.study import Study
from mfnb.views import overview

_LEADERS = 10
_LANDSCAPES = 6  # of a study's compositions, the largest ones get a figure each


def default_axes(study: Study, columns: pd.DataFrame, name: str) -> tuple[str, str]:
    """The x and y of a map: the property against another that has values, else against density or the level below."""
    labels = {
        item.name: [overview.level_label(study, item, level) for level in reversed(study.chain(item.name).observed)]
        for item in study.properties.values()
    }
    own = labels.pop(name, [])
    others = [levels[0] for levels in labels.values() if levels]
    densities = sorted((c for c in columns if c.lower().startswith("density")), key=lambda c: c != "density (g/cm³)")
    if own and others and study.get_property(name).goal == "max":
        return own[0], others[0]  # energy goes upwards
    y = next(iter([*own, *others, *(c for c in columns if c not in densities), *columns]))
    return next((x for x in (*others, *densities, *own, *columns) if x != y), y), y


def map_figures(study: Study, prediction: Prediction) -> dict[str, Drawing]:
    """The landscape: for a lattice energy, that of each composition against density."""
    chain = prediction.chain
    has_rival = any(item.goal == "max" and study.chain(item.name).observed for item in study.properties.values())
    if chain.property.kind is Kind.LATTICE_ENERGY and study.landscape.crystals and not has_rival:
        draw = partial(stability.energy_landscape, study=study, prediction=prediction)
        if not chain.groups.any():
            return {"Landscape": draw}
        largest = pd.Series(chain.groups[chain.counted]).value_counts().index[:_LANDSCAPES]
        names = [study.landscape.compositions.names[group] for group in sorted(largest)]
        return {f"Landscape of {name}": partial(draw, composition=name) for name in names}
    columns = overview.map_columns(study)
    x, y = default_axes(study, columns, prediction.name)
    states = overview.crystal_states(study)
    return {
        "Landscape": partial(maps.landscape_map, x=columns[x], y=columns[y], states=states, known=study.known_forms)
    }


def trust_figures(prediction: Prediction) -> dict[str, Drawing]:
    """Parity, calibration and the learning curve, as far as there are values for them."""
    if prediction.table["computed"].all() or prediction.validation.table.empty:
        return {}
    figures: dict[str, Drawing] = {
        "Cross-validated parity": partial(predictions.parity, prediction=prediction),
        "Calibration": partial(predictions.calibration, prediction=prediction),
    }
    if len(curve := prediction.learning_curve):
        baseline = "straight line" if len(prediction.chain.path(prediction.level)) > 1 else "mean of the values"
        figures["Learning curve"] = partial(
            predictions.learning, curve=curve, count=prediction.level, unit=prediction.unit, baseline=baseline
        )
    return figures


def search_figures(outlook: Outlook) -> dict[str, Drawing]:
    """What more work should find, if any is left."""
    if len(outlook.curve) < 2:
        return {}
    return {"What more work should find": partial(rankings.finds_against_cost, outlook=outlook)}


def rank_figures(study: Study, prediction: Prediction, ranking: Ranking) -> dict[str, Drawing]:
    """The leaders' rank distributions, and how they and the known forms move between levels."""
    known = study.known_forms
    counted = ranking.table["rank"][prediction.pool.ids[prediction.chain.counted]]
    leaders = list(counted.sort_values(kind="stable").index[:_LEADERS])
    draws = prediction.rank_draws(leaders)
    figures: dict[str, Drawing] = {"Rank distributions": partial(rankings.rank_distributions, draws=draws, known=known)}
    if len(levels := prediction.chain.path(prediction.level)) > 1:
        ranks = pd.DataFrame({level: study.predict(prediction.name, level).ranks for level in levels})
        ranks = ranks.loc[list(dict.fromkeys([*leaders, *known]))].dropna().astype(int)
        figures["Ranks by level"] = partial(rankings.rank_movement, ranks=ranks, known=known)
    return figures
