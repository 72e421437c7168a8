"""One record for what a calculation gave, whether it came from a table, a job folder or an evaluator."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from ase import Atoms

    from mfnb.core.arrays import Floats


class Curve(NamedTuple):
    """A quantity's `values` at some `temperatures` in K."""

    temperatures: tuple[float, ...]  # K, rising
    values: tuple[float, ...]  # in the result's unit


class Measurement(NamedTuple):
    """What an evaluator may return in place of a bare number.

    Args:
        value: In the property's unit.
        error: Its standard error.
    """

    value: float
    error: float = 0.0


@dataclass(frozen=True)
class Result:
    """What one calculation of one crystal gave.

    Args:
        value: The number, in `unit`.
        error: Its standard error.
        unit: An energy unit such as "eV/cell"; by default the property's. The cell is that of `geometry`, if given.
        total: Whether it is a total energy, from which the gas-phase reference is taken. By default its unit and
            its size tell.
        cost: The CPU hours that it took.
        source: Where it came from, for the history.
        geometry: The structure that the value belongs to, in any cell of the crystal.
        forces: (atoms, 3) on the atoms of `geometry`, in eV/Å.
        stress: (6,) of `geometry` in eV/Å³, with ASE's sign and order.
        curve: The quantity over temperature.
        relaxed: Whether the calculation relaxed the crystal, if that is known.
        problem: A sentence on why the value may be wrong. It is then kept out of the ranking until the user decides.
    """

    value: float
    error: float = 0.0
    _: KW_ONLY
    unit: str | None = None
    total: bool | None = None
    cost: float | None = None
    source: str = ""
    geometry: Atoms | None = None
    forces: Floats | None = None
    stress: Floats | None = None
    curve: Curve | None = None
    relaxed: bool | None = None
    problem: str = ""


def attached(atoms: Atoms) -> dict[str, Any]:
    """The fields `geometry`, `forces` and `stress` of a result, from a structure that carries them in ASE's way."""
    results = getattr(atoms.calc, "results", {})
    return {
        "geometry": atoms,
        "forces": results.get("forces", atoms.arrays.get("forces")),
        "stress": results.get("stress", atoms.info.get("stress")),
    }
