"""Real structure files: are they read rightly, and how fast?"""

import io
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

import ase.io
import pandas as pd

import mfnb
from benchmarks import datasets
from benchmarks.common import Row, ratio, row, seconds


def is_right(path: Path, expected: pd.Series) -> bool:
    """Whether the first crystal has the expected atoms, molecules, density and value, or is refused for disorder."""
    try:
        landscape = mfnb.read_landscape(path)
    except mfnb.InputError as error:
        return "occupancy" in expected["atoms_in_cell"] and "disorder" in str(error)
    first = landscape.table.iloc[0]
    density, value = (float(expected[name].split(";")[0] or "nan") for name in ("density_g_cm3", "final_value"))
    right = abs(first["density"] - density) < 1e-3 and (pd.isna(value) or value in landscape.columns.iloc[0].tolist())
    if not landscape.crystals:
        return right and len(landscape) == 1
    molecules = int(expected["molecules"]) if expected["molecules"].isdigit() else 0
    formula = landscape[landscape.ids[0]].get_chemical_formula()
    return (
        right
        and len(landscape.crystals[0].molecules()) == molecules
        and formula == re.sub(r"D(?=\d)", "H", expected["formula"])
    )


def run(data: Path, quick: bool = False) -> Iterator[Row]:
    """Measure every figure."""
    expected = pd.read_csv(data / "files/EXPECTED.tsv", sep="\t", index_col="file", dtype=str, keep_default_na=False)
    expected = expected[expected.index.str.match("(cif|res|cspy|extxyz|genarris)/")]
    wrong = [name for name, own in expected.iterrows() if not is_right(data / "files" / name, own)]
    yield row(
        "Structure files read as expected",
        f"{len(expected) - len(wrong)} of {len(expected)} {' '.join(wrong)}".strip(),
        "all",
    )

    table = datasets.oxalic_acid(data).landscape.table
    yield row(
        "oxalic-acid: crystals, largest density difference (g/cm³)",
        f"{len(table):,}, {(table['density'] - table['density (table)']).abs().max():.1g}",
    )

    with zipfile.ZipFile(path := data / "t2/structures.zip") as archive:
        files = [archive.read(name) for name in archive.namelist()[:: 1000 if quick else 150]]
        peer = seconds(lambda: [ase.io.read(io.BytesIO(file), format="cif") for file in files], 1) / len(files)
        count = len(archive.namelist())
    yield ratio(
        f"{count:,} T2 CIFs with molecules, per crystal, over ASE on {len(files)}",
        peer,
        seconds(lambda: mfnb.read_landscape(path), 1) / count,
        "must 100",
    )
    yield ratio(
        "The same with the table and its space groups",
        peer,
        seconds(lambda: mfnb.read_landscape(path).table, 1) / count,
        "must 100",
    )
