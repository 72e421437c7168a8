"""A fixed set of candidate crystals and what is known about them."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from mfnb import limits
from mfnb.core.arrays import Floats, Ints
from mfnb.core.progress import track
from mfnb.core.threads import each_in_blocks
from mfnb.crystals import elements
from mfnb.crystals.crystal import Crystal
from mfnb.errors import InputError
from mfnb.names import find_name, listed

if TYPE_CHECKING:
    from ase import Atoms

COMPUTED_COLUMNS = ("formula", "n_atoms", "z", "density", "space_group")


class Origin(NamedTuple):
    """Where a column came from, and the unit stated there ("" if none was)."""

    source: str
    unit: str = ""


@dataclass(eq=False, repr=False)
class Landscape:
    """Crystals by id, with a table. Make one with `read_landscape` or `Landscape.from_atoms`.

    `columns` holds the files' columns, indexed by id; `crystals` is in the same order, or empty for a table alone.
    """

    columns: pd.DataFrame
    crystals: Sequence[Crystal] = ()
    origins: dict[str, Origin] = field(default_factory=dict)
    rejected: dict[str, str] = field(default_factory=dict)
    rows_without_structure: list[str] = field(default_factory=list)
    structures_without_row: list[str] = field(default_factory=list)
    computed: pd.DataFrame | None = None  # the computed columns, if they are already known
    memo: dict[Any, Any] = field(default_factory=dict, init=False)  # descriptors, by their settings

    def __post_init__(self) -> None:
        limits.refuse_above(limits.CRYSTALS, len(self.columns), "crystals", "Keep an energy window of the search.")
        self.columns = self.columns.set_axis(pd.Index(self.columns.index.astype(str), name="id"))
        if self.ids.has_duplicates:
            raise InputError(f"The ids {listed(self.ids[self.ids.duplicated()])} repeat. Give each crystal its own.")
        if self.crystals:
            renamed = {name: f"{name} (table)" for name in COMPUTED_COLUMNS}
            self.columns = self.columns.rename(columns=renamed)
            self.origins = {renamed.get(name, name): origin for name, origin in self.origins.items()}

    @classmethod
    def from_atoms(cls, structures: Mapping[str, Atoms], table: pd.DataFrame | None = None) -> Landscape:
        """A landscape of ASE structures by id, with the matching rows of a table indexed by id."""
        ids = [str(name) for name in structures]
        columns = pd.DataFrame(index=ids) if table is None else table.set_axis(table.index.astype(str)).reindex(ids)
        return cls(columns, [Crystal.from_atoms(atoms) for atoms in structures.values()])

    @property
    def ids(self) -> pd.Index:
        """The crystals' ids, as text."""
        return self.columns.index

    @cached_property
    def table(self) -> pd.DataFrame:
        """Indexed by id: formula, n_atoms, z, density (g/cm³) and space_group, then the files' columns."""
        if not self.crystals:
            return self.columns.copy()
        if self.computed is None:
            self.computed = _computed_columns(self.crystals).set_axis(self.ids)
        return pd.concat([self.computed, self.columns], axis=1)

    @property
    def _own_columns(self) -> pd.DataFrame:
        """The files' columns, with any that the user has added to the table."""
        return self.table.iloc[:, len(COMPUTED_COLUMNS) if self.crystals else 0 :]

    def __len__(self) -> int:
        return len(self.columns)

    def __iter__(self) -> Iterator[str]:
        return iter(self.ids)

    def __contains__(self, name: object) -> bool:
        return name in self.ids

    def __getitem__(self, name: str) -> Atoms:
        """The full cell as the file gives it, with whole molecules."""
        atoms = self.crystal(name).to_atoms()
        atoms.info["id"] = str(name)
        return atoms

    def crystal(self, name: str) -> Crystal:
        """The crystal with this id."""
        self.require_structures()
        if str(name) not in self.ids:
            raise KeyError(f"The landscape has no crystal '{name}'.")
        return self.crystals[self.ids.get_loc(str(name))]

    def require_structures(self) -> None:
        """Raise `InputError` if the landscape is a table alone."""
        if not self.crystals:
            raise InputError("This landscape is a table without structures. Read it with its structure files.")

    def rows(self, ids: Iterable[object]) -> Ints:
        """The row of each id; unknown ids raise `InputError`."""
        names = [ids] if isinstance(ids, str) else [str(name) for name in ids]
        rows = self.ids.get_indexer(names)
        if (rows < 0).any():
            unknown = [name for name, row in zip(names, rows, strict=True) if row < 0]
            raise InputError(f"The landscape has no crystal {listed(unknown)}. Its ids look like '{self.ids[0]}'.")
        return np.asarray(rows)

    def column(self, name: str) -> pd.Series:
        """A column of the table as floats, found whatever its letter case; text in it raises `InputError`."""
        found = find_name(name, self.table.columns, "column")
        return as_numbers(self.table[found], f"Column '{found}'")

    def select(self, ids: Iterable[object]) -> Landscape:
        """The landscape of these crystals alone."""
        rows = self.rows(ids)
        if not len(rows):
            raise InputError("No crystal is left. Widen the selection.")
        return replace(
            self,
            columns=self._own_columns.iloc[rows],
            crystals=[self.crystals[row] for row in rows] if self.crystals else (),
            computed=None if self.computed is None else self.computed.iloc[rows],
        )

    def extended(self, more: Landscape) -> Landscape:
        """This landscape, then the crystals of `more` that it lacks."""
        if bool(self.crystals) != bool(more.crystals):
            raise InputError("One landscape has structures and the other is a table alone. Give both the same way.")
        shared = more.ids[more.ids.isin(self.ids)] if self.crystals else []
        if clashing := [name for name in shared if not self.crystal(name).same_as(more.crystal(name))]:
            raise InputError(f"The id {listed(clashing)} already belongs to another structure. Rename the new one.")
        new = np.flatnonzero(~more.ids.isin(self.ids))
        return replace(
            self,
            columns=pd.concat([self._own_columns, more._own_columns.iloc[new]]),
            crystals=[*self.crystals, *(more.crystals[row] for row in new)] if self.crystals else (),
            origins=more.origins | self.origins,
            rejected=self.rejected | more.rejected,
            computed=None,
        )

    def window(self, column: str, width: float) -> Landscape:
        """The crystals whose `column` lies within `width` of its lowest value."""
        values = self.column(column)
        return self.select(self.ids[values <= values.min() + width])

    @cached_property
    def fingerprint(self) -> str:
        """A hash of every geometry, in order."""
        return fingerprint(self.crystals)

    def column_sources(self) -> pd.DataFrame:
        """For each of the files' columns: how many values it has, the first, its stated unit and where it came from."""
        rows = []
        for name, values in self.columns.items():
            source, unit = self.origins.get(name, Origin(""))
            first = next(iter(values.dropna()), "")
            rows.append(
                (
                    name,
                    int(values.count()),
                    f"{first:.10g}" if isinstance(first, float) else str(first)[:24],
                    unit,
                    source,
                )
            )
        return pd.DataFrame(rows, columns=["column", "values", "first", "stated unit", "source"])

    def summary(self) -> str:
        """What was read, joined and rejected, in a few lines."""
        lines = [f"{len(self):,} crystals" + ("" if self.crystals else " in a table without structures")]
        for ids, what in (
            (self.rows_without_structure, "table rows have no structure"),
            (self.structures_without_row, "structures have no table row"),
        ):
            lines += [f"{len(ids):,} {what}: {listed(ids)}"] if ids else []
        lines += [f"Rejected {place}: {reason}" for place, reason in list(self.rejected.items())[:10]]
        lines += [f"... and {len(self.rejected) - 10:,} more were rejected"] if len(self.rejected) > 10 else []
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"<Landscape: {self.summary()}>"


def as_numbers(values: pd.Series, what: str) -> pd.Series:
    """Floats, with NaN for empty cells. Text or infinity raises `InputError`, which starts with `what`."""
    if values.dtype == np.float64 and not np.isinf(values.to_numpy()).any():
        return values.copy()
    if not pd.api.types.is_numeric_dtype(values):
        values = values.mask(values.astype(str).str.strip() == "")
    numbers = pd.to_numeric(values, errors="coerce").astype(float)
    wrong = values[values.notna().to_numpy() & ~np.isfinite(numbers.to_numpy())]
    if len(wrong):
        raise InputError(
            f"{what} holds '{wrong.iloc[0]}' for '{wrong.index[0]}', which is not a finite number. "
            "Correct it or leave it empty."
        )
    return numbers


def fingerprint(crystals: Iterable[Crystal]) -> str:
    """A hash of the geometries, in order."""
    digest = hashlib.sha256()
    for crystal in crystals:
        for array in (crystal.cell, crystal.positions, crystal.numbers):
            digest.update(array.data)
    return digest.hexdigest()


def _computed_columns(crystals: Sequence[Crystal]) -> pd.DataFrame:
    each_in_blocks(lambda crystal: crystal.symmetry, crystals, "Finding symmetry")
    groups = [crystal.space_group for crystal in track(crystals, "Naming space groups", len(crystals))]
    counts = [np.bincount(crystal.numbers, minlength=len(elements.SYMBOLS)) for crystal in crystals]
    z = _formula_units(counts, [crystal.z for crystal in crystals])
    formulas: dict[tuple[bytes, int | None], str] = {}
    keys = [(count.tobytes(), units) for count, units in zip(counts, z, strict=True)]
    for key, crystal in zip(keys, crystals, strict=True):
        if key not in formulas:
            formulas[key] = elements.formula(crystal.numbers, key[1] or 1)
    sizes, densities = [len(c) for c in crystals], [c.density for c in crystals]
    values = ([formulas[key] for key in keys], sizes, pd.array(z, "Int64"), densities, groups)
    return pd.DataFrame(dict(zip(COMPUTED_COLUMNS, values, strict=True)))


def _formula_units(counts: list[Floats], z: list[int | None]) -> list[int | None]:
    """Z on the commonest formula unit, so that a moved proton or a stretched bond does not change it."""
    units = Counter((count // own).tobytes() for count, own in zip(counts, z, strict=True) if own)
    if len(units) < 2:
        return z
    unit = np.frombuffer(units.most_common(1)[0][0], counts[0].dtype)
    multiples = [int(count.sum() // unit.sum()) for count in counts]
    return [
        multiple if own and (count == multiple * unit).all() else own
        for count, multiple, own in zip(counts, multiples, z, strict=True)
    ]
