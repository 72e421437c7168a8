"""The 3D view of the selected crystal, beside its facts."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from functools import partial
from typing import NamedTuple

import ipywidgets as w

from mfnb.crystals.crystal import Crystal
from mfnb.crystals.matching import KNOWN_FORM, TWIN, compare_packings
from mfnb.crystals.scene import Scene, build_scene, overlay_scene
from mfnb.names import safe_name
from mfnb.study.study import Study
from mfnb.views.facts import Fact, ValueFacts, overlay_facts, structure_facts
from mfnb.widgets import exports
from mfnb.widgets.fields import Choice, Slot, Tick, slot
from mfnb.widgets.parts import Action, Button, Grid, Group, MaybeParts, Part, Text, note
from mfnb.widgets.sheet import Divider
from mfnb.widgets.stage import Stage, Style
from mfnb.widgets.state import State
from mfnb.widgets.status import enlarge_button, stand_alone, state_of
from mfnb.widgets.view import Findings, Pane, styled

_MOST_ATOMS = 30_000  # that a browser draws smoothly


class Comparison(Enum):
    """What the selected crystal is laid over."""

    NONE = "none"
    HELD = "held"  # another crystal
    START = "start"  # itself, as it was given


@dataclass
class ViewerForm:
    """What the viewer shows of the selected crystal."""

    repeats: int = 1
    axis: int | None = None
    filled: bool = False
    hydrogen_bonds: bool = True
    cell: bool = True
    comparison: Comparison = Comparison.NONE
    held: str = ""


class _Picture(NamedTuple):
    """What is on the stage. The facts beside it, and Save CIF, go by this."""

    study: Study
    id: str
    comparison: Comparison
    held: str
    facts: list[Fact]


class _Side(Pane):
    """The facts of the crystal on the `stage`, and the buttons for it."""

    follows = "level temperature goal"
    needs_study = False

    def __init__(self, state: State, stage: Stage) -> None:
        super().__init__(state)
        self.stage = stage
        self.picture: _Picture | None = None
        self._drawn: object = None
        styled(self, "mfnb-crystal")
        state.on("selected study revision", self.draw_scene)
        self.start()
        self.draw_scene()

    @property
    def form(self) -> ViewerForm:
        """The options."""
        return self.state.form(ViewerForm)

    def findings(self) -> Findings:
        state = self.state
        study = self.study
        ranked = state.ranked() if study.chain(state.name).observed else None
        if not state.selected and state.study is study:
            state.selected = (ranked.table.index if ranked else study.landscape.ids)[0]
        yield "values", ValueFacts(study, ranked)

    def draw_scene(self) -> None:
        """Put the selected crystal on the stage, soon."""
        self.state.scenes.add(self._draw_scene, name=self)

    def _draw_scene(self) -> None:
        study = self.state.study
        id = self.state.selected
        try:
            if not study or id not in study.landscape:
                self._show_nothing()
            elif not study.landscape.crystals:
                self.picture = _Picture(study, id, Comparison.NONE, "", [])
            else:
                self.picture = self._show(study, id)
        except Exception:
            self._show_nothing()  # never the last crystal under this one's name
            raise
        finally:
            self.redraw()

    def _show_nothing(self) -> None:
        self.picture = None
        self._drawn = None
        self.stage.clear()

    def _show(self, study: Study, id: str) -> _Picture:
        form = self.form
        crystal = study.latest_crystal(id)
        given = study.landscape.crystal(id)
        if form.comparison is Comparison.HELD and form.held != id and form.held in study.landscape:
            facts = self._overlay(
                f"{form.held} and {id}", study.latest_crystal(form.held), crystal, is_relaxation=False
            )
        elif form.comparison is Comparison.START and not crystal.same_as(given):
            facts = self._overlay(f"{id} before and after", given, crystal, is_relaxation=True)
        else:
            repeats = max(min(form.repeats, int((_MOST_ATOMS / len(crystal)) ** (1 / 3))), 1)
            style = Style(form.filled, form.hydrogen_bonds, form.cell, form.axis)
            wanted = (id, crystal.positions.tobytes(), repeats, style)
            if wanted != self._drawn:
                self.stage.show(id, build_scene(crystal, repeats), style)
            self._drawn = wanted
            return _Picture(study, id, Comparison.NONE, "", structure_facts(study, id))
        return _Picture(study, id, form.comparison, form.held, facts)

    def _overlay(self, name: str, first: Crystal, second: Crystal, is_relaxation: bool) -> list[Fact]:
        overlay = compare_packings(first, second, KNOWN_FORM if is_relaxation else TWIN)
        scene: Scene = overlay_scene(overlay) if overlay.size else build_scene(second)
        self.stage.show(name, scene, Style())
        self._drawn = None
        return overlay_facts(overlay, first, second)

    def parts(self) -> MaybeParts:
        picture = self.picture
        if picture is None or picture.study is not self.state.study:
            yield note("Click a crystal on the map or in a table.")
            return
        values: ValueFacts | None = self.finding("values")
        id = picture.id
        saving = self._saving_buttons(picture) if self.study.landscape.crystals else None
        if picture.comparison is Comparison.HELD:
            yield Group(Text(self._title(picture.held), "first"), Text(self._title(id), "second"), saving)
            value_facts = values.gap(picture.held, id) if values else []
        elif picture.comparison is Comparison.START:
            yield Group(Text(self._title(id), "name"), Text("as given", "first"), Text("relaxed", "second"), saving)
            value_facts = values.relaxation_gaps(id) if values else []
        else:
            yield Group(Text(self._title(id), "name"), saving)
            value_facts = values.of(id) if values else []
            if self.form.comparison is Comparison.HELD:
                yield Text("Select another crystal to lay over this one.", "lead")
            elif self.form.comparison is Comparison.START:
                yield Text("This crystal has not been relaxed.", "lead")
        yield Group(Grid(value_facts, style="facts"), Grid(picture.facts, style="facts"), style=self.look_of("values"))
        if self.study.landscape.crystals:
            yield Group(*self._packing_buttons(picture, values.twins(id) if values else []))

    def _title(self, id: str) -> str:
        label = self.study.known_forms.get(id)
        return f"{id} ({label})" if label else id

    def _saving_buttons(self, picture: _Picture) -> Part:
        name = safe_name(picture.id)
        ids = [picture.held, picture.id] if picture.comparison is Comparison.HELD else [picture.id]
        return Group(
            Action("Save CIF", partial(exports.save_cif, self.state, ids, f"-{name}"), caption="CIF", hint="Save it"),
            Button("Save picture", partial(self.stage.download, f"{name}.png"), caption="PNG", hint="Save the picture"),
            style="row last",
        )

    def _packing_buttons(self, picture: _Picture, twins: list[str]) -> MaybeParts:
        call = self.state.script.call
        if picture.comparison is Comparison.HELD and picture.held not in twins:
            yield Action("Count as one packing", lambda: call(self.study.join, [picture.held, picture.id]))
        elif twins:
            yield Action("Count as its own packing", lambda: call(self.study.split, [picture.id]))


class _Tools(Pane):
    """The options above the stage."""

    shows = "enlarged"

    def __init__(self, state: State, side: _Side) -> None:
        super().__init__(state)
        self.side = side
        styled(self, "mfnb-bar", "mfnb-small")
        self.start()

    def _option(self, name: str) -> Slot:
        def store(value: object) -> None:
            setattr(self.side.form, name, value)
            self.side.draw_scene()

        return slot(self.side.form, name)._replace(store=store)

    def parts(self) -> MaybeParts:
        form = self.side.form
        views = {"tilted": None, "along a": 0, "along b": 1, "along c": 2}
        comparisons = {"Compare…": Comparison.NONE, "with another": Comparison.HELD}
        if self.finding("has relaxed"):
            comparisons["before and after"] = Comparison.START
        if form.comparison is not Comparison.NONE:
            comparisons = {"stop comparing": comparisons.pop("Compare…")} | comparisons
        yield Group(
            Choice("Cells", self._option("repeats"), {"1 cell": 1, "2×2×2": 2, "3×3×3": 3}, caption=""),
            Choice("View", Slot(form.axis, self._look), views, caption=""),
            Tick("H-bonds", self._option("hydrogen_bonds"), hint="With the molecules that they lead to"),
            Tick("Cell", self._option("cell")),
            Tick("Fill", self._option("filled"), hint="Van der Waals spheres, to see pores"),
            Choice("Compare", Slot(form.comparison, self._compare), comparisons, caption=""),
            Button("Reset view", lambda: self._look(form.axis), caption="Reset"),
            enlarge_button(self.state, "viewer"),
        )

    def findings(self) -> Findings:
        yield "has relaxed", bool(self.study.landscape.crystals) and self.study.geometries()["rmsd"].notna().any()

    def _look(self, axis: int | None) -> None:
        self.side.form.axis = axis
        self.side.stage.reset_camera()
        self.side.stage.redraw()
        self.side.draw_scene()

    def _compare(self, comparison: Comparison) -> None:
        self.side.form.held = self.state.selected
        self._option("comparison").store(comparison)


class CrystalViewer(w.VBox):
    """Whole molecules with the cell and hydrogen bonds, or two packings laid over each other.

    Args:
        source: A study, or a `State` to share with other views.
        height: In pixels, or None to fill the box that it is put in.
    """

    def __init__(self, source: Study | State | None = None, height: int | None = 400) -> None:
        self.state = state_of(source)
        self.stage = Stage()
        self.side = _Side(self.state, self.stage)
        self.tools = _Tools(self.state, self.side)
        self._picture = styled(w.VBox([self.stage.widget]), "mfnb-picture")
        self._divider = Divider()
        super().__init__([self.tools, styled(w.HBox([self._picture, self._divider, self.side]), "mfnb-grows")])
        styled(self, "mfnb", "mfnb-viewer")
        self.layout.height = height and f"{height}px"
        self.layout.flex = height and "1 1 auto"
        stand_alone(self, source, self.state)
        self.state.on("study", self._adapt)
        self._adapt()

    def _adapt(self) -> None:
        """A table without structures has only facts."""
        has_structures = bool(self.state.study and self.state.study.landscape.crystals)
        self.tools.reveal(has_structures)
        for part in (self.tools, self._picture, self._divider):
            part.layout.display = None if has_structures else "none"
        if has_structures:
            self.remove_class("mfnb-facts-alone")
        else:
            self.add_class("mfnb-facts-alone")

    def __repr__(self) -> str:
        return "<CrystalViewer>"
