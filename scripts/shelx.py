"""The SHELX blocks of an example."""

from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np
from ase import Atoms
from ase.geometry import cellpar_to_cell
from ase.spacegroup.spacegroup import parse_sitesym

from mfnb.formats.structures.shelx import CENTRINGS

DECIMALS = 6


class Block(NamedTuple):
    """A crystal with one whole molecule in its asymmetric unit."""

    id: str
    cell_parameters: np.ndarray  # a, b, c (Å), alpha, beta, gamma (degrees)
    lattice: int  # LATT: the centring, positive if the origin is a centre of inversion
    operations: list[str]  # SYMM, such as "-X,Y+1/2,-Z": those that LATT does not imply
    symbols: list[str]
    fractional: np.ndarray  # (atoms, 3)

    def atoms(self) -> Atoms:
        """The conventional cell, one whole molecule after another."""
        rotations, translations = parse_sitesym(["X,Y,Z", *self.operations], force_positive_translation=False)
        images = self.fractional @ rotations.transpose(0, 2, 1) + translations[:, None]
        if self.lattice > 0:
            images = np.concatenate([images, -images])
        images = np.concatenate([images + shift for shift in [(0, 0, 0), *CENTRINGS[abs(self.lattice)]]])
        images -= np.floor(images.mean(axis=1, keepdims=True))
        cell = cellpar_to_cell(self.cell_parameters)
        return Atoms(self.symbols * len(images), scaled_positions=images.reshape(-1, 3), cell=cell, pbc=True)


def symmetry_cards(rotations: np.ndarray, translations: np.ndarray) -> tuple[int, list[str]]:
    """LATT and SYMM for all operations `rotation @ f + translation` of a conventional cell."""
    traces = np.trace(rotations, axis1=1, axis2=2)
    shifts = {tuple(np.round(shift, 3)) for shift in translations[traces == 3] if shift.any()}
    lattice = next(key for key, each in CENTRINGS.items() if {tuple(np.round(shift, 3)) for shift in each} == shifts)
    centric = any(not shift.any() for shift in translations[traces == -3])
    covered, cards = [np.eye(3)], []
    for rotation, translation in zip(rotations, translations, strict=True):
        if not any((rotation == other).all() or (centric and (rotation == -other).all()) for other in covered):
            covered.append(rotation)
            cards.append(",".join(map(_component, rotation, translation)))
    return lattice if centric else -lattice, cards


def write_blocks(path: Path, blocks: list[Block]) -> None:
    lines = []
    for block in blocks:
        elements = sorted(set(block.symbols))
        cell = " ".join(f"{value:.{DECIMALS}f}" for value in block.cell_parameters)
        lines += [f"TITL {block.id}", f"CELL 1.0 {cell}", f"LATT {block.lattice}"]
        lines += [f"SYMM {operation}" for operation in block.operations]
        lines.append(f"SFAC {' '.join(elements)}")
        for index, (symbol, site) in enumerate(zip(block.symbols, block.fractional, strict=True)):
            label = f"{symbol}{block.symbols[: index + 1].count(symbol)}"
            lines.append(f"{label} {elements.index(symbol) + 1} " + " ".join(f"{x:z.{DECIMALS}f}" for x in site))
        lines.append("END")
    path.write_text("\n".join(lines) + "\n")


def read_blocks(path: Path) -> list[Block]:
    """Read what `write_blocks` wrote."""
    blocks = []
    for text in path.read_text().split("END\n")[:-1]:
        title, cell, lattice, *rest = (line.split() for line in text.splitlines())
        operations = [fields[1] for fields in rest if fields[0] == "SYMM"]
        elements, *sites = rest[len(operations) :]
        symbols = [elements[int(site[1])] for site in sites]
        fractional = np.array([site[2:] for site in sites], dtype=float)
        blocks.append(Block(title[1], np.array(cell[2:], float), int(lattice[1]), operations, symbols, fractional))
    return blocks


def _component(row: np.ndarray, shift: float) -> str:
    text = "".join(("+" if sign > 0 else "-") + axis for sign, axis in zip(row, "XYZ", strict=True) if sign)
    return text.lstrip("+") + (f"+{Fraction(shift).limit_denominator(12)}" if shift else "")
