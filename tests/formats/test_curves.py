import shutil
import warnings

import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk
from ase.calculators.emt import EMT

import mfnb
from mfnb.formats.curves import ModesLeftOutWarning
from mfnb.units import convert

IDS = ["x-1", "x-2"]


def curves(folder, text, **options):
    (folder / "c.csv").write_text(text, encoding="utf-8")
    return mfnb.read_curves(folder / "c.csv", IDS, **options)


@pytest.mark.parametrize(
    "text",
    [
        "id,temperature,value (kcal/mol)\nx-1,298.15,-2.5\nx-1,0,1.5\nx-2,0,3\nx-2,298.15,\n",
        "id,T (K),F,unit,S (J/K/mol)\nx-1,0,1.5,kcal/mol,0\nX-1,298.15,-2.5,kcal/mol,9\nx-2,0,3,kcal/mol,0\n",
        "name;Temp. / °C;Fvib [kcal mol-1]\nx-1;-273,15;1,5\nx-1;25;-2,5\nx-2;-273,15;3\n",
        "id,T,free energy\nx-1,0 K,1.5 kcal/mol\nx-1,25 °C,-2.5 kcal/mol\nx-2,0 K,3 kcal/mol\n",
        "# T in degC, F in kcal/mol\nid T F\nx-1 -273.15 1.5\nx-1 25 -2.5\nx-2 -273.15 3\n",
        "id,density,F at 0 K (kcal/mol),F at 298.15 K (kcal/mol)\nx-1,1.2,1.5,-2.5\nx-2,1.3,3,\n",
        "Free energies in kcal/mol\nid,F(25 °C),F(-273.15 °C),S(25 °C)\nx-1,-2.5,1.5,9\nx-2,,3,9\n",
        "id,F_0K_kcal,F_298.15K_kcal\nx-1,1.5,-2.5\nx-2,3,\n",
        "# kcal/mol\nid,0,298.15\nx-1,1.5,-2.5\nx-2,3,\n",
        "# kcal/mol\nname,0 K,298.15 K\nx-1,1.5,-2.5\nx-2,3,\n",
    ],
)
def test_long_and_wide_tables(here, text):
    found = curves(here, text)
    assert {name: (*map(list, curve[:2]), curve.unit) for name, curve in found.items()} == {
        "x-1": ([0, 298.15], [1.5, -2.5], "kcal/mol"),
        "x-2": ([0], [3], "kcal/mol"),
    }


def test_no_unit_is_invented(here):
    assert curves(here, "id,T,F\nx-1,0,1\n")["x-1"].unit == ""
    assert curves(here, "id,T,F (eV)\nx-1,0,1\n", unit="eV/cell")["x-1"].unit == "eV/cell"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("id,F\nx-1,1\n", "no column called temperature"),
        ("id,T,entropy\nx-1,0,1\n", "not clear which column"),
        ("id,T,free energy,energy\nx-1,0,1,2\n", "'free energy', 'energy'"),
        ("id,F 0 K,G 0 K\nx-1,1,2\n", "'f', 'g'"),
        ("id,T (°F),F\nx-1,70,1\n", "'°F' are not understood"),
        ("id,T,F\nx-1,-20,1\n", "line 2 has no temperature, or one below 0 K"),
        ("id,T,F\nx-1,,1\nx-1,5,1\n", "line 2 has no temperature"),
        ("id,T,F\nx-1,5,1\nx-1,5,2\n", "lines 2 and 3 give 'x-1' different values at 5 K"),
        ("id,T,F\nx-1,5,1\nx-9,5,1\n", "no crystal 'x-9'"),
        ("id,T,F (J/K/mol)\nx-1,5,1\n", "does not understand"),
        ("id,F 0 K (eV/cell),F 9 K\nx-1,1,2\n", "only some of the columns"),
    ],
)
def test_doubtful_tables_are_refused(here, text, words):
    with pytest.raises(mfnb.InputError, match=rf"c\.csv: .*{words}"):
        curves(here, text)


def run_phonopy(atoms, path, mesh=3):
    """Write the thermal properties of a copper crystal, and return phonopy's mesh."""
    import phonopy
    from phonopy.structure.atoms import PhonopyAtoms

    cell = PhonopyAtoms(atoms.get_chemical_symbols(), cell=atoms.cell[:], scaled_positions=atoms.get_scaled_positions())
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        phonons = phonopy.Phonopy(cell, 2 * np.eye(3, dtype=int), primitive_matrix=np.eye(3))
        phonons.generate_displacements()
        phonons.forces = [
            Atoms(moved.symbols, moved.positions, cell=moved.cell, pbc=True, calculator=EMT()).get_forces()
            for moved in phonons.supercells_with_displacements
        ]
        phonons.produce_force_constants()
        phonons.run_mesh([mesh] * 3)
        phonons.run_thermal_properties(t_max=300, t_step=150, cutoff_frequency=0.01)
        path.parent.mkdir(parents=True, exist_ok=True)
        phonons.write_yaml_thermal_properties(str(path))
    return phonons.mesh


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    stable = run_phonopy(bulk("Cu", cubic=True), folder / "x-1" / "phonons" / "thermal_properties.yaml")
    unstable = run_phonopy(bulk("Cu", "sc", a=2.4), folder / "x-2_thermal_properties.yaml")
    (folder / "x-1" / "phonopy.yaml").write_text("phonopy:\n  version: 2\n")
    return folder, stable, unstable


def test_phonopys_output_gives_the_harmonic_free_energy_per_atom_and_the_imaginary_modes(runs, here):
    from ase.units import _e, _hplanck, kB

    folder, stable, unstable = runs
    for path in (folder, shutil.make_archive("runs", "zip", folder)):
        with pytest.warns(ModesLeftOutWarning, match=r"1 free energies \('x-2: \d+ of 81'\)"):
            found = mfnb.read_curves(path, IDS)
    curve = found["x-1"]
    assert (curve.temperatures.tolist(), curve.atoms, curve.modes_left_out, curve.imaginary_modes) == (
        [0, 150, 300],
        4,
        3,
        0,
    )
    assert found["x-2"].imaginary_modes == (unstable.weights @ (unstable.frequencies < -0.01)).sum() > 0

    quanta = np.where(stable.frequencies > 0.01, stable.frequencies, np.nan) * 1e12 * _hplanck / _e
    per_mode = quanta / 2 + kB * 300 * np.log1p(-np.exp(-quanta / (kB * 300)))
    per_atom = np.average(np.nansum(per_mode, axis=1), weights=stable.weights) / 4
    assert convert(curve.values, curve.unit, "eV/cell", z=8, atoms=8)[-1] == pytest.approx(8 * per_atom, rel=1e-4)


def test_phonopy_files_that_cannot_be_used(runs, here):
    text = (runs[0] / "x-1" / "phonons" / "thermal_properties.yaml").read_text()
    for name, content, unit, words in (
        ("x-9.yaml", text, None, "neither its name nor its folder's"),
        ("x-1.yaml", text, "eV/cell", "units conflict"),
        ("x-1.yaml", text[: text.rindex("free_energy") + 25], None, "cut short"),
        ("x-1.yaml", text.replace("natom:", "atoms:"), None, "lacks 'natom'"),
        ("x-1.yaml", "[", None, "no complete thermal_properties"),
    ):
        (here / name).write_text(content)
        with pytest.raises(mfnb.InputError, match=words):
            mfnb.read_curves(name, IDS, unit)
