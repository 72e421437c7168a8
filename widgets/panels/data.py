"""The Data panel: files in, checks, levels and costs, jobs, values and history."""

from __future__ import annotations

from functools import partial
from typing import Any

import ipywidgets as w

from mfnb.study.study import Study
from mfnb.widgets.fields import Segments, slot
from mfnb.widgets.panels.crystals import CrystalsPage
from mfnb.widgets.panels.history import HistoryPage
from mfnb.widgets.panels.levels import LevelsPage
from mfnb.widgets.panels.opening import OpeningPage
from mfnb.widgets.panels.results import ResultsPage
from mfnb.widgets.panels.values import ValuesPage
from mfnb.widgets.parts import MaybeParts
from mfnb.widgets.stack import Stack
from mfnb.widgets.state import State
from mfnb.widgets.status import stand_alone, state_of
from mfnb.widgets.view import Pane, styled

PAGES = {
    "Open": OpeningPage,
    "Crystals": CrystalsPage,
    "Levels": LevelsPage,
    "Results": ResultsPage,
    "Values": ValuesPage,
    "History": HistoryPage,
}


class _PageBar(Pane):
    shows = "page"
    needs_study = False

    def parts(self) -> MaybeParts:
        if self.state.study:
            yield Segments("Page", slot(self.state, "page"), list(PAGES))


class DataPanel(w.VBox):
    """A page each for opening files, and for the crystals, levels, results, values and history of a study.

    Args:
        source: A study, a `State` to share with other views, or None to begin with the user's files.
        height: In pixels, or None to fill the box that it is put in.
    """

    def __init__(self, source: Study | State | None = None, height: int | None = 560) -> None:
        self.state = state_of(source)
        bar = styled(_PageBar(self.state), "mfnb-bar", "mfnb-pages")
        bar.start()
        makers = {title: partial(kind, self.state, height=None) for title, kind in PAGES.items()}
        self.pages = Stack(self.state, "page", makers)
        super().__init__([bar, self.pages])
        styled(self, "mfnb")
        self.layout.height = height and f"{height}px"
        stand_alone(self, source, self.state)

    def turn_to(self, title: str) -> Any:
        """Bring the page of this `title` into sight, and return it."""
        return self.pages.turn_to(title)

    def reveal(self, in_sight: bool = True) -> None:
        """Tell the panel whether it is `in_sight`."""
        self.pages.reveal(in_sight)

    def __repr__(self) -> str:
        return "<DataPanel>"
