"""Outputs of simulation codes against their expected readings.

The folder `files` holds public outputs (origins in its SOURCES.tsv) and EXPECTED.tsv, whose readings are
model-labelled.
"""

import csv
import re
from pathlib import Path

from ase import Atoms, units

from benchmarks.common import Row, row
from mfnb.formats.codes import CODES, Output, read_result

ELECTRONVOLTS = {"eV": 1.0, "hartree": units.Hartree, "Ry": units.Rydberg}


def run(data: Path, quick: bool = False) -> list[Row]:
    """One row for each output, then the count of right readings. It takes a second, so `quick` changes nothing."""
    with (data / "files/EXPECTED.tsv").open(encoding="utf-8", newline="") as file:
        readings = [entry for entry in csv.DictReader(file, delimiter="\t") if entry["file"].split("/")[0] in CODES]
    rows, right = [], 0
    for expected in readings:
        result = read_result(data / "files" / expected["file"])
        faults = disagreements(result, expected)
        right += not faults
        verdict = f"WRONG {', '.join(faults)}" if faults else "right"
        target = f"{expected['final_value']} {expected['unit']}" if is_usable(expected) else "refused"
        rows.append(row(expected["file"], f"{verdict}: {describe(result, expected)}", target))
    return [*rows, row("Outputs read as expected", f"{right} of {len(rows)}", "all")]


def is_usable(expected: dict[str, str]) -> bool:
    return expected["converged"].startswith(("yes", "finished"))


def energy_in_file_units(result: Output, expected: dict[str, str]) -> float:
    return result.energy / ELECTRONVOLTS[re.match(r"\w+", expected["unit"])[0]]


def describe(result: Output, expected: dict[str, str]) -> str:
    if result.status != "converged":
        return result.status
    if result.loading is not None:
        return f"{result.loading:.2f} (standard error {result.loading_error:.2f}), {len(result.warnings)} warning"
    return f"{energy_in_file_units(result, expected):.8f}"


def disagreements(result: Output, expected: dict[str, str]) -> list[str]:
    agrees = {"status": (result.status == "converged") == is_usable(expected)}
    if result.status != "converged":
        agrees["value"] = result.energy is None and result.loading is None
    elif agrees["status"]:
        values = [float(value) for value in re.findall(r"-?\d+\.\d+", expected["final_value"])]
        agrees["atom count"] = len(result.numbers) == int(expected["atoms_in_cell"].split()[0])
        if result.loading is not None:
            agrees["loading"] = abs(result.loading - values[0]) < 0.01 and abs(result.excess_loading - values[2]) < 0.01
            agrees["warning"] = bool(result.warnings) == ("warning" in expected["converged"])
        else:
            agrees["energy"] = abs(energy_in_file_units(result, expected) - values[0]) < 1e-8
            agrees["formula"] = Atoms(result.numbers).get_chemical_formula() == expected["formula"]
    if result.atoms is not None and expected["density_g_cm3"]:
        density = result.atoms.get_masses().sum() / result.atoms.get_volume() * 1e27 / units.kg
        agrees["density"] = abs(density / float(expected["density_g_cm3"]) - 1) < 2e-3
    return [name for name, holds in agrees.items() if not holds]
