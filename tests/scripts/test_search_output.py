import numpy as np
import pytest

from scripts.examples import EXAMPLES, OXALIC_ACID
from scripts.forcefield.energy import lattice_energy
from scripts.forcefield.packing import in_basis, without_symmetry
from scripts.forcefield.potential import build_potential
from scripts.search.export import FINAL_CUTOFF
from scripts.search.fingerprint import Fingerprinter
from scripts.search.setting import conventional_block, packing_of
from scripts.search.starts import empty_packing, random_start
from scripts.shelx import read_blocks, write_blocks
from scripts.table import read_table

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:spglib")


@pytest.mark.parametrize("group", ["P1", "P21/c", "C2/c", "Pbca", "Fdd2", "I41/a", "R-3", "P61"])
def test_a_written_crystal_is_the_one_found(group, tmp_path):
    molecule = OXALIC_ACID.molecule()
    potential, fingerprint = build_potential(molecule), Fingerprinter(molecule)
    packing = random_start(potential, empty_packing(group), np.random.default_rng(0))
    write_blocks(tmp_path / "one.res", [conventional_block("one", molecule, packing)])
    written = packing_of(read_blocks(tmp_path / "one.res")[0], molecule)
    assert lattice_energy(potential, written) == pytest.approx(lattice_energy(potential, packing), abs=0.01)
    np.testing.assert_allclose(fingerprint(written), fingerprint(packing), atol=1e-3)
    sheared = in_basis(without_symmetry(packing), np.array([[1, 1, 0], [0, 1, 0], [0, 1, 1]]))
    np.testing.assert_allclose(fingerprint(sheared), fingerprint(packing), atol=1e-8)


@pytest.mark.parametrize("example", EXAMPLES.values(), ids=EXAMPLES)
def test_the_table_holds_the_energies_of_the_structures(example):
    molecule, blocks, rows = example.molecule(), read_blocks(example.structures_file), read_table(example)
    potential = build_potential(molecule, FINAL_CUTOFF)
    assert [block.id for block in blocks] == [row["id"] for row in rows]
    for block, row in list(zip(blocks, rows, strict=True))[:: len(rows) // 10]:
        assert lattice_energy(potential, packing_of(block, molecule)) == pytest.approx(float(row["ff"]), abs=1e-3)
