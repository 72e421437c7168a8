"""The map. It pans, zooms and hovers in the browser; this is the end that supplies its columns."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mfnb.plots import maps
from mfnb.study.study import Study
from mfnb.views import overview
from mfnb.views.atlas import Atlas, make_atlas, usual_range
from mfnb.widgets import marked
from mfnb.widgets.columns import Packed, pack_column, pack_numbers, pack_rows
from mfnb.widgets.fields import Field, slot
from mfnb.widgets.gallery import save_drawings
from mfnb.widgets.parts import Action, Drawing, Json, MaybeParts, Part, note
from mfnb.widgets.sheet import MapSheet
from mfnb.widgets.state import State
from mfnb.widgets.status import View, enlarge_button
from mfnb.widgets.view import Findings, styled

PROJECTIONS = ["descriptor component 1", "descriptor component 2"]  # worked out only when they are chosen


@dataclass
class MapForm:
    """The columns that the user has chosen, under "x", "y" and "colour"."""

    axes: dict[str, str] = field(default_factory=dict)


@dataclass(kw_only=True)
class _Map(Field):
    """The part that browser/src/map/map.jsx draws."""

    points: Packed
    subject: str  # the browser forgets its zoom when this changes
    rings: dict[str, list[str]]
    limits: dict[str, Any]
    save: Action
    enlarge: Part
    for_marked: list[Part]

    def to_json(self, drawing: Drawing) -> Json:
        drawing.tables[self.key] = self.points
        tools = {
            "save": drawing.one(self.save),
            "enlarge": drawing.one(self.enlarge),
            "for_marked": drawing.all(self.for_marked),
        }
        return self._json("map", self.slot.value, subject=self.subject, rings=self.rings, limits=self.limits, **tools)


class LandscapeMap(View):
    """Any column against any other. Hovering names a crystal, clicking selects it, and a lasso marks several."""

    follows = "level temperature"
    shows = "goal preview pins leaders marked enlarged"
    sheet_kind = MapSheet

    def __init__(self, source: Study | State | None = None, height: int | None = 400) -> None:
        super().__init__(source, height)
        styled(self, "mfnb-map-view")

    @property
    def form(self) -> MapForm:
        """The chosen axes."""
        return self.state.form(MapForm, self.state.name)

    def findings(self) -> Findings:
        atlas = make_atlas(self.study, self.state.screen)
        if set(PROJECTIONS) & set(self.form.axes.values()):
            atlas.numbers[PROJECTIONS] = overview.projection(self.study, self.state.name).to_numpy()
        if not atlas.numbers.columns.size:
            yield "empty", note("The map appears once the crystals have values.")
            return
        yield "atlas", atlas
        yield "points", self._pack(atlas)

    def _pack(self, atlas: Atlas) -> Packed:
        study = self.study
        ids = study.landscape.ids
        columns = [pack_column("state", overview.crystal_states(study))]
        for name, values in atlas.numbers.items():
            column = pack_column(name, values) | {"usual": usual_range(values), "focus": atlas.focus.get(name)}
            if name in atlas.computed:
                column["computed"] = atlas.computed[name].to_numpy(np.uint8).tobytes()
            ends = atlas.intervals.get(name, pd.DataFrame())
            columns.append(column | {end: pack_numbers(ends[end]) for end in ends})
        columns += [pack_column(name, values.astype(object)) for name, values in atlas.categories.items()]
        return pack_rows(
            ids.tolist(),
            columns,
            axes=atlas.first_axes(study, self.state.name),
            twins=np.flatnonzero((study.packings() != ids) & ~ids.isin(list(study.known_forms))).tolist(),
            known=[[ids.get_loc(id), label] for id, label in study.known_forms.items()],
            on_request=[name for name in PROJECTIONS if name not in atlas.numbers],
        )

    def parts(self) -> MaybeParts:
        state = self.state
        atlas = self.finding("atlas")
        points = self.finding("points")
        if points is None:
            yield self.found("empty") or note("Drawing the map…")
            return
        batch = state.batch
        chosen = slot(self.form, "axes")._replace(store=self._choose)
        yield _Map(
            "Map",
            chosen._replace(value={"colour": "composition"} | chosen.value) if atlas.relative else chosen,
            points=points,
            subject=f"{id(self.study)} {state.name}",
            rings={
                "leaders": list(state.leaders),
                "batch": [] if batch is None else batch["id"].unique().tolist(),
                "pinned": list(state.pins),
            },
            limits=atlas.limits(self.study, state.goal),
            save=Action("Save map", partial(self._save, atlas), caption="Save", hint="This view, as SVG and PDF"),
            enlarge=enlarge_button(state, "map"),
            for_marked=marked.tools(state),
        )

    def _choose(self, axes: dict[str, str]) -> None:
        self.form.axes = axes
        if set(axes.values()) & set(self.finding("points")["on_request"]):
            self.invalidate()

    def _save(self, atlas: Atlas, view: dict[str, Any]) -> str:
        batch = self.state.batch

        def draw(axes: Axes) -> None:
            maps.landscape_map(
                axes,
                x=atlas.numbers[view["x"]],
                y=atlas.numbers[view["y"]],
                states=overview.crystal_states(self.study),
                known=self.study.known_forms,
                chosen=() if batch is None else batch["id"].unique(),
                front=self.state.leaders,
                colour=atlas.numbers.get(view.get("colour")),
            )
            axes.set(xlim=view["ranges"]["x"], ylim=view["ranges"]["y"])

        return save_drawings(self.state, {"map": draw})
