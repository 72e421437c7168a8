"""The features of the default energy model, one block for each way in which two levels of theory can differ.

Every block is a sum over the atoms of the cell divided by their number, like an energy per atom.
"""

from collections.abc import Sequence

import numpy as np

from mfnb.cache import Arrays
from mfnb.core import contacts
from mfnb.core.arrays import Floats, Ints
from mfnb.core.designs import sample_rows
from mfnb.core.electrostatics import field_energies
from mfnb.core.jit import compiled
from mfnb.core.kernels import squared_distances
from mfnb.core.neighbours import neighbour_list
from mfnb.core.symmetry_functions import Basis, sums_by_type, symmetry_functions
from mfnb.crystals.crystal import Crystal
from mfnb.crystals.elements import CONTACT_RADII
from mfnb.crystals.landscape import Landscape
from mfnb.descriptors.atom_types import AtomTypes
from mfnb.descriptors.charges import POLARISABILITY, rough_charges
from mfnb.descriptors.descriptor import BlockPrior, Descriptor
from mfnb.descriptors.reduction import Reducer, typical_size
from mfnb.descriptors.symmetry_functions import landscape_types

MOST_TYPES = 12
MOST_KINDS = 6  # of neighbours in angular functions; the heaviest elements share the last
MOST_COMPONENTS = 384
_LANDMARKS = 640
_LANDMARK_CRYSTALS = 160  # the landmark atoms come from this many
_FLATTENING = 0.7
_CONSTANT = 1e-3  # a block that varies by less than this share of its size holds only rounding error

_CLOSE = Basis(3.4, 4.0, np.linspace(1.4, 3.1, 5), 3.4, 3.0, np.linspace(1.0, 2.8, 4), np.linspace(0, np.pi, 6), 4)
_SHELL = Basis(4.5, 4.0, np.linspace(1.0, 4.2, 8), 4.5, 2.0, np.linspace(1.2, 3.6, 4), np.linspace(0, np.pi, 6), 8)
_DISTANCES = np.arange(contacts.NODES) * contacts.NODE_STEP


def _radial_basis(power: float, width: float, start: float, end: float, nodes: int = contacts.NODES) -> Floats:
    """(nodes, functions) Gaussians damped by a power of the distance, all in units of the contact distance."""
    x = np.maximum(_DISTANCES[:nodes, None], start - 0.05)
    return np.asarray(np.exp(-(((x - np.arange(start, end, 0.9 * width)) / width) ** 2)) * x**-power)


_PAIRS = np.hstack([_radial_basis(6, 0.3, 0.6, 2.0), _radial_basis(2, 0.5, 0.7, 3.0)])
_CONFORMATION = _radial_basis(3, 0.15, 0.3, 1.6)
_ONE_SIDED = _radial_basis(4, 0.25, 0.6, 1.6, contacts.NEAR_NODES)
_TWO_SIDED = _radial_basis(6, 0.6, 0.6, 1.7, contacts.NEAR_NODES)
# Distances, blurred by about 0.2 Å and faded out towards the last node, tell one packing from another.
_PACKING = _radial_basis(0, 0.08, 0.4, 3.0) * np.cos(np.pi / 2 * _DISTANCES / _DISTANCES[-1])[:, None] ** 2


def _learn(landscape: Landscape) -> Reducer:
    """Each block gets a mean variance of 1 per crystal. Constant blocks are left out."""
    crystals = landscape.crystals
    sample = [crystals[row] for row in sample_rows(len(crystals), _LANDMARK_CRYSTALS)]
    describer = _Describer(landscape_types(landscape, MOST_TYPES), sample)
    reducer = Reducer(crystals, describer, MOST_COMPONENTS, "Describing crystals", _power)
    typical = describer(sample[:1])
    for name, block in list(reducer.sample.items()):
        spread = typical_size(block)
        if spread <= _CONSTANT * np.linalg.norm(typical[name]):
            reducer.drop(name)
        else:
            reducer.rescale(name, 1 / spread)
    return reducer


DESCRIPTOR = Descriptor(
    name="chemistry",
    version=4,
    learn=_learn,
    priors={
        "contacts": BlockPrior(share=0.3),
        "shells": BlockPrior(share=0.05),
        "pairs": BlockPrior(share=0.03),
        "directions": BlockPrior(share=0.12),
        "alignment": BlockPrior(share=0.012),
        "environments": BlockPrior(share=0.06),
        "packing": BlockPrior(share=0.1, shape="gaussian"),
        "conformation": BlockPrior(share=0.03),
        "coulomb": BlockPrior(share=0.03),
        "multipoles": BlockPrior(share=0.06),
        "induction": BlockPrior(share=0.12),
    },
)


def _power(block: str) -> float:
    """Energy depends on fine detail more than its share of a block's variance suggests. Distances stay as they are."""
    return 1.0 if block == "packing" else _FLATTENING


class _Describer:
    """Raw blocks for any crystals, given the landscape's types and a sample from which to pick landmark atoms."""

    def __init__(self, types: AtomTypes, sample: Sequence[Crystal]) -> None:
        self.types, self.elements = types, np.unique(types.elements)
        self.kind_count = min(len(self.elements), MOST_KINDS)
        # Types of one element share half of their prior.
        values, vectors = np.linalg.eigh(np.eye(len(types)) + (types.elements[:, None] == types.elements))
        self.kinship = vectors * np.sqrt(values) @ vectors.T
        shells, shell_types = zip(*map(self._sample_shells, sample), strict=True)
        self.environments = _Environments(np.concatenate(shells), np.concatenate(shell_types), len(types))

    def _functions(self, crystal: Crystal, neighbours: tuple[Ints, Ints, Floats], *bases: Basis) -> list[Floats]:
        starts, atoms, vectors = neighbours
        kinds = np.minimum(self.elements.searchsorted(crystal.numbers), self.kind_count - 1)[atoms]
        return [symmetry_functions(starts, kinds, vectors, self.kind_count, basis) for basis in bases]

    def _sample_shells(self, crystal: Crystal) -> tuple[Floats, Ints]:
        centres = crystal.sites()[0]
        neighbours = neighbour_list(crystal.cell, crystal.positions, centres, _SHELL.radial_cutoff)
        return self._functions(crystal, neighbours, _SHELL)[0].astype(np.float32), self.types.of(crystal)[centres]

    def __call__(self, crystals: Sequence[Crystal]) -> Arrays:
        described = [self._describe(crystal) for crystal in crystals]
        sums = {name: np.array([row[name] for row in described]) for name in described[0] if name != "atoms"}
        upper = np.triu_indices(len(self.types))

        def related(by_type: Floats) -> Floats:
            return self.kinship @ by_type.reshape(len(crystals), len(self.types), -1)

        def pairs(by_pair: Floats) -> Floats:
            return np.asarray(self.kinship @ related(by_pair).reshape(*by_pair.shape[:3], -1))

        blocks = sums | {
            "packing": sums["packing"][:, *upper],
            "pairs": pairs(sums["pairs"])[:, *upper],
            "conformation": sums["conformation"][:, *upper],
            "directions": pairs(sums["directions"]),
            "alignment": pairs(sums["alignment"]),
            "contacts": related(sums["contacts"]),
            "shells": related(sums["shells"]),
            "environments": self.environments([row["atoms"] for row in described]),
        }
        return {name: block.reshape(len(crystals), -1).astype(np.float32) for name, block in blocks.items()}

    def _describe(self, crystal: Crystal) -> Arrays:
        centres, sizes = crystal.sites()
        bonding, types, weights = crystal.bonding, self.types.of(crystal), sizes / len(crystal)
        sites = contacts.Sites(
            crystal.positions,
            bonding.molecule if bonding.is_molecular else np.full(len(crystal), -1),
            types,
            CONTACT_RADII[crystal.numbers],
            rough_charges(crystal),
            *contacts.bond_frames(bonding.starts, bonding.vectors),
        )
        neighbours = neighbour_list(crystal.cell, crystal.positions, centres, contacts.CUTOFF)
        histograms, directional, *fields = contacts.contact_sums(sites, centres, weights, neighbours, len(self.types))
        energies = field_energies(sites, centres, weights, POLARISABILITY[crystal.numbers[centres]], *fields)
        close, shells = self._functions(crystal, _within(neighbours, _SHELL.radial_cutoff), _CLOSE, _SHELL)
        own, count = types[centres], len(self.types)
        return {
            "packing": histograms.sum(axis=0) @ _PACKING,
            "pairs": histograms[0] @ _PAIRS,
            "conformation": histograms[1] @ _CONFORMATION,
            "directions": directional[..., :6].swapaxes(-1, -2) @ _ONE_SIDED,
            "alignment": directional[..., 6:].swapaxes(-1, -2) @ _TWO_SIDED,
            "contacts": sums_by_type(close, own, weights, count, False),
            "shells": sums_by_type(shells, own, weights, count, False),
            "atoms": np.concatenate([own[:, None], weights[:, None], shells], axis=1, dtype=np.float32),
            **dict(zip(("coulomb", "multipoles", "induction"), energies, strict=True)),
        }


@compiled
def _within(neighbours: tuple[Ints, Ints, Floats], cutoff: float) -> tuple[Ints, Ints, Floats]:
    """The part of a neighbour list that lies within a shorter cutoff."""
    starts, atoms, vectors = neighbours
    new_starts = np.zeros_like(starts)
    kept = np.empty(len(atoms) + 1, np.int64)
    count = 0
    for centre in range(len(starts) - 1):
        for pair in range(starts[centre], starts[centre + 1]):
            kept[count] = pair
            count += vectors[pair, 0] ** 2 + vectors[pair, 1] ** 2 + vectors[pair, 2] ** 2 <= cutoff**2
        new_starts[centre + 1] = count
    return new_starts, atoms[kept[:count]], vectors[kept[:count]]


class _Environments:
    """A Gaussian kernel between atoms of one type, summed over the atoms, as explicit features (Nyström's method)."""

    def __init__(self, shells: Floats, types: Ints, type_count: int) -> None:
        groups = {t: shells[types == t].astype(float) for t in range(type_count) if (types == t).any()}
        self.length = 3 * np.sqrt(np.mean([group.var(axis=0).sum() for group in groups.values()])) + 1e-3
        self.maps = {}
        for t, group in groups.items():
            # Ordered by a value of their own, the landmarks do not depend on the order of the atoms.
            ordered = group[np.argsort(group.sum(axis=1))]
            mean = group.mean(axis=0)
            landmarks = (ordered[sample_rows(len(group), _LANDMARKS // len(groups))] - mean) / self.length
            values, vectors = np.linalg.eigh(np.exp(-0.5 * squared_distances(landmarks, landmarks)))
            self.maps[t] = mean, landmarks, vectors / np.sqrt(values + 1e-5)

    def __call__(self, crystals: list[Floats]) -> Floats:
        """(crystals, features) from one array per crystal, whose rows hold a type, a weight and the atom's shells."""
        atoms = np.concatenate(crystals)
        owners = np.repeat(np.arange(len(crystals)), [len(crystal) for crystal in crystals])
        parts = []
        for t, (mean, landmarks, whitener) in self.maps.items():
            own = atoms[:, 0] == t
            similarity = np.exp(-0.5 * squared_distances((atoms[own, 2:] - mean) / self.length, landmarks))
            parts.append((owners[own] == np.arange(len(crystals))[:, None]) * atoms[own, 1] @ similarity @ whitener)
        return np.hstack(parts)
