"""The panels as tabs, beside one map and one viewer."""

from __future__ import annotations

from functools import partial
from typing import Any

import ipywidgets as w

from mfnb.report import write_report
from mfnb.study.study import Study
from mfnb.widgets.fields import Choice, Segments, slot
from mfnb.widgets.landscape_map import LandscapeMap
from mfnb.widgets.panels.data import DataPanel
from mfnb.widgets.panels.design import DesignPanel
from mfnb.widgets.panels.history import undo_button
from mfnb.widgets.panels.navigate import NavigatePanel
from mfnb.widgets.panels.predict import PredictPanel
from mfnb.widgets.panels.rank import RankPanel
from mfnb.widgets.panels.stability import StabilityPanel, hull_energies, risk_margin
from mfnb.widgets.parts import Action, Group, MaybeParts, Text, note
from mfnb.widgets.paths import free_path
from mfnb.widgets.sheet import Divider
from mfnb.widgets.stack import Stack
from mfnb.widgets.state import State
from mfnb.widgets.status import stand_alone, state_of
from mfnb.widgets.view import Pane, styled
from mfnb.widgets.viewer import CrystalViewer

PANELS = {
    "Data": DataPanel,
    "Design": DesignPanel,
    "Predict": PredictPanel,
    "Rank": RankPanel,
    "Stability": StabilityPanel,
    "Navigate": NavigatePanel,
}


class Explorer(w.VBox):
    """The map above the viewer.

    Args:
        source: A study, or a `State` to share with other views.
        height: In pixels, or None to fill the box that it is put in.
    """

    def __init__(self, source: Study | State | None = None, height: int | None = 760) -> None:
        self.state = state_of(source)
        self.viewer = CrystalViewer(self.state, height=None)  # first, so that it answers a click first
        self.map = LandscapeMap(self.state, height=None)
        self._divider = Divider()
        super().__init__([self.map, self._divider, self.viewer])
        styled(self, "mfnb", "mfnb-explorer")
        self.layout.height = height and f"{height}px"
        self.layout.flex = height and "1 1 auto"
        stand_alone(self, source, self.state)
        self.state.on("enlarged", self._adapt)

    def _adapt(self) -> None:
        enlarged = self.state.enlarged
        self.map.layout.display = "none" if enlarged == "viewer" else None
        self.viewer.layout.display = "none" if enlarged == "map" else None
        self._divider.layout.display = "none" if enlarged else None

    def __repr__(self) -> str:
        return "<Explorer>"


class Header(Pane):
    """The tabs, the study's name, the property in view, Undo and the report."""

    shows = "panel"
    needs_study = False

    def __init__(self, state: State) -> None:
        super().__init__(state)
        styled(self, "mfnb-bar", "mfnb-header")
        self.start()

    def parts(self) -> MaybeParts:
        state = self.state
        if not state.name:
            yield Group(Segments("Panel", slot(state, "panel"), ["Data"], style="tabs"), note("No study is open."))
            return
        study = self.study
        names = list(study.properties)
        title = Text(study.path.name if study.path else "Study in memory", "name")
        yield Group(
            Segments("Panel", slot(state, "panel"), list(PANELS), style="tabs"),
            Group(
                title,
                Choice("Property", slot(state, "name"), names) if len(names) > 1 else None,
                undo_button(state),
                Action("Write report", self._report, hint="One HTML file, with the property, level and Top in view"),
                style="row last",
            ),
        )

    def _report(self) -> str:
        state = self.state
        path = state.script.call(
            write_report,
            self.study,
            free_path(state, "-report.html"),
            **state.screen._asdict(),
            margin=risk_margin(state),
            energies=hull_energies(state) or None,
        )
        return f"Wrote {path}."


class Workbench(w.VBox):
    """Everything, from the user's files to a ranked landscape and the next batch of jobs.

    Args:
        source: A study, a `State` to share with other views, or None to begin with the user's files.
        height: In pixels, or None to fill the box that it is put in.
    """

    def __init__(self, source: Study | State | None = None, height: int | None = 760) -> None:
        self.state = state_of(source)
        self.explorer = Explorer(self.state, height=None)
        self.map = self.explorer.map
        self.viewer = self.explorer.viewer
        self.header = Header(self.state)
        makers = {title: partial(kind, self.state, height=None) for title, kind in PANELS.items()}
        self.panels = styled(Stack(self.state, "panel", makers), "mfnb-panels")
        self._divider = Divider()
        super().__init__([self.header, styled(w.HBox([self.panels, self._divider, self.explorer]), "mfnb-grows")])
        styled(self, "mfnb", "mfnb-workbench")
        self.layout.height = f"{height}px" if height else "100%"
        stand_alone(self, source, self.state)
        self.state.on("study", self._adapt)
        self._adapt()

    def turn_to(self, title: str) -> Any:
        """Bring the panel of this `title` into sight, and return it."""
        return self.panels.turn_to(title)

    def _adapt(self) -> None:
        """Without a study there is only the page that opens one."""
        for part in (self._divider, self.explorer):
            part.layout.display = None if self.state.study else "none"
        if not self.state.study:
            self.state.panel = "Data"

    def __repr__(self) -> str:
        return "<Workbench>"
