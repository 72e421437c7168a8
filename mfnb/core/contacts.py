"""What a force field gets wrong, as sums over intermolecular contacts: pair potentials, direction, electrostatics."""

import math
from typing import NamedTuple

import numpy as np

from mfnb.core.arrays import Floats, Ints
from mfnb.core.jit import compiled

CUTOFF = 9.3  # Å
NODES, NODE_STEP = 64, 0.05  # distances are binned in units of the sum of van der Waals radii
NEAR_NODES, NEAR_CUTOFF = 36, 5.5  # the same for the directional sums, which end at this distance in Å
DIRECTIONS = 12
_SCREENING = 0.25  # 1/Å; Wolf's damping, which makes the Coulomb sum converge within the cutoff
_TABLE_STEP = 0.005  # Å


def _coulomb_table() -> Floats:
    r = np.maximum(np.arange(0, CUTOFF + 0.02, _TABLE_STEP), 0.2)
    potential = np.array([math.erfc(_SCREENING * x) for x in r]) / r
    field = (potential + 2 * _SCREENING / np.sqrt(np.pi) * np.exp(-((_SCREENING * r) ** 2))) / r**2
    end = int(CUTOFF / _TABLE_STEP)
    # Row 0 is for other molecules. Row 1 takes the bare interaction out again within a molecule.
    other = np.column_stack([potential - potential[end], field - field[end]])
    return np.stack([other, other - np.column_stack([1 / r, 1 / r**3])])


_COULOMB = _coulomb_table()


class Sites(NamedTuple):
    """The atoms of one cell. `axes` (atoms, 3) and `tensors` (atoms, 3, 3) sum each atom's unit bond vectors and
    their outer products. `owner` is an atom's molecule, or -1 in a framework; `radii` are in Å."""

    positions: Floats
    owner: Ints
    types: Ints
    radii: Floats
    charges: Floats
    axes: Floats
    tensors: Floats


@compiled
def bond_frames(starts: Ints, vectors: Floats) -> tuple[Floats, Floats]:
    """`axes` and `tensors` of `Sites` from a bond list."""
    axes, tensors = np.zeros((len(starts) - 1, 3)), np.zeros((len(starts) - 1, 3, 3))
    for i in range(len(starts) - 1):
        for p in range(starts[i], starts[i + 1]):
            square = vectors[p, 0] ** 2 + vectors[p, 1] ** 2 + vectors[p, 2] ** 2
            for a in range(3):
                axes[i, a] += vectors[p, a] / np.sqrt(square)
                for b in range(3):
                    tensors[i, a, b] += vectors[p, a] * vectors[p, b] / square
    return axes, tensors


@compiled
def contact_sums(
    sites: Sites, centres: Ints, weights: Floats, neighbours: tuple[Ints, Ints, Floats], type_count: int
) -> tuple[Floats, Floats, Floats, Floats]:
    """Sum over the `neighbours` of `centres`, each centre counted `weights` times. With T types, returns:

    - histograms (2, T, T, NODES) of distances between and within molecules;
    - (T, T, NEAR_NODES, DIRECTIONS): close contacts times functions of their direction to both atoms' bonds;
    - (centres, T, 4): field and potential at each centre from other molecules, for unit charges on each type;
    - (centres, 4): the same for the sites' own charges.
    """
    starts, atoms, vectors = neighbours
    positions, owner, types, radii, charges, axes, tensors = sites
    histograms = np.zeros((2, type_count, type_count, NODES))
    directional = np.zeros((type_count, type_count, NEAR_NODES, DIRECTIONS))
    unit_fields, fields = np.zeros((len(centres), type_count, 4)), np.zeros((len(centres), 4))
    shapes = np.empty(DIRECTIONS)
    for c in range(len(centres)):
        i = centres[c]
        own_image = -2 * _SCREENING / np.sqrt(np.pi) - math.erfc(_SCREENING * CUTOFF) / CUTOFF
        unit_fields[c, types[i], 3], fields[c, 3] = own_image, own_image * charges[i]
        for p in range(starts[c], starts[c + 1]):
            j, x, y, z = atoms[p], vectors[p, 0], vectors[p, 1], vectors[p, 2]
            r = np.sqrt(x * x + y * y + z * z)
            scaled = r / (radii[i] + radii[j])
            within = 0
            if owner[i] == owner[j]:
                gap = abs(positions[j, 0] - positions[i, 0] - x) + abs(positions[j, 1] - positions[i, 1] - y)
                gap += abs(positions[j, 2] - positions[i, 2] - z)
                within = int(gap < 0.1 if owner[i] >= 0 else scaled < 0.8)

            at = int(r / _TABLE_STEP)
            part = r / _TABLE_STEP - at
            potential = _COULOMB[within, at, 0] * (1 - part) + _COULOMB[within, at + 1, 0] * part
            field = _COULOMB[within, at, 1] * (1 - part) + _COULOMB[within, at + 1, 1] * part
            for k, value in enumerate((-field * x, -field * y, -field * z, potential)):
                unit_fields[c, types[j], k] += value
                fields[c, k] += value * charges[j]

            node = int(scaled / NODE_STEP)
            part = scaled / NODE_STEP - node
            if node < NODES - 1:
                weight = weights[c] * _taper(CUTOFF - r, 2.5)
                histograms[within, types[i], types[j], node] += weight * (1 - part)
                histograms[within, types[i], types[j], node + 1] += weight * part
            if not within and r < NEAR_CUTOFF and node < NEAR_NODES - 1:
                _direction_shapes(axes, tensors, i, j, (x / r, y / r, z / r), shapes)
                weight = weights[c] * _taper(NEAR_CUTOFF - r, 1.0)
                for k in range(DIRECTIONS):
                    directional[types[i], types[j], node, k] += weight * (1 - part) * shapes[k]
                    directional[types[i], types[j], node + 1, k] += weight * part * shapes[k]
    return histograms, directional, unit_fields, fields


@compiled
def _taper(room: float, width: float) -> float:
    t = min(room / width, 1.0)
    return t * t * (3 - 2 * t)


@compiled
def _direction_shapes(axes: Floats, tensors: Floats, i: int, j: int, u: tuple[float, ...], out: Floats) -> None:
    """Six invariants of the contact's direction u with atom i's bonds, then six that involve atom j's too."""
    a = b = s = t = ab = st = bsb = 0.0
    for k in range(3):
        a, b, ab = a + u[k] * axes[i, k], b - u[k] * axes[j, k], ab + axes[i, k] * axes[j, k]
        for m in range(3):
            s, t = s + u[k] * tensors[i, k, m] * u[m], t + u[k] * tensors[j, k, m] * u[m]
            st, bsb = st + tensors[i, k, m] * tensors[j, k, m], bsb + axes[j, k] * tensors[i, k, m] * axes[j, m]
    for k, value in enumerate((a, s, a * a, s * s, a * s, a * a * a, a * b, ab, s * b, s * t, st / 2, bsb)):
        out[k] = value
