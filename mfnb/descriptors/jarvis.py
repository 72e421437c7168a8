"""JARVIS's classical force-field-inspired descriptor (CFID). It takes tens of seconds per crystal."""

import numpy as np

from mfnb.core.arrays import Floats
from mfnb.crystals.crystal import Crystal
from mfnb.descriptors.columns import standardised
from mfnb.descriptors.descriptor import Descriptor
from mfnb.descriptors.reduction import leading_components
from mfnb.errors import InputError


def _describe(crystal: Crystal) -> Floats:
    try:
        from jarvis.ai.descriptors.cfid import CFID
        from jarvis.core.atoms import ase_to_atoms
    except ImportError:
        raise InputError("The jarvis descriptor needs jarvis-tools. Run: pip install jarvis-tools") from None
    return np.nan_to_num(np.array(CFID(ase_to_atoms(crystal.to_atoms())).get_comp_descp(), float))


DESCRIPTOR = Descriptor.per_crystal(
    name="jarvis",
    version=1,
    describe=_describe,
    label="Computing JARVIS CFID",
    components=lambda table: leading_components(standardised(table)),
)
