"""Figures in a grid, which can be saved as SVG and PDF."""

from __future__ import annotations

import ipywidgets as w

from mfnb.core.progress import track
from mfnb.names import safe_name
from mfnb.plots.style import Drawing, figure_html, make_figure, save_figure
from mfnb.widgets.controls import Action, free_path, show, styled
from mfnb.widgets.state import State


def save_drawings(state: State, drawings: dict[str, Drawing]) -> str:
    """Save each drawing beside the study in both vector formats, and say where."""
    paths = []
    for caption, draw in drawings.items():
        figure, name = make_figure(draw), safe_name(caption.lower().replace(" ", "-"))
        paths += [save_figure(figure, free_path(state, f"-{name}.{kind}")) for kind in ("svg", "pdf")]
    return f"Saved {', '.join(path.name for path in paths)} in {paths[0].parent}."


class Gallery(w.VBox):
    """Drawings by caption."""

    def __init__(self, state: State) -> None:
        self.drawings: dict[str, Drawing] = {}
        self.images = styled(w.HTML(), "mfnb-gallery")
        self.save = Action(state, "Save figures (SVG, PDF)", lambda: save_drawings(state, self.drawings))
        super().__init__([self.images, self.save])
        self.set({})

    def set(self, drawings: dict[str, Drawing]) -> None:
        """Draw and show."""
        drawn = track(drawings.items(), "Drawing figures", len(drawings))
        figures = [figure_html(caption, make_figure(draw, (3.5, 2.5)), "png") for caption, draw in drawn]
        self.drawings, self.images.value = drawings, "".join(figures)
        show(self, drawings)
