"""CIF files with any number of blocks, read through gemmi."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import gemmi
import numpy as np

from mfnb.core.arrays import Floats
from mfnb.core.neighbours import inverse
from mfnb.crystals import elements
from mfnb.crystals.cells import cell_from_parameters
from mfnb.errors import InputError
from mfnb.formats.structures.blocks import Block, Structure, expand, parse_operators

_BLOCK_OR_TEXT = re.compile(r"\n(?:;|[ \t]*data_([^\n]*))", re.IGNORECASE)
_CIF2_VALUE = re.compile(r"""(?<=\s)(?:\[[^\[\]]*\]|\{[^{}]*\}|'{3}.*?'{3}|"{3}.*?"{3})(?=[\s\]}]|$)""", re.DOTALL)
_DOTTED_TAG = re.compile(r"^([ \t]*_\w+)\.", re.MULTILINE)
_KEPT_TAG = re.compile(r"energy|enthalpy|theoretical_structure.(rank|temperature|pressure)$", re.IGNORECASE)
_CELL_TAGS = ("length_a", "length_b", "length_c", "angle_alpha", "angle_beta", "angle_gamma")


def read_blocks(text: str) -> Iterator[Block]:
    """Split the file first, so that one broken block leaves the others readable."""
    text, heads, in_text = "\n" + text, [], False
    for match in _BLOCK_OR_TEXT.finditer(text):
        if match[1] is None:
            in_text = not in_text
        elif not in_text:
            heads.append(match)
    bodies, line = [], text.count("\n", 0, heads[0].end()) if heads else 0
    for head, end in zip(heads, [*(head.start() for head in heads[1:]), len(text)], strict=False):
        body = text[head.end() : end]
        bodies.append((head[1].split(), body, line))
        line += body.count("\n") + 1
    for words, body, line in bodies:
        if re.search("_cell[._]length|_atom_site[._]", body, re.IGNORECASE):  # others hold only publication details
            yield Block(words[0] if words else "", partial(_parse, body, line))


def _parse(body: str, first_line: int) -> Structure:
    if "_cell_length_a" not in body:
        body = _DOTTED_TAG.sub(r"\1_", body)
    if "[" in body or "{" in body or "'''" in body or '"""' in body:
        for _ in range(3):  # gemmi reads CIF 1; CIF 2's lists and tables, which may nest, hold nothing needed here
            body = _CIF2_VALUE.sub(lambda match: "?" + "\n" * match[0].count("\n"), body)
    try:
        block = gemmi.cif.read_string("data_crystal" + body)[0]
    except (ValueError, RuntimeError) as error:
        located = re.sub(r"^\w+:(\d+)\S*", lambda match: f"line {int(match[1]) + first_line - 1}:", str(error))
        raise InputError(f"The CIF syntax is broken ({located}). Correct it.") from None

    parameters = [gemmi.cif.as_number(block.find_value("_cell_" + tag) or "?") for tag in _CELL_TAGS]
    cell = cell_from_parameters(*parameters)
    fractional = bool(block.find_values("_atom_site_fract_x"))
    axes = [_numbers(block, f"_atom_site_{'fract' if fractional else 'Cartn'}_{axis}") for axis in "xyz"]
    symbols = _symbols(block)
    occupancies = np.nan_to_num(_numbers(block, "_atom_site_occupancy"), nan=1.0)
    if not symbols or any(len(axis) != len(symbols) for axis in axes):
        raise InputError("The _atom_site loop lacks labels or coordinates. Export the structure with its atoms.")
    fractions = np.column_stack(axes) if fractional else np.column_stack(axes) @ inverse(cell)
    given = occupancies if len(occupancies) == len(symbols) else None
    structure = expand(cell, fractions, symbols, _operators(block, parameters), given)
    pairs: list[Any] = [item.pair for item in block]
    for tag, text in filter(None, pairs):
        if _KEPT_TAG.search(tag) and np.isfinite(value := gemmi.cif.as_number(text)):
            structure.note(re.sub(r"^_(theoretical_structure[._])?", "", tag), value, f"CIF tag {tag}")
    return structure


def _numbers(block: gemmi.cif.Block, tag: str) -> Floats:
    return np.array(list(map(gemmi.cif.as_number, block.find_values(tag))), float)


def _symbols(block: gemmi.cif.Block) -> list[str]:
    types = list(block.find_values("_atom_site_type_symbol"))
    labels = types if types and types[0] not in "?." else list(block.find_values("_atom_site_label"))
    found = {label: _element_of(gemmi.cif.as_string(label), labels is types) for label in set(labels)}
    return [found[label] for label in labels]


def _element_of(label: str, is_type: bool) -> str:
    """The element of a type symbol such as O2-, or of a label such as Cl1 or H1A."""
    letters = re.match("[A-Za-z]{0,2}", label)[0]  # type: ignore[index]
    if not elements.is_element(letters):
        return letters[:1] if elements.is_element(letters[:1]) and letters != "Du" else label
    if not is_type and len(letters) == 2 and letters.isupper() and letters[0] in "CHNO" and letters != "CL":
        raise InputError(f"The label '{label}' could be {letters.title()} or {letters[0]}. Add _atom_site_type_symbol.")
    return letters


def _operators(block: gemmi.cif.Block, parameters: list[float]) -> Floats:
    """The listed operators, else those of the Hall symbol, else those of the Hermann-Mauguin symbol."""

    def first(*tags: str) -> list[str]:
        columns = ([gemmi.cif.as_string(value) for value in block.find_values(tag)] for tag in tags)
        return next((column for column in columns if any(column)), [])

    if triplets := first("_space_group_symop_operation_xyz", "_symmetry_equiv_pos_as_xyz"):
        return parse_operators(tuple(triplets))
    hall = first("_space_group_name_Hall", "_symmetry_space_group_name_Hall")
    name = first("_space_group_name_H-M_alt", "_symmetry_space_group_name_H-M")
    number = first("_space_group_IT_number", "_symmetry_Int_Tables_number")
    remedy = "Export the CIF with its loop of symmetry operators."
    if hall:
        try:
            return parse_operators(tuple(operator.triplet() for operator in gemmi.symops_from_hall(hall[0])))
        except (RuntimeError, ValueError):
            raise InputError(f"The Hall symbol '{hall[0]}' is not valid. {remedy}") from None
    if not name and number not in ([], ["1"], ["2"]):
        raise InputError(f"Space group number {number[0]} does not say which setting is meant. {remedy}")
    symbol = name[0].replace("_", "") if name else "P-1" if number == ["2"] else "P1"
    group = gemmi.find_spacegroup_by_name(symbol, parameters[3], parameters[5])
    if group is None or (group.ext in "12" and ":" not in symbol):
        raise InputError(f"The space group '{symbol}' is unknown or has two origins. {remedy}")
    return parse_operators(tuple(operator.triplet() for operator in group.operations()))
