"""The sample outputs and their right readings.

Those of Quantum ESPRESSO, CP2K, DFTB+ and RASPA were written by the programs and trimmed. Those of the licensed
codes are miniatures with invented numbers.
"""

import shutil
from pathlib import Path

import numpy as np
from ase import Atoms
from ase.build import molecule
from ase.units import Hartree, Rydberg

SAMPLES = Path(__file__).parent / "samples"
RASPA_LOW = "raspa2/Output/System_0/output_framework_3.3.4_298.000000_580000.data"
RASPA_HIGH = "raspa2/Output/System_0/output_framework_3.3.4_298.000000_6.5e+06.data"
RASPA_3 = "raspa3/output/output_298_6500000.s1.txt"

# file: energy in eV or loading, and the computed formula
CONVERGED = {
    "vasp/OUTCAR": (-14.23, "H2O"),
    "vasp/vasprun.xml": (-14.23, "H2O"),
    "crystal/single_point.out": (-31.015 * Hartree, "H2Cl2"),
    "crystal/relaxed.out": (-31.02 * Hartree, "H2Cl2"),
    "aims/aims.out": (-31.702, "H2"),
    "castep/job.castep": (-31.24, "H2"),
    "qe/relaxed.out": (-43.68109563 * Rydberg, "H2O"),
    "qe/hybrid.out": (-32.16471707 * Rydberg, "H2O"),
    "qe/smeared.out": ((-43.73221603 + 0.13141762 / 2) * Rydberg, "H2O"),
    "qe/forces.out": (-43.86122585 * Rydberg, "H2O"),
    "cp2k/forces/cp2k.out": (-17.146311303599003 * Hartree, "H2O"),
    "dftb/forces/dftb.out": (-5.7772717846 * Hartree, "H2O"),
    "cp2k/crystal/cp2k.out": (-17.142559083059094 * Hartree, "H2O"),
    "cp2k/relaxed/cp2k.out": (-16.976299632666365 * Hartree, "H2O"),
    "cp2k/hybrid/cp2k.out": (-1.114971073194171 * Hartree, "H2"),
    "dftb/crystal/dftb.out": (-4.0886188668 * Hartree, "H2O"),
    "dftb/crystal/detailed.out": (-4.0886188668 * Hartree, "H2O"),
    "dftb/relaxed/dftb.out": (-5.3611409878 * Hartree, "HO"),
    RASPA_LOW: (22.4004894384, "C6H6"),
    RASPA_3: (130.96 / (36 * 720e-24) / 6.02214076e23 * 22413.97, "C6H6"),
}
# Each prints an energy and the usual ending.
UNCONVERGED = [
    "qe/forced.out",
    "cp2k/ignored_failure/cp2k.out",
    "dftb/ignored_failure/dftb.out",
    "dftb/out_of_steps/dftb.out",
]


def text_of(name):
    return (SAMPLES / name).read_text(encoding="utf-8")


def edited(name, folder, *replacements):
    """A copy of a sample among its companions, after replacing each old text by the new one that follows it."""
    top = name.split("/")[0]
    shutil.copytree(SAMPLES / top, folder / top, dirs_exist_ok=True)
    (folder / name).write_text(replaced(text_of(name), *replacements), encoding="utf-8")
    return folder / name


def replaced(text, *replacements):
    for old, new in zip(replacements[::2], replacements[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    return text


def value_of(result):
    return result.loading if result.code == "raspa" else result.energy


def awkward_crystal():
    """One water molecule in a left-handed and very skewed cell."""
    water = molecule("H2O")
    return Atoms(water.numbers, water.positions, cell=[[0, 3.6, 0], [3.3, 0, 0], [3.3, 7.5, 3.5]], pbc=True)


def fingerprint(atoms, cutoff=5.0):
    """Each element pair's smoothed distances per atom: the same for every description of one crystal."""
    from ase.neighborlist import neighbor_list

    first, second, distances = neighbor_list("ijd", atoms, cutoff)
    weights = atoms.numbers[first] * atoms.numbers[second] * (cutoff - distances) ** 2
    return np.cos(np.outer([0, 1, 2, 4], distances)) @ weights / len(atoms)
