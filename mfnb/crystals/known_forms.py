"""Find a measured structure among computed crystals."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from mfnb.core.threads import each_in_blocks, thread_map
from mfnb.crystals.crystal import Crystal
from mfnb.crystals.elements import formula
from mfnb.crystals.matching import KNOWN_FORM, compare_packings, prepare, rmsd_if_same
from mfnb.crystals.twins import packing_key
from mfnb.errors import InputError

_NEAREST = 40  # crystals that are overlaid in full even if they do not match


def match_structure(crystals: Sequence[Crystal], ids: Sequence[str] | pd.Index, observed: Crystal) -> pd.DataFrame:
    """Every crystal that matches a measured structure, then the closest of the others, best first.

    Args:
        crystals: The computed crystals. Each is tried.
        ids: Their ids, which index the result.
        observed: The measured structure, with or without hydrogens.

    Returns:
        The columns `molecules` (those in place), `cluster` (out of how many), `rmsd` (Å) and `match`.
    """
    target = prepare(observed)
    target_key = packing_key(observed)
    heavy_atoms = _heavy_formula(observed)

    def priority(crystal: Crystal) -> float:
        """Negative for a match, infinite for another compound, and otherwise lower for a likelier crystal."""
        if _heavy_formula(crystal) != heavy_atoms:
            return np.inf
        if rmsd_if_same(target, prepare(crystal), KNOWN_FORM) is not None:
            return -1.0
        return float(np.std((packing_key(crystal) - target_key)[1:]))  # expansion shifts all distances alike

    priorities = np.array(each_in_blocks(priority, crystals, "Comparing packings"))
    if np.isinf(priorities).all():
        raise InputError(f"No crystal has the heavy atoms {heavy_atoms}. Check for solvent or another compound.")
    count = min((priorities < 0).sum() + _NEAREST, np.isfinite(priorities).sum())
    rows = np.argsort(priorities, kind="stable")[:count].tolist()
    overlays = thread_map(lambda row: compare_packings(crystals[row], observed, KNOWN_FORM), rows, "Overlaying")
    table = pd.DataFrame(
        {
            "molecules": [overlay.matched for overlay in overlays],
            "cluster": [overlay.size for overlay in overlays],
            "rmsd": [overlay.rmsd for overlay in overlays],
            "match": [overlay.same for overlay in overlays],
        },
        index=pd.Index([ids[row] for row in rows], name="id"),
    )
    return table.iloc[sorted(range(count), key=lambda place: overlays[place].rank)]


def _heavy_formula(crystal: Crystal) -> str:
    heavy = crystal.numbers[crystal.numbers > 1]
    return formula(heavy, int(np.gcd.reduce(np.bincount(heavy)))) if len(heavy) else ""
