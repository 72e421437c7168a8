"""How good a prediction is."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from mfnb.beliefs.prediction import Prediction
from mfnb.names import with_unit
from mfnb.plots.style import BLUE, GREY, ORANGE, RED, legend, literal


def parity(axes: Axes, prediction: Prediction, truth: pd.Series | None = None) -> None:
    """A `prediction` against computed values, with 95 % intervals: cross-validated, or against `truth` by id."""
    table = prediction.validation.table
    if truth is not None:
        table = prediction.table.assign(value=truth).query("not computed").dropna()
    ends = [table["value"].min(), table["value"].max()]
    axes.plot(ends, ends, color=GREY, linewidth=0.8)
    axes.vlines(table["value"], table["lower"], table["upper"], BLUE, linewidth=0.7, alpha=0.45)
    axes.plot(table["value"], table["mean"], "o", markersize=3, color=BLUE, label="with 95% interval")
    if len(suspect := table[table.index.isin(prediction.outliers.index)]):
        axes.plot(suspect["value"], suspect["mean"], "x", markersize=8, color=RED, label="suspected outlier")
    axes.set(
        xlabel=literal(f"computed {prediction.label}", 42), ylabel=literal(with_unit("predicted", prediction.unit))
    )
    legend(axes)


def calibration(axes: Axes, prediction: Prediction) -> None:
    """The share of a `prediction`'s cross-validated values inside intervals of each width, ideally the diagonal."""
    stated = np.linspace(0, 0.99, 34)
    narrowest = (2 * prediction.validation.table["chance_below"] - 1).abs()  # the interval that just holds each value
    noise = 1.96 * np.sqrt(stated * (1 - stated) / max(len(narrowest), 1))
    axes.fill_between(
        stated, stated - noise, stated + noise, color=GREY, alpha=0.25, linewidth=0, label="honest, by chance"
    )
    axes.plot(stated, [(narrowest <= level).mean() for level in stated], color=BLUE, label="model")
    axes.set(xlabel="stated probability of the interval", ylabel="values inside it", xlim=(0, 1), ylim=(0, 1.02))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    legend(axes)


def learning(axes: Axes, curve: pd.DataFrame, count: str, unit: str = "", baseline: str = "straight line") -> None:
    """Error against the number of values. A band spans the repeats.

    Args:
        axes: Where to draw.
        curve: From `Prediction.learning_curve` or a backtest.
        count: Its column that counts the values.
        unit: Of the error.
        baseline: What the column line_mae is called in the legend.
    """
    for column, label, colour, line in (("mae", "model", BLUE, "o-"), ("line_mae", baseline, ORANGE, "s--")):
        errors = curve.groupby(count)[column]
        axes.fill_between(errors.min().index, errors.min(), errors.max(), color=colour, alpha=0.2, linewidth=0)
        axes.plot(errors.mean(), line, color=colour, markersize=4, label=label)
    axes.set(xlabel=literal(f"{count} values used"), ylabel=literal(with_unit("mean error", unit)), ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    legend(axes)


def error_grid(axes: Axes, grid: pd.DataFrame, column: str = "crps", label: str | None = None) -> None:
    """A `column` of a `grid` from `cost_grid`, averaged over seeds, for each L%/H% design. `label` names it."""
    cells = grid.pivot_table(index="high", columns="low", values=column)
    axes.figure.colorbar(axes.imshow(cells, origin="lower", aspect="auto", cmap="cividis"), ax=axes).set_label(
        label or column
    )
    axes.set_xticks(range(cells.shape[1]), [f"{low:g}" for low in cells.columns])
    axes.set_yticks(range(cells.shape[0]), [f"{high:g}" for high in cells.index])
    axes.set(xlabel="lower level (% of the crystals)", ylabel="top level (% of those)")
