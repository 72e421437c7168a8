"""The cells and k-points that the electronic-structure levels work in."""

import itertools

import numpy as np
import spglib
from ase import Atoms
from ase.build import make_supercell
from ase.geometry import minkowski_reduce

SYMMETRY_TOLERANCE = 1e-3  # Å
LARGEST_GRID = 48  # k-points before symmetry


def primitive_cell(atoms: Atoms) -> Atoms:
    """The smallest cell, with the shortest edges."""
    cell = (atoms.cell.array, atoms.get_scaled_positions(), atoms.numbers)
    lattice, fractional, numbers = spglib.standardize_cell(cell, to_primitive=True, symprec=SYMMETRY_TOLERANCE)
    primitive = Atoms(numbers, fractional @ lattice, cell=minkowski_reduce(lattice)[0], pbc=True)
    primitive.wrap()
    return primitive


def supercell(atoms: Atoms, length: float) -> Atoms:
    """The smallest supercell in which no atom is closer than a length (Å) to its own image."""
    size = 1
    while not len(candidates := _superlattices(atoms, size, length, np.eye(3)[None])):
        size += 1
    larger = make_supercell(atoms, max(candidates, key=lambda matrix: _shortest_vector(matrix @ atoms.cell.array)))
    larger.set_cell(minkowski_reduce(larger.cell.array)[0])
    larger.wrap()
    return larger


def usable_rotations(atoms: Atoms) -> np.ndarray:
    """The point group, or the identity alone if it mixes edges of different length, (rotations, 3, 3).

    Such edges would need equally many grid points. That grid is slow, and finer than those of the other crystals.
    """
    cell = (atoms.cell.array, atoms.get_scaled_positions(), atoms.numbers)
    rotations = spglib.get_symmetry(cell, symprec=1e-5)["rotations"]
    first, second = np.nonzero(rotations.any(axis=0))
    edges = atoms.cell.lengths()
    return rotations if np.allclose(edges[first], edges[second]) else np.eye(3, dtype=int)[None]


def kpoint_grid(atoms: Atoms, length: float, rotations: np.ndarray) -> np.ndarray:
    """The regular grid with the fewest irreducible points that is as fine as a `supercell` of that length.

    The grid need not follow the cell's axes, and may be shifted by half a step. Fractional, (points, 3).
    """
    rotations = np.unique(np.concatenate([rotations, -rotations]), axis=0)  # time reversal
    best, best_rank, size = np.empty((0, 3)), (np.inf, 0.0), 1
    while size <= min(best_rank[0] * len(rotations), LARGEST_GRID):
        for matrix in _superlattices(atoms, size, length, rotations):
            inverse, shortest = np.linalg.inv(matrix).T, _shortest_vector(matrix @ atoms.cell.array)
            steps = np.indices(np.diag(matrix)).reshape(3, -1).T
            for shift in itertools.product((0.0, 0.5), repeat=3):
                points = (steps + shift) @ inverse
                rank = (_irreducible_count(points, rotations), -shortest)
                if np.isfinite(rank[0]) and rank < best_rank:
                    best, best_rank = points - np.rint(points), rank
        size += 1
    return best


def _superlattices(atoms: Atoms, size: int, length: float, rotations: np.ndarray) -> np.ndarray:
    """Integer matrices of the superlattices of an index that keep the rotations and have no vector below a length."""
    matrices = np.array(
        [
            [[a, b, c], [0, d, e], [0, 0, f]]
            for a, d, f in itertools.product([n for n in range(1, size + 1) if size % n == 0], repeat=3)
            if a * d * f == size
            for b, c, e in itertools.product(range(d), range(f), range(f))
        ]
    )
    for rotation in rotations:
        matrices = matrices[_is_integer(matrices @ rotation.T @ np.linalg.inv(matrices)).all(axis=1)]
    limits = np.ceil(length * np.linalg.norm(atoms.cell.reciprocal(), axis=1)).astype(int)
    vectors = np.indices(2 * limits + 1).reshape(3, -1).T - limits
    too_short = vectors[vectors.any(axis=1) & (np.linalg.norm(vectors @ atoms.cell.array, axis=1) < length)]
    return matrices[~_is_integer(too_short @ np.linalg.inv(matrices)).any(axis=1)]


def _irreducible_count(points: np.ndarray, rotations: np.ndarray) -> float:
    """Infinity if the rotations do not map the points onto each other."""
    matches = _is_integer((points @ rotations)[:, :, None] - points)
    if not matches.any(axis=2).all():
        return np.inf
    return len(np.unique(matches.argmax(axis=2).min(axis=0)))


def _shortest_vector(cell: np.ndarray) -> float:
    return float(np.linalg.norm(minkowski_reduce(cell)[0], axis=1).min().round(6))


def _is_integer(vectors: np.ndarray) -> np.ndarray:
    return (np.abs(vectors - np.rint(vectors)) < 1e-6).all(axis=-1)
