"""Labels beside points. They are placed when the figure is drawn, so that none covers another at any size."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.text import Annotation

from mfnb.core.arrays import Floats
from mfnb.plots.style import literal

_DISTANCES = (8, 15, 24, 36, 52, 72, 100)  # points from a marker to its label's edge, tried nearest first
_DIRECTIONS = 16
_GAP = 1.5  # points kept clear round a label
_LONGEST = 24  # characters
# What a place costs, in points of distance.
_COST_OF_A_POINT = 8  # for each marker that the label hides
_COST_OF_A_CLASH = 1e6  # for leaving the axes, or covering another label or a labelled marker


class Label(NamedTuple):
    """A text for the point (x, y), in data coordinates."""

    text: str
    x: float
    y: float


class _Placer(Artist):
    """Draws nothing itself. It comes before the annotations, and moves each to its best free place."""

    zorder = -1

    def __init__(self, axes: Axes, annotations: Sequence[Annotation], crowd: Floats) -> None:
        super().__init__()
        self._plot = axes
        self._annotations = annotations
        self._crowd = crowd
        self.set_in_layout(False)

    def draw(self, renderer: RendererBase) -> None:
        point = np.asarray(renderer.points_to_pixels(1.0)).item()
        to_pixels = self._plot.transData.transform
        anchors = to_pixels([annotation.xy for annotation in self._annotations])
        crowd = to_pixels(self._crowd)
        crowd = crowd[((crowd > self._plot.bbox.min) & (crowd < self._plot.bbox.max)).all(axis=1)]
        angles = np.linspace(0, 2 * np.pi, _DIRECTIONS, endpoint=False)
        directions = np.tile(np.column_stack([np.cos(angles), np.sin(angles)]), (len(_DISTANCES), 1))
        distances = np.repeat(_DISTANCES, _DIRECTIONS)
        taken = [(anchor, np.full(2, 3 * point)) for anchor in anchors]  # the centre and half size of each box
        for annotation, anchor in zip(self._annotations, anchors, strict=True):
            font = annotation.get_fontproperties()
            width, _, _ = renderer.get_text_width_height_descent(annotation.get_text(), font, ismath=False)
            half = np.array([width, font.get_size_in_points() * point]) / 2 + _GAP * point
            to_edge = half * directions / np.abs(directions).max(axis=1, keepdims=True)
            centres = anchor + directions * distances[:, None] * point + to_edge
            hidden = (np.abs(centres[:, None] - crowd) < half).all(axis=2).sum(axis=1)
            clashes = ((centres - half < self._plot.bbox.min) | (centres + half > self._plot.bbox.max)).sum(axis=1)
            for other, other_half in taken:
                clashes += (np.abs(centres - other) < half + other_half).all(axis=1)
            best = int(np.argmin(distances + _COST_OF_A_POINT * hidden + _COST_OF_A_CLASH * clashes))
            annotation.set_position(tuple((centres[best] - anchor) / point))
            taken.append((centres[best], half))


def label_points(axes: Axes, labels: Sequence[Label], crowd: Floats) -> None:
    """Add `labels` to the `axes`, the most important first, clear of the (n, 2) `crowd` of markers if there is room."""
    annotations = [
        axes.annotate(
            literal(label.text, _LONGEST),
            (label.x, label.y),
            (0, 0),
            textcoords="offset points",
            ha="center",
            va="center",
            fontsize=8,
            arrowprops={"arrowstyle": "-", "color": "black", "linewidth": 0.5, "shrinkA": 0, "shrinkB": 2},
            in_layout=False,
            zorder=5,
        )
        for label in labels
    ]
    if annotations:
        axes.add_artist(_Placer(axes, annotations, np.asarray(crowd, float).reshape(-1, 2)))
