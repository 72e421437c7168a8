"""PBE forces and stress of an example, as one extended XYZ file."""

import ase.io

from scripts.examples import Example
from scripts.levels.pbe import PBE
from scripts.shelx import read_blocks


def fill_forces(example: Example) -> None:
    """Calculate every crystal that the file lacks, saving after each."""
    path = example.forces_file
    done = {frame.info["id"] for frame in ase.io.read(path, ":")} if path.exists() else set()
    for block in read_blocks(example.structures_file):
        if block.id not in done:
            atoms = PBE().with_forces(block.atoms())
            atoms.info["id"] = block.id
            ase.io.write(path, atoms, append=True)
            print(block.id, flush=True)
