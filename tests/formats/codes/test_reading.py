import gzip
import os
import shutil
import time

import numpy as np
import pytest
from ase import Atoms
from ase.units import Hartree

from mfnb.errors import InputError
from mfnb.formats.codes import read_result, read_results
from tests.formats.codes.cases import (
    CONVERGED,
    RASPA_3,
    RASPA_HIGH,
    RASPA_LOW,
    SAMPLES,
    UNCONVERGED,
    edited,
    replaced,
    text_of,
    value_of,
)


@pytest.mark.parametrize("name", CONVERGED)
def test_converged_outputs(name):
    value, formula = CONVERGED[name]
    result = read_result(SAMPLES / name)
    assert (result.status, result.reason, result.warnings) == ("converged", "", ())
    assert name.startswith(result.code)
    assert value_of(result) == pytest.approx(value, rel=1e-5 if name == RASPA_3 else 1e-9)
    assert text_of(name).splitlines()[result.line_number - 1].strip() == result.line
    assert Atoms(result.numbers).get_chemical_formula() == formula
    assert tuple(result.atoms.numbers) == tuple(result.initial_atoms.numbers) == result.numbers


@pytest.mark.parametrize("name", UNCONVERGED)
def test_an_energy_and_a_normal_ending_are_not_enough(name):
    result = read_result(SAMPLES / name)
    assert (result.status, result.energy) == ("unconverged", None)
    assert "converge" in result.reason


@pytest.mark.parametrize(
    ("name", "replacements", "reason"),
    [
        ("vasp/OUTCAR", ("NELM   =      3", "NELM   =      2", "-0.5000000E-07", "-0.5000000E-05"), "self-consistent"),
        ("vasp/OUTCAR", ("because EDIFF is reached", "EDIFF was not reached (unconverged)"), "self-consistent"),
        ("vasp/OUTCAR", ("reached required accuracy", ""), "relaxation stopped"),
        ("vasp/OUTCAR", ("IBRION =      2", "IBRION =      0"), "neither"),
        ("vasp/OUTCAR", ("IBRION =      2", "IBRION =      6"), "neither"),
        ("vasp/OUTCAR", ("ICHARG =      2", "ICHARG =     11"), "neither"),
        ("vasp/OUTCAR", ("-14.23000000", "************"), "not a number"),
        ("vasp/vasprun.xml", ('"NELM"> 60', '"NELM"> 3'), "self-consistent"),
        ("vasp/vasprun.xml", ('"NSW"> 9', '"NSW"> 2'), "relaxation stopped"),
        ("vasp/vasprun.xml", ("0.00100000", "0.10000000"), "relaxation stopped"),
        ("crystal/single_point.out", ("CONVERGENCE ON ENERGY", "TOO MANY CYCLES"), "self-consistent"),
        ("crystal/single_point.out", ("TOTAL ENERGY + DISP + GCP", "TOTAL ENERGY + DISP"), "correction"),
        ("crystal/single_point.out", (" D3 DISP", " == SCF ENDED - CONVERGENCE ON ENERGY\n D3 DISP"), "neither"),
        ("crystal/relaxed.out", ("OPT END - CONVERGED", "OPT END - FAILED"), "relaxation stopped"),
        ("crystal/relaxed.out", ("(AU)(  7)", "(AU)( 50)"), "self-consistent"),
        ("aims/aims.out", ("Self-consistency cycle converged", "CYCLE DID NOT CONVERGE"), "self-consistent"),
        ("aims/aims.out", ("geometry is converged", "geometry is not yet converged"), "relaxation stopped"),
        ("castep/job.castep", (":         30", ": 2", "1.00000000E-007", "1.00000000E-003"), "self-consistent"),
        ("castep/job.castep", ("Total time", "system has not reached the groundstate"), "self-consistent"),
        ("castep/job.castep", ("completed successfully", "failed to converge"), "relaxation stopped"),
        ("castep/job.castep", ("NB dispersion corrected", ""), "correction"),
        ("qe/relaxed.out", ("bfgs converged", "bfgs failed"), "relaxation stopped"),
        ("qe/hybrid.out", ("!!", "! ", "EXX self-consistency reached", ""), "self-consistent"),
        ("cp2k/relaxed/cp2k.out", ("OPTIMIZATION COMPLETED", "STEPS REACHED"), "relaxation stopped"),
        ("cp2k/crystal/cp2k.out", ("  ENERGY\n", "  MD\n"), "neither"),
        (RASPA_LOW, ("0 warnings", "1 warnings\nWARNING: ENERGY DRIFT (INTERNAL CONSISTENCY ERROR)"), "drifted"),
        (RASPA_LOW, ("22.4004894384", "-nan"), "not a number"),
    ],
)
def test_ways_to_fail(tmp_path, name, replacements, reason):
    result = read_result(edited(name, tmp_path, *replacements))
    assert (result.status, value_of(result)) == ("unconverged", None)
    assert reason in result.reason


@pytest.mark.parametrize(
    ("name", "replacements", "shift"),
    [
        ("vasp/OUTCAR", ("NELM   =      3", "NELM   =      2"), 0),  # converged at the last allowed iteration
        ("crystal/single_point.out", ("-3.1015000000000E+01", "-3.1015000000000D+01"), 0),
        ("cp2k/crystal/cp2k.out", ("energy [a.u.]:", "energy (a.u.):"), 0),
        ("cp2k/crystal/cp2k.out", ("energy [a.u.]:", "energy [hartree]"), 0),
        ("cp2k/crystal/cp2k.out", (" ENERGY|", "  Electronic entropic energy: -0.002\n ENERGY|"), 0.001 * Hartree),
        ("castep/job.castep", ("-31.2400000000     eV", "-31240.0000000     meV"), 0),
    ],
)
def test_variants_of_the_energy_line(tmp_path, name, replacements, shift):
    assert read_result(edited(name, tmp_path, *replacements)).energy == pytest.approx(CONVERGED[name][0] + shift)


def test_a_frequency_run_gives_the_undisplaced_energy(tmp_path):
    displaced = " FREQUENCY CALCULATION\n == SCF ENDED - CONVERGENCE ON ENERGY E(AU) -3.0E+01 CYCLES 3\n"
    displaced += " TOTAL ENERGY + DISP + GCP (AU) -3.001E+01\n EEEEEEEEEE TERM"
    result = read_result(edited("crystal/single_point.out", tmp_path, " EEEEEEEEEE TERM", displaced))
    assert result.energy == pytest.approx(-31.015 * Hartree)
    assert result.terms == pytest.approx({"dispersion": -0.02 * Hartree, "counterpoise": 0.005 * Hartree})


@pytest.mark.parametrize(
    ("name", "volumes", "hours", "dispersion"),
    [
        ("vasp/OUTCAR", (200, 205), 2, -0.02),
        ("vasp/vasprun.xml", (100, 100), None, -0.02),
        ("crystal/relaxed.out", (120, 123), 2, -0.019 * Hartree),
        ("aims/aims.out", (120, 123), 1, -0.02721138),
        ("castep/job.castep", (120, 123), 2, -0.03),
        ("qe/relaxed.out", (41.58, 34.40), 9.67 / 3600, -0.0845786),
    ],
)
def test_relaxations_give_both_ends(name, volumes, hours, dispersion):
    result = read_result(SAMPLES / name)
    assert (result.initial_atoms.get_volume(), result.atoms.get_volume()) == pytest.approx(volumes, abs=0.01)
    assert not np.allclose(result.initial_atoms.positions, result.atoms.positions)
    assert result.settings["task"] == "relaxation"
    assert result.cpu_hours == pytest.approx(hours)
    assert result.terms == pytest.approx({"dispersion": dispersion})


@pytest.mark.parametrize(
    ("name", "old", "new", "key"),
    [
        ("vasp/OUTCAR", "= 12", "= 11", "dispersion"),
        ("vasp/OUTCAR", "600.0 eV", "520.0 eV", "cutoff"),
        ("vasp/OUTCAR", "O_h", "O", "pseudopotential O"),
        ("vasp/OUTCAR", "0.0  4.0", "0.0  5.0", "Hubbard U"),
        ("crystal/single_point.out", "25.0000", "20.0000", "exact exchange"),
        ("crystal/single_point.out", "5.000E-01", "4.000E-01", "basis Cl"),
        ("crystal/single_point.out", "-14", "-7", "TOLINTEG"),
        ("aims/aims.out", "2 s   2.100", "2 p   3.500", "basis H"),
        ("aims/aims.out", "vdw_correction_hirshfeld", "many_body_dispersion", "dispersion"),
        ("castep/job.castep", "D3(BJ)", "TS", "dispersion"),
        ("qe/smeared.out", "U(O-2p) =  2", "U(O-2p) =  3", "Hubbard U"),
        ("qe/hybrid.out", "DFT-D3 Dispersion Correction", "", "dispersion"),
        ("cp2k/hybrid/cp2k.out", "0.2500000000", "0.5000000000", "exact exchange"),
        (RASPA_LOW, "88.43090", "80.00000", "pair C-CH4"),
        (RASPA_3, "298 [K]", "300 [K]", "temperature"),
    ],
)
def test_each_setting_shows_its_change(tmp_path, name, old, new, key):
    before, after = read_result(SAMPLES / name).settings, read_result(edited(name, tmp_path, old, new)).settings
    assert {name for name in before if before[name] != after[name]} == {key}


def test_outcar_and_vasprun_agree_on_settings():
    outcar, vasprun = (read_result(SAMPLES / "vasp" / name).settings for name in ("OUTCAR", "vasprun.xml"))
    assert {name for name in outcar if outcar[name] != vasprun[name]} == {"spin", "Hubbard U", "pressure"}


@pytest.mark.parametrize("name", CONVERGED)
def test_compressed_with_windows_line_ends_and_stray_bytes(tmp_path, name):
    path = edited(name, tmp_path)
    packed = path.with_name(path.name + ".gz")
    packed.write_bytes(gzip.compress(path.read_bytes().replace(b"\n", b"\r\n") + b"\xff\xfe"))
    plain, result = read_result(path), read_result(packed)
    assert (value_of(result), result.line_number, result.settings) == (
        value_of(plain),
        plain.line_number,
        plain.settings,
    )


@pytest.mark.parametrize("name", [name for name in CONVERGED if "detailed" not in name])
def test_only_the_last_of_appended_runs_counts(tmp_path, name):
    path, whole = edited(name, tmp_path), text_of(name)
    killed = whole[: len(whole) // 2] + "\n"
    path.write_text(whole + killed, encoding="utf-8")
    assert read_result(path).status == "cut off"
    path.write_text(killed + whole, encoding="utf-8")
    result = read_result(path)
    assert value_of(result) == value_of(read_result(SAMPLES / name))
    assert result.line_number > killed.count("\n")
    assert "2 runs" in result.warnings[-1]


@pytest.mark.parametrize(("length", "volume", "hours"), [("4.1000000", 120, 4), ("7.0000000", 210, 2)])
def test_a_restart_keeps_the_first_geometry_but_another_structure_does_not(tmp_path, length, volume, hours):
    first = text_of("castep/job.castep")
    (tmp_path / "job.castep").write_text(first + replaced(first, "4.0000000", length))
    result = read_result(tmp_path)
    assert (result.initial_atoms.get_volume(), result.cpu_hours) == pytest.approx((volume, hours))


PROPERTIES = " EEEEEEEEEE STARTING  DATE\n BAND STRUCTURE\n"


@pytest.mark.parametrize(
    ("name", "analysis"),
    [
        ("crystal/single_point.out", PROPERTIES + " EEEEEEEEEE TERMINATION\n"),
        ("crystal/relaxed.out", PROPERTIES),  # killed
        ("crystal/single_point.out", " EEEEEEEEEE STARTING\n MULLIKEN\n EEEEEEEEEE TERMINATION\n" * 2),
        ("qe/relaxed.out", "Program PWSCF\nBand Structure Calculation\nJOB DONE\n"),
        ("castep/job.castep", "CCC   AA    SSS  TTTTT  EEEEE  PPPP\ntype of calculation : band structure\n"),
        ("vasp/OUTCAR", " vasp.6.4.2\n executed on\n ICHARG =     11    charge\n"),
    ],
)
def test_an_analysis_after_a_run_does_not_hide_it(tmp_path, name, analysis):
    (tmp_path / "first.txt").write_text(text_of(name) + analysis)
    assert read_result(tmp_path / "first.txt").energy == pytest.approx(CONVERGED[name][0])
    (tmp_path / "second.txt").write_text(analysis)
    assert read_result(tmp_path / "second.txt").status != "converged"
    assert read_result(tmp_path).energy == pytest.approx(CONVERGED[name][0])


def test_a_fatal_message_becomes_the_reason():
    result = read_result(SAMPLES / "qe/no_potential.out")
    assert result.status == "cut off"
    assert "H.upf not found" in result.reason


def test_folders(tmp_path):
    assert read_result(tmp_path).status == read_result(tmp_path / "absent").status == "missing"
    (tmp_path / "notes.txt").write_text("to do")
    assert read_result(tmp_path).status == "missing"
    with pytest.raises(InputError, match=r"notes\.txt is not an output"):
        read_result(tmp_path / "notes.txt")

    os.utime(shutil.copy(SAMPLES / "qe/forced.out", tmp_path / "slurm-2.out"), (1, 1))
    shutil.copy(SAMPLES / "qe/hybrid.out", tmp_path / "slurm-10.out")
    result = read_result(tmp_path)
    assert (result.path.name, len(result.warnings)) == ("slurm-10.out", 1)

    (tmp_path / "pw.out").write_text("sh: pw.x: not found\n")
    result = read_result(tmp_path)
    assert result.status == "cut off"
    assert "pw.x: not found" in result.reason
    assert read_result(SAMPLES / "vasp").path.name == "OUTCAR"


def test_a_half_copied_archive_is_refused(tmp_path):
    (tmp_path / "OUTCAR.gz").write_bytes(gzip.compress(text_of("vasp/OUTCAR").encode())[:300])
    with pytest.raises(InputError, match=r"OUTCAR\.gz cannot be read"):
        read_result(tmp_path / "OUTCAR.gz")


def test_an_isotherm(tmp_path):
    low, high = read_results(SAMPLES / "raspa2")
    assert (low.pressure, high.pressure, high.loading) == pytest.approx((5.8, 65, 192.625063453))
    assert low.settings == high.settings
    assert high.loading_error == pytest.approx(3.9871569267 / 2.776, rel=1e-3)  # RASPA prints a 95 % interval
    assert high.excess_loading is None  # no void fraction was given
    assert read_result(SAMPLES / "raspa2").pressure == 65

    edited(RASPA_HIGH, tmp_path).unlink()
    assert [(one.status, one.pressure) for one in read_results(tmp_path / "raspa2")] == [
        ("converged", 5.8),
        ("missing", 65),
    ]
    assert read_result(tmp_path / "raspa2").status == "missing"


@pytest.mark.parametrize("name", [RASPA_LOW, RASPA_3])
def test_too_few_unit_cells_are_flagged_and_cannot_mix_with_sound_runs(tmp_path, name):
    result = read_result(edited(name, tmp_path, "12.00000", "15.00000"))
    assert "more unit cells" in result.warnings[0]
    assert result.settings["box"] != read_result(SAMPLES / name).settings["box"]


def test_a_mixture_is_refused(tmp_path):
    path = edited(RASPA_LOW, tmp_path, "Forcefield:", "Component 1 [CO2] (Adsorbate molecule)\nForcefield:")
    with pytest.raises(InputError, match="mixture"):
        read_result(path)


@pytest.mark.parametrize(
    ("name", "marker"),
    [("vasp/OUTCAR", " IVDW "), ("castep/job.castep", " Total energy corr"), ("crystal/relaxed.out", " UPDATED")],
)
def test_a_large_output_reads_quickly(tmp_path, name, marker):
    text = text_of(name).replace(" CELL OPTIMIZATION - POINT    2", " UPDATED\n CELL OPTIMIZATION - POINT    2")
    (tmp_path / "big").write_text(text.replace(marker, "     12     -3.4567      2.00000\n" * 600_000 + marker, 1))
    start = time.process_time()
    assert read_result(tmp_path / "big").energy == pytest.approx(CONVERGED[name][0])
    assert time.process_time() - start < 3  # 20 MB
