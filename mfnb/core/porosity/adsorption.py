"""How much of a one-site gas a rigid crystal holds."""

import numpy as np
from scipy import constants

from mfnb.core.arrays import Floats
from mfnb.core.porosity.channels import in_channel
from mfnb.core.porosity.energy_grid import energy_grid
from mfnb.core.porosity.gcmc import Box, Chain
from mfnb.core.porosity.lennard_jones import LennardJones
from mfnb.core.porosity.time_series import Average, correlated_average
from mfnb.core.progress import report
from mfnb.errors import InputError

BARRIER = 15.0  # kT: a molecule never reaches a point of higher energy
STRONGEST_BINDING = 80.0  # kT: beyond this a Boltzmann factor overflows single precision
BYTES_PER_POINT = 32  # peak memory for each point of the grid
MOLECULES_PER_BAR = constants.bar * constants.angstrom**3 / constants.k  # ideal gas: molecules K / (Å³ bar)
STP_DENSITY = MOLECULES_PER_BAR * (constants.atm / constants.bar) / constants.zero_Celsius  # molecules / Å³

VOLUME_PER_MOVE = 100.0  # Å³: a cycle is about one trial move for each molecule that the box could hold
FEWEST_MOVES = 64  # in a cycle
CYCLES_PER_SAMPLE = 8  # a first guess at the cycles between independent samples
CHUNK_MOVES = 1_000_000  # between reports of progress


def boltzmann_factors(
    cell: Floats, positions: Floats, host: LennardJones, shape: tuple[int, ...], temperature: float, block_pockets: bool
) -> Floats:
    """exp(-energy / kT) of one molecule on a grid of `shape`: zero in walls and, if asked, in enclosed pockets."""
    energies = energy_grid(cell, positions, host, shape, temperature, BARRIER)
    energies += host.tail() / (abs(np.linalg.det(cell)) * temperature)
    if energies.min() < -STRONGEST_BINDING:
        raise InputError(
            f"The crystal binds one molecule by {-energies.min():.0f} kT, so strongly that none would ever leave. "
            "Check that epsilon is in K and that no atoms coincide."
        )
    reachable = energies < BARRIER
    if block_pockets:
        reachable = in_channel(reachable)
    weights = np.zeros(shape, np.float32)
    weights[reachable] = np.exp(-energies[reachable].astype(float))
    return weights


def loading(
    box: Box, activity: float, rng: np.random.Generator, *, tolerance: float, independent_samples: int, max_cycles: int
) -> Average:
    """The absolute loading in v STP/v at an `activity` (fugacity over kT, in molecules per Å³).

    The run goes on until its standard error is within `tolerance` (v STP/v) and it is worth `independent_samples`,
    or for `max_cycles`. A run that is still filling the box looks strongly correlated, so it goes on.
    """
    if len(box.sites) == 0:
        return Average(0.0, 0.0, np.inf)
    chain = Chain(box, activity, rng)
    moves = max(int(box.volume / VOLUME_PER_MOVE), FEWEST_MOVES)
    chunks: list[Floats] = []
    done, wanted = 0, min(CYCLES_PER_SAMPLE * independent_samples, max_cycles)
    while True:
        while done < wanted:
            chunks.append(chain.run(min(wanted - done, 1 + CHUNK_MOVES // moves), moves))
            done += len(chunks[-1])
            report("Monte Carlo", done, wanted)
        average = correlated_average(_equilibrated(np.concatenate(chunks)) / (box.volume * STP_DENSITY))
        shortfall = max((average.error / tolerance) ** 2, independent_samples / average.independent_samples)
        if shortfall <= 1 or done == max_cycles:
            return average
        wanted = min(int(np.ceil(done * np.clip(1.1 * shortfall, 1.3, 3))), max_cycles)


def _equilibrated(counts: Floats) -> Floats:
    """Drop twice the time that the box took to fill to its later mean: at least a tenth of the run, at most half."""
    half = len(counts) // 2
    filled = int(np.argmax(counts >= counts[half:].mean()))
    return counts[min(max(2 * filled, len(counts) // 10), half) :]
