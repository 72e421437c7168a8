import numpy as np
import pytest

from mfnb.crystals import twins
from mfnb.crystals.crystal import Crystal
from mfnb.crystals.matching import compare_packings
from mfnb.crystals.twins import find_twins, packing_key, packing_keys
from tests.samples import disguised, packed


def stretched(atoms, factor):
    other = atoms.copy()
    other.set_cell(atoms.cell.array * [factor, 1, 1], scale_atoms=True)
    return other


def pairs(found):
    return [(twin.row, twin.other) for twin in found]


class Lazy:
    """Notes which crystals are asked for."""

    def __init__(self, crystals):
        self.crystals = crystals
        self.asked = set()

    def __len__(self):
        return len(self.crystals)

    def __getitem__(self, row):
        self.asked.add(row)
        return self.crystals[row]


def test_the_key_does_not_depend_on_the_cell(oxalic):
    for atoms in (oxalic[oxalic.ids[0]], oxalic[oxalic.ids[50]], packed("CH3CONH2", "H2O", "Cl")):
        key = packing_key(Crystal.from_atoms(atoms))
        assert key.dtype == np.float32
        assert packing_key(Crystal.from_atoms(disguised(atoms))) == pytest.approx(key, abs=1e-4, rel=0)


def test_stored_keys_stay_valid_until_the_version_changes():
    key = packing_key(Crystal.from_atoms(packed("HCOOH", "H2O")))
    assert (twins.KEY_VERSION, len(key), int(key[0])) == (3, 65, 7191108)
    assert key[1:].sum() == pytest.approx(584.09, abs=0.01)


@pytest.mark.parametrize("block", [7, 512])
def test_the_twins_are_those_of_an_overlay_of_all_pairs(oxalic, monkeypatch, block):
    monkeypatch.setattr(twins, "_BLOCK", block)
    copies = [disguised(stretched(oxalic[name], 1.02), seed) for seed, name in enumerate(oxalic.ids[:20:2])]
    crystals = [*oxalic.crystals[:20], *map(Crystal.from_atoms, copies)]
    expected = [
        (row, other)
        for row in range(len(crystals))
        for other in range(row)
        if compare_packings(crystals[row], crystals[other]).same
    ]
    found = find_twins(crystals)
    assert pairs(found) == expected
    assert len(found) == len(copies)
    assert found[0].rmsd == pytest.approx(compare_packings(crystals[found[0].row], crystals[found[0].other]).rmsd)


def test_small_steps_do_not_chain_into_one_packing():
    atoms = packed("CH3CN", length=5.0)
    series = [Crystal.from_atoms(stretched(atoms, 1 + 0.015 * step)) for step in range(12)]
    found = find_twins(series)
    assert {twin.row for twin in found}.isdisjoint(twin.other for twin in found)
    assert all(compare_packings(series[twin.row], series[twin.other]).same for twin in found)
    assert 2 <= len(series) - len(found) <= 6


def test_each_of_many_copies_costs_one_overlay(monkeypatch):
    calls = []
    overlay = twins.rmsd_if_same
    monkeypatch.setattr(twins, "rmsd_if_same", lambda *arguments: calls.append(1) or overlay(*arguments))
    found = find_twins([Crystal.from_atoms(packed("NH3"))] * 600)
    assert pairs(found) == [(row, 0) for row in range(1, 600)]
    assert len(calls) == 599


def test_a_new_crystal_is_compared_with_all_but_loads_few(oxalic):
    crystals = [Crystal.from_atoms(disguised(oxalic[oxalic.ids[70]])), *oxalic.crystals, oxalic.crystals[3]]
    lazy = Lazy(crystals)
    assert pairs(find_twins(lazy, packing_keys(crystals), new=np.array([0]))) == [(0, 71)]
    assert len(lazy.asked) < 6
    assert find_twins(crystals, new=np.array([], int)) == []
    assert find_twins([]) == []


def test_other_compositions_never_match():
    atoms = packed("CH3OH")
    crystals = [Crystal.from_atoms(own) for own in (atoms, atoms[:-1], atoms[atoms.numbers > 1])]
    assert find_twins(crystals) == []
