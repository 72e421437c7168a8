"""Match the ids in a file to known crystals, and find the column that holds them."""

import re
import unicodedata
from collections.abc import Collection, Mapping

from mfnb.errors import InputError
from mfnb.formats.tables.numbers import Cells, cell_text, is_number
from mfnb.formats.tables.words import ID_WORDS, OTHER_QUANTITY_WORDS, header_words
from mfnb.names import find_name, listed, plain

_FILE_ENDING = re.compile(
    r"(?:\.(?:res|ins|cif|xyz|extxyz|json|vasp|poscar|traj|gen|cell|in|inp|out|output|log|pwi|pwo|castep|d12|xml|yaml|yml"
    r"|txt|dat|gz))+$",
    re.IGNORECASE,
)


class IdMatcher:
    """Spells an id as the landscape does, despite letter case, a file's folder or ending, or lost leading zeros."""

    def __init__(self, known: Collection[str]) -> None:
        self.exact = set(known)
        self._loose: dict[str, str | None] = {}
        for name in self.exact:
            key = _key(name)
            self._loose[key] = None if key in self._loose else name

    def __call__(self, cell: str | float) -> str | None:
        """The known id that the cell means, if there is exactly one."""
        text = cell_text(cell)
        if text in self.exact:
            return text
        if not text or not self.exact:
            return None
        return self._loose.get(_key(text)) or self._in_path(text)

    def _in_path(self, text: str) -> str | None:
        """The id in a path such as "jobs/ox-001/OUTCAR" or "./ox-001.out"."""
        parts = re.split(r"[/\\]", text)
        if len(parts) == 1:
            return None
        endings = ["/".join(parts[start:end]) for end in (len(parts), len(parts) - 1) for start in range(end)]
        found = {name for ending in endings if (name := self._loose.get(_key(ending)))}
        # A bare number beside a slash is as likely to be part of a date or a space group.
        found = {name for name in found if not name.isdecimal() or name in map(_without_ending, parts)}
        return found.pop() if len(found) == 1 else None


def _without_ending(name: str) -> str:
    return _FILE_ENDING.sub("", name)


def _key(name: str) -> str:
    name = unicodedata.normalize("NFC", _without_ending(name)).removeprefix("'").casefold()
    return (name.lstrip("0") or "0") if name.isdecimal() else name


def find_id_column(columns: Mapping[str, Cells], id: str | None, match: IdMatcher) -> str:
    """The column called `id`, else the only one that can be meant, else `InputError` with the choices."""
    if id is not None:
        return find_name(id, columns, "column")
    called_id = [name for name in columns if plain(name) == "id"]
    matching = {name: ids for name, cells in columns.items() if (ids := _known_ids(name, cells, match))}
    if called_id and not matching:
        return called_id[0]
    if called_id and called_id[0] in matching and not _is_counter(columns[called_id[0]]):
        return called_id[0]

    # Numbers match numbered crystals by chance, so they count only under a header such as "structure".
    labelled = [name for name in matching if not ID_WORDS.isdisjoint(header_words(name))]
    worded = [name for name in matching if not all(map(_is_plain_number, columns[name]))]
    choices = [name for name in matching if name in labelled or name in worded] or list(matching)
    if len(choices) > 1 and all(name in worded for name in choices):
        choices = [name for name in choices if name in labelled] or choices
        most = max(len(set(matching[name]) - {None}) for name in choices)
        choices = [name for name in choices if len(set(matching[name]) - {None}) == most]
    if not choices:
        raise InputError(
            f"no column is called id or holds known ids. Name the id column, one of {listed(columns, 40)}."
        )
    first = choices[0]
    if any(matching[name] != matching[first] for name in choices):
        raise InputError(
            f"several columns match the crystals' names. Name the id column, one of {listed(choices, 40)}."
        )
    if not set(choices) & {*labelled, *worded} and (_is_counter(columns[first]) or _has_names(columns, first)):
        raise InputError(
            f"the numbers in column '{first}' may be ids or something else. "
            f"Name the id column, one of {listed(columns, 40)}."
        )
    return first


def _known_ids(name: str, cells: Cells, match: IdMatcher) -> list[str | None]:
    """The crystal that each cell names; nothing if none does, or if the column holds a quantity such as a rank."""
    if not match.exact:
        return []
    ids = [match(cell) for cell in cells]
    if not any(ids):
        return []
    said = header_words(name)
    if all(_is_plain_number(cell) for cell in cells if cell != "") and ID_WORDS.isdisjoint(said):
        has_fractions = any(not (known or cell_text(cell).isdecimal()) for known, cell in zip(ids, cells, strict=True))
        if has_fractions or not OTHER_QUANTITY_WORDS.isdisjoint(said):
            return []
    return ids


def _is_plain_number(cell: str | float) -> bool:
    """Whether the cell is a number as a program would print one, and so not "0005"."""
    return is_number(cell) and not re.fullmatch(r"0\d+", cell_text(cell))


def _is_counter(cells: Cells) -> bool:
    """Whether the cells count the rows, from 0 or from 1."""
    return any(all(cell_text(cell) == str(count) for count, cell in enumerate(cells, start)) for start in (0, 1))


def _has_names(columns: Mapping[str, Cells], besides: str) -> bool:
    """Whether another column's header says that it names the crystals."""
    return any(name != besides and not ID_WORDS.isdisjoint(header_words(name)) for name in columns)
