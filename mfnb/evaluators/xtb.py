"""GFN1-xTB from tblite."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

from mfnb.errors import InputError
from mfnb.evaluators.calculators import CalculatorEnergy
from mfnb.evaluators.named import Named
from mfnb.evaluators.relaxation import Relaxation
from mfnb.evaluators.vibrations import Vibrations

_WIDTH = 10.0  # Å; tblite has no k-points, so the cell is repeated until it is this wide
_ACCURACY = 0.1  # of the self-consistent charges, against tblite's usual 1, so that differences of forces are smooth


def gfn1_xtb() -> Any:
    """An ASE calculator of GFN1-xTB."""
    from tblite.ase import TBLite

    return TBLite(method="GFN1-xTB", accuracy=_ACCURACY, verbosity=0)


def _make(evaluator: Callable[..., Any], name: str) -> Any:
    if find_spec("tblite") is None:
        raise InputError('xTB needs tblite. In mfnb\'s folder, run: pip install ".[calculators]"')
    return evaluator(gfn1_xtb, min_width=_WIDTH, name=name)


_EVALUATORS = {"xtb": CalculatorEnergy, "xtb-relax": Relaxation, "xtb-vibrations": Vibrations}
NAMED = [Named(name, partial(_make, evaluator, name)) for name, evaluator in _EVALUATORS.items()]
