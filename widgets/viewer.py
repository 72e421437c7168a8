"""The 3D view of the selected crystal, beside another for comparison."""

from __future__ import annotations

import threading
from contextlib import suppress

import ipywidgets as w

from mfnb.crystals.scene import build_scene
from mfnb.formats.exports import export_crystals
from mfnb.names import safe_name
from mfnb.study.study import Study
from mfnb.views.overview import crystal_facts
from mfnb.widgets.controls import Action, Text, button, field, free_path, on_change, row, show
from mfnb.widgets.stage import Stage
from mfnb.widgets.state import State
from mfnb.widgets.view import View

_MOST_ATOMS = 30_000


class CrystalViewer(View):
    """Whole molecules with the cell and hydrogen bonds. Compare holds one crystal while others are selected."""

    def __init__(self, source: Study | State | None = None, width: int = 480, height: int = 280) -> None:
        super().__init__(source)
        self.stages, self.facts = (Stage(), Stage()), (Text(), Text())
        self.held, self.size, self._lock = "", (width, height), threading.RLock()
        self.cells = field(w.Dropdown, "", 78, options=[("1 cell", 1), ("2×2×2", 2), ("3×3×3", 3)], tooltip="Supercell")
        self.axis = field(
            w.Dropdown, "", 80, options=[("tilted", -1), ("along a", 0), ("along b", 1), ("along c", 2)], tooltip="View"
        )
        self.filled = w.ToggleButton(description="Space-fill", tooltip="Van der Waals spheres, to see pores")
        self.bonds = w.ToggleButton(True, description="H-bonds")
        self.box = w.ToggleButton(True, description="Cell")
        self.compare = w.ToggleButton(description="Compare", tooltip="Hold this crystal, then select another")
        picture = button("Save picture", lambda: self.stages[0].download(safe_name(self.state.selected) + ".png"))
        self.saving = row(Action(self.state, "Save CIF", self._save), picture, self.compare)
        self.sides = [w.VBox([stage.widget, facts]) for stage, facts in zip(self.stages, self.facts, strict=True)]
        self.pair = w.HBox(self.sides[:1])
        self.tools = row(self.cells, self.axis, self.filled, self.bonds, self.box)
        on_change(self.update, self.cells, self.axis, self.filled, self.bonds, self.box)
        on_change(self._hold, self.compare)
        self.state.on("selected", self._select)
        self.state.on("study", lambda: setattr(self.compare, "value", False))
        self._drawn: list[object] = [None, None]
        self.resize(width, height)
        self.start(self.tools, self.pair, self.saving)

    def resize(self, width: int, height: int) -> None:
        """Set the canvases' size, together, in pixels."""
        self.size, share = (width, height), width // (2 if self.compare.value else 1) - 2
        for stage, side in zip(self.stages, self.sides, strict=True):
            side.layout.width = f"{share}px"
            stage.resize(share, height)

    def _hold(self) -> None:
        self.held = self.state.selected if self.compare.value else ""
        if self.compare.value and len(self.pair.children) == 1:
            self.pair.children = self.sides  # the second canvas is made once, and only hidden afterwards
        show(self.sides[1], self.compare.value)
        self.resize(*self.size)
        self.update()

    def _select(self) -> None:
        with suppress(KeyError):  # the study is being switched
            self.update()

    def update(self) -> None:
        with self._lock:
            has_crystal = self.state.study and self.state.selected and self.study.landscape.crystals
            for part in (self.tools, self.saving, self.stages[0].widget):
                show(part, has_crystal)
            for side, id in enumerate((self.state.selected, self.held)):
                self.facts[side].say(crystal_facts(self.study, id) if id and self.state.study else "")
                if has_crystal and id:
                    self._draw(side, id)

    def _draw(self, side: int, id: str) -> None:
        axis = None if self.axis.value < 0 else self.axis.value
        options = {
            "filled": self.filled.value,
            "hydrogen_bonds": self.bonds.value,
            "cell": self.box.value,
            "axis": axis,
        }
        if (wanted := (self.study, id, self.cells.value, options)) != self._drawn[side]:
            crystal = self.study.latest_crystal(id)
            repeats = max(min(self.cells.value, int((_MOST_ATOMS / len(crystal)) ** (1 / 3))), 1)
            self.stages[side].show(id, build_scene(crystal, repeats), **options)
            self._drawn[side] = wanted

    def _save(self) -> str:
        script, id = self.state.script, self.state.selected
        script.assign("landscape", self.study.landscape, "study.landscape")
        path = free_path(self.state, f"-{safe_name(id)}.cif")
        return f"Saved {script.call('', export_crystals, self.study.landscape, [id], path)}."
