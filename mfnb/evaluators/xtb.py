"""GFN1-xTB single points from tblite."""

from functools import partial

from mfnb.evaluators.functions import CalculatorEnergy
from mfnb.evaluators.named import Named

_WIDTH = 10.0  # Å; tblite has no k-points, so the cell is repeated until it is this wide


def _make() -> CalculatorEnergy:
    from tblite.ase import TBLite

    return CalculatorEnergy(partial(TBLite, method="GFN1-xTB", verbosity=0), min_width=_WIDTH)


NAMED = [Named("xtb", _make)]
