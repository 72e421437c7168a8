"""The long-ranged parts of the Coulomb and dispersion energies, with conducting boundary conditions."""

import math

import numpy as np

from mfnb.core.jit import compiled
from scripts.forcefield.packing import Packing
from scripts.forcefield.potential import EWALD_RANGE, Potential


@compiled
def reciprocal_sum(
    potential: Potential, packing: Packing, arms: np.ndarray, gradients: np.ndarray, virial: np.ndarray
) -> float:
    """Energy of the asymmetric unit, self energy included. The arguments are those of `real_sum`."""
    cell, copies = packing.cell, len(packing.rotations)
    inverse = np.linalg.inv(cell)
    volume = abs(np.linalg.det(cell))
    fractional, charges, dispersions = _fill_cell(potential, packing, arms, inverse)
    total, independent = len(charges), len(charges) // copies

    splitting = potential.splitting
    longest = 2 * splitting * EWALD_RANGE
    limits = [int(longest * np.sqrt(np.sum(cell[axis] ** 2)) / (2 * np.pi)) for axis in range(3)]
    cos_a, sin_a = _phases(fractional[:, 0], limits[0])
    cos_b, sin_b = _phases(fractional[:, 1], limits[1])
    cos_c, sin_c = _phases(fractional[:, 2], limits[2])
    cos_ab, sin_ab, cosines, sines = np.empty(total), np.empty(total), np.empty(total), np.empty(total)
    coulomb_at_limit, _, dispersion_at_limit, _ = _transforms(longest**2, splitting)

    energy = -(np.pi**1.5) * splitting**3 / 6 * dispersions.sum() ** 2
    pulls, strain, wave = np.zeros((3, independent)), np.zeros((3, 3)), np.empty(3)
    for h in range(limits[0] + 1):
        for k in range(-limits[1] if h else 0, limits[1] + 1):
            row_a, row_b = h + limits[0], k + limits[1]
            for i in range(total):
                cos_ab[i] = cos_a[row_a, i] * cos_b[row_b, i] - sin_a[row_a, i] * sin_b[row_b, i]
                sin_ab[i] = sin_a[row_a, i] * cos_b[row_b, i] + cos_a[row_a, i] * sin_b[row_b, i]
            for m in range(-limits[2] if h or k else 1, limits[2] + 1):
                for x in range(3):
                    wave[x] = 2 * np.pi * (h * inverse[x, 0] + k * inverse[x, 1] + m * inverse[x, 2])
                squared = wave[0] ** 2 + wave[1] ** 2 + wave[2] ** 2
                if squared >= longest**2:
                    continue
                row_c = m + limits[2]
                charge_cos = charge_sin = dispersion_cos = dispersion_sin = 0.0
                for i in range(total):
                    cosine = cos_ab[i] * cos_c[row_c, i] - sin_ab[i] * sin_c[row_c, i]
                    sine = sin_ab[i] * cos_c[row_c, i] + cos_ab[i] * sin_c[row_c, i]
                    cosines[i], sines[i] = cosine, sine
                    charge_cos += charges[i] * cosine
                    charge_sin += charges[i] * sine
                    dispersion_cos += dispersions[i] * cosine
                    dispersion_sin += dispersions[i] * sine
                charge_power, dispersion_power = charge_cos**2 + charge_sin**2, dispersion_cos**2 + dispersion_sin**2

                # The shifts keep the energy continuous when a wave vector crosses the limit.
                coulomb, coulomb_slope, dispersion, dispersion_slope = _transforms(squared, splitting)
                coulomb, dispersion = coulomb - coulomb_at_limit, dispersion - dispersion_at_limit
                energy += coulomb * charge_power - dispersion * dispersion_power
                slope = coulomb_slope * charge_power - dispersion_slope * dispersion_power
                for x in range(3):
                    component = wave[x]
                    for y in range(3):
                        strain[x, y] -= 2 * slope * component * wave[y]
                    for i in range(independent):
                        pulls[x, i] += component * (
                            coulomb * charges[i] * (charge_sin * cosines[i] - charge_cos * sines[i])
                            - dispersion * dispersions[i] * (dispersion_sin * cosines[i] - dispersion_cos * sines[i])
                        )

    atoms = arms.shape[1]
    for x in range(3):
        strain[x, x] -= energy
        for y in range(3):
            virial[x, y] += strain[x, y] / (volume * copies)
        for i in range(independent):
            gradient = 2 * pulls[x, i] / volume
            gradients[i // atoms, i % atoms, x] += gradient
            for y in range(3):  # a strain moves the centres and leaves the molecules rigid
                virial[y, x] -= arms[i // atoms, i % atoms, y] * gradient
    return energy / (volume * copies)


@compiled
def _fill_cell(
    potential: Potential, packing: Packing, arms: np.ndarray, inverse: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fractional coordinates, charges and dispersion factors of all atoms, the asymmetric unit first."""
    total = len(packing.rotations) * arms.shape[0] * arms.shape[1]
    fractional, charges, dispersions = np.empty((total, 3)), np.empty(total), np.empty(total)
    index = 0
    for g in range(len(packing.rotations)):
        to_image = inverse @ packing.rotations[g]
        for molecule in range(arms.shape[0]):
            for atom in range(arms.shape[1]):
                for x in range(3):
                    value = packing.translations[g, x]
                    for y in range(3):
                        value += (arms[molecule, atom, y] + packing.centres[molecule, y]) * to_image[y, x]
                    fractional[index, x] = value
                charges[index], dispersions[index] = potential.charges[atom], potential.dispersions[atom]
                index += 1
    return fractional, charges, dispersions


@compiled
def _phases(coordinates: np.ndarray, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """cos and sin of 2 pi n x for n from -limit to limit, each (2 limit + 1, atoms)."""
    cosines, sines = np.ones((2 * limit + 1, len(coordinates))), np.zeros((2 * limit + 1, len(coordinates)))
    for i in range(len(coordinates)):
        cosine, sine = math.cos(2 * np.pi * coordinates[i]), math.sin(2 * np.pi * coordinates[i])
        for n in range(limit + 1, 2 * limit + 1):
            cosines[n, i] = cosines[n - 1, i] * cosine - sines[n - 1, i] * sine
            sines[n, i] = sines[n - 1, i] * cosine + cosines[n - 1, i] * sine
            cosines[2 * limit - n, i], sines[2 * limit - n, i] = cosines[n, i], -sines[n, i]
    return cosines, sines


@compiled
def _transforms(squared: float, splitting: float) -> tuple[float, float, float, float]:
    """Fourier transforms of the smooth parts of 1/r and 1/r^6, each followed by its derivative by k^2."""
    b = math.sqrt(squared) / (2 * splitting)
    gaussian, tail = math.exp(-b * b), math.sqrt(np.pi) * b * math.erfc(b)
    coulomb = 4 * np.pi * gaussian / squared
    scale = np.pi**1.5 * splitting**3 / 3
    return (
        coulomb,
        -coulomb * (1 / squared + 0.25 / splitting**2),
        scale * (gaussian + 2 * b * b * (tail - gaussian)),
        scale * 0.75 * (tail - gaussian) / splitting**2,
    )
