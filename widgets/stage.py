"""One long-lived nglview canvas. All use of nglview's private calls is in this file.

A new widget per crystal would leak WebGL contexts, and nglview's own calls swap structures four times more slowly.
"""

from __future__ import annotations

import json
from itertools import product
from pathlib import Path
from typing import Any

import nglview
import numpy as np
from scipy.spatial.transform import Rotation

from mfnb.core.arrays import Floats, Ints
from mfnb.crystals.elements import SYMBOLS
from mfnb.crystals.scene import Scene

_CORNERS = np.array(list(product((0, 1), repeat=3)))
_EDGES = np.array([(i, j) for i in range(8) for j in range(i) if np.abs(_CORNERS[i] - _CORNERS[j]).sum() == 1])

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
    tilt = Rotation.from_euler("xy", (0, 0) if axis is not None else (10, 14), degrees=True).as_matrix()
    return np.asarray(tilt @ np.array([np.cross(up, towards), up, towards]))


class Stage:
    """Shows one scene at a time in `widget`."""

    def __init__(self) -> None:
        self.widget: Any = nglview.NGLWidget()
        self.widget.add_class("mfnb-stage")
        self.data: dict[str, Any] = {}
        self.widget.observe(lambda _: self.redraw(), ["_ngl_view_id", "loaded"])  # a new view starts blank

    def resize(self, width: int, height: int) -> None:
        """Set the size in pixels."""
        self.widget._view_width, self.widget._view_height = f"{width}px", f"{height}px"
        self.widget.layout.flex = "none"
        self.size = width, height
        self.redraw()

    def show(
        self, name: str, scene: Scene, *, filled: bool, hydrogen_bonds: bool, cell: bool, axis: int | None
    ) -> None:
        """Replace what is shown."""
        corners, rotation = _CORNERS @ scene.cell, looking_along(scene.cell, axis)
        outwards = (scene.cell - corners.mean(axis=0)) @ rotation.T * (1, 1, 0)
        reach = np.ptp(corners @ rotation.T, axis=0)
        size = float(max(reach[1] / 4, reach[0] / 8))
        letters = scene.cell + 0.22 * size * outwards / np.linalg.norm(outwards, axis=1, keepdims=True) @ rotation
        turned = np.vstack([scene.positions[: scene.shown], corners, letters]) @ rotation.T
        extent = 1.1 * np.ptp(turned, axis=0) + (4.0 if filled else 2.2)
        self.data = {
            "name": name,
            "atoms": mol2(scene.positions, scene.numbers, scene.bonds, scene.shown),
            "cell": mol2(np.vstack([corners, letters]), np.full(11, 6), _EDGES, 8),
            "style": "spacefill" if filled else "ball+stick",
            "hydrogenBonds": scene.hydrogen_bonds.tolist() if hydrogen_bonds and not filled else [],
            "showCell": cell,
            "labelSize": size,
            "rotation": Rotation.from_matrix(rotation).as_quat().tolist(),
            "centre": ((turned.min(axis=0) + turned.max(axis=0)) / 2 @ rotation).tolist(),
            "extent": extent.tolist(),
        }
        self.redraw()

    def redraw(self) -> None:
        """Send the scene to every view of the widget."""
        if self.data:
            self._run(_DRAW, self.data | {"size": self.size})

    def download(self, file_name: str) -> None:
        """Have the browser save a picture."""
        self._run(_PICTURE, file_name)

    def _run(self, code: str, data: object) -> None:
        if self.widget.loaded:  # before that, nglview would queue every call for good
            self.widget._execute_js_code(f"(data => {{{code}}})({json.dumps(data)})", fire_once=True)
