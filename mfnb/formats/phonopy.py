"""The `thermal_properties.yaml` that phonopy writes."""

from typing import NamedTuple

import numpy as np

from mfnb.core.arrays import Floats
from mfnb.errors import InputError
from mfnb.units import EnergyUnit, parse_unit

_ACOUSTIC_MODES = 3  # at the zone's centre, where their frequency is zero but for noise


class ThermalProperties(NamedTuple):
    """The free energies, in `unit` per cell of `atoms` atoms, at `temperatures` (K).

    `modes_left_out` of the `modes` on the mesh of wave vectors were not summed. Old files do not count them.
    """

    temperatures: Floats
    free_energies: Floats
    unit: EnergyUnit
    atoms: int
    modes: int | None
    modes_left_out: int | None
    has_zone_centre: bool  # False if that is not known

    @property
    def may_be_imaginary(self) -> int:
        """How many of the modes left out cannot be put down to the acoustic ones."""
        left_out = self.modes_left_out or 0
        return max(0, left_out - _ACOUSTIC_MODES) if self.has_zone_centre else left_out


def read_thermal_properties(text: str) -> ThermalProperties:
    """The contents of one file."""
    import yaml

    try:
        content = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        rows = content["thermal_properties"]
        temperatures = np.array([row["temperature"] for row in rows], float)
        free_energies = np.array([row["free_energy"] for row in rows], float)
        units = content["unit"]
        unit = parse_unit(units["free_energy"]) if units["temperature"] == "K" else None
        atoms = int(content["natom"])
        modes = int(content["num_modes"]) if "num_modes" in content else None
        modes_left_out = None if modes is None else modes - int(content["num_integrated_modes"])
    except (yaml.YAMLError, LookupError, TypeError, ValueError, OverflowError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else " ".join(str(error).split())[:120]
        raise InputError(f"this is no complete thermal_properties.yaml ({cause}). Run phonopy -t again.") from None
    if unit is None or not unit.name or atoms < 1:
        raise InputError(f"its units {units} or its natom are not phonopy's. Run phonopy -t again.")
    if "band_index" in content:
        raise InputError("it sums only some of the bands. Run phonopy -t again without BAND_INDICES.")
    if not len(rows) or not np.isfinite([temperatures, free_energies]).all():
        raise InputError("a free energy is missing or is no number. Run phonopy -t again.")
    if "energy" not in rows[-1] and "energy" in rows[0]:
        raise InputError("the file is cut short. Copy it again.")
    # A mesh with an odd number of points is centred on the zone. One with an even number may be shifted off it.
    is_odd_mesh = modes is not None and (modes // (3 * atoms)) % 2 == 1
    # Away from the centre, the modes of a shifted mesh come in pairs.
    has_zone_centre = is_odd_mesh or (modes_left_out or 0) % 2 == 1
    return ThermalProperties(temperatures, free_energies, unit, atoms, modes, modes_left_out, has_zone_centre)
