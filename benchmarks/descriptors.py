"""Symmetry functions beside TorchANI's, with the paper's settings, on oxalic acid."""

import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

import torch
from ase import Atoms
from torchani.aev import AEVComputer

import mfnb
from benchmarks.common import Row, empty_cache, ratio, seconds


def run(data: Path, quick: bool = False) -> Iterator[Row]:
    """TorchANI gets reduced cells, single precision, no gradients, and the faster of its neighbour lists."""
    functions, b = mfnb.SymmetryFunctions(), mfnb.SymmetryFunctions().basis
    with zipfile.ZipFile(data / "oxalic-acid/structures.zip") as archive, tempfile.TemporaryDirectory() as folder:
        archive.extractall(folder, archive.namelist()[:: 80 if quick else 20])
        landscape = mfnb.read_landscape(folder)
        crystals = [landscape[name] for name in landscape]

        def from_files() -> None:
            with empty_cache():
                functions.per_crystal(mfnb.read_landscape(folder))

        def inputs(atoms: Atoms) -> tuple[torch.Tensor, ...]:
            atoms = atoms.copy()
            atoms.set_cell(atoms.cell.minkowski_reduce()[0])
            atoms.wrap()
            kinds = torch.tensor([[(1, 6, 8).index(number) for number in atoms.numbers]])
            return (
                kinds,
                torch.tensor(atoms.positions[None]).float(),
                torch.tensor(atoms.cell.array).float(),
                torch.tensor(atoms.pbc),
            )

        prepared, times = [inputs(atoms) for atoms in crystals], []
        settings = (
            b.radial_cutoff,
            b.angular_cutoff,
            b.radial_eta,
            list(b.radial_shifts),
            b.angular_eta,
            b.zeta,
            list(b.angular_shifts),
            list(b.angles),
            3,
        )
        for neighbours in ("all_pairs", "cell_list"):
            computer = AEVComputer.from_constants(*settings, neighborlist=neighbours).float()
            with torch.no_grad():
                try:
                    computer(*prepared[0])
                    times.append(seconds(lambda computer=computer: [computer(*one) for one in prepared], 1))
                except (RuntimeError, AssertionError):
                    continue  # its cell list refuses cells narrower than the cutoff
        peer, count = min(times) / len(crystals), len(crystals)
        yield ratio(
            "All atoms, per crystal, over TorchANI",
            peer,
            seconds(lambda: [functions.per_atom(a) for a in crystals]) / count,
            "must 20, aim 50",
        )
        yield ratio(
            "Per crystal from .res files, reading and caching included",
            peer,
            seconds(from_files, 5) / count,
            "must 150, aim 400",
        )
