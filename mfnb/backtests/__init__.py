"""Replays of the public calls on known values, which a study sees only after asking for them."""

from mfnb.backtests.learning import compare_abc, cost_grid, learning_curve
from mfnb.backtests.replay import Replay, replay_of
from mfnb.backtests.searching import encounters, progress_band, replay_search, true_scores
from mfnb.backtests.stopping import replay_stops
from mfnb.backtests.strategies import compare_strategies

__all__ = [
    "Replay",
    "compare_abc",
    "compare_strategies",
    "cost_grid",
    "encounters",
    "learning_curve",
    "progress_band",
    "replay_of",
    "replay_search",
    "replay_stops",
    "true_scores",
]
