"""Two real landscapes that mfnb made itself. docs/examples.md describes them."""

from __future__ import annotations

from os import PathLike

from mfnb.crystals.landscape import Landscape, Origin
from mfnb.formats import bundled
from mfnb.formats.landscapes import read_landscape
from mfnb.names import find_name
from mfnb.properties import Level, Property
from mfnb.study.study import Study
from mfnb.study.tables import record_columns

EXAMPLES = ("oxalic-acid", "porous")
_UNITS = dict.fromkeys(("ff", "xtb", "pbe"), "kJ/mol") | dict.fromkeys(("capacity", "capacity_error"), "v STP/v")


def load_example(name: str) -> Landscape:
    """The landscape of the `name` "oxalic-acid" or "porous", with its reference values in the table."""
    folder = bundled.FOLDER / find_name(name, EXAMPLES, "example")
    landscape = read_landscape(folder / "structures.res", folder / "table.csv")
    for column in landscape.origins:
        landscape.origins[column] = Origin(
            bundled.SOURCE, "s" if column.endswith("_seconds") else _UNITS.get(column, "")
        )
    return landscape


def example_properties(landscape: Landscape) -> list[Property]:
    """An example's properties. The force field is given, and each other level costs its mean measured CPU hours."""

    def levels(*names: str) -> dict[str, float]:
        hours = {name: landscape.table[f"{name}_seconds"].mean() / 3600 for name in names}
        return {name: Level(float(f"{hours[name]:.3g}"), relaxes=False) for name in names}

    if "pbe" in landscape.table:
        return [Property("energy", unit="kJ/mol", levels={"ff": 0} | levels("xtb", "pbe"))]
    capacity = Property("capacity", unit="v STP/v", goal="max", levels={"gcmc": levels("capacity")["capacity"]})
    return [Property("energy", unit="kJ/mol", levels={"ff": 0}), capacity]


def example_study(name: str, path: str | PathLike[str] | None = None, seed: int = 0) -> Study:
    """A new study that holds an example's force-field energies and known forms.

    Args:
        name: "oxalic-acid" or "porous".
        path: The new file; by default the study is in memory.
        seed: Fixes every random choice.
    """
    landscape = load_example(name)
    with Study.creating(path, landscape, example_properties(landscape), seed) as study:
        record_columns(study, "energy", {"ff": "ff"})
        for id, label in landscape.table.get("known_form", {}).items():
            if isinstance(label, str):
                study.mark_known(id, label)
    return study


def example_evaluators(study: Study) -> dict[tuple[str, str], str]:
    """For a `study` of an example, the evaluator that looks up the reference values of each (property, level).

    Any other study gets none: nothing says that a column of the user's own table holds a level's results.
    """
    origins = study.landscape.origins
    own = {column for column, origin in origins.items() if origin.source == bundled.SOURCE}
    found = {}
    for item in study.properties.values():
        for level in item.levels:
            column = item.name if level == "gcmc" else level
            if column in own:
                found[item.name, level] = f"column:{column}"
    return found
