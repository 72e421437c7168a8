"""ASE calculators as evaluators. A worker builds its calculator once, and keeps it."""

from __future__ import annotations

import inspect
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mfnb.core.arrays import Floats, Ints
from mfnb.core.neighbours import heights, reduced_cell
from mfnb.errors import InputError, require_positive
from mfnb.result import Result

if TYPE_CHECKING:
    from ase import Atoms


def is_calculator(candidate: object) -> bool:
    """Whether it is an ASE calculator, ready to use."""
    return hasattr(candidate, "get_potential_energy") and not isinstance(candidate, type)


def is_factory(candidate: Any) -> bool:
    """Whether it makes calculators: it is a class of them, or a function that wants no structure."""
    if hasattr(candidate.func if isinstance(candidate, partial) else candidate, "get_potential_energy"):
        return not is_calculator(candidate)
    try:
        signature = inspect.signature(candidate)
        signature.bind(**({"device": "cpu"} if "device" in signature.parameters else {}))
    except (TypeError, ValueError):  # it needs an argument, or does not say
        return False
    return "device" in signature.parameters or not signature.parameters


def best_device() -> str:
    """PyTorch's name for the GPU if it sees one, else for the CPU."""
    if find_spec("torch") is None:
        return "cpu"
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


def _build(factory: Any) -> Any:
    is_chosen = isinstance(factory, partial) and "device" in factory.keywords
    takes_device = "device" in inspect.signature(factory).parameters
    calculator = factory(device=best_device()) if takes_device and not is_chosen else factory()
    if not is_calculator(calculator):
        raise TypeError(f"The function gave {calculator!r}, which is no ASE calculator.")
    return calculator


def runs_a_program(calculator: Any) -> bool:
    """Whether a calculator writes input files for a program, and reads its output."""
    return hasattr(calculator, "profile") or hasattr(calculator, "command")


def repeats_for(widths: Floats, width: float) -> Ints:
    """(3,) how often a cell of these `widths` must be repeated to be `width` wide."""
    return np.asarray(np.maximum(np.ceil(width / widths), 1), np.int64)


def _supercell_matrix(cell: Floats, width: float) -> Ints:
    """(3, 3) the combinations of a cell's vectors that repeat its reduced cell until it is `width` (Å) wide."""
    reduced = reduced_cell(np.array(cell))
    repeats = repeats_for(heights(reduced), width)
    return np.asarray(np.rint(repeats[:, None] * reduced @ np.linalg.inv(cell)), np.int64)


class Point(NamedTuple):
    """What a calculator says of one geometry."""

    energy: float  # eV per cell
    forces: Floats | None  # (atoms, 3) in eV/Å
    stress: Floats | None  # (6,) in eV/Å³, with ASE's sign and order


class Surface:
    """The energy of one structure as it moves. Its supercell is chosen once, so that the energy has no jumps.

    Args:
        calculator: An ASE calculator.
        start: The structure.
        min_width: The least width of the cell that the calculator sees, in Å.
    """

    def __init__(self, calculator: Any, start: Atoms, min_width: float = 0.0) -> None:
        self.calls = 0
        self._calculator = calculator
        self._matrix = _supercell_matrix(start.cell.array, min_width) if min_width and start.pbc.all() else None

    def __call__(self, atoms: Atoms) -> Point:
        self.calls += 1
        seen = self._supercell(atoms)
        seen.calc = self._calculator
        forces = self._derivative(seen, "forces")
        stress = self._derivative(seen, "stress") if seen.pbc.all() else None
        energy = float(seen.get_potential_energy()) * len(atoms) / len(seen)
        if not all(np.isfinite(number).all() for number in (energy, forces, stress) if number is not None):
            raise InputError("The calculator gave a number that is not finite. Check the structure.")
        if forces is not None:
            forces = forces.reshape(-1, len(atoms), 3).mean(axis=0)
        return Point(energy, forces, stress)

    def _supercell(self, atoms: Atoms) -> Atoms:
        """One whole copy of the atoms follows another."""
        from ase.build import make_supercell

        return atoms.copy() if self._matrix is None else _with_info(make_supercell(atoms, self._matrix), atoms)

    def _derivative(self, atoms: Atoms, name: str) -> Floats | None:
        """The "forces" or the "stress", if the calculator has it. A program is not run a second time for it."""
        if runs_a_program(self._calculator):
            atoms.get_potential_energy()
            if name not in getattr(self._calculator, "results", {}):
                return None
        try:
            return np.array(atoms.get_forces() if name == "forces" else atoms.get_stress(), float)
        except (NotImplementedError, AttributeError):
            return None


def _with_info(atoms: Atoms, source: Atoms) -> Atoms:
    atoms.info = dict(source.info)
    return atoms


@dataclass(frozen=True)
class CalculatorEvaluator:
    """What the evaluators that use an ASE calculator share."""

    calculator: Any
    min_width: float = 0.0
    name: str = field(default="", kw_only=True)
    _built: list[Any] = field(default_factory=list, init=False, repr=False, compare=False)
    unit = "eV/cell"

    def __post_init__(self) -> None:
        if not (is_calculator(self.calculator) or callable(self.calculator)):
            raise InputError(f"{self.calculator!r} is no ASE calculator. Give one, or a function that makes one.")
        if not 0 <= self.min_width < math.inf:
            require_positive(self.min_width, "min_width")

    @property
    def __name__(self) -> str:
        return self.name or type(self).__qualname__

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_built": []}

    @contextmanager
    def calculating(self, atoms: Atoms) -> Iterator[Any]:
        """A block that gives the calculator for the job of `atoms`. One that has failed is built anew next time."""
        if not self._built:
            self._built.append(self.calculator if is_calculator(self.calculator) else _build(self.calculator))
        calculator = self._built[0]
        home = calculator.directory if runs_a_program(calculator) else None
        if home is not None:  # jobs must not share their files
            calculator.directory = Path(home, atoms.info.get("job", "job"))
        try:
            yield calculator
        except InputError:
            raise
        except Exception:
            self._built.clear()
            raise
        finally:
            if home is not None:
                calculator.directory = home


@dataclass(frozen=True)
class CalculatorEnergy(CalculatorEvaluator):
    """A single point: the energy in eV per cell, with the forces and the stress if the calculator has them.

    Args:
        calculator: An ASE calculator, or a class or function that makes one. Each worker calls that once, with
            `device="cuda"` if it takes a `device` and PyTorch sees a GPU.
        min_width: For calculators without k-points: the cell is repeated until it is this wide (Å).
        name: What the study's history calls the evaluator.
    """

    relaxes = False

    def __call__(self, atoms: Atoms) -> Result:
        with self.calculating(atoms) as calculator:
            point = Surface(calculator, atoms, self.min_width)(atoms)
        return result_at(atoms, point, relaxed=False)


def result_at(atoms: Atoms, point: Point, relaxed: bool) -> Result:
    """The total energy of a geometry, with its derivatives."""
    return Result(
        point.energy, unit="eV/cell", geometry=atoms.copy(), forces=point.forces, stress=point.stress, relaxed=relaxed
    )
