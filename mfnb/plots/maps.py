"""Maps of a landscape: any column against any other."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mfnb.plots.labels import Label, label_points
from mfnb.plots.style import BLUE, GREEN, GREY, ORANGE, PINK, RED, legend, literal

# Shape tells the states apart as well as colour does.
_STATES: dict[str, dict[str, Any]] = {
    "predicted": {"marker": "o", "color": GREY, "markerfacecolor": "none", "markeredgewidth": 0.7},
    "computed": {"marker": "o", "color": BLUE, "markeredgewidth": 0},
    "pending": {"marker": "^", "color": ORANGE},
    "failed": {"marker": "x", "color": RED},
    "flagged": {"marker": "P", "color": RED},
}
_MANY = 3000  # beyond this, points are small and go into vector files as pixels


def landscape_map(
    axes: Axes,
    x: pd.Series,
    y: pd.Series,
    states: pd.Series | None = None,
    known: Mapping[str, str] | None = None,
    chosen: Iterable[str] = (),
    front: Iterable[str] = (),
    colour: pd.Series | None = None,
) -> None:
    """Any column against any other.

    Args:
        axes: Where to draw.
        x: A named Series by id.
        y: Another.
        states: From `crystal_states`; by default all are computed.
        known: The labels of known forms, by id.
        chosen: The ids of a previewed batch.
        front: The ids of a Pareto front, or other leaders.
        colour: A third named Series.
    """
    many = len(x) > _MANY
    size = 2.0 if many else 3.2 if len(x) > 600 else 4.2
    states = pd.Series("computed", x.index) if states is None else states
    if colour is not None:
        points = axes.scatter(x, y, (1.2 * size) ** 2, colour, linewidths=0, cmap="viridis", rasterized=many)
        axes.figure.colorbar(points, ax=axes, aspect=30, pad=0.02).set_label(literal(colour.name, 45))
    for state, style in _STATES.items():
        shown = (states == state).to_numpy()
        if colour is not None and state == "computed":
            style = style | {"color": RED, "markerfacecolor": "none", "markeredgewidth": 0.8}
        if shown.any() and (colour is None or (state != "predicted" and not shown.all())):
            is_crowd = state == "predicted" or shown.sum() > len(x) / 2
            own_size = size if is_crowd else 4.8
            axes.plot(
                x[shown],
                y[shown],
                linestyle="",
                markersize=own_size,
                label=state,
                rasterized=many and is_crowd,
                **style,
            )
    rings: dict[str, Any] = {"linestyle": "", "markerfacecolor": "none", "markeredgewidth": 1.1}
    if front := list(front):
        axes.plot(x[front], y[front], marker="D", markersize=7, color=PINK, label="leaders", **rings)
    if chosen := list(chosen):
        axes.plot(x[chosen], y[chosen], marker="s", markersize=7, color=ORANGE, label="batch", **rings)
    if known:
        axes.plot(x[list(known)], y[list(known)], "*", markersize=11, color=GREEN, label="known")
        label_points(axes, [Label(label, x[id], y[id]) for id, label in known.items()], np.column_stack([x, y]))
    axes.set(xlabel=literal(x.name, 55), ylabel=literal(y.name, 42))
    axes.margins(0.05, 0.14 if known else 0.05)
    legend(axes, 5 if len(axes.get_legend_handles_labels()[0]) <= 5 else 4, 7)
