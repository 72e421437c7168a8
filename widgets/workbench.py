"""The five panels as tabs, beside one map and one viewer."""

from __future__ import annotations

import ipywidgets as w

from mfnb.report import write_report
from mfnb.study.study import Study
from mfnb.views.overview import cost_sentence
from mfnb.widgets.controls import Action, Text, field, free_path, on_change, row, set_options, show, styled
from mfnb.widgets.landscape_map import LandscapeMap
from mfnb.widgets.panels.data import DataPanel
from mfnb.widgets.panels.design import DesignPanel
from mfnb.widgets.panels.navigate import NavigatePanel
from mfnb.widgets.panels.predict import PredictPanel
from mfnb.widgets.panels.rank import RankPanel
from mfnb.widgets.state import State
from mfnb.widgets.view import View
from mfnb.widgets.viewer import CrystalViewer

_CHROME = 232  # pixels of the right-hand column that are not the map or the viewer


class Explorer(View):
    """The map and the viewer side by side."""

    def __init__(self, source: Study | State | None = None) -> None:
        super().__init__(source)
        self.map, self.viewer = LandscapeMap(self.state, 440, 310), CrystalViewer(self.state, 420, 270)
        self.map.layout.width = "450px"
        self.start(w.HBox([self.map, self.viewer], layout=w.Layout(flex_flow="row wrap")))

    def update(self) -> None:
        self.map.reveal()
        self.viewer.reveal()


class Workbench(View):
    """Everything, from the user's files to a ranked landscape and the next batch of jobs."""

    def __init__(self, source: Study | State | None = None, width: int = 1040, height: int = 690) -> None:
        super().__init__(source)
        state = self.state
        self.viewer, self.map = CrystalViewer(state), LandscapeMap(state)  # first, so they answer a click first
        self.data, self.design, self.predict = DataPanel(state), DesignPanel(state), PredictPanel(state)
        self.rank, self.navigate = RankPanel(state), NavigatePanel(state)
        panels = {
            "Data": self.data,
            "Design": self.design,
            "Predict": self.predict,
            "Rank": self.rank,
            "Navigate": self.navigate,
        }
        self.tabs = w.Tab(list(panels.values()), titles=list(panels), layout=w.Layout(flex="1 1 0"))
        self.title, self.property = Text("", "mfnb-oneline"), field(w.Dropdown, "Property", 190)
        self.report = Action(state, "Write report", self._report, lambda: "" if state.study else "Needs a study.")
        self.side = styled(w.VBox([self.map, self.viewer]), "mfnb-scroll")
        self.main = w.HBox([self.tabs, self.side], layout=w.Layout(flex="1 1 0", min_height="0"))
        self.tabs.observe(lambda _: self._switch(), "selected_index")
        on_change(lambda: setattr(state, "name", self.property.value or state.name), self.property)
        self.resize(width, height)
        state.on("study", lambda: self.resize(*self._size))
        self.start(row(self.title, self.property, self.report), self.main)
        self._switch()
        self.map.reveal()
        self.viewer.reveal()

    def resize(self, width: int, height: int) -> None:
        """Fit into this many pixels."""
        column, free = min(max(int(0.42 * width), 400), 760), max(height - _CHROME, 380)
        self.layout.height, self.layout.padding = f"{max(height, 500) - 4}px", "0 4px"
        self.side.layout.width, self.side.layout.padding = f"{column + 22}px", "0 0 0 6px"
        self._size, study = (width, height), self.state.study
        self.map.resize(column, int((0.9 if study and not study.landscape.crystals else 0.52) * free))
        self.viewer.resize(column, int(0.43 * free))

    def _switch(self) -> None:
        for place, panel in enumerate(self.tabs.children):
            panel.reveal(place == self.tabs.selected_index)

    def update(self) -> None:
        study, name = self.state.study, self.state.name
        title = (
            f"{study.path.name if study.path else 'Study in memory'}: {cost_sentence(study).partition('. ')[0]}"
            if study
            else "No study is open."
        )
        self.title.say(title)
        set_options(self.property, study.properties if study else (), name)
        self.property.value = name or None
        show(self.property, len(self.property.options) > 1)

    def _report(self) -> str:
        return f"Wrote {self.state.script.call('', write_report, self.study, free_path(self.state, '-report.html'))}."
