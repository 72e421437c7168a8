"""Small structures and pools for the tests."""

from functools import cache

import numpy as np
import pandas as pd
from ase import Atoms
from ase.build import molecule

import mfnb

# Formaldehyde in P21/c. The site at x = 0.98 puts the molecule across a face of the cell.
RES = """TITL sample
CELL 0.7 5.2 6.1 7.3 90 104 90
LATT 1
SYMM -x, y+1/2, -z+1/2
SFAC C O H
C1 1 0.2200 0.1500 0.2600
O1 2 0.4500 0.1500 0.2600
H1 3 0.1100 0.3050 0.2600
H2 3 0.1100 -0.0050 0.2600
END
"""

CIF = """data_sample
_cell_length_a 5.2(1)
_cell_length_b 6.1
_cell_length_c 7.3
_cell_angle_alpha 90
_cell_angle_beta 104
_cell_angle_gamma 90
_symmetry_space_group_name_H-M 'P 21/c'
loop_
_atom_site_label
_atom_site_fract_x
_atom_site_fract_y
_atom_site_fract_z
C1 0.2200 0.1500 0.2600
O1 0.4500 0.1500 0.2600
H1A 0.1100 0.3050 0.2600
H1B 0.1100 -0.0050 0.2600
"""
NASTY = ['<b>"x"</b>', "=1+1", "$\\frac$", "../up", "a'; DROP TABLE jobs; --", "$(touch pwned)"]


def packed(*names, length=4.6, seed=0):
    """A crystal with one randomly turned copy of each molecule, in a row along c."""
    rng, atoms = np.random.default_rng(seed), Atoms()
    for place, name in enumerate(names):
        part = molecule(name) if isinstance(name, str) else name.copy()
        part.euler_rotate(*rng.uniform(0, 360, 3), center="COM")
        part.translate(np.array([0, 0, place * length]) - part.get_center_of_mass())
        atoms += part
    atoms.set_cell(np.diag([1, 1, len(names)]) * length * rng.uniform(1, 1.15, 3))
    atoms.pbc = True
    return atoms


def disguised(atoms, seed=0):
    """The same crystal: a skewed supercell, rotated, shifted, wrapped and shuffled."""
    rng, other = np.random.default_rng(seed), atoms.repeat((2, 1, 1))
    other.set_cell(np.array([[1, 1, 0], [0, 1, 0], [2, 1, 1]]) @ other.cell.array)
    other.rotate(rng.uniform(0, 360), rng.normal(size=3), rotate_cell=True)
    other.translate(rng.normal(size=3))
    other.wrap()
    return other[rng.permutation(len(other))]


def water_landscape(count=8, names=None):
    names = names or [f"w{k}" for k in range(count)]
    table = pd.DataFrame({"ff": np.linspace(-50, -40, len(names))}, names)
    return mfnb.Landscape.from_atoms(
        {name: packed("H2O", "H2O", length=3.6, seed=k) for k, name in enumerate(names)}, table
    )


def pool(count=200, seed=0):
    """A table alone: two descriptors, three levels of an energy, and an area that is zero for about half."""
    rng = np.random.default_rng(seed)
    x, y = rng.uniform(-1, 1, (2, count))
    ff = -90 + 5 * rng.normal(size=count)
    pbe = 1.1 * ff + 4 * np.sin(2 * x) + 2 * y + 0.3 * rng.normal(size=count)
    columns = {"x": x, "y": y, "ff": ff, "pbe": pbe, "pbe0": pbe + 10 + 0.7 * x + 0.2 * rng.normal(size=count)}
    columns["area"] = np.maximum(900 * (x - 0.5 * y**2 + 0.15), 0)
    return mfnb.Landscape(pd.DataFrame(columns, [f"c{k}" for k in range(count)]))


def pool_study(levels=None, path=None, seed=0, landscape=None, **options):
    landscape = pool() if landscape is None else landscape
    options = {"unit": "kJ/mol", "descriptor": ["x", "y"]} | options
    study = mfnb.Study.create(
        path, landscape, [mfnb.Property("energy", levels=levels or {"ff": 0, "pbe": 1}, **options)], seed
    )
    study.record("energy", "ff", landscape.table["ff"])
    return study


def play(study, batch):
    """Record a batch from the table's column of the level's name, else the property's."""
    table = study.landscape.table
    for (name, level), rows in batch.groupby(["property", "level"]):
        study.record(name, level, table[level if level in table else name][rows["id"]])
    return study


RECIPES = {"a": ["NH3"], "w": ["H2O"], "aw": ["NH3", "H2O"], "aww": ["NH3", "H2O", "H2O"], "aaw": ["NH3", "NH3", "H2O"]}
LOWEST = {"a": -30.0, "w": -50.0, "aw": -82.0, "aww": -131.0, "aaw": -113.5}
EACH = 8  # crystals of each composition


@cache
def hydrates(kinds=tuple(RECIPES)):
    """Crystal 0 of each composition has the energy in `LOWEST`, and the others lie 0.6 kJ/mol apart above it."""
    rng = np.random.default_rng(0)
    structures = {f"{kind}{k}": packed(*RECIPES[kind], seed=k) for kind in kinds for k in range(EACH)}
    energies = np.array([LOWEST[kind] + 0.6 * k for kind in kinds for k in range(EACH)])
    table = pd.DataFrame({"pbe": energies, "ff": energies + rng.normal(size=len(energies))}, list(structures))
    return mfnb.Landscape.from_atoms(structures, table)
