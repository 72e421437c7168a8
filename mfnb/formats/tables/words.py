"""What the words of a header say that its column holds."""

import re

from mfnb.dimensions import tidy
from mfnb.names import split_unit
from mfnb.units import find_units, without_mentions


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


ID_WORDS = _set(
    """id ids identifier name names structure structures struct crystal crystals candidate file files filename
    fname label refcode folder directory dir path polymorph"""
)
COUNTER_WORDS = _set("rank ranking index idx row line order position n no nr num number count #")
SMALL_WORDS = _set("the of at in is are")
RESULT_WORDS = SMALL_WORDS | _set("result results value values computed calculated calc final new output level")
LATTICE_WORDS = _set("lattice latt lat elatt elat ulatt relative rel erel δe de")  # not a total energy
ENERGY_WORDS = LATTICE_WORDS | _set("energy energies e total tot etot etotal electronic scf")
SETTING_WORDS = _set(  # other things that have the unit of an energy
    "cutoff cutoffs encut ecut ecutwfc ecutrho smearing threshold tolerance convergence ediff window gap bandgap"
)
OTHER_QUANTITY_WORDS = (
    COUNTER_WORDS
    | SETTING_WORDS
    | _set(
        """density densities rho volume vol area diameter length time times runtime walltime cputime seconds minutes
        hours cpu cost date step steps nsteps iterations cycles z zprime natoms atoms nmol sg spg spacegroup group
        alpha beta gamma pressure temperature temp force forces fmax stress rmsd packing coefficient fraction fold
        error errors err sd std stderr sigma uncertainty probability chance converged status"""
    )
)
_METHOD = re.compile(
    r"(?:rev|r)?pbe\w*|b3lyp\w*|blyp\w*|b86\w*|[wω]?b97\w*|hse\w*|r?2?scan|tpss\w*|m06\w*|optb\w+|lda|hf|mp2|ccsd|rpa"
    r"|dftb\d?|xtb|gfn\w*|mace|ff|d[234]|mbd|ts|xdm"
)


def words(text: str) -> list[str]:
    """The runs of letters and digits, in lower case. "LatticeEnergy" is two words."""
    text = re.sub(r"(?<=[a-z]{3})(?=[A-Z])", " ", tidy(text))
    return re.findall(r"[^\W_]+|^#$", text.casefold())


def header_words(header: str) -> list[str]:
    """The `words` of a header without its unit."""
    text = re.sub(r"^- ?(?=\w)", "minus ", tidy(split_unit(header)[0]))
    units = [mention for mention in find_units(text) if not is_measurement(text[: mention.start])]
    return words(without_mentions(text, units))


def is_measurement(before: str) -> bool:
    """Whether the unit that follows this part of a header belongs to a number, as in "PBE 500 eV".

    A single digit more often numbers the column, as in "Energy 2 kJ/mol".
    """
    return bool(re.search(r"(?<![\w.+-])(?:\d[\d.]+ ?|\d)$", before))


def without_name(text_words: list[str], name: str) -> list[str] | None:
    """The words that are left once `name` is taken out, or None if it is not among them. PBE-D3 is also PBED3."""
    wanted = "".join(words(name))
    for start in range(len(text_words)):
        joined = ""
        for end in range(start, len(text_words)):
            joined += text_words[end]
            if joined == wanted:
                return text_words[:start] + text_words[end + 1 :]
            if not wanted.startswith(joined):
                break
    return None


def names_other_quantity(header: str) -> bool:
    """Whether the header says that its column is no energy of the crystal: a density, a time, a rank."""
    return not OTHER_QUANTITY_WORDS.isdisjoint(header_words(header))


def methods_in(text: str) -> set[str]:
    """The words of the text that name a well-known method or dispersion correction."""
    return {word for word in words(text) if _METHOD.fullmatch(word)}
