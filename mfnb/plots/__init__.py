"""Matplotlib figures, shared by the panels and the report. Each drawing function takes the axes first."""

from mfnb.plots.maps import landscape_map
from mfnb.plots.predictions import calibration, error_grid, learning, parity
from mfnb.plots.rankings import (
    finds_against_cost,
    kendall_distributions,
    rank_distributions,
    rank_movement,
    search_progress,
)
from mfnb.plots.stability import crossover_curves, energy_landscape, hull_diagram, risk_carriers
from mfnb.plots.style import make_figure, save_figure

__all__ = [
    "calibration",
    "crossover_curves",
    "energy_landscape",
    "error_grid",
    "finds_against_cost",
    "hull_diagram",
    "kendall_distributions",
    "landscape_map",
    "learning",
    "make_figure",
    "parity",
    "rank_distributions",
    "rank_movement",
    "risk_carriers",
    "save_figure",
    "search_progress",
]
