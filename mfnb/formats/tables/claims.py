"""Read what a header, a cell or a title says about a unit, and make the statements agree."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from mfnb.dimensions import could_measure_energy, dimension, same_unit, tidy
from mfnb.errors import InputError
from mfnb.formats.tables.layout import Note
from mfnb.formats.tables.words import SETTING_WORDS, is_measurement, words
from mfnb.names import split_unit
from mfnb.units import CHOICES, EnergyUnit, Mention, find_units, parse_unit, stated_unit

_NO_ENERGY = EnergyUnit(name="", per="")
_SCALE = re.compile(r"10 ?(?:\^|\*\*|[⁻¹²³⁴⁵⁶])|(?<![a-z])[x×*/] ?10|\b1e[-+]?\d", re.IGNORECASE)
_LAST_PART = re.compile(r"[(\[]([^()\[\]]+)[)\]]$|(?: ?/ ?| in )([^/]+)$")
_ODD_BASIS = re.compile(r"\bper [^,;()\[\]]+", re.IGNORECASE)
_NUMBER_BEFORE = re.compile(r"(?<![\w.+-])[-+]?\d[\d.]*(?:e[-+]?\d+)? ?$", re.IGNORECASE)
_NUMBERED_THING = re.compile(r"\b(?:batch|run|table|set|step|stage|round|level|energy|part) ?\d+ $", re.IGNORECASE)
_COUNTED_THING = re.compile(r"(?:molecules?|atoms?|units?|points?|electrons?|\bz'?|cost|time) ?$", re.IGNORECASE)
_AMOUNT_WORD = re.compile(r"=|[<>±]|\b(?:within|window|above|below|under|over|to|of|by|is|cutoff|lowest|error)\b", re.I)
_KIND_OF_UNIT = re.compile(r"\b(?:asymmetric|formula|building) $", re.IGNORECASE)
_DENIAL = re.compile(r"\b(?:from|not|not in|instead of|rather than) $", re.IGNORECASE)
_INTRODUCTION = re.compile(r"(?:^|\b(?:in|to|of|units?|energy|energies) |[(\[/:=,] ?)$", re.IGNORECASE)
_INTRODUCED = re.compile(
    r"(?P<subject>[\w+-]+)(?: (?:are|is|all|given|reported))*"
    r"(?P<link> in (?:units of )?|,? ?[:=(\[],? ?|(?<=unit), |(?<=units), )"
    r"(?P<unit>[^,;:=)\]]+?)(?=$|[,;)\]]|\.(?: |$)| and | at )",
    re.IGNORECASE,
)
_ENERGY_BEFORE_BASIS = re.compile(r"\b(?:energy|energies|values)(?: are)? (per (?!crystal|structure)[\w ]+)", re.I)


class Claim(NamedTuple):
    """One statement of a unit, made at `place`: an `energy` unit or a part of one, or the text of an `other` unit.

    An `unsure` text may be a unit or a remark. It matters only where nothing else gives the unit.
    """

    place: str
    energy: EnergyUnit = _NO_ENERGY
    other: str = ""
    unsure: bool = False

    @property
    def text(self) -> str:
        """The unit, for messages."""
        return self.other or str(self.energy)


class NoteClaim(NamedTuple):
    """A claim in a title or a comment, with the words before it, which say what it is about."""

    claim: Claim
    subject: list[str]
    first_line: int


def unit_claim(text: str, place: str) -> Claim:
    """The claim of a text that is nothing but a unit."""
    energy = parse_unit(text) or parse_unit(f"per {text}")
    return Claim(place, energy) if energy else Claim(place, other=text)


def header_claims(header: str) -> list[Claim]:
    """What a header says about its unit."""
    place = f"the header '{header}'"
    text = tidy(header)
    if _SCALE.search(header):
        return [Claim(place, other=header)]
    mentions = [mention for mention in find_units(text) if not is_measurement(text[: mention.start])]
    claims = [_claim(mention, text, place) for mention in mentions]
    if any(claim.other for claim in claims):
        return [claim for claim in claims if claim.other]
    for basis in _ODD_BASIS.finditer(text):
        if not any(mention.start <= basis.start() + 1 < mention.end for mention in mentions):
            claims.append(Claim(place, other=basis[0].strip(), unsure=bool(split_unit(header)[1]) and not claims))
    if any(claim.energy.name for claim in claims):
        return claims
    if unit := split_unit(header)[1]:
        return claims if parse_unit(unit) else [Claim(place, other=unit)]
    last = _LAST_PART.search(text)
    if last and last.start() and not any(mention.end > last.start() for mention in mentions):
        claims.append(Claim(place, other=last[1] or last[2], unsure=True))
    elif " " in text and could_measure_energy(ending := text.rpartition(" ")[2]):  # as in E_cm-1
        claims.append(Claim(place, other=ending, unsure=True))
    return claims


def _claim(mention: Mention, text: str, place: str) -> Claim:
    return Claim(place, mention.unit) if mention.unit else Claim(place, other=text[mention.start : mention.end])


def note_claims(note: Note) -> Iterator[NoteClaim]:
    """What a title or a comment says about units. A setting, as in "cutoff 500 eV", says nothing."""
    text = tidy(note.text).lstrip("# ")
    if text.startswith("(") or dimension(text):
        text = f"values: {text.strip('()')}"
    elif text.lower().startswith("in "):
        text = f"values {text}"
    mentions = find_units(text)
    previous_end = 0
    for mention in mentions:
        before = text[previous_end : mention.start]
        previous_end = mention.end
        claim = _claim(mention, text, note.place)
        if _NUMBER_BEFORE.search(before) and not _NUMBERED_THING.search(before):
            # An amount in eV is a cutoff. One in kcal/mol, without a word to say so, may be a date and then the unit.
            if claim.energy.name.endswith("/mol") and not _AMOUNT_WORD.search(before):
                yield NoteClaim(Claim(note.place, other=claim.text, unsure=True), [], note.first_line)
        elif not _is_aside(before, text[mention.start : mention.end], claim):
            yield NoteClaim(claim, _subject(before), note.first_line)
    for match in _INTRODUCED.finditer(text):
        if not find_units(match["unit"]) and (other := _other_claim(match, note.place)):
            yield NoteClaim(other, words(match["subject"]), note.first_line)
    for match in _ENERGY_BEFORE_BASIS.finditer(text):
        if not any(mention.start == match.start(1) for mention in mentions):
            yield NoteClaim(Claim(note.place, other=match[1]), ["energy"], note.first_line)


def _is_aside(before: str, spelling: str, claim: Claim) -> bool:
    """Whether what looks like a unit is none of the values': "from eV", "4 molecules per cell", "run by Ha"."""
    if _DENIAL.search(before):
        return True
    if len(spelling) == 2 and spelling != "eV":
        return not _INTRODUCTION.search(before)
    is_basis_alone = not (claim.energy.name or claim.other)
    return is_basis_alone and bool(_COUNTED_THING.search(before))


def _subject(before: str) -> list[str]:
    """The words before a unit, less any earlier sentence or clause that was about a setting."""
    clauses = [words(clause) for clause in re.split(r"[,;]|\. ", before)]
    clauses = [clause for clause in clauses if not all(word.isdecimal() for word in clause)]
    earlier = [word for clause in clauses[:-1] if SETTING_WORDS.isdisjoint(clause) for word in clause]
    return earlier + (clauses[-1] if clauses else [])


def _other_claim(match: re.Match[str], place: str) -> Claim | None:
    """The claim of a phrase such as "energies in cm-1" or "unit: furlong"."""
    subject = match["subject"].casefold()
    unit = match["unit"].strip()
    is_about_units = subject in ("unit", "units") and not _KIND_OF_UNIT.search(match.string, 0, match.start())
    if dimension(unit) or is_about_units or "units of" in match["link"]:
        return Claim(place, other=unit)
    if subject in ("energy", "energies", "values") and match["link"] == " in " and " " not in unit:
        return Claim(place, other=unit, unsure=True)
    return None


def agreed_unit(claims: Iterable[Claim], target: str | None = None) -> str:
    """The unit that the claims add up to, or "". Claims that conflict raise `InputError`.

    `target` is the unit of the property that the values are for. A unit that cannot become it is refused.
    """
    claims = list(claims)
    names = [claim for claim in claims if claim.energy.name]
    bases = [claim for claim in claims if claim.energy.per]
    others = [claim for claim in claims if claim.other and not claim.unsure]
    unsure = [claim for claim in claims if claim.unsure]
    _require_agreement(names, [claim.energy.name for claim in names])
    _require_agreement(bases, [claim.energy.per for claim in bases])
    energy = EnergyUnit(name=names[0].energy.name if names else "", per=bases[0].energy.per if bases else "")
    if target and stated_unit(target):
        if unclear := others or ([] if names else unsure):
            raise _not_understood(unclear[0])
        if energy.per and not energy.name:
            raise InputError(
                f"{bases[0].place} says {energy}, but not in which unit. Give it, such as eV/{energy.per}."
            )
        return str(energy)
    if target:
        others = [claim for claim in others if not _ODD_BASIS.match(claim.other)]  # "per gram" alone is no unit
        for claim in names + others:
            if not same_unit(claim.text, target):
                raise InputError(
                    f"{claim.place} says '{claim.text}', but the property is in {target}. "
                    "Convert the values, or correct the unit."
                )
        return target if names or others else ""
    return others[0].other if others else str(energy)


def _require_agreement(claims: list[Claim], said: list[str]) -> None:
    for claim, text in zip(claims, said, strict=True):
        if text != said[0]:
            raise InputError(
                f"the units conflict: {claims[0].place} says {_spelt_out(claims[0])}, but {claim.place} says "
                f"{_spelt_out(claim)}. Correct or leave out the wrong one."
            )


def _spelt_out(claim: Claim) -> str:
    return f"{claim.energy.name} per {claim.energy.per}".strip() if claim.energy.per else claim.energy.name


def _not_understood(claim: Claim) -> InputError:
    if claim.unsure:
        return InputError(
            f"{claim.place} says '{claim.other}', so the unit of the values is not clear. "
            "Give it, such as kJ/mol or eV/cell."
        )
    return InputError(
        f"{claim.place} says '{claim.other}', which mfnb does not understand as an energy unit. "
        f"Convert the values to one of {', '.join(CHOICES)}."
    )
