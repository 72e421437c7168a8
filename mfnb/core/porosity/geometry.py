"""The geometry of the pores among hard spheres. Lengths are in Å."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mfnb.core.arrays import Floats
from mfnb.core.porosity.channels import Components, periodic_components
from mfnb.core.porosity.grids import checked_reduced_cell, grid_shape, largest_covering_radius
from mfnb.core.porosity.network import void_network
from mfnb.core.porosity.spheres import binned_spheres
from mfnb.core.porosity.surfaces import areas_and_fractions
from mfnb.errors import InputError

TIE = 0.005  # Å: windows whose radii differ by less are equally wide
SIZE_POINTS = 10_000  # at which the pore size is found
FINEST_SPACING = 0.5  # Å between those points


class Diameters(NamedTuple):
    """Diameters of the largest spheres that fit among the atoms, or 0 if none does."""

    included: float  # anywhere
    included_on_path: float  # in the channel that the largest free sphere travels
    free: tuple[float, ...]  # able to travel without end in one, two and three dimensions


class ProbeView(NamedTuple):
    """What the centre of a spherical probe can cover: accessible in channels, and enclosed in pockets."""

    accessible_area: float  # Å² per cell
    enclosed_area: float
    accessible_fraction: float  # of the cell's volume
    enclosed_fraction: float
    dimensionality: int  # the highest among the channels, or 0 without one


class Pores:
    """The space among spheres at `positions` (atoms, 3) with `radii` (atoms,), repeated by the rows of `cell`."""

    def __init__(self, cell: Floats, positions: Floats, radii: Floats) -> None:
        positions, radii = np.array(positions, float, order="C"), np.asarray(radii, float)
        cell = checked_reduced_cell(cell, positions)
        if radii.ndim != 1 or len(radii) == 0 or positions.shape != (len(radii), 3):
            raise InputError("Give at least one atom, and for each atom three coordinates and one element or radius.")
        if not np.all((radii > 0) & np.isfinite(radii)):
            raise InputError("An atom's radius is not a positive number. Give radii in Å.")
        self.volume = abs(float(np.linalg.det(cell)))
        self._spheres = binned_spheres(cell, positions, radii)
        self._network = void_network(self._spheres)

    def diameters(self) -> Diameters:
        """The largest included and free spheres."""
        radii = self._network.balls[:, 3].clip(min=0)
        free = self._network.widths[self._components(-np.inf).onsets]
        on_path = self._components(free[0] - TIE).dimensions > 0
        return Diameters(
            2 * float(radii.max()), 2 * float(radii[on_path].max()), tuple((2 * free.clip(min=0)).tolist())
        )

    def views(self, probes: Sequence[float]) -> list[ProbeView]:
        """Areas, volumes and channels for each probe radius."""
        dimensions = np.array([self._components(probe).dimensions for probe in probes])
        areas, fractions = areas_and_fractions(self._spheres, self._network, np.array(probes, float), dimensions > 0)
        return [
            ProbeView(area[1], area[0], fraction[1], fraction[0], highest)
            for area, fraction, highest in zip(
                areas.tolist(), fractions.tolist(), dimensions.max(1).tolist(), strict=True
            )
        ]

    def sizes(self, smallest: float) -> Floats:
        """At evenly spread points (points,), the diameter of the largest node that covers it; 0 if under `smallest`."""
        cell = np.array(self._spheres.cell[::-1])  # painting is quickest with the shortest vector last
        spacing = max(FINEST_SPACING, (self.volume / SIZE_POINTS) ** (1 / 3))
        balls = self._network.balls[2 * self._network.balls[:, 3] >= smallest]
        balls = balls[np.argsort(-balls[:, 3])]
        # Nodes crowd at the centre of a pore, and the largest in a small cube stands for the others.
        cubes = np.floor(2 * balls[:, :3] / spacing).astype(np.int64) @ (1 << 40, 1 << 20, 1)
        balls = balls[np.unique(cubes, return_index=True)[1]]
        return 2 * largest_covering_radius(cell, grid_shape(cell, spacing), balls[:, :3], balls[:, 3].copy()).ravel()

    def _components(self, probe: float) -> Components:
        """The parts into which the network falls for a probe of this radius."""
        balls, _, ends, shifts, widths = self._network
        wide = np.count_nonzero(widths > probe)
        return periodic_components(len(balls), ends[:wide], shifts[:wide])
