"""A fixed set of candidate crystals and what is known about them."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from mfnb import limits
from mfnb.core.absurdities import within_window
from mfnb.core.arrays import Ints
from mfnb.core.progress import track
from mfnb.core.threads import each_in_blocks
from mfnb.crystals import elements
from mfnb.crystals.crystal import Crystal
from mfnb.crystals.species import Compositions, find_compositions
from mfnb.errors import InputError
from mfnb.names import find_name, listed, plain

if TYPE_CHECKING:
    from ase import Atoms

COMPUTED_COLUMNS = ("formula", "n_atoms", "z", "density", "space_group")


class Origin(NamedTuple):
    """Where a column came from, and the unit stated there ("" if none was)."""

    source: str
    unit: str = ""


class Survey(NamedTuple):
    """What mfnb works out from the structures themselves."""

    columns: pd.DataFrame  # by id: `COMPUTED_COLUMNS`, then z_prime
    compositions: Compositions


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
    known_survey: Survey | None = None
    memo: dict[Any, Any] = field(default_factory=dict)  # what was worked out from the crystals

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
        return pd.concat([self.survey.columns[list(COMPUTED_COLUMNS)], self.columns], axis=1)

    @property
    def survey(self) -> Survey:
        """The computed columns and the compositions. It needs structures."""
        if self.known_survey is None:
            self.known_survey = _survey(self.crystals, self.ids)
        return self.known_survey

    @cached_property
    def compositions(self) -> Compositions:
        """The species, and how many of each a formula unit of each crystal holds."""
        return self.survey.compositions if self.crystals else Compositions.unknown(len(self))

    @property
    def own_columns(self) -> pd.DataFrame:
        """The files' columns, with any that the user has added to the table."""
        if "table" not in self.__dict__:
            return self.columns
        return self.table.drop(columns=list(COMPUTED_COLUMNS) if self.crystals else [], errors="ignore")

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
        """The crystal whose id is `name`."""
        self.require_structures()
        if str(name) not in self.ids:
            raise KeyError(f"The landscape has no crystal '{name}'.")
        return self.crystals[self.ids.get_loc(str(name))]

    def require_structures(self) -> None:
        """Raise `InputError` if the landscape is a table alone."""
        if not self.crystals:
            raise InputError("This landscape is a table without structures. Read it with its structure files.")

    def rows(self, ids: Iterable[object], labels: Mapping[str, str] | None = None) -> Ints:
        """The row of each id; unknown ids raise `InputError`. The `labels` of known forms, by id, serve as ids."""
        given: Any = ids.tolist() if hasattr(ids, "tolist") else ids
        names = [given] if isinstance(given, str) else [str(name) for name in given]
        rows = self.ids.get_indexer(names)
        for place in np.flatnonzero(rows < 0) if labels else ():
            bearers = [id for id, label in (labels or {}).items() if plain(label) == plain(names[place])]
            if len(bearers) > 1:
                raise InputError(f"The label '{names[place]}' belongs to {listed(bearers)}. Give the id.")
            rows[place] = self.ids.get_loc(bearers[0]) if bearers else -1
        if (rows < 0).any():
            unknown = [name for name, row in zip(names, rows, strict=True) if row < 0]
            raise InputError(f"The landscape has no crystal {listed(unknown)}. Its ids look like '{self.ids[0]}'.")
        return np.asarray(rows)

    def column(self, name: str) -> pd.Series:
        """The table's column `name` as floats, found whatever its letter case; text in it raises `InputError`."""
        found = find_name(name, self.table.columns, "column")
        return as_numbers(self.table[found], f"Column '{found}'")

    def select(self, ids: Iterable[object]) -> Landscape:
        """The landscape of the crystals with these `ids` alone."""
        rows = self.rows(ids)
        if not len(rows):
            raise InputError("No crystal is left. Widen the selection.")
        survey = self.known_survey
        return replace(
            self,
            columns=self.own_columns.iloc[rows],
            crystals=[self.crystals[row] for row in rows] if self.crystals else (),
            known_survey=survey and Survey(survey.columns.iloc[rows], survey.compositions.select(rows)),
            memo={},
        )

    def with_geometries(self, geometries: Mapping[int, Crystal]) -> Landscape:
        """The same landscape with other structures in some rows."""
        crystals = [geometries.get(row, crystal) for row, crystal in enumerate(self.crystals)]
        return replace(self, columns=self.own_columns, crystals=crystals, known_survey=None, memo={})

    def renamed(self, prefix: str) -> Landscape:
        """The same landscape with a prefix before every id."""
        return replace(self, columns=self.own_columns.rename(index=lambda id: prefix + id), known_survey=None)

    def extended(self, more: Landscape) -> Landscape:
        """This landscape, then the crystals of `more` that it lacks."""
        if bool(self.crystals) != bool(more.crystals):
            raise InputError("One landscape has structures and the other is a table alone. Give both the same way.")
        shared = more.ids[more.ids.isin(self.ids)] if self.crystals else []
        if clashing := [name for name in shared if not self.crystal(name).same_as(more.crystal(name))]:
            raise InputError(f"The id {listed(clashing)} already belongs to another structure. Give a prefix.")
        new = np.flatnonzero(~more.ids.isin(self.ids))
        return replace(
            self,
            columns=pd.concat([self.own_columns, more.own_columns.iloc[new]]),
            crystals=[*self.crystals, *(more.crystals[row] for row in new)] if self.crystals else (),
            origins=more.origins | self.origins,
            rejected=self.rejected | more.rejected,
            known_survey=None,
            memo={},
        )

    def window(self, column: str, width: float) -> Landscape:
        """The crystals whose `column` lies within `width` of the lowest value of their composition.

        An absurd value, such as -9999 for a failed job, sets no window and lies in none.
        """
        return self.select(self.ids[within_window(self.column(column).to_numpy(), self.energy_groups, width)])

    @property
    def energy_groups(self) -> Ints:
        """(crystals,) a label that is equal for crystals whose energies can be compared."""
        return self.compositions.of_crystal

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


def z_prime(crystal: Crystal, z: float | None) -> float:
    """Z' of a crystal whose cell holds `z` of its landscape's formula units; NaN for a framework."""
    return crystal.z_prime * z / crystal.z if z and crystal.z and crystal.z_prime else np.nan


def _survey(crystals: Sequence[Crystal], ids: pd.Index) -> Survey:
    each_in_blocks(lambda crystal: crystal.symmetry, crystals, "Finding symmetry")
    groups = [crystal.space_group for crystal in track(crystals, "Naming space groups", len(crystals))]
    compositions, z = find_compositions(crystals)
    formulas: dict[int, str] = {}  # of the molecular compositions
    formula_column = []
    for crystal, composition, units in zip(crystals, compositions.of_crystal.tolist(), z, strict=True):
        if units is None or composition not in formulas:
            formulas[composition] = elements.formula(crystal.numbers, units or 1)
        formula_column.append(formulas[composition])
    columns = {
        "formula": formula_column,
        "n_atoms": [len(crystal) for crystal in crystals],
        "z": pd.array(z, "Int64"),
        "density": [crystal.density for crystal in crystals],
        "space_group": groups,
        "z_prime": [z_prime(crystal, units) for crystal, units in zip(crystals, z, strict=True)],
    }
    return Survey(pd.DataFrame(columns).set_axis(ids), compositions)
