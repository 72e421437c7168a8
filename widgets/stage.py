"""One long-lived nglview canvas. All use of nglview's private calls is in this file.

A new widget per crystal would leak WebGL contexts, and nglview's own calls swap structures four times more slowly.
"""

from __future__ import annotations

import json
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import nglview
import numpy as np
from scipy.spatial.transform import Rotation

from mfnb.core.arrays import Floats, Ints
from mfnb.crystals.elements import SYMBOLS
from mfnb.crystals.scene import Scene

_CORNERS = np.array(list(product((0, 1), repeat=3)))
_EDGES = np.array([(i, j) for i in range(8) for j in range(i) if np.abs(_CORNERS[i] - _CORNERS[j]).sum() == 1])
_LETTER_GAP = 0.06  # of the cell's size, between an axis's end and its letter
_CARBON = 6
_QUARTER_TURN = np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]])  # about the line of sight
_TILT = (10, 14)  # degrees about x and y

_DRAW = Path(__file__).with_name("stage.js").read_text()
_PICTURE = """
this.stage.makeImage({factor: 3, antialias: true, transparent: true}).then(blob => {
  const link = Object.assign(document.createElement("a"), {href: URL.createObjectURL(blob), download: data});
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 10000);
});
"""


def mol2(positions: Floats, numbers: Ints, bonds: Ints, shown: int) -> str:
    """The one format in which NGL takes any number of atoms with their bonds as given. Residue 1 is those `shown`."""
    lines = ["@<TRIPOS>MOLECULE", "crystal", f"{len(numbers)} {len(bonds)}", "SMALL", "NO_CHARGES", "@<TRIPOS>ATOM"]
    for serial, (number, (x, y, z)) in enumerate(zip(numbers.tolist(), positions.tolist(), strict=True), 1):
        lines.append(
            f"{serial} {SYMBOLS[number]} {x:.3f} {y:.3f} {z:.3f} {SYMBOLS[number].upper()} {1 + (serial > shown)} MOL 0"
        )
    lines += ["@<TRIPOS>BOND", *(f"{serial} {i + 1} {j + 1} 1" for serial, (i, j) in enumerate(bonds.tolist(), 1))]
    return "\n".join(lines) + "\n"


def looking_along(cell: Floats, axis: int | None) -> Floats:
    """The rotation (3, 3) that points a cell axis at the viewer or, for None, the shortest one slightly aside."""
    along = int(np.linalg.norm(cell, axis=1).argmin()) if axis is None else axis
    towards = -cell[along] / np.linalg.norm(cell[along])  # NGL's camera looks along +z
    across = max(np.delete(cell, along, axis=0), key=lambda vector: np.linalg.norm(np.cross(vector, towards)))
    up = np.cross(across, towards) / np.linalg.norm(np.cross(across, towards))
    tilt = Rotation.from_euler("xy", (0, 0) if axis is not None else _TILT, degrees=True).as_matrix()
    return np.asarray(tilt @ np.array([np.cross(up, towards), up, towards]))


class Style(NamedTuple):
    """How a scene is drawn. `axis` is the cell axis to look along, or None for a tilted view."""

    filled: bool = False
    hydrogen_bonds: bool = True
    cell: bool = True
    axis: int | None = None


class Stage:
    """Shows one scene at a time in `widget`.

    Each crystal is sent already turned to its standard view, so the camera stays as the user has turned it.
    """

    def __init__(self) -> None:
        self.widget: Any = nglview.NGLWidget()
        self.widget.add_class("mfnb-stage")
        self.data: dict[str, Any] = {}
        self._resets = 0
        self.widget.observe(lambda _: self.redraw(), ["_ngl_view_id", "loaded"])  # a new view starts blank

    def show(self, name: str, scene: Scene, style: Style) -> None:
        """Replace what is shown by a `scene` called `name`, in a `style`."""
        positions = scene.positions
        box = None
        if scene.cell is not None:
            rotation = looking_along(scene.cell, style.axis)
            width, height, _ = np.ptp(np.vstack([positions, _CORNERS @ scene.cell]) @ rotation.T, axis=0)
            if height > width:  # the canvas is wider than it is high
                rotation = _QUARTER_TURN @ rotation
            positions = positions @ rotation.T
            box = _cell_mol2(scene.cell @ rotation.T) if style.cell else None
        has_contacts = style.hydrogen_bonds and not style.filled
        self.data = {
            "name": name,
            "atoms": mol2(positions, scene.numbers, scene.bonds, scene.shown),
            "cell": box,
            "isOverlay": scene.cell is None,
            "isFilled": style.filled,
            "hydrogenBonds": scene.hydrogen_bonds.tolist() if has_contacts else [],
        }
        self.redraw()

    def clear(self) -> None:
        """Show nothing."""
        self.data = {"name": "", "atoms": None}
        self.redraw()

    def reset_camera(self) -> None:
        """Go back to the standard view with the next scene."""
        self._resets += 1

    def redraw(self) -> None:
        """Send the scene to every view of the widget."""
        if self.data:
            self._run(_DRAW, self.data | {"resets": self._resets})

    def download(self, file_name: str) -> None:
        """Have the browser save a picture under this `file_name`."""
        self._run(_PICTURE, file_name)

    def _run(self, code: str, data: object) -> None:
        if self.widget.loaded:  # before that, nglview would queue every call for good
            self.widget._execute_js_code(f"(data => {{{code}}})({json.dumps(data)})", fire_once=True)


def _cell_mol2(cell: Floats) -> str:
    """The cell's corners and edges as atoms and bonds, then a place for the letter at the end of each axis."""
    corners = _CORNERS @ cell
    outwards = (cell - corners.mean(axis=0)) * (1, 1, 0)
    step = _LETTER_GAP * np.ptp(corners[:, :2], axis=0).max()
    letters = cell + step * outwards / np.linalg.norm(outwards, axis=1, keepdims=True)
    points = np.vstack([corners, letters])
    return mol2(points, np.full(len(points), _CARBON), _EDGES, len(corners))
