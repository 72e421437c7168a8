"""Net charges of molecules and ions. The expected charges are those of textbook chemistry."""

import numpy as np
import pytest
from ase.data import atomic_numbers

from mfnb.crystals.charges import net_charges
from mfnb.crystals.crystal import Bonding, Crystal
from mfnb.errors import InputError
from tests.crystals.ions import salt

# Heavy atoms with their hydrogens, and the bonds between them. No bond orders are given.
RING = "0-1 1-2 2-3 3-4 4-5 5-0"
GRAPHS = {
    "water": ("OH2", ""),
    "hydronium": ("OH3", ""),
    "hydroxide": ("OH", ""),
    "ammonium": ("NH4", ""),
    "hydrazinium": ("NH3 NH3", "0-1"),
    "hydrazinium(1+)": ("NH3 NH2", "0-1"),
    "ethylenediammonium": ("NH3 CH2 CH2 NH3", "0-1 1-2 2-3"),
    "guanidinium": ("C NH2 NH2 NH2", "0-1 0-2 0-3"),
    "pyridinium": ("NH CH CH CH CH CH", RING),
    "pyridine": ("N CH CH CH CH CH", RING),
    "imidazolium": ("NH CH NH CH CH", "0-1 1-2 2-3 3-4 4-0"),
    "tropylium": ("CH CH CH CH CH CH CH", "0-1 1-2 2-3 3-4 4-5 5-6 6-0"),
    "trimethylsulfonium": ("S CH3 CH3 CH3", "0-1 0-2 0-3"),
    "glycine zwitterion": ("NH3 CH2 C O O", "0-1 1-2 2-3 2-4"),
    "glycinium": ("NH3 CH2 C O OH", "0-1 1-2 2-3 2-4"),
    "aspartate": ("NH3 CH C O O CH2 C O O", "0-1 1-2 2-3 2-4 1-5 5-6 6-7 6-8"),
    "acetate": ("CH3 C O O", "0-1 1-2 1-3"),
    "oxalic acid": ("C O OH C O OH", "0-1 0-2 0-3 3-4 3-5"),
    "oxalate": ("C O O C O O", "0-1 0-2 0-3 3-4 3-5"),
    "phenolate": ("C CH CH CH CH CH O", f"{RING} 0-6"),
    "quinone": ("C CH CH C CH CH O O", f"{RING} 0-6 3-7"),
    "hydroquinone": ("C CH CH C CH CH OH OH", f"{RING} 0-6 3-7"),
    "squarate": ("C C C C O O O O", "0-1 1-2 2-3 3-0 0-4 1-5 2-6 3-7"),
    "nitromethane": ("CH3 N O O", "0-1 1-2 1-3"),
    "dimethyl sulfoxide": ("S O CH3 CH3", "0-1 0-2 0-3"),
    "acesulfamate": ("N S O O O C CH C O CH3", "0-1 1-2 1-3 1-4 4-5 5-6 6-7 7-0 7-8 5-9"),
    "mesylate": ("S CH3 O O O", "0-1 0-2 0-3 0-4"),
    "sulfate": ("S O O O O", "0-1 0-2 0-3 0-4"),
    "phosphate": ("P O O O O", "0-1 0-2 0-3 0-4"),
    "dihydrogen phosphate": ("P O O OH OH", "0-1 0-2 0-3 0-4"),
    "perchlorate": ("Cl O O O O", "0-1 0-2 0-3 0-4"),
    "nitrate": ("N O O O", "0-1 0-2 0-3"),
    "nitrogen dioxide": ("N O O", "0-1 0-2"),
    "thiocyanate": ("S C N", "0-1 1-2"),
    "azide": ("N N N", "0-1 1-2"),
    "triiodide": ("I I I", "0-1 1-2"),
    "tetrafluoroborate": ("B F F F F", "0-1 0-2 0-3 0-4"),
    "hexafluorophosphate": ("P F F F F F F", "0-1 0-2 0-3 0-4 0-5 0-6"),
    "tetrachlorozincate": ("Zn Cl Cl Cl Cl", "0-1 0-2 0-3 0-4"),
    "tetrachlorocuprate": ("Cu Cl Cl Cl Cl", "0-1 0-2 0-3 0-4"),
    "diamminesilver": ("Ag NH3 NH3", "0-1 0-2"),
    "methyl": ("CH3", ""),
    "ethyl": ("CH3 CH2", "0-1"),
    "methanium": ("CH5", ""),
    "chloride": ("Cl", ""),
    "sodium": ("Na", ""),
}


def crystal_of(counts):
    """A stand-in with the bonds of these molecules, and the label of each name. Only the bonds matter here."""
    numbers = []
    molecules = []
    pairs = []
    names = [name for name, count in counts.items() for _ in range(count)]
    for molecule, name in enumerate(names):
        groups, bonds = GRAPHS[name]
        first = len(numbers)
        parts = [group.partition("H") for group in groups.split()]
        numbers += [atomic_numbers[element] for element, _, _ in parts]
        pairs += [[first + int(end) for end in bond.split("-")] for bond in bonds.split()]
        for atom, (_, has_hydrogen, count) in enumerate(parts, start=first):
            for _ in range(int(count or 1) if has_hydrogen else 0):
                pairs.append([atom, len(numbers)])
                numbers.append(1)
        molecules += [molecule] * (len(numbers) - first)
    owners, others = np.array(sorted(pairs + [pair[::-1] for pair in pairs])).T
    crystal = Crystal(np.eye(3), np.zeros((len(numbers), 3)), np.array(numbers))
    starts = np.searchsorted(owners, np.arange(len(numbers) + 1))
    crystal.__dict__["bonding"] = Bonding(starts, others.copy(), np.zeros((len(others), 3)), np.array(molecules), True)
    return crystal, dict(zip(names, crystal.species().tolist(), strict=True))


def charges_of(counts, given=None):
    crystal, labels = crystal_of(counts)
    found = net_charges(crystal, {labels[name]: charge for name, charge in (given or {}).items()})
    return [found[labels[name]] for name in counts]


@pytest.mark.parametrize(
    ("counts", "charges"),
    [
        ({"hydrazinium": 1, "sulfate": 1}, [2, -2]),
        ({"hydrazinium(1+)": 2, "sulfate": 1}, [1, -2]),
        ({"ethylenediammonium": 2, "chloride": 4, "water": 2}, [2, -1, 0]),
        ({"pyridinium": 1, "tetrafluoroborate": 1}, [1, -1]),
        ({"pyridinium": 1, "acetate": 1, "pyridine": 1}, [1, -1, 0]),
        ({"imidazolium": 1, "hexafluorophosphate": 1}, [1, -1]),
        ({"imidazolium": 1, "acesulfamate": 1}, [1, -1]),
        ({"guanidinium": 1, "mesylate": 1}, [1, -1]),
        ({"guanidinium": 1, "nitrate": 1}, [1, -1]),
        ({"guanidinium": 1, "phenolate": 1}, [1, -1]),
        ({"glycine zwitterion": 4}, [0]),
        ({"glycine zwitterion": 1, "glycinium": 2, "sulfate": 1}, [0, 1, -2]),
        ({"glycine zwitterion": 1, "sodium": 1, "nitrate": 1}, [0, 1, -1]),
        ({"sodium": 1, "aspartate": 1, "water": 1}, [1, -1, 0]),
        ({"sodium": 3, "phosphate": 1, "water": 12}, [1, -3, 0]),
        ({"sodium": 2, "squarate": 1}, [1, -2]),
        ({"sodium": 1, "hydroxide": 1, "water": 1}, [1, -1, 0]),
        ({"sodium": 1, "nitrogen dioxide": 1}, [1, -1]),
        ({"nitrogen dioxide": 1, "perchlorate": 1}, [1, -1]),
        ({"ammonium": 1, "dihydrogen phosphate": 1}, [1, -1]),
        ({"ammonium": 2, "oxalate": 1, "water": 1}, [1, -2, 0]),
        ({"ammonium": 1, "azide": 1}, [1, -1]),
        ({"ammonium": 1, "thiocyanate": 1}, [1, -1]),
        ({"ammonium": 2, "tetrachlorozincate": 1}, [1, -2]),
        ({"ammonium": 2, "tetrachlorocuprate": 1}, [1, -2]),
        ({"hydronium": 1, "perchlorate": 1}, [1, -1]),
        ({"tropylium": 1, "chloride": 1}, [1, -1]),
        ({"trimethylsulfonium": 1, "tetrafluoroborate": 1}, [1, -1]),
        ({"ammonium": 1, "triiodide": 1}, [1, -1]),
        ({"quinone": 1, "hydroquinone": 1}, [0, 0]),
        ({"oxalic acid": 1, "pyridine": 2}, [0, 0]),
        ({"nitromethane": 1, "dimethyl sulfoxide": 1}, [0, 0]),
        ({"methyl": 2}, [0]),  # a radical alone is neutral
    ],
)
def test_salts_zwitterions_and_cocrystals(counts, charges):
    assert charges_of(counts) == charges


@pytest.mark.parametrize(
    ("counts", "cause"),
    [
        ({"methyl": 1, "ethyl": 1}, r"could be CH3 [-+]1 with C2H5 [-+]1, or CH3"),
        ({"methanium": 1, "chloride": 1}, "CH5 is a radical, or has an atom with too many"),
        ({"acetate": 1, "water": 1}, "no choice makes the cell neutral"),  # an acid that lacks its hydrogen
        ({"diamminesilver": 2, "tetrachlorocuprate": 1}, "do not tell theirs"),
        ({"diamminesilver": 2, "squarate": 1}, "could be"),
    ],
)
def test_what_is_not_sure_is_refused(counts, cause):
    with pytest.raises(InputError, match=f"{cause}.*charges="):
        charges_of(counts)


def test_given_charges_settle_the_rest_but_must_leave_the_cell_neutral():
    assert charges_of({"methyl": 1, "ethyl": 1}, {"methyl": 0, "ethyl": 0}) == [0, 0]
    assert charges_of({"methyl": 1, "ethyl": 1}, {"ethyl": 1}) == [-1, 1]
    assert charges_of({"diamminesilver": 2, "tetrachlorocuprate": 1}, {"diamminesilver": 1}) == [1, -2]
    with pytest.raises(InputError, match="neutral"):
        charges_of({"hydrazinium": 1, "sulfate": 1}, {"hydrazinium": 1, "sulfate": -2})


@pytest.mark.parametrize("seed", range(3))
def test_from_coordinates_in_any_order(seed):
    atoms = salt("N2H6", "SO4")
    crystal = Crystal.from_atoms(atoms[np.random.default_rng(seed).permutation(len(atoms))])
    found = net_charges(crystal)
    by_size = {len(atoms): found[label] for atoms, label in zip(crystal.molecules(), crystal.species(), strict=True)}
    assert by_size == {8: 2, 5: -2}
