"""Tell from its headers which column of a table holds a level's values, and which rows."""

from collections.abc import Collection
from dataclasses import dataclass

from mfnb.errors import InputError
from mfnb.formats.tables.claims import header_claims
from mfnb.formats.tables.numbers import cell_text
from mfnb.formats.tables.table import Table
from mfnb.formats.tables.words import (
    ENERGY_WORDS,
    RESULT_WORDS,
    header_words,
    methods_in,
    names_other_quantity,
    without_name,
    words,
)
from mfnb.names import bare, listed, plain
from mfnb.units import stated_unit

BATCH_KEYS = ("property", "level")
_METHOD_HEADERS = ("method", "functional", "theory", "level of theory")


@dataclass(frozen=True)
class Subject:
    """The property that a table should hold results for.

    Attributes:
        name: The property's name.
        levels: The names of all its levels.
        unit: Its unit.
        is_energy: Whether it is the crystal's energy, so that a header such as "lattice energy" means it.
        other_names: The study's other properties, and their levels.
    """

    name: str
    levels: Collection[str]
    unit: str = ""
    is_energy: bool = True
    other_names: Collection[str] = ()

    def level_of(self, header: str) -> str | None:
        """The level whose values the header says that its column holds, if any."""
        exact = [level for level in self.levels if plain(level) in (plain(header), bare(header))]
        rests = {level: without_name(header_words(header), level) for level in self.levels}
        found = exact or [level for level, rest in rests.items() if rest is not None and self._are_neutral(rest)]
        return found[0] if len(found) == 1 else None

    def is_neutral(self, header: str) -> bool:
        """Whether the header says no more than that its column holds this property, or results."""
        return self._are_neutral(header_words(header))

    def _are_neutral(self, said: list[str]) -> bool:
        rest = without_name(said, self.name)
        neutral = RESULT_WORDS | ENERGY_WORDS if self.is_energy else RESULT_WORDS
        taken = {"".join(words(name)) for name in (*self.levels, *self.other_names)}
        return set(said if rest is None else rest) <= neutral - taken

    def names_another(self, text: str, level: str) -> bool:
        """Whether the text names another level or property, or a method that the level's name rules out."""
        own = {plain(level), plain(self.name)}
        others = [name for name in (*self.levels, *self.other_names) if plain(name) not in own]
        rest = without_name(words(text), self.name)
        if any(without_name(words(text) if rest is None else rest, name) is not None for name in others):
            return True
        return bool(methods_in(level)) and bool(methods_in(text) - methods_in(level))


def levels_in(table: Table, subject: Subject) -> list[str]:
    """The levels that the table's headers, or the cells of its level column, name. They are in the subject's order."""
    named = {subject.level_of(name) for name in table.columns if table.holds_numbers(name)}
    for name, cells in table.columns.items():
        if plain(name) in ("level", *_METHOD_HEADERS):
            named |= {subject.level_of(cell) for cell in set(map(cell_text, cells))}
    return [level for level in subject.levels if level in named]


def own_rows(table: Table, subject: Subject, level: str) -> Table:
    """The rows of one level, where a column says which property or level each row is for, as in a saved batch."""
    headers = {plain(name): name for name in table.columns}
    for key in (*BATCH_KEYS, *_METHOD_HEADERS):
        if key not in headers:
            continue
        texts = [cell_text(cell) for cell in table.columns[headers[key]]]
        meanings = {text: _meaning(text, key, subject) for text in texts}
        if key in _METHOD_HEADERS and not any(meanings.values()):
            continue  # it may name a program, and no level
        wanted = subject.name if key == "property" else level
        if wanted not in meanings.values():
            raise InputError(f"No row has the {key} '{wanted}', only {listed(meanings)}. Check the {key}.")
        for line, text in zip(table.lines, texts, strict=True):
            if not text or (_is_batch(table) and not meanings[text]):
                raise InputError(f"line {line} has the {key} '{text}', which the study does not have. Correct it.")
        table = table.only_rows([meanings[text] == wanted for text in texts])
    return table


def _meaning(text: str, key: str, subject: Subject) -> str | None:
    """The property or the level that a cell of a `key` column names."""
    if key != "property":
        return subject.level_of(text)
    names = (subject.name, *subject.other_names)
    exact = [name for name in names if plain(name) == plain(text)]
    return next(iter(exact or [name for name in names if words(name) == words(text)]), None)


def _is_batch(table: Table) -> bool:
    return {"level", "cost"} <= set(map(plain, table.columns))


def value_column(table: Table, subject: Subject, level: str, taken: Collection[str] = ()) -> str:
    """The column whose header says that it holds the level's values, or `InputError` with the choices.

    `taken` are columns that are known to hold something else.
    """
    is_batch = _is_batch(table)
    own_columns = (*BATCH_KEYS, "cost") if is_batch else BATCH_KEYS
    columns = [name for name in table.columns if name not in taken and plain(name) not in own_columns]
    numeric = [name for name in columns if table.holds_numbers(name)]

    named = [name for name in columns if subject.level_of(name) == level]
    found = [name for name in named if bare(name) == plain(level)]
    if named and not found:  # "pbe new" is no surer than "pbe old" beside it
        found = [name for name in columns if name in named or _is_variant(name, subject, level)]
    found = found or [name for name in columns if subject.is_neutral(name)]
    if len(found) > 1:
        found = [name for name in found if name in numeric]
    if not found and is_batch:
        found = [name for name in numeric or columns if not _is_something_else(name, subject, level)]
    choices = f"Name the column, one of {listed(found if len(found) > 1 else numeric or columns, 40)}."
    if not columns:
        raise InputError(f"There is no column of results. Add one called {level}.")
    if len(found) > 1:
        raise InputError(f"It is not clear which column holds {level} {subject.name}. {choices}")
    if not found:
        raise InputError(
            f"It is not clear which column holds {level} {subject.name}: no header says so. "
            f"Check the file and the level. {choices}"
        )
    if found[0] not in named:
        table.values(found[0])  # a fault of the column itself says more than any doubt about it
        if doubt := _doubt(table, subject, level, [name for name in numeric if name != found[0]]):
            raise InputError(
                f"It is not clear that column '{found[0]}' holds {level} {subject.name}: {doubt}. {choices}"
            )
    return found[0]


def _is_something_else(header: str, subject: Subject, level: str) -> bool:
    has_other_unit = subject.is_energy and any(claim.other and not claim.unsure for claim in header_claims(header))
    return has_other_unit or names_other_quantity(header) or subject.names_another(header, level)


def _is_variant(header: str, subject: Subject, level: str) -> bool:
    is_mentioned = without_name(header_words(header), level) is not None
    return is_mentioned and not _is_something_else(header, subject, level)


def _is_rival(header: str, subject: Subject) -> bool:
    """Whether a column that is no level's by name looks like another result of the same kind."""
    if subject.level_of(header) or names_other_quantity(header):
        return False
    said = set(header_words(header))
    is_energy = stated_unit(header) or methods_in(header) or said & {"dft", "e", "energy"}
    return bool(said & set(words(subject.name)) or (subject.is_energy and is_energy))


def _doubt(table: Table, subject: Subject, level: str, others: list[str]) -> str:
    """Why a column with a header such as "energy" may not be the level's, or ""."""
    for name in others:
        if _is_rival(name, subject):
            return f"column '{name}' could too"
    for name, cells in table.columns.items():
        methods = [text for text in dict.fromkeys(map(cell_text, cells)) if subject.level_of(text) != level]
        if plain(name) in _METHOD_HEADERS and methods:
            return f"its {plain(name)} is {listed(methods)}"
    is_named = any(without_name(words(note.text), level) is not None for note in table.notes)
    if not is_named and "level" not in map(plain, table.columns):
        for note in table.notes:
            if subject.names_another(note.text, level):
                return f"{note.place} says '{note.text.lstrip('# ')}'"
    return ""
