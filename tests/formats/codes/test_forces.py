"""Forces and stress come in ASE's units and signs, in the frame of the final atoms, or not at all."""

from pathlib import Path

import ase.io
import numpy as np
import pytest
from ase.units import Bohr, GPa, Hartree

from mfnb.formats.codes import read_result
from tests.formats.codes.cases import SAMPLES, UNCONVERGED, edited, text_of

ASE_DATA = Path(ase.__file__).parent / "test/testdata"
FORCE = Hartree / Bohr
STRESS = Hartree / Bohr**3


@pytest.mark.parametrize(
    ("name", "first_force", "stress"),
    [
        ("vasp/OUTCAR", [0.001, 0, 0], np.array([-1, -2, -3, 1234.5, -0.6, -0.4]) * GPa),
        ("aims/aims.out", [0.001, 0.002, 0.003], [0.001, 0.002, 0.003, 0.0004, 0.0005, 0.0006]),
        ("castep/job.castep", [0.001, 0.002, 0.003], np.array([0.1, 0.2, 0.3, 0.04, 0.05, 0.06]) * GPa),
        ("crystal/single_point.out", [0.001 * FORCE, 0, 0], np.array([-1, -2, -3, 0, 0, 0]) * 1e-6 * STRESS),
        # These three runs agreed with finite differences of their programs' energies.
        ("qe/forces.out", [0.072, -1.1129, 0.469], [-0.11943, -0.06545, -0.07205, -0.00059, 0.0039, -0.00617]),
        ("cp2k/forces/cp2k.out", [-1.7753, 2.9612, -1.5416], [-0.024, -0.10421, -0.0454, -0.01398, -0.00999, 0.04319]),
        ("dftb/forces/dftb.out", [0.0412, -0.2615, 0.1859], [0.01652, 0.0177, 0.03705, 0.0001, 0.00913, 0.00392]),
    ],
)
def test_every_code_gives_them(name, first_force, stress):
    result = read_result(SAMPLES / name)
    assert result.forces.shape == (len(result.atoms), 3)
    assert result.forces[0] == pytest.approx(first_force, abs=6e-5)
    assert result.stress == pytest.approx(stress, abs=6e-6)


@pytest.mark.filterwarnings("ignore")  # from ASE's readers
@pytest.mark.parametrize(
    ("path", "kind", "quantities"),
    [
        (SAMPLES / "qe/forces.out", "espresso-out", ["forces", "stress"]),
        (ASE_DATA / "vasp/OUTCAR_example_1", "vasp-out", ["forces", "stress"]),
        (ASE_DATA / "aims/singlepoint.out", "aims-output", ["forces"]),
        (ASE_DATA / "aims/relax.out", "aims-output", ["stress"]),
    ],
)
def test_they_agree_with_ase(path, kind, quantities):
    if not path.exists():
        pytest.skip("this ASE came without that output")
    result = read_result(path)
    atoms = ase.io.read(path, format=kind)
    assert result.atoms.positions == pytest.approx(atoms.positions, abs=1e-4)
    for name in quantities:
        assert getattr(result, name) == pytest.approx(atoms.calc.results[name], abs=1e-6)


def test_vasprun_gives_stress_only_without_pressure(tmp_path):
    assert read_result(SAMPLES / "vasp/vasprun.xml").stress is None
    result = read_result(edited("vasp/vasprun.xml", tmp_path, '"PSTRESS"> 1.00000000 ', '"PSTRESS"> 0'))
    assert result.forces[0] == pytest.approx([0.001, 0, 0])
    assert result.stress == pytest.approx(np.array([-1, -2, -3, -0.5, -0.6, -0.4]) * GPa)


def test_crystal_gives_its_atoms_in_the_frame_of_its_forces():
    result = read_result(SAMPLES / "crystal/single_point.out")
    bond = result.atoms.positions[0] - result.atoms.positions[2]
    assert np.cross(bond, result.forces[0]) == pytest.approx(np.zeros(3), abs=1e-12)


def test_the_format_of_cp2k_2025(tmp_path):
    old = text_of("cp2k/forces/cp2k.out").partition(" ATOMIC FORCES")[2].partition(" SUM OF")[0]
    rows = "".join(f" FORCES|      {atom}  1.00E-02 -2.00E-02  0.00E+00   2.24E-02\n" for atom in (1, 2, 3))
    new = f" FORCES| Atomic forces [hartree/bohr]\n FORCES|   Atom  x  y  z  |f|\n{rows} FORCES| Sum 0.0 0.0 0.0\n"
    result = read_result(edited("cp2k/forces/cp2k.out", tmp_path, f" ATOMIC FORCES{old}", new, "[GPa]", "[bar]"))
    assert result.forces == pytest.approx(np.tile([0.01, -0.02, 0], (3, 1)) * FORCE)
    assert result.stress == pytest.approx(read_result(SAMPLES / "cp2k/forces/cp2k.out").stress / 1e4)


@pytest.mark.parametrize(
    ("name", "old", "new", "lost"),
    [
        ("vasp/OUTCAR", "PSTRESS=    0.0", "PSTRESS=   10.0", {"stress"}),
        ("vasp/OUTCAR", "-12345.00000", "************", {"stress"}),
        ("aims/aims.out", "tensor - Symm", "tensor w/o vdW correction - Symm", {"stress"}),
        ("aims/aims.out", "  xc pbe", "  Found relaxation constraint for atom 1", {"forces"}),
        ("castep/job.castep", " 0.00100 ", " 0.00000(cons'd) ", {"forces"}),
        ("castep/job.castep", "(GPa) ", "(bar) ", {"stress"}),
        ("castep/job.castep", "x      0.100000      0.060000", "x      0.100000      0.960000", {"stress"}),
        ("crystal/single_point.out", "DIRECT LATTICE VECTORS", "", {"forces", "stress"}),
    ],
)
def test_what_cannot_be_trusted_is_left_out(tmp_path, name, old, new, lost):
    result = read_result(edited(name, tmp_path, old, new))
    assert result.status == "converged"
    assert {name for name in ("forces", "stress") if getattr(result, name) is None} == lost


def test_the_details_of_another_dftb_run_are_not_used(tmp_path):
    edited("dftb/forces/detailed.out", tmp_path, "-5.7772717846", "-5.7772000000")
    result = read_result(tmp_path / "dftb/forces/dftb.out")
    assert (result.status, result.forces, result.stress) == ("converged", None, None)


def test_a_hybrid_in_quantum_espresso_gives_forces_but_no_stress(tmp_path):
    printed = "Forces acting" + text_of("qe/forces.out").partition("Forces acting")[2].partition("PWSCF")[0]
    result = read_result(edited("qe/hybrid.out", tmp_path, "JOB DONE", printed + "JOB DONE"))
    assert result.forces.shape == (3, 3)
    assert result.stress is None


@pytest.mark.parametrize("name", UNCONVERGED)
def test_a_failed_run_has_none(name):
    result = read_result(SAMPLES / name)
    assert (result.forces, result.stress) == (None, None)
