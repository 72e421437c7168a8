"""Every code that mfnb knows, by name."""

from mfnb.errors import InputError
from mfnb.formats.codes import aims, castep, cp2k, crystal, dftb, qe, raspa, vasp
from mfnb.formats.codes.code import Code

CODES: dict[str, Code] = {
    module.CODE.name: module.CODE for module in (vasp, crystal, aims, castep, qe, cp2k, dftb, raspa)
}


def find_code(name: str) -> Code:
    if name not in CODES:
        raise InputError(f"There is no code called {name!r}. Choose one of: {', '.join(CODES)}.")
    return CODES[name]
