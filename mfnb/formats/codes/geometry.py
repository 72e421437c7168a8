"""From the rows of an output to atoms, and from atoms to the rows of an input."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
from ase import Atoms
from ase.data import atomic_numbers

from mfnb.formats.codes.excerpt import number

Rows = Sequence[Sequence[str]]


def element(label: str) -> str:
    """The element that begins a label such as `C12`, `Si_pv` or `CL`; empty if none does."""
    letters = re.sub(r"[^A-Za-z].*", "", label.strip())
    return next((symbol for n in (2, 1) if (symbol := letters[:n].capitalize()) in atomic_numbers), "")


def numbers_of(labels: Iterable[str], count: float) -> tuple[int, ...]:
    """Atomic numbers; empty unless all are elements and there are as many as the output announced."""
    numbers = tuple(atomic_numbers.get(element(label), 0) for label in labels)
    return numbers if len(numbers) == count and all(numbers) else ()


def vectors(rows: Rows) -> np.ndarray:
    """(rows, 3) numbers from the last three fields of each row."""
    return np.array([[number(field) for field in row[-3:]] for row in rows]).reshape(-1, 3)


def build(
    numbers: Sequence[int], positions: np.ndarray, cell: np.ndarray | None, *, scaled: bool = False
) -> Atoms | None:
    """Atoms from (atoms, 3) positions, in Å or fractions, and a (3, 3) cell. None if the pieces do not fit."""
    if not numbers or len(positions) != len(numbers) or not np.isfinite(positions).all():
        return None
    if cell is None:
        return Atoms(numbers, positions)
    if cell.shape != (3, 3) or not np.isfinite(cell).all() or abs(np.linalg.det(cell)) < 1e-6:
        return None
    return Atoms(numbers, positions @ cell if scaled else positions, cell=cell, pbc=True)


def format_rows(values: np.ndarray, before: Iterable[object] = (), after: Iterable[object] = ()) -> str:
    """One line for each row of `values`, between optional labels."""
    left, right = iter(before), iter(after)
    lines = (
        f"{next(left, '')!s:<2} {' '.join(f'{value + 0.0:17.12f}' for value in row)} {next(right, '')}".rstrip()
        for row in np.round(values, 12)
    )
    return "\n".join(lines)
