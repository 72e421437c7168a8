"""Structure JSON files of Genarris and GAtor."""

import json
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from mfnb.crystals import elements
from mfnb.errors import InputError
from mfnb.formats.structures.blocks import Block, Structure


def read_blocks(text: str) -> Iterator[Block]:
    """One structure, or a collection of them by id. Other JSON gives nothing."""
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The JSON is broken ({error}). Check that the file is complete.") from None
    if not isinstance(content, dict):
        return
    records = {"": content} if "geometry" in content else content
    for name, record in records.items():
        if isinstance(record, dict) and "geometry" in record:
            yield Block(name, partial(_parse, record), named_by_file=not name)


def _parse(record: dict[str, Any]) -> Structure:
    try:
        properties = record["properties"]
        cell = np.array([properties[f"lattice_vector_{axis}"] for axis in "abc"], float).reshape(3, 3)
        positions = np.array([atom[:3] for atom in record["geometry"]], float).reshape(-1, 3)
        symbols = [str(atom[3]) for atom in record["geometry"]]
    except (LookupError, TypeError, ValueError):
        raise InputError("Genarris JSON needs `geometry` rows and three lattice vectors. Export it again.") from None
    structure = Structure(cell, positions, np.array([elements.atomic_number(symbol) for symbol in symbols]))
    for key, value in properties.items():
        if "energy" in key.lower() and isinstance(value, int | float):
            structure.note(key, value, f"JSON property {key}")
    return structure
