"""Grand-canonical Monte Carlo of a Lennard-Jones gas whose molecules sit on the points of a fine periodic grid.

A sum over grid points is the trapezoidal rule for a smooth periodic integrand, so it converges much faster with the
spacing than interpolated energies do. Each molecule's energy is kept up to date, which makes a trial deletion free.
Energies are in units of kT.
"""

from typing import NamedTuple

import numpy as np

from mfnb.core.arrays import Floats, Ints
from mfnb.core.jit import compiled, inlined
from mfnb.core.porosity.grids import cell_heights
from mfnb.core.porosity.lennard_jones import LennardJones, Single, pair_energy

INSERTION_SHARE, DELETION_SHARE = 0.55, 0.3  # of the trial moves; the rest are translations
TRANSLATION_REACH = 0.7  # Å along each cell vector
CROWDED_DENSITY = 0.003  # molecules per Å³ at which insertions begin to find their place taken
PROPOSALS = 256  # sites drawn at a time, so that their cache misses overlap
LANES = 16  # the energy loop runs to a multiple of this, and so has no scalar remainder

# A molecule is a column: its three fractions of the box (NaN in an unused column), then these rows.
ENERGY, WEIGHT, ROWS = 3, 4, 5


class Box(NamedTuple):
    """A supercell at least two cutoffs wide, and all that a simulation needs to know of it."""

    weights: Floats  # the crystal's Boltzmann factor on the grid of one cell
    sites: Floats  # (sites, 4) the three indices and the weight of each grid point whose weight is not zero
    repeats: Ints  # (3,) cells along each vector
    hops: Ints  # (3,) longest translation in grid steps
    constants: tuple[Single, ...]  # the box's lower triangle in Å, then the last four arguments of `pair_energy`
    tail: float  # n molecules have a tail correction of n² times this
    volume: float  # Å³


def simulation_box(cell: Floats, weights: Floats, gas: LennardJones, temperature: float) -> Box:
    """Prepare `cell` (3, 3) for simulation. `weights` is a grid of Boltzmann factors; `gas` has one site."""
    repeats = np.ceil(2 * gas.cutoff / cell_heights(cell) - 1e-9).astype(np.int64)
    supercell = cell * repeats[:, None]
    volume = abs(float(np.linalg.det(supercell)))
    sites = np.empty((np.count_nonzero(weights), 4), np.float32)
    _list_sites(weights, sites)
    hops = np.ceil(TRANSLATION_REACH * np.array(weights.shape) / np.linalg.norm(cell, axis=1) - 0.5).clip(min=1)
    triangle = np.linalg.cholesky(supercell @ supercell.T)[np.tril_indices(3)]
    constants = tuple(np.array([*triangle, *gas.coefficients(temperature)[:, 0], gas.cutoff**2], np.float32))
    return Box(
        weights, sites, repeats, hops.astype(np.int64), constants, gas.tail() / (2 * volume * temperature), volume
    )


class Chain:
    """A Markov chain that starts from an empty box. `activity` is the fugacity over kT, in molecules per Å³."""

    def __init__(self, box: Box, activity: float, rng: np.random.Generator) -> None:
        self._box, self._rng = box, rng
        # Insertions aim at sites in proportion to their weight, up to a cap: the strongest are nearly always taken.
        weights = box.sites[:, 3]
        self._cap = min(CROWDED_DENSITY / activity, 2 * float(weights.mean(dtype=float)))
        aimed_volume = box.volume * float(np.minimum(weights, self._cap).sum(dtype=float)) / box.weights.size
        self._odds = activity * aimed_volume * DELETION_SHARE / INSERTION_SHARE
        self._count = 0
        self._molecules: Floats = np.empty((ROWS, 0), np.float32)

    def run(self, samples: int, moves: int) -> Floats:
        """Advance, and return the mean number of molecules (samples,) over each stretch of `moves` trial moves."""
        series, proposals = np.empty(samples), np.empty((PROPOSALS, 4), np.float32)
        done = 0
        while done < samples:
            if self._count + moves + LANES > self._molecules.shape[1]:
                room = np.full((ROWS, self._count + 2 * moves + LANES), np.nan, np.float32)
                self._molecules = np.hstack([self._molecules, room])
            self._count, added = _advance(
                self._box,
                self._odds,
                self._cap,
                self._molecules,
                self._count,
                moves,
                series[done:],
                proposals,
                self._rng,
            )
            done += added
        return series


@compiled
def _list_sites(weights: Floats, sites: Floats) -> None:
    count = 0
    for i in range(weights.shape[0]):
        for j in range(weights.shape[1]):
            for k in range(weights.shape[2]):
                if weights[i, j, k] > 0:
                    sites[count, 0], sites[count, 1], sites[count, 2], sites[count, 3] = i, j, k, weights[i, j, k]
                    count += 1


@compiled
def _advance(
    box: Box,
    odds: float,
    cap: float,
    molecules: Floats,
    count: int,
    moves: int,
    series: Floats,
    proposals: Floats,
    rng: np.random.Generator,
) -> tuple[int, int]:
    """Fill `series`, or as much of it as there is room for molecules. Returns the molecules and the samples."""
    weights, sites, repeats, hops, constants, tail, _ = box
    na, nb, nc = weights.shape
    la, lb, lc = na * repeats[0], nb * repeats[1], nc * repeats[2]
    unused = 0
    for sample in range(len(series)):
        if count + moves + LANES > molecules.shape[1]:
            return count, sample
        total = 0
        for _move in range(moves):
            total += count
            kind = rng.random()
            if kind < INSERTION_SHARE:
                if unused == 0:
                    unused = _propose(sites, cap, proposals, rng)
                unused -= 1
                a = (proposals[unused, 0] + na * int(rng.random() * repeats[0])) / la
                b = (proposals[unused, 1] + nb * int(rng.random() * repeats[1])) / lb
                c = (proposals[unused, 2] + nc * int(rng.random() * repeats[2])) / lc
                weight = proposals[unused, 3]
                energy = _trial_energy(molecules, count, a, b, c, constants)
                if rng.random() < _insertion_ratio(odds, weight / cap, energy, tail, count):
                    _add(molecules, count, a, b, c, weight, constants)
                    count += 1
            elif count > 0:
                chosen = int(rng.random() * count)
                energy, weight = float(molecules[ENERGY, chosen]), molecules[WEIGHT, chosen]
                if kind < INSERTION_SHARE + DELETION_SHARE:
                    if rng.random() * _insertion_ratio(odds, weight / cap, energy, tail, count - 1) < 1:
                        _remove(molecules, count, chosen, constants)
                        count -= 1
                    continue
                i = _hop(molecules[0, chosen], la, hops[0], rng.random())
                j = _hop(molecules[1, chosen], lb, hops[1], rng.random())
                k = _hop(molecules[2, chosen], lc, hops[2], rng.random())
                new_weight = weights[i % na, j % nb, k % nc]
                # The crystal and the other molecules must each accept the move, and the crystal answers sooner.
                if rng.random() * weight < new_weight:
                    own, molecules[0, chosen] = molecules[0, chosen], np.nan
                    new_energy = _trial_energy(molecules, count, i / la, j / lb, k / lc, constants)
                    molecules[0, chosen] = own
                    if rng.random() < np.exp(energy - new_energy):
                        _remove(molecules, count, chosen, constants)
                        _add(molecules, count - 1, i / la, j / lb, k / lc, new_weight, constants)
        series[sample] = total / moves
    return count, len(series)


@inlined
def _insertion_ratio(odds: float, weight_over_cap: float, energy: float, tail: float, count: int) -> float:
    """The Metropolis-Hastings ratio for adding a molecule to `count` others."""
    if energy > 100:  # an overlap, for which exp is slow
        return 0.0
    return odds * max(weight_over_cap, 1.0) * np.exp(-energy - tail * (2 * count + 1)) / (count + 1)


@inlined
def _hop(fraction: float, points: int, reach: int, draw: float) -> int:
    return (int(fraction * points + 0.5) + int(draw * (2 * reach + 1)) - reach) % points


@compiled
def _propose(sites: Floats, cap: float, proposals: Floats, rng: np.random.Generator) -> int:
    """Fill `proposals` with sites drawn in proportion to min(weight, cap), and count them."""
    count = 0
    while count < len(proposals):
        draw = rng.random() * len(sites)
        site = int(draw)
        for column in range(4):
            proposals[count, column] = sites[site, column]
        count += (draw - site) * cap < sites[site, 3]
    return count


@compiled
def _add(
    molecules: Floats, count: int, a: float, b: float, c: float, weight: float, constants: tuple[Single, ...]
) -> None:
    molecules[ENERGY, count] = _share_energy(molecules, count, a, b, c, np.float32(1), constants)
    molecules[0, count], molecules[1, count], molecules[2, count], molecules[WEIGHT, count] = a, b, c, weight


@compiled
def _remove(molecules: Floats, count: int, chosen: int, constants: tuple[Single, ...]) -> None:
    a, b, c = np.float64(molecules[0, chosen]), np.float64(molecules[1, chosen]), np.float64(molecules[2, chosen])
    for row in range(ROWS):
        molecules[row, chosen] = molecules[row, count - 1]
    molecules[0, count - 1] = np.nan
    _share_energy(molecules, count - 1, a, b, c, np.float32(-1), constants)


@compiled
def _trial_energy(molecules: Floats, count: int, a: float, b: float, c: float, constants: tuple[Single, ...]) -> float:
    """The energy that a molecule at the fractions (a, b, c) of the box would have with the others."""
    total = np.float32(0)
    for other in range((count + LANES - 1) // LANES * LANES):
        total += _nearest_image_energy(molecules, other, a, b, c, constants)
    return np.float64(total)


@compiled
def _share_energy(
    molecules: Floats, count: int, a: float, b: float, c: float, sign: Single, constants: tuple[Single, ...]
) -> Single:
    """Add to each molecule `sign` times its energy with one at (a, b, c), and return the sum of those energies."""
    total = np.float32(0)
    for other in range((count + LANES - 1) // LANES * LANES):
        energy = _nearest_image_energy(molecules, other, a, b, c, constants)
        molecules[ENERGY, other] += sign * energy
        total += energy
    return total


@inlined
def _nearest_image_energy(
    molecules: Floats, other: int, a: float, b: float, c: float, constants: tuple[Single, ...]
) -> Single:
    ax, bx, by, cx, cy, cz, c12, c6, shift, cutoff2 = constants
    u = molecules[0, other] - np.float32(a)
    v = molecules[1, other] - np.float32(b)
    w = molecules[2, other] - np.float32(c)
    u, v, w = u - np.rint(u), v - np.rint(v), w - np.rint(w)
    return pair_energy(u * ax + v * bx + w * cx, v * by + w * cy, w * cz, c12, c6, shift, cutoff2)
