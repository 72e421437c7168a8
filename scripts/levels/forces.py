"""The forces and stress of one level of an example, as an extended XYZ file."""

from typing import Protocol

import ase.io
import numpy as np
from ase import Atoms

from scripts.examples import Example
from scripts.shelx import read_blocks

# Decimals. They keep the symmetry, and are finer than the calculations.
LENGTH_DECIMALS = 5
FORCE_DECIMALS = 3
STRESS_DECIMALS = 6


class Method(Protocol):
    def with_forces(self, crystal: Atoms) -> Atoms: ...


def fill_forces(example: Example, level: str, method: Method) -> None:
    """Calculate every crystal that the level's file lacks, saving after each."""
    path = example.forces_file(level)
    done = {frame.info["id"] for frame in ase.io.read(path, ":")} if path.exists() else set()
    for block in read_blocks(example.structures_file):
        if block.id not in done:
            text = frame_text(block.id, method.with_forces(block.atoms()))
            with path.open("a") as file:
                file.write(text)
            print(block.id, flush=True)


def frame_text(id: str, atoms: Atoms) -> str:
    """One frame, at half the size that ASE's writer would give it."""
    lattice = _numbers(atoms.cell.array, LENGTH_DECIMALS)
    stress = _numbers(atoms.get_stress(voigt=False), STRESS_DECIMALS)
    lines = [
        str(len(atoms)),
        f'Lattice="{lattice}" Properties=species:S:1:pos:R:3:forces:R:3 id={id} stress="{stress}"',
    ]
    for symbol, position, force in zip(atoms.symbols, atoms.positions, atoms.get_forces(), strict=True):
        lines.append(f"{symbol} {_numbers(position, LENGTH_DECIMALS)} {_numbers(force, FORCE_DECIMALS)}")
    return "\n".join(lines) + "\n"


def _numbers(array: np.ndarray, decimals: int) -> str:
    return " ".join(f"{number:z.{decimals}f}" for number in array.ravel())
