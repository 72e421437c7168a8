"""The forces and stress that come with the columns of a bundled example."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from mfnb.crystals.landscape import Landscape, Origin
from mfnb.names import find_name

if TYPE_CHECKING:
    from ase import Atoms

FOLDER = Path(__file__).parents[1] / "examples"
SOURCE = "bundled example"  # the origin of its columns, which a study's file keeps
_FILES = {level: FOLDER / "oxalic-acid" / f"{level}.extxyz" for level in ("xtb", "pbe")}  # by column


def column_structures(landscape: Landscape, column: str) -> Mapping[str, Atoms]:
    """By id, the structures that the values of a `column` were computed on, with their forces; empty for most."""
    name = find_name(column, landscape.table.columns, "column")
    is_bundled = landscape.origins.get(name, Origin("")).source == SOURCE
    return _read(_FILES[name]) if is_bundled and name in _FILES and landscape.crystals else {}


@cache
def _read(path: Path) -> dict[str, Atoms]:
    from ase.io import iread

    return {atoms.info["id"]: atoms for atoms in iread(path, format="extxyz")}
