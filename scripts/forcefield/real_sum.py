"""The short-ranged part of the lattice energy."""

import numpy as np

from mfnb.core.jit import compiled
from scripts.forcefield.packing import Packing
from scripts.forcefield.potential import SPLINE_STEP, Potential


@compiled
def real_sum(
    potential: Potential, packing: Packing, arms: np.ndarray, gradients: np.ndarray, virial: np.ndarray
) -> float:
    """Energy of the asymmetric unit. Adds to the atoms' `gradients` and to the rigid-molecule `virial` (3, 3).

    `arms` holds each atom's offset from its molecule's centre. Like `gradients` it is (molecules, atoms, 3).
    """
    cell, rotations, translations = packing.cell, packing.rotations, packing.translations
    inverse = np.linalg.inv(cell)
    fractional = packing.centres @ inverse
    energy = 0.0
    for g in range(len(rotations)):
        # An operation and its inverse give the same contacts, so only one of them is summed.
        undone_by = _inverse_operation(rotations, g)
        turn = inverse @ rotations[g] @ cell
        for b in range(len(arms)):
            image_arms = arms[b] @ turn
            image_centre = fractional[b] @ rotations[g] + translations[g]
            image_gradients = np.zeros_like(image_arms)
            for a in range(b + 1):
                if a == b and undone_by < g:
                    continue
                shifts, separations = _images_in_reach(potential, cell, inverse, image_centre - fractional[a])
                weights = np.ones(len(shifts))
                if a == b and undone_by == g:
                    weights = _weights_among_inverses(rotations[g], translations[g], shifts, g == 0)
                energy += _contacts(
                    potential, arms[a], image_arms, separations, weights, gradients[a], image_gradients, virial
                )
            gradients[b] += image_gradients @ np.ascontiguousarray(turn.T)
    return energy


@compiled
def _inverse_operation(rotations: np.ndarray, g: int) -> int:
    for other in range(len(rotations)):
        if np.trace(rotations[g] @ rotations[other]) > 2.5:
            return other
    raise ValueError("The operations do not form a group")


@compiled
def _images_in_reach(
    potential: Potential, cell: np.ndarray, inverse: np.ndarray, offset: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Lattice shifts at which a molecule at a fractional offset can interact, and its Cartesian offsets there."""
    reach = potential.cutoff + 2 * potential.radius
    low, high = np.empty(3, np.int64), np.empty(3, np.int64)
    for axis in range(3):
        extent = reach * np.sqrt(inverse[0, axis] ** 2 + inverse[1, axis] ** 2 + inverse[2, axis] ** 2)
        low[axis], high[axis] = np.ceil(-offset[axis] - extent), np.floor(-offset[axis] + extent) + 1
    capacity = (high[0] - low[0]) * (high[1] - low[1]) * (high[2] - low[2])
    shifts, separations = np.empty((capacity, 3)), np.empty((capacity, 3))
    count = 0
    for i in range(low[0], high[0]):
        for j in range(low[1], high[1]):
            for k in range(low[2], high[2]):
                squared = 0.0
                for x in range(3):
                    part = (offset[0] + i) * cell[0, x] + (offset[1] + j) * cell[1, x] + (offset[2] + k) * cell[2, x]
                    separations[count, x] = part
                    squared += part * part
                shifts[count, 0], shifts[count, 1], shifts[count, 2] = i, j, k
                count += squared < reach * reach
    return shifts[:count], separations[:count]


@compiled
def _weights_among_inverses(
    rotation: np.ndarray, translation: np.ndarray, shifts: np.ndarray, is_identity: bool
) -> np.ndarray:
    """For a rotation that undoes itself: 1 and 0 for two shifts that undo each other, 1/2 for one that is its own."""
    weights = np.full(len(shifts), 0.0 if is_identity else 0.5)
    for image in range(len(shifts)):
        for x in range(3):
            excess = shifts[image, x] + translation[x]
            for y in range(3):
                excess += (shifts[image, y] + translation[y]) * rotation[y, x]
            if abs(excess) > 0.5:
                weights[image] = 1.0 if excess > 0 else 0.0
                break
    return weights


@compiled
def _contacts(
    potential: Potential,
    arms: np.ndarray,
    image_arms: np.ndarray,
    separations: np.ndarray,
    weights: np.ndarray,
    gradients: np.ndarray,
    image_gradients: np.ndarray,
    virial: np.ndarray,
) -> float:
    """Weighted energy between one molecule and translated copies of another."""
    splines, spline_of_pair = potential.splines, potential.spline_of_pair
    cutoff_squared, reach_squared = potential.cutoff**2, (potential.cutoff + potential.radius) ** 2
    near, squares = np.empty(len(arms), np.uint64), np.empty(len(arms))
    energy = 0.0
    for image in range(len(weights)):
        weight = weights[image]
        if weight == 0:
            continue
        for i in range(len(arms)):
            x = separations[image, 0] - arms[i, 0]
            y = separations[image, 1] - arms[i, 1]
            z = separations[image, 2] - arms[i, 2]
            if x * x + y * y + z * z > reach_squared:
                continue
            count = 0
            for j in range(len(arms)):
                squared = (x + image_arms[j, 0]) ** 2 + (y + image_arms[j, 1]) ** 2 + (z + image_arms[j, 2]) ** 2
                near[count], squares[count] = j, squared
                count += squared < cutoff_squared
            pull_x = pull_y = pull_z = 0.0
            for contact in range(count):
                atom = near[contact]
                r = np.sqrt(squares[contact]) + 1e-12
                pair, interval = np.uint64(spline_of_pair[i, atom]), np.uint64(np.int64(r / SPLINE_STEP))
                t = r - np.int64(interval) * SPLINE_STEP
                cubic, square = splines[pair, interval, 0], splines[pair, interval, 1]
                linear = splines[pair, interval, 2]
                energy += weight * (((cubic * t + square) * t + linear) * t + splines[pair, interval, 3])
                slope = weight * ((3 * cubic * t + 2 * square) * t + linear) / r
                along_x = slope * (x + image_arms[atom, 0])
                along_y = slope * (y + image_arms[atom, 1])
                along_z = slope * (z + image_arms[atom, 2])
                image_gradients[atom, 0] += along_x
                image_gradients[atom, 1] += along_y
                image_gradients[atom, 2] += along_z
                pull_x, pull_y, pull_z = pull_x + along_x, pull_y + along_y, pull_z + along_z
            gradients[i, 0] -= pull_x
            gradients[i, 1] -= pull_y
            gradients[i, 2] -= pull_z
            for axis in range(3):
                virial[axis, 0] += separations[image, axis] * pull_x
                virial[axis, 1] += separations[image, axis] * pull_y
                virial[axis, 2] += separations[image, axis] * pull_z
    return energy
