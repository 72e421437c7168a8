"""Symmetry operators, as (n, 3, 4) matrices [R | t] that act on fractional coordinates."""

from functools import lru_cache

import gemmi
import numpy as np

from mfnb.core.arrays import Floats
from mfnb.errors import InputError

MOST_STRAIN = 0.06  # 3 % in a length or 1.7° in an angle; published searches have monoclinic cells that are 0.8° off
_MOST_OPERATORS = 1536  # those of the largest group, in a cell that is doubled along each edge
_STEPS = gemmi.Op.DEN  # every translation is a multiple of 1/24


@lru_cache(maxsize=1024)
def parse_operators(triplets: tuple[str, ...]) -> Floats:
    """Operators such as "-x, y+1/2, -z" as distinct matrices."""
    matrices = {}
    for triplet in triplets:
        try:
            operator = gemmi.Op(triplet.replace(" ", "").lower())
        except (RuntimeError, ValueError) as error:
            raise InputError(f"'{triplet}' is not a symmetry operator ({error}). Correct it.") from None
        if abs(operator.det_rot()) != operator.DEN**3:
            raise InputError(f"'{triplet}' is not a symmetry operator. Correct it.")
        matrices[operator.wrap().triplet()] = operator.float_seitz()[:3]
    return np.array(list(matrices.values()))


def group_operators(group: gemmi.GroupOps) -> Floats:
    """The matrices of one of gemmi's groups."""
    return parse_operators(tuple(operator.triplet() for operator in group))


@lru_cache(maxsize=1024)
def hall_operators(hall: str) -> Floats:
    """The matrices of a Hall symbol. gemmi raises `RuntimeError` or `ValueError` if it is none."""
    return group_operators(gemmi.symops_from_hall(hall))


def operator_set(operators: Floats) -> set[bytes]:
    """A key for each operator, the same for those that differ by whole cells."""
    steps = np.rint(operators * _STEPS).astype(np.int64)
    steps[:, :, 3] %= _STEPS
    return {operator.tobytes() for operator in steps}


def require_group(operators: Floats) -> None:
    """Raise `InputError` if the product of two operators is not among them, as when a line is lost."""
    if len(operators) <= _MOST_OPERATORS and not _is_group(operators.tobytes()):
        raise InputError("The symmetry operators are incomplete: they do not form a group. Export the structure again.")


@lru_cache(maxsize=1024)
def _is_group(content: bytes) -> bool:
    operators = np.frombuffer(content).reshape(-1, 3, 4)
    known = operator_set(operators)
    for operator in operators:
        products = operator[:, :3] @ operators
        products[:, :, 3] += operator[:, 3]
        if not operator_set(products) <= known:
            return False
    return True


def strain(operators: Floats, cell: Floats) -> float:
    """The most that an operator changes the products of the cell's edges, relatively. It is 0 if they fit the cell."""
    rotations = operators[:, :, :3]
    metric = cell @ cell.T
    lengths = np.sqrt(metric.diagonal())
    change = (rotations.transpose(0, 2, 1) @ metric @ rotations - metric) / np.outer(lengths, lengths)
    return float(np.abs(change).max())
