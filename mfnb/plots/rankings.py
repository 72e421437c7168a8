"""How sure a ranking is, and how a search progresses."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, NullFormatter

from mfnb.backtests import progress_band
from mfnb.core.arrays import Floats
from mfnb.planning.outlook import Outlook
from mfnb.plots.style import BLUE, GREEN, GREY, SERIES, legend, literal

_UNSHOWN = 0.02  # a curve of finds ends when this share of what is missing now is left


def _rank_scale(axes: Axes, which: str, worst: float) -> None:
    axes.set(**{f"{which}scale": "log"})
    axis = axes.xaxis if which == "x" else axes.yaxis
    ticks = [step * 10**power for power in range(7) for step in ((1, 2, 5) if worst < 300 else (1,))]
    axis.set_ticks([tick for tick in ticks if tick <= max(1.1 * worst, 2)])
    axis.set_major_formatter(FuncFormatter(lambda rank, _: f"{rank:,.0f}"))
    axis.set_minor_formatter(NullFormatter())


def rank_distributions(axes: Axes, draws: pd.DataFrame, known: Mapping[str, str] | None = None) -> None:
    """The median, middle half and 95 % range of each crystal's rank.

    Args:
        axes: Where to draw.
        draws: From `Prediction.rank_draws`.
        known: The labels of known forms, by id.
    """
    low, first, median, third, high = draws.quantile([0.025, 0.25, 0.5, 0.75, 0.975]).to_numpy()
    places, known = np.arange(draws.shape[1]), known or {}
    colours = [GREEN if id in known else BLUE for id in draws.columns]
    axes.hlines(places, low, high, colours, linewidth=1, label="95%")
    axes.hlines(places, first, third, colours, linewidth=5, alpha=0.6, label="50%")
    axes.scatter(median, places, 16, colours, zorder=3, label="median")
    axes.set_yticks(places, [literal(f"{id} ({known[id]})" if id in known else id, 22) for id in draws.columns])
    axes.set(xlabel="rank", ylim=(len(places) - 0.5, -0.5))
    _rank_scale(axes, "x", high.max())
    legend(axes)


def rank_movement(axes: Axes, ranks: pd.DataFrame, known: Mapping[str, str] | None = None) -> None:
    """How crystals move between levels. Known forms stand out.

    Args:
        axes: Where to draw.
        ranks: A row for each crystal, and a column for each level.
        known: The labels of known forms, by id.
    """
    known = known or {}
    places = np.arange(ranks.shape[1])
    in_order = ranks.sort_values(ranks.columns[-1], kind="stable")
    heights = np.linspace(1, 0, 2 * len(ranks) + 1)[1::2]  # of the names, evenly spread so that none covers another
    for (id, own), height in zip(in_order.iterrows(), heights, strict=True):
        colour = GREEN if id in known else BLUE
        axes.plot(places, own, marker="o", markersize=3, color=colour, linewidth=2 if id in known else 0.9)
        axes.annotate(
            literal(f"{id} ({known[id]})" if id in known else id, 22),
            xy=(places[-1], own.iloc[-1]),
            xytext=(1.08, height),
            textcoords="axes fraction",
            va="center",
            fontsize=8,
            arrowprops={"arrowstyle": "-", "color": GREY, "linewidth": 0.5, "relpos": (0, 0.5)},
        )
    axes.set_xticks(places, [literal(level, 14) for level in ranks.columns])
    axes.set(xlabel="level", ylabel="rank", xlim=(-0.1, places[-1] + 0.1))
    _rank_scale(axes, "y", ranks.to_numpy().max())
    axes.invert_yaxis()


def finds_against_cost(axes: Axes, outlook: Outlook) -> None:
    """How many of the crystals that an `outlook` seeks should be computed, against the CPU hours of further work."""
    curve = outlook.curve
    missing = outlook.expected_sought - curve["expected_found"]
    last = max(int((missing > _UNSHOWN * missing.iloc[0]).sum()), 1)
    shown = curve.iloc[: last + 1]
    has_cost = shown["cost"].any()
    axes.axhline(outlook.expected_sought, color=GREY, linewidth=0.8, label="all that are sought")
    axes.plot(shown["cost"] if has_cost else shown.index, shown["expected_found"], color=BLUE, label="expected")
    axes.plot(0, outlook.expected_found, "o", color=BLUE, label="now", clip_on=False)
    axes.set(xlabel="further CPU hours" if has_cost else "further calculations", ylabel="crystals found")
    axes.set(xlim=(0, None), ylim=(0, None))
    legend(axes, 4)


def kendall_distributions(axes: Axes, draws: Mapping[str, Floats]) -> None:
    """A box for each labelled array in `draws`, from `Prediction.kendall_draws`."""
    lines: dict[str, Any] = {f"{part}props": {"color": BLUE} for part in ("box", "whisker", "cap")}
    axes.boxplot(list(draws.values()), tick_labels=[literal(label) for label in draws], showfliers=False, **lines)
    axes.set(ylabel="Kendall correlation with the true order")


def search_progress(axes: Axes, searches: Mapping[str, pd.DataFrame]) -> None:
    """The best true score against evaluations for labelled `searches` of `replay_search`, with 95 % bands."""
    end = max(runs["evaluations"].max() for runs in searches.values())
    for (label, runs), colour, line in zip(searches.items(), SERIES, ("-", "--", "-.", ":") * 2, strict=False):
        band = progress_band(runs)
        if len(band) and runs.groupby("seed")["done"].last().all():
            band.loc[end] = band.iloc[-1]
        axes.fill_between(band.index, band["lower"], band["upper"], step="post", color=colour, alpha=0.18, linewidth=0)
        axes.step(
            band.index, band["mean"], where="post", color=colour, linestyle=line, marker=".", label=literal(label)
        )
    axes.axhline(runs.attrs["ideal"], color=GREY, linewidth=0.8, zorder=0)
    axes.set(xlabel="crystals evaluated", ylabel="best true score so far")
    legend(axes, 4)
