"""Write the minima of a finished search as an example, with its force-field level."""

from scripts.examples import Example
from scripts.forcefield.energy import lattice_energy
from scripts.forcefield.potential import build_potential
from scripts.search.sampling import STARTS_PER_BATCH, load_minima, search_seconds
from scripts.search.selection import distinct_basins, is_stable
from scripts.search.setting import conventional_block, packing_of
from scripts.shelx import read_blocks, write_blocks
from scripts.table import write_table

FINAL_CUTOFF = 16.0  # Å; a longer cutoff than the search's leaves less truncation error
ROUND_TRIP_TOLERANCE = 0.05  # kJ/mol


def export(example: Example) -> None:
    """Replace the example's structures and table. The other levels start empty."""
    molecule = example.molecule()
    potential, final_potential = build_potential(molecule, example.cutoff), build_potential(molecule, FINAL_CUTOFF)
    minima = load_minima(example)
    basins = distinct_basins(molecule, minima, example.window)
    stable = [basin for basin in basins if is_stable(potential, basin)]
    kept = [basin.representative for basin in stable]
    kept = sorted(kept, key=lambda minimum: lattice_energy(final_potential, minimum.packing))[: example.most_crystals]

    example.structures_file.parent.mkdir(parents=True, exist_ok=True)
    blocks = [
        conventional_block(f"{example.id_prefix}-{rank:0{len(str(len(kept)))}}", molecule, minimum.packing)
        for rank, minimum in enumerate(kept, start=1)
    ]
    write_blocks(example.structures_file, blocks)
    rows = []
    for block, minimum in zip(read_blocks(example.structures_file), kept, strict=True):
        energy = lattice_energy(final_potential, packing_of(block, molecule))
        if abs(energy - minimum.energy) > ROUND_TRIP_TOLERANCE:
            raise RuntimeError(f"{block.id} has {energy} kJ/mol as written, and {minimum.energy} as found")
        rows.append({"id": block.id, "ff": f"{energy:.3f}", "ff_seconds": f"{minimum.seconds:.4f}"})
    write_table(example, rows)
    for stale in example.structures_file.parent.glob("*.extxyz"):
        stale.unlink()

    print(f"{STARTS_PER_BATCH * sum(example.batches.values())} starts in {search_seconds(example):.0f} s of CPU")
    print(f"{len(minima)} converged, {len(basins)} distinct in the window, {len(stable)} stable, {len(rows)} written")
    print(f"{sum(len(basin.members) == 1 for basin in stable)} of the stable minima were found only once")
