"""Pore geometry, with atoms as hard spheres."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from ase.data import atomic_masses, chemical_symbols
from scipy import constants

from mfnb.core.arrays import Floats, Ints
from mfnb.core.porosity.geometry import Pores
from mfnb.crystals.crystal import Crystal
from mfnb.crystals.landscape import Landscape
from mfnb.descriptors.descriptor import Descriptor, Geometries
from mfnb.errors import InputError

# Van der Waals radii in Å of the Cambridge Crystallographic Data Centre, as in Zeo++: 2 Å for any other element.
_KNOWN_RADII = {
    "H": 1.09, "He": 1.40, "Li": 1.82, "C": 1.70, "N": 1.55, "O": 1.52, "F": 1.47, "Ne": 1.54, "Na": 2.27, "Mg": 1.73,
    "Si": 2.10, "P": 1.80, "S": 1.80, "Cl": 1.75, "Ar": 1.88, "K": 2.75, "Ni": 1.63, "Cu": 1.40, "Zn": 1.39,
    "Ga": 1.87, "As": 1.85, "Se": 1.90, "Br": 1.85, "Kr": 2.02, "Pd": 1.63, "Ag": 1.72, "Cd": 1.58, "In": 1.93,
    "Sn": 2.17, "Te": 2.06, "I": 1.98, "Xe": 2.16, "Pt": 1.72, "Au": 1.66, "Hg": 1.55, "Tl": 1.96, "Pb": 2.02,
    "U": 1.86,
}  # fmt: skip
ATOMIC_RADII = np.array([_KNOWN_RADII.get(symbol, 2.0) for symbol in chemical_symbols])

PROBE_RADII = (1.2, 1.8, 2.6)  # Å: about hydrogen, nitrogen or methane, and a small solvent molecule
_HYDROGEN_WIDTH = 2.8  # Å; the narrowest channel that a gas can use
PORE_SIZE_EDGES = (2.0, 5.0, 10.0, math.inf)  # Å

PORE_FEATURES = (
    "density (g/cm³)",
    "void fraction",
    "largest included sphere (Å)",
    "largest included sphere on the free path (Å)",
    "largest free sphere (Å)",
    "largest free sphere in two dimensions (Å)",
    "largest free sphere in three dimensions (Å)",
    f"accessible area, {PROBE_RADII[0]} Å probe (m²/g)",
    *(
        name.format(f"{radius} Å probe")
        for radius in PROBE_RADII
        for name in (
            "accessible area, {} (m²/cm³)",
            "enclosed area, {} (m²/cm³)",
            "accessible volume fraction, {}",
            "enclosed volume fraction, {}",
            "channel dimensionality, {}",
        )
    ),
    "mean pore size (Å)",
    "spread of pore sizes (Å)",
    "volume fraction in pores of 2 to 5 Å",
    "volume fraction in pores of 5 to 10 Å",
    "volume fraction in pores over 10 Å",
)

_GRAMS_PER_DALTON = 1000 * constants.atomic_mass
_CM3_PER_A3, _M2_PER_A2 = 1e-24, 1e-20


class PoreGeometry(NamedTuple):
    """The pores of a crystal as one probe sees them. Areas and volumes are those covered by the probe's centre."""

    included_sphere: float  # Å: diameter of the largest sphere that fits anywhere
    free_sphere: float  # Å: diameter of the largest sphere that can travel through the crystal
    included_sphere_on_path: float  # Å: diameter of the largest sphere that fits in that sphere's channel
    accessible_area: float  # m²/g, in channels
    enclosed_area: float  # m²/g, in pockets
    accessible_fraction: float  # of the volume
    enclosed_fraction: float
    dimensionality: int  # the highest among the channels, or 0 without one
    density: float  # g/cm³


def pore_geometry(
    cell: Floats, positions: Floats, numbers: Ints, probe_radius: float = PROBE_RADII[0], radii: Floats | None = None
) -> PoreGeometry:
    """Measure the pores of one crystal with a spherical probe.

    `cell` (3, 3) has the lattice vectors as rows, `positions` (atoms, 3) are Cartesian, and `numbers` (atoms,) are
    atomic numbers. `radii` (atoms,) replaces `ATOMIC_RADII[numbers]`. All lengths are in Å.
    """
    if not 0 <= probe_radius < math.inf:
        raise InputError(f"probe_radius is {probe_radius}. Give a radius of 0 Å or more.")
    pores, grams = _pores_and_mass(cell, positions, numbers, radii)
    diameters, (view,) = pores.diameters(), pores.views([probe_radius])
    return PoreGeometry(
        diameters.included,
        diameters.free[0],
        diameters.included_on_path,
        view.accessible_area * _M2_PER_A2 / grams,
        view.enclosed_area * _M2_PER_A2 / grams,
        view.accessible_fraction,
        view.enclosed_fraction,
        view.dimensionality,
        grams / (pores.volume * _CM3_PER_A3),
    )


def pore_features(cell: Floats, positions: Floats, numbers: Ints) -> Floats:
    """The `PORE_FEATURES` (28,) of one crystal. The arguments are those of `pore_geometry`."""
    pores, grams = _pores_and_mass(cell, positions, numbers, None)
    cm3 = pores.volume * _CM3_PER_A3
    diameters, (point, *views) = pores.diameters(), pores.views([0, *PROBE_RADII])
    features = [grams / cm3, point.accessible_fraction + point.enclosed_fraction]
    features += [diameters.included, diameters.included_on_path, *diameters.free]
    features += [views[0].accessible_area * _M2_PER_A2 / grams]
    for view in views:
        features += [view.accessible_area * _M2_PER_A2 / cm3, view.enclosed_area * _M2_PER_A2 / cm3]
        features += [view.accessible_fraction, view.enclosed_fraction, view.dimensionality]
    sizes = pores.sizes(PORE_SIZE_EDGES[0])
    in_pores = sizes[sizes > 0].astype(float)
    features += [in_pores.mean(), in_pores.std()] if len(in_pores) else [0, 0]
    return np.concatenate([features, np.histogram(in_pores, PORE_SIZE_EDGES)[0] / len(sizes)])


def _describe(crystal: Crystal) -> Floats:
    return pore_features(crystal.cell, crystal.positions, crystal.numbers)


DESCRIPTOR = Descriptor.per_crystal(name="pores", version=1, describe=_describe, label="Measuring pores")


def pore_table(landscape: Landscape) -> pd.DataFrame:
    """The pore geometry of each crystal of `landscape`, indexed by id. docs/porosity.md explains the columns."""
    rows = DESCRIPTOR.table(Geometries(landscape))
    return pd.DataFrame(rows.astype(float), landscape.ids, list(PORE_FEATURES))


def share_with_channels(landscape: Landscape) -> float:
    """The share of the crystals through which a sphere as wide as a hydrogen molecule can pass."""
    return float((pore_table(landscape)["largest free sphere (Å)"] >= _HYDROGEN_WIDTH).mean())


def _pores_and_mass(cell: Floats, positions: Floats, numbers: Ints, radii: Floats | None) -> tuple[Pores, float]:
    """The pores, and the mass of the cell in g."""
    numbers = np.asarray(numbers, np.int64)
    if np.any((numbers < 0) | (numbers >= len(ATOMIC_RADII))):
        raise InputError(
            f"An atomic number lies outside the periodic table. Give numbers up to {len(ATOMIC_RADII) - 1}."
        )
    pores = Pores(cell, positions, ATOMIC_RADII[numbers] if radii is None else radii)
    return pores, float(atomic_masses[numbers].sum()) * _GRAMS_PER_DALTON
