"""Which form is stable: the energy landscape, the hull, the risk and the crossovers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from mfnb.beliefs.crossovers import Crossovers
from mfnb.beliefs.hull import Hull
from mfnb.beliefs.prediction import Prediction
from mfnb.beliefs.risk import Risk
from mfnb.names import chance_text, with_unit
from mfnb.plots.labels import Label, label_points
from mfnb.plots.style import BLUE, GREEN, GREY, ORANGE, SERIES, legend, literal
from mfnb.study.study import Study

_SHOWN = 150  # the lowest packings of a landscape; higher ones would only squeeze them together
_WITH_BARS = 30  # the lowest of those; more bars would hide the points
_LABELLED = 5
_BANDS = 2  # of the crossovers' likeliest rivals; more would blend into one colour
_CARRIERS = 10  # bars of a risk
_SHOWN_PER_COMPOSITION = 15  # the hull's axis ends where half of the compositions show this many packings
_LINE_POINTS = 100  # of the hull, which labels keep clear of
_COMPUTED: dict[str, Any] = {"marker": "o", "color": BLUE, "markeredgewidth": 0, "markersize": 4.5}
_PREDICTED: dict[str, Any] = {"marker": "o", "color": GREY, "markerfacecolor": "white", "markersize": 4}


def _points(axes: Axes, x: pd.Series, y: pd.Series, is_computed: pd.Series) -> None:
    for label, style, shown in (("predicted", _PREDICTED, ~is_computed), ("computed", _COMPUTED, is_computed)):
        if shown.any():
            axes.plot(x[shown], y[shown], linestyle="", label=label, **style)


def energy_landscape(axes: Axes, study: Study, prediction: Prediction, composition: str | None = None) -> None:
    """The lowest packings' energy above the best, against density, with 95 % bars and labels.

    Args:
        axes: Where to draw.
        study: A study with structures.
        prediction: One of its energies.
        composition: Which to show, if the study has several; by default that of a known form, or else the first.
    """
    pool = prediction.pool
    groups = prediction.chain.groups
    packings = study.packings()
    known = {packings[id]: label for id, label in study.known_forms.items()}
    if composition is not None and groups.any():
        group = pool.landscape.compositions.composition_named(composition)
    else:
        group = groups[pool.rows(known)[0] if known else prediction.leaders(1)[0]]
    table = prediction.table[prediction.chain.counted & (groups == group)].sort_values("mean")
    table = table.assign(density=study.geometries()["density"], energy=table["mean"] - table["mean"].iloc[0])
    known = {id: label for id, label in known.items() if id in table.index}
    highest = max([table["energy"].iloc[:_SHOWN].max(), *table["energy"][list(known)]])
    table = table[table["energy"] <= highest]

    barred = table[(np.arange(len(table)) < _WITH_BARS) | table.index.isin(list(known))].query("sd > 0")
    if len(barred):
        reach = [barred["mean"] - barred["lower"], barred["upper"] - barred["mean"]]
        style: dict[str, Any] = {"fmt": "none", "color": GREY, "elinewidth": 0.7, "alpha": 0.6, "zorder": 1}
        axes.errorbar(barred["density"], barred["energy"], np.maximum(reach, 0), label="95%", **style)
    _points(axes, table["density"], table["energy"], table["computed"])
    if known:
        forms = table.loc[list(known)]
        axes.plot(forms["density"], forms["energy"], "*", markersize=11, color=GREEN, label="known")
    names = {id: id for id in table.index[:_LABELLED]} | known
    labels = [Label(name, table["density"][id], table["energy"][id]) for id, name in names.items()]
    label_points(axes, labels, table[["density", "energy"]].to_numpy())
    lowest = min(axes.get_ylim()[0], -0.15 * highest)  # room for the leaders' labels
    axes.set(xlabel="density (g/cm³)", ylim=(lowest, 1.04 * highest or None))
    axes.set_ylabel(literal(prediction.chain.property.label(prediction.level_name, True, prediction.when), 50))
    legend(axes, 4)


def hull_diagram(axes: Axes, hull: Hull) -> None:
    """The `hull` on the `axes`: formation energy against composition for two components, and for more, each
    composition's distance above the hull."""
    phases = hull.compositions
    diagram = hull.diagram
    table = hull.table[diagram.eligible[hull.prediction.pool.rows(hull.table.index)]]
    is_binary = np.count_nonzero(diagram.phases.is_component) == 2
    if is_binary:
        first, second = diagram.phases.fractions[diagram.phases.is_component]
        place = pd.Series((diagram.phases.fractions - first) @ (second - first), phases.index)
        place /= place.max()
        height = "formation"
        corners = phases[phases["above_hull"] == 0].assign(place=place).sort_values("place")
        axes.plot(corners["place"], corners["formation"], color=GREEN, linewidth=1.2, label="hull", zorder=1)
        line = np.linspace(0, 1, _LINE_POINTS)
        line_points = np.column_stack([line, np.interp(line, corners["place"], corners["formation"])])
        axes.set(xlabel=literal(f"mole fraction of {place.idxmax().removesuffix(' (given)')}"), xlim=(-0.08, 1.08))
        axes.set_ylabel(literal(hull.label))
    else:
        place = pd.Series(np.arange(len(phases)), phases.index)
        height = "above_hull"
        axes.axhline(0, color=GREEN, linewidth=1.2, label="hull", zorder=1)
        line_points = np.column_stack([np.linspace(-1, len(place), _LINE_POINTS), np.zeros(_LINE_POINTS)])
        axes.set_xticks(place, [literal(name, 30) for name in place.index], rotation=30, ha="right")
        axes.set(xlim=(-0.6, len(place) - 0.4), ylabel=literal(with_unit("above the hull", hull.unit)))

    lowest = table.groupby("composition").head(_SHOWN_PER_COMPOSITION)
    highest = max(lowest.groupby("composition")[height].max().median(), phases[height].max())
    table = table[table[height] <= highest]
    x = table["composition"].map(place)
    _points(axes, x, table[height], table["computed"])
    spread = phases["best"].map(table["sd"]).fillna(0)
    if spread.any():
        axes.errorbar(place, phases[height], spread, fmt="none", color="black", elinewidth=0.8, capsize=2, label="sd")
    if len(given := phases[phases["best"] == ""]):
        axes.plot(place[given.index], given[height], "s", color=ORANGE, markersize=5, label="given")
    mixed = phases[~diagram.phases.is_component]
    labels = [
        Label(f"{chance_text(own['p_stable'], hull.is_sampled)} stable", place[name], own[height])
        for name, own in mixed.iterrows()
    ]
    label_points(axes, labels, np.vstack([np.column_stack([x, table[height]]), line_points]))
    axes.margins(y=0.14)
    legend(axes, 5)


def risk_carriers(axes: Axes, risk: Risk) -> None:
    """The packings that carry most of a `risk`, as bars on the `axes`. A computed one stays a risk until nature is
    asked; a predicted one can be settled by computing it."""
    table = risk.table.head(_CARRIERS)
    places = np.arange(len(table))
    for label, colour, shown in (("computed", BLUE, table["computed"]), ("predicted", GREY, ~table["computed"])):
        if shown.any():
            axes.barh(places[shown], table["chance"][shown], 0.7, color=colour, label=label)
    axes.axvline(risk.chance, color=ORANGE, linewidth=1.2, label="any packing")
    axes.set_yticks(places, [literal(id, 22) for id in table.index])
    below = f"over {risk.margin:g} {risk.prediction.unit} ".replace("  ", " ") if risk.margin else ""
    axes.set(xlabel=literal(f"chance of being {below}better"), xlim=(0, None), ylim=(max(len(table), 1) - 0.4, -0.6))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    legend(axes)


def crossover_curves(axes: Axes, crossovers: Crossovers, known: Mapping[str, str] | None = None) -> None:
    """Each crystal's value beside the first one's over temperature, and where the leader changes. The first one's
    likeliest rivals have 95 % bands.

    Args:
        axes: Where to draw.
        crossovers: From `Study.crossovers`. Its first six crystals are shown.
        known: Labels by id, such as `study.known_forms`.
    """
    names = {id: (known or {}).get(id, id) for id in crossovers.ids}
    curves = crossovers.curves.groupby("id", sort=False)
    banded = curves["p_best"].max().iloc[1 : len(SERIES)].nlargest(_BANDS).index
    for (id, own), colour, line in zip(curves, SERIES, ("-", "--", "-.", ":") * 2, strict=False):
        if id in banded:
            axes.fill_between(own["temperature"], own["lower"], own["upper"], color=colour, alpha=0.15, linewidth=0)
        axes.plot(own["temperature"], own["mean"], line, color=colour, label=literal(names[id], 18))
    table = crossovers.table
    for crossing in table[table["changes_leader"].astype(bool)].itertuples():
        own = curves.get_group(crossing.above)
        ends = np.clip([crossing.lower, crossing.upper], *crossovers.temperatures[[0, -1]])
        height = np.interp(crossing.temperature, own["temperature"], own["mean"])
        axes.plot(ends, [height, height], "|-", color="black", linewidth=1)
        axes.plot(crossing.temperature, height, "o", color="black", markersize=4)
    prediction = crossovers.prediction
    quantity = f"{prediction.name} above {literal(names[crossovers.ids[0]], 18)}"
    axes.set(xlabel="temperature (K)", ylabel=literal(with_unit(quantity, prediction.unit)))
    axes.margins(x=0)
    legend(axes, 3, 7)
