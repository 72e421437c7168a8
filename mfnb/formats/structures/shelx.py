"""SHELX `.res` and `.ins` files, single or concatenated, as search programs and SHELXL write them."""

import re
from collections.abc import Iterator
from functools import lru_cache, partial

import numpy as np

from mfnb.core.arrays import Floats
from mfnb.crystals.cells import cell_from_parameters, volume
from mfnb.crystals.crystal import Crystal
from mfnb.errors import InputError
from mfnb.formats.structures.blocks import Block, Structure, expand, parse_operators

_TITLE = re.compile(r"^[ \t]*TITL", re.MULTILINE | re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?\d+\.\d*(?:[eE][-+]?\d+)?")
_INSTRUCTIONS = frozenset(
    """ABIN ACTA AFIX ANIS ANSC ANSR BASF BEDE BIND BLOC BOND BUMP CGLS CHIV CONF CONN DAMP DANG DEFS DELU DFIX DISP
    EADP EQIV EXTI EXYZ FEND FLAT FMAP FRAG FREE GRID HFIX HOPE HTAB ISOR L.S. LAUE LIST LONE MERG MOLE MORE MOVE MPLA
    NCSY NEUT OMIT PART PLAN PRIG REM RESI RIGU RTAB SADI SAME SHEL SIMU SIZE SPEC STIR SUMP SWAT TEMP TIME TITL TWIN
    TWST UNIT WGHT WIGL WPDB XNPD ZERR""".split()  # noqa: SIM905
)
CENTRINGS: dict[int, list[tuple[float, float, float]]] = {  # by LATT number
    1: [],
    2: [(1 / 2, 1 / 2, 1 / 2)],
    3: [(2 / 3, 1 / 3, 1 / 3), (1 / 3, 2 / 3, 2 / 3)],
    4: [(0, 1 / 2, 1 / 2), (1 / 2, 0, 1 / 2), (1 / 2, 1 / 2, 0)],
    5: [(0, 1 / 2, 1 / 2)],
    6: [(1 / 2, 0, 1 / 2)],
    7: [(1 / 2, 1 / 2, 0)],
}


def read_blocks(text: str) -> Iterator[Block]:
    """One block per TITL line."""
    starts = [match.start() for match in _TITLE.finditer(text)] or [0]
    line = 1 + text.count("\n", 0, starts[0])
    for start, end in zip(starts, [*starts[1:], len(text)], strict=True):
        body = text[start:end]
        words = body.partition("\n")[0].split()
        name = words[1].partition("(")[0] if len(words) > 1 and _TITLE.match(body) else ""
        yield Block(name, partial(parse, body, line))
        line += body.count("\n")


def parse(text: str, first_line: int = 1) -> Structure:
    """The full cell of one SHELX block, with LATT and SYMM applied."""
    cell, lattice, triplets, scatterers, variables = None, 1, ["x,y,z"], list[str](), list[float]()
    symbols, rows, title = [], [], ""
    for number, line in _statements(text, first_line):
        words = line.split()
        keyword = words[0].upper().partition("_")[0]
        try:
            if keyword in ("END", "HKLF"):
                break
            if keyword == "TITL":
                title = line.strip()[4:]
            elif keyword == "CELL":
                a, b, c, alpha, beta, gamma = map(float, words[2:])
                cell = cell_from_parameters(a, b, c, alpha, beta, gamma)
            elif keyword == "LATT":
                lattice = int(words[1])
                CENTRINGS[abs(lattice)]
            elif keyword == "SYMM":
                triplets.append("".join(words[1:]))
            elif keyword == "SFAC":
                scatterers += [word for word in words[1:] if word[0].isalpha()]
            elif keyword == "FVAR":
                variables += map(float, words[1:])
            elif keyword not in _INSTRUCTIONS and not (keyword[:1] == "Q" and keyword[1:].isdigit()):
                symbols.append(scatterers[range(1, len(scatterers) + 1).index(int(words[1]))])
                occupancy = _free_variable(float(words[5]), variables) if len(words) > 5 else 1.0
                x, y, z = float(words[2]), float(words[3]), float(words[4])
                if variables:
                    x, y, z = (_free_variable(value, variables) for value in (x, y, z))
                rows.append((x, y, z, occupancy))
        except InputError as error:
            raise InputError(f"Line {number}: {error}") from None
        except (ValueError, LookupError, OverflowError):
            raise InputError(f"Line {number} is not valid SHELX: '{line.strip()[:80]}'. Correct it.") from None
    if cell is None or not rows:
        raise InputError("There is no CELL line or no atom. Check that the file is complete.")
    sites = np.array(rows)
    structure = expand(cell, sites[:, :3], symbols, _operators(tuple(triplets), lattice), sites[:, 3], shared=True)
    _note_title(structure, title)
    return structure


def _statements(text: str, first_line: int) -> Iterator[tuple[int, str]]:
    """Numbered lines without comments, continuations joined."""
    carried, in_title = "", False
    for number, line in enumerate(text.splitlines(), first_line):
        if in_title and line.startswith(" ") and line.split()[:1] != ["CELL"]:
            continue  # SHELXL indents its own remarks under the title
        in_title = line[:4].upper() == "TITL" or (in_title and not line)
        line, carried = carried + line.partition("!")[0].rstrip(), ""
        if line.endswith("=") and line[:3].upper() not in ("REM", "TIT"):
            carried = line[:-1]
        elif line.strip() and line[0] != "#":
            yield number, line


def _free_variable(value: float, variables: list[float]) -> float:
    """SHELX writes 10 m + p for p when m is 1, and for p times free variable m."""
    m = round(value / 10)
    if abs(m) <= 1:
        return value - 10 * m
    return (value - 10 * m) * (variables[abs(m) - 1] - (m < 0))


@lru_cache(maxsize=1024)
def _operators(triplets: tuple[str, ...], lattice: int) -> Floats:
    operators = parse_operators(triplets)
    if lattice > 0:
        operators = np.concatenate([operators, -operators])
    shifts = np.zeros((1 + len(CENTRINGS[abs(lattice)]), 1, 3, 4))
    shifts[:, 0, :, 3] = [(0, 0, 0), *CENTRINGS[abs(lattice)]]
    return np.asarray(operators + shifts).reshape(-1, 3, 4)


def _note_title(structure: Structure, title: str) -> None:
    """Name the title's numbers only where one of them, checked against the cell, proves the convention."""
    fields = title.split()[1:]
    leading = [float(word) for word in fields[:3] if _NUMBER.fullmatch(word) or word.lstrip("-").isdecimal()]
    density = Crystal(structure.cell, structure.positions, structure.numbers, structure.masses).density
    if len(fields) == len(leading) == 2 and abs(leading[1] - density) < 0.002 * density:
        structure.note("energy", leading[0], "TITL line, mol-CSPy's id energy density", "kJ/mol")
    elif len(leading) == 3 and abs(leading[1] - volume(structure.cell)) < 0.002 * leading[1]:
        source = "TITL line, AIRSS's name pressure volume enthalpy"
        structure.note("pressure", leading[0], source, "GPa")
        structure.note("enthalpy", leading[2], source, "eV/cell")
    else:
        for place, word in enumerate(re.findall(rf"(?<=[\s(=:]){_NUMBER.pattern}(?![\w.])", title)[:6], 1):
            structure.note(f"title {place}", float(word), f"number {place} of the TITL line")
