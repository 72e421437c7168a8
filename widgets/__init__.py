"""The workbench and its parts. Each takes a `Study`, or a `State` shared with others, and can be shown alone."""

from mfnb.widgets.landscape_map import LandscapeMap
from mfnb.widgets.panels.data import DataPanel
from mfnb.widgets.panels.design import DesignPanel
from mfnb.widgets.panels.navigate import NavigatePanel
from mfnb.widgets.panels.predict import PredictPanel
from mfnb.widgets.panels.rank import RankPanel
from mfnb.widgets.panels.stability import StabilityPanel
from mfnb.widgets.state import State
from mfnb.widgets.viewer import CrystalViewer
from mfnb.widgets.workbench import Explorer, Workbench

__all__ = [
    "CrystalViewer",
    "DataPanel",
    "DesignPanel",
    "Explorer",
    "LandscapeMap",
    "NavigatePanel",
    "PredictPanel",
    "RankPanel",
    "StabilityPanel",
    "State",
    "Workbench",
]
