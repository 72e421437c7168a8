"""The clickable map."""

from __future__ import annotations

import threading
from functools import partial
from typing import Any

import ipywidgets as w
import numpy as np
import pandas as pd
from ipympl.backend_nbagg import Canvas, FigureManager
from matplotlib.figure import Figure

from mfnb.plots import figures, maps
from mfnb.plots.style import Drawing, finish
from mfnb.study.study import Study
from mfnb.views import overview
from mfnb.widgets.controls import Action, Text, field, on_change, row, set_options, show
from mfnb.widgets.gallery import save_drawings
from mfnb.widgets.state import State
from mfnb.widgets.view import View

_REACH = 12  # pixels within which the pointer means a point
_PROJECTIONS = ("descriptor component 1", "descriptor component 2")


class _LockedCanvas(Canvas):
    """The browser's messages and the background updates take turns with the figure."""

    def __init__(self, figure: Figure) -> None:
        self.turn = threading.RLock()
        super().__init__(figure)

    def _handle_message(self, *message: Any) -> None:
        with self.turn:
            super()._handle_message(*message)


class LandscapeMap(View):
    """Any column against any other. Hovering names a crystal, and clicking selects it."""

    def __init__(self, source: Study | State | None = None, width: int = 480, height: int = 300) -> None:
        super().__init__(source)
        self.figure = Figure((width / 100, height / 100), 100, layout="constrained")
        self.canvas = _LockedCanvas(self.figure)
        FigureManager(self.canvas, 0)
        self.canvas.header_visible = self.canvas.footer_visible = self.canvas.resizable = False
        self.canvas.toolbar_visible = "hidden"
        self.x, self.y, self.colour = (field(w.Dropdown, name, 140) for name in ("x", "y", "colour"))
        for control in (self.x, self.y, self.colour):
            control.layout.flex = "1 1 100px"
        self.zoom = w.ToggleButton(
            description="Zoom", tooltip="Drag a box to zoom. Switch off to see everything again."
        )
        save = Action(self.state, "Save map", lambda: save_drawings(self.state, {"map": self.drawing}))
        self.hover = Text("", "mfnb-note", "mfnb-oneline")
        self.empty = Text("The map of the crystals appears here.", "mfnb-note")
        self.body = w.VBox([row(self.x, self.y, self.colour), self.canvas, row(self.hover, self.zoom, save)])
        self.points = pd.DataFrame(columns=[0, 1], dtype=float)
        self.drawing: Drawing = lambda _axes: None
        self._chosen = self._filling = False
        self._shown: object = None
        self.axes = self.figure.add_subplot()
        (self.marker,) = self.axes.plot([], [])
        self.canvas.mpl_connect("motion_notify_event", self._hover)
        self.canvas.mpl_connect("button_press_event", self._click)
        on_change(self._choose, self.x, self.y, self.colour)
        on_change(self._toggle_zoom, self.zoom)
        self.state.on("selected", self._mark)
        self.state.on("batch leaders", self.invalidate)
        self.state.on("study name", self._forget_axes)
        show(self.body, False)
        self.start(self.empty, self.body)

    def resize(self, width: int, height: int) -> None:
        """Set the canvas's size in pixels."""
        with self.canvas.turn:
            self.canvas.handle_resize({"width": width, "height": height})

    def _forget_axes(self) -> None:
        self._chosen = False

    def _choose(self) -> None:
        if not self._filling:
            self._chosen = True
            self.invalidate()

    def update(self) -> None:
        state = self.state
        columns = overview.map_columns(self.study) if state.study else pd.DataFrame()
        show(self.body, not columns.empty)
        show(self.empty, columns.empty)
        if columns.empty:
            return
        self._filling = True
        for control, default in zip(
            (self.x, self.y), figures.default_axes(self.study, columns, state.name), strict=True
        ):
            set_options(control, [*columns, *_PROJECTIONS], default)
            control.value = control.value if self._chosen else default
        set_options(self.colour, ["state", *columns])
        self._filling = False
        if {self.x.value, self.y.value} & set(_PROJECTIONS):
            columns[list(_PROJECTIONS)] = overview.projection(self.study, state.name).to_numpy()
        x, y = columns[self.x.value], columns[self.y.value]
        self.drawing = partial(
            maps.landscape_map,
            x=x,
            y=y,
            states=overview.crystal_states(self.study),
            known=self.study.known_forms,
            chosen=() if state.batch is None else state.batch["id"].unique(),
            front=state.leaders,
            colour=columns.get(self.colour.value),
        )
        with self.canvas.turn:
            view = (
                (self.axes.get_xlim(), self.axes.get_ylim())
                if self.zoom.value and self._shown == (x.name, y.name)
                else None
            )
            self.figure.clear()
            self.axes, self._shown = self.figure.add_subplot(), (x.name, y.name)
            self.drawing(self.axes)
            finish(self.figure)
            (self.marker,) = self.axes.plot(
                [], [], "o", markersize=12, markerfacecolor="none", color="black", markeredgewidth=1.5
            )
            self.axes.set(
                xlim=view[0] if view else self.axes.get_xlim(), ylim=view[1] if view else self.axes.get_ylim()
            )
            self.points = pd.concat([x, y], axis=1, keys=[0, 1]).dropna()
        if not state.selected and len(self.points):
            item = self.study.get_property(state.name)
            known = (self.study.values(item.name, level)["value"] for level in reversed(list(item.levels)))
            state.selected = next(((item.sign * values).idxmin() for values in known if len(values)), x.index[0])
        self._mark()

    def _toggle_zoom(self) -> None:
        with self.canvas.turn:
            self.canvas.toolbar.zoom()
        if not self.zoom.value:
            self.invalidate()

    def _mark(self) -> None:
        with self.canvas.turn:
            self.marker.set_data(*self.points[self.points.index == self.state.selected].to_numpy().T)
        self.hover.say(self._describe(self.state.selected))
        self.canvas.draw_idle()

    def _describe(self, id: str) -> str:
        return "{}: {:.5g}, {:.5g}".format(id, *self.points.loc[id]) if id in self.points.index else ""

    def nearest(self, x: float, y: float) -> str:
        """The id of the point at a position in the canvas's pixels, or "" if there is none."""
        gaps = np.linalg.norm(self.axes.transData.transform(self.points.to_numpy()) - (x, y), axis=1)
        return (
            str(self.points.index[gaps.argmin()])
            if gaps.min(initial=np.inf) <= _REACH * self.canvas.device_pixel_ratio
            else ""
        )

    def _hover(self, event: Any) -> None:
        self.hover.say(self._describe(self.nearest(event.x, event.y) or self.state.selected))

    def _click(self, event: Any) -> None:
        if not self.zoom.value and (id := self.nearest(event.x, event.y)):
            self.state.selected = id
