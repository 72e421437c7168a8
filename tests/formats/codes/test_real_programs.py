"""Write, run and read with whichever of the free programs are on the PATH."""

import os
import shutil
import subprocess

import numpy as np
import pytest
from ase.build import molecule
from ase.stress import voigt_6_to_full_3x3_stress

from mfnb.formats.codes import CODES, copy_starter, read_results, write_job
from tests.formats.codes.cases import awkward_crystal, fingerprint, replaced
from tests.programs import needs


def optional(*programs, variable="PATH"):
    absent = not any(map(shutil.which, programs)) or variable not in os.environ
    return pytest.mark.skipif(absent, reason=f"needs {programs[0]} and ${variable}")


def run(folder, code, starter, cheaper, atoms, gas_phase=False):
    main = copy_starter(code, starter, folder / "template")
    main = next(main / name for name in CODES[code].inputs if (main / name).exists())
    main.write_text(replaced(main.read_text(), *cheaper))
    job = write_job(code, main.parent, atoms, folder / "job", name="test", gas_phase=gas_phase)
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    subprocess.run(CODES[code].command, shell=True, cwd=job, env=environment, check=True, timeout=300)
    return read_results(job)


@pytest.mark.parametrize(
    ("code", "starter", "cheaper"),
    [
        pytest.param("dftb", "gfn1-xtb", (), marks=needs("dftb+")),
        pytest.param("qe", "pbe-d3", ("44.1", "10", "441", "40", "1e-8", "1e-3", "0.05", "0.4"),
                     marks=optional("pw.x", variable="ESPRESSO_PSEUDO")),
        pytest.param("cp2k", "pbe-d3", ("800", "150", "TZV2P-MOLOPT", "SZV-MOLOPT-SR", "1E-6", "1E-3", "0.05", "1"),
                     marks=optional("cp2k.psmp", "cp2k.ssmp", "cp2k")),
    ],
)  # fmt: skip
def test_a_crystal_and_its_molecule_share_their_settings(tmp_path, code, starter, cheaper):
    (crystal,) = run(tmp_path / "crystal", code, starter, cheaper, awkward_crystal())
    (gas,) = run(tmp_path / "gas", code, starter, cheaper, molecule("H2O"), gas_phase=True)
    assert (crystal.status, gas.status) == ("converged", "converged")
    assert crystal.settings == gas.settings
    assert crystal.energy == pytest.approx(gas.energy, rel=0.05)  # on very coarse grids
    assert fingerprint(crystal.initial_atoms) == pytest.approx(fingerprint(awkward_crystal()), rel=0.01)


@pytest.mark.parametrize(
    ("code", "starter", "cheaper"),
    [
        pytest.param("dftb", "gfn1-xtb", ("0.05", "0.4"), marks=needs("dftb+")),
        pytest.param("qe", "pbe-d3", ("44.1", "60", "441", "300", "0.05", "0.4"),
                     marks=optional("pw.x", variable="ESPRESSO_PSEUDO")),
        pytest.param("cp2k", "pbe-d3", ("800", "200", "TZV2P-MOLOPT", "SZV-MOLOPT-SR", "0.05", "0.4", "FF 25", "FF 8"),
                     marks=optional("cp2k.psmp", "cp2k.ssmp", "cp2k")),
    ],
)  # fmt: skip
def test_forces_and_stress_are_the_slopes_of_the_energy(tmp_path, code, starter, cheaper):
    step = 2e-3
    random = np.random.default_rng(0)
    (centre,) = run(tmp_path / "centre", code, starter, cheaper, awkward_crystal())

    def slope(name, shifts, strain):
        energies = []
        for size in (step, -step):
            atoms = centre.atoms.copy()
            atoms.positions += size * shifts
            atoms.set_cell(atoms.cell[:] @ (np.eye(3) + size * strain), scale_atoms=True)
            energies.append(run(tmp_path / f"{name}{size}", code, starter, cheaper, atoms)[0].energy)
        return (energies[0] - energies[1]) / (2 * step)

    shifts = random.normal(size=(3, 3))
    strain = voigt_6_to_full_3x3_stress(random.normal(size=6))
    virial = centre.atoms.get_volume() * voigt_6_to_full_3x3_stress(centre.stress)
    assert slope("shift", shifts, 0) == pytest.approx(-np.sum(centre.forces * shifts), rel=0.02)
    assert slope("strain", 0, strain) == pytest.approx(np.sum(virial * strain), rel=0.02)


@pytest.mark.parametrize(
    "starter",
    [pytest.param("methane", marks=optional("simulate")), pytest.param("methane-raspa3", marks=optional("raspa3"))],
)
def test_an_isotherm(tmp_path, starter):
    crystal = molecule("C6H6", cell=[[9, 0, 0], [2, 10, 0], [1, 1, 8]], pbc=True)
    low, high = run(tmp_path, "raspa", starter, ("50000", "40"), crystal)
    assert (low.pressure, high.pressure, low.warnings) == (5.8, 65, ())
    assert 10 < low.loading < 35 < high.loading
    assert fingerprint(high.initial_atoms) == pytest.approx(fingerprint(crystal), rel=1e-3)
