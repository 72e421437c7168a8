"""How search strategies compare on known values."""

from __future__ import annotations

from itertools import cycle

from matplotlib.axes import Axes

from mfnb.backtests.strategies import StrategyComparison
from mfnb.plots.style import GREY, SERIES, legend


def strategy_progress(axes: Axes, comparison: StrategyComparison) -> None:
    """On some `axes`, the mean number of crystals that each strategy of a `comparison` has found, against its cost."""
    found = comparison.mean_found()
    for strategy, colour, line in zip(found, SERIES, cycle(("-", "--", "-.", ":")), strict=False):
        axes.step(found.index, found[strategy], where="post", color=colour, linestyle=line, label=strategy)
    axes.axhline(len(comparison.sought), color=GREY, linewidth=0.8, zorder=0)
    axes.set(xlabel=comparison.unit, ylabel="crystals found", xlim=(0, None), ylim=(0, None))
    legend(axes, 4)
