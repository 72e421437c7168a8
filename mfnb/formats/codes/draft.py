"""One job on its way from a template to a folder."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from ase import Atoms
from ase.cell import Cell

from mfnb.errors import InputError

DEFAULT_SPACING = 0.05  # 1/Å, for a template that names no k-points
VACUUM = 14.0  # Å between a gas-phase molecule and its images
FLAGS = re.I | re.M


class Mesh(tuple[int, ...]):
    """Three counts, which a template prints as `4 3 2`."""

    def __str__(self) -> str:
        return " ".join(map(str, self))


@dataclass
class JobDraft:
    template: Path
    atoms: Atoms  # grouped by element; a crystal in a tidy cell, or a molecule in the middle of a cubic box
    gas_phase: bool
    charge: int
    sources: dict[str, str] = field(default_factory=dict)  # the template's text files, before rendering
    files: dict[str, str] = field(default_factory=dict)  # text to write
    copies: dict[str, Path] = field(default_factory=dict)  # files to copy unchanged
    variables: dict[str, Any] = field(default_factory=dict)  # what only this code offers to templates
    meshes: set[Mesh] = field(default_factory=set)  # the answers of `kmesh` and `unit_cells` so far

    @property
    def symbols(self) -> list[str]:
        return self.atoms.get_chemical_symbols()

    @property
    def elements(self) -> list[str]:
        return list(dict.fromkeys(self.symbols))

    def kmesh(self, spacing: float, reciprocal_lengths: np.ndarray | None = None) -> Mesh:
        """The coarsest mesh whose points are at most `spacing` (1/Å, without 2 pi) apart."""
        if not spacing > 0:
            raise ValueError("the k-point spacing must be positive")
        if reciprocal_lengths is None:
            reciprocal_lengths = self.atoms.cell.reciprocal().lengths()
        return self._mesh(reciprocal_lengths / spacing)

    def unit_cells(self, cutoff: float) -> Mesh:
        """The repeats that make the cell at least twice `cutoff` (Å) wide between all opposite faces."""
        return self._mesh(2 * cutoff * self.atoms.cell.reciprocal().lengths() + 1e-5)

    def _mesh(self, least: Iterable[float]) -> Mesh:
        """Round up, and remember that these counts were made for this cell."""
        mesh = Mesh(1 if self.gas_phase else max(1, int(np.ceil(count - 1e-6))) for count in least)
        self.meshes |= {mesh, Mesh([max(mesh)] * 3)}
        return mesh

    def is_own_mesh(self, text: str) -> bool:
        """Whether the first three counts in `text` were made for this cell."""
        return tuple(map(int, re.findall(r"\d+", text)[:3])) in self.meshes

    def require_own_mesh(self, name: str, text: str, remedy: str) -> None:
        if not self.is_own_mesh(text):
            self.refuse(name, f"a fixed k-point mesh cannot suit every cell. Write {remedy} (a spacing in 1/Å)")

    def refuse_fixed(self, name: str, keywords: str, comment: str = "#!") -> None:
        """Stop at a keyword that describes one particular structure, unless a placeholder fills it in."""
        for line in re.split(r"[\n;]", without_comments(self.sources.get(name, ""), comment)):
            if "{{" not in line and (found := re.search(rf"(?<!\w)(?:{keywords})(?!\w)", line, re.I)):
                self.refuse(name, f"{found[0]} belongs to one structure. Remove it, or fill it with a placeholder")

    def require_charge_handled(self, name: str, why: str) -> None:
        if self.charge and not re.search(r"\{[{%][^}]*\bcharge\b", self.sources[name]):
            self.refuse(
                name, f"the molecule has charge {self.charge:+d}, and {why}. Treat it there with {{{{ charge }}}}"
            )

    def refuse(self, name: str, problem: str) -> NoReturn:
        where = self.template if self.template.is_file() else f"{self.template} ({name})"
        raise InputError(f"Template {where}: {problem}.")


def without_comments(text: str, marks: str) -> str:
    """Drop comments that begin with one of `marks` outside quotes."""
    pattern = rf"""("[^"\n]*"|'[^'\n]*')|[ \t]*[{marks}].*"""
    return re.sub(pattern, r"\1", re.sub(rf"^[ \t]*[{marks}].*\n", "", text, flags=re.M))


def without_lines(text: str, keywords: str) -> str:
    """Drop the lines that begin with one of `keywords`."""
    return re.sub(rf"^[ \t]*(?:{keywords})(?!\w).*\n", "", text, flags=FLAGS)


def tidy_crystal(atoms: Atoms) -> Atoms:
    """The same crystal, never its mirror image, in a short right-handed cell with a along x and b in the xy plane."""
    cell = atoms.cell
    reduced = cell.minkowski_reduce()[0]
    if reduced.lengths().sum() < cell.lengths().sum() - 1e-3:
        cell = reduced
    cell = Cell(cell[:] * np.sign(np.linalg.det(cell[:])))
    tidied = Atoms(
        atoms.numbers, cell=cell.cellpar(), scaled_positions=cell.scaled_positions(atoms.positions), pbc=True
    )
    tidied.set_initial_charges(atoms.get_initial_charges())
    tidied.wrap()
    return tidied


def boxed(molecule: Atoms, vacuum: float = VACUUM) -> Atoms:
    """The molecule in the middle of a cube that is `vacuum` (Å) longer than it."""
    box = Atoms(molecule.numbers, molecule.positions, cell=[np.ceil(diameter(molecule) + vacuum)] * 3, pbc=True)
    box.center()
    return box


def diameter(molecule: Atoms) -> float:
    return float(molecule.get_all_distances().max())
