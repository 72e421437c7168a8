"""Put the columns of several tables side by side, or one under another where they list different crystals."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from mfnb.crystals.landscape import Origin
from mfnb.errors import InputError
from mfnb.formats.tables.stated import in_one_unit
from mfnb.names import listed, plain


@dataclass
class _Column:
    header: str
    values: pd.Series
    unit: str
    files: list[str]


@dataclass
class JoinedColumns:
    """The columns of the tables that were added so far."""

    _columns: dict[str, _Column] = field(default_factory=dict)

    def add(self, frame: pd.DataFrame, units: dict[str, str], file: str, label: str) -> None:
        """Add a table by id, with the unit of each column. `file` names it, and `label` tells its columns apart.

        A column goes under an earlier one of the same header, unless it gives the same crystals other values.
        """
        for header in frame:
            new = _Column(header, frame[header], units[header], [file])
            alike = [column for column in self._columns.values() if plain(column.header) == plain(header)]
            earlier = next((column for column in alike if _continues(column, new)), None)
            if earlier:
                _stack(earlier, new)
            else:
                self._columns[self.free_name(header, label)] = new

    def free_name(self, header: str, label: str) -> str:
        """The header, with the label if a column has that name already."""
        name = f"{header} ({label})" if header in self._columns or header == "id" else header
        count = 1
        while name in self._columns:
            count += 1
            name = f"{header} ({label} {count})"
        return name

    def values(self) -> dict[str, pd.Series]:
        """Each column by id."""
        return {name: column.values for name, column in self._columns.items()}

    def origins(self) -> dict[str, Origin]:
        """Each column's files and unit."""
        return {
            name: Origin(f"column of {', '.join(dict.fromkeys(column.files))}", column.unit)
            for name, column in self._columns.items()
        }


def _continues(earlier: _Column, new: _Column) -> bool:
    """Whether the new column is more of the earlier one, and not another quantity under the same header."""
    shared = earlier.values.index.intersection(new.values.index)
    both = pd.DataFrame({"old": earlier.values[shared], "new": new.values[shared]}).dropna()
    differing = both.index if earlier.unit != new.unit else both.index[both["old"] != both["new"]]
    is_other_search = 2 * len(shared) < min(len(earlier.values), len(new.values))
    if len(differing) and is_other_search:
        raise InputError(
            f"{earlier.files[0]} and {new.files[0]} list different crystals under '{new.header}', but both give "
            f"{listed(differing)} a value. Keep one of the values, or rename the crystal or the column."
        )
    return is_other_search or (not len(differing) and len(shared) < len(new.values))


def _stack(earlier: _Column, new: _Column) -> None:
    what = f"Column '{new.header}' of {earlier.files[0]} and {new.files[0]}"
    old = earlier.values.dropna()
    added = new.values.dropna()
    added = added[~added.index.isin(old.index)]
    if len(old) and len(added) and bool(earlier.unit) != bool(new.unit):
        raise InputError(f"{what} has a unit in only one of them ({earlier.unit or new.unit}). State it in both.")
    ids = earlier.values.index.union(new.values.index, sort=False)
    units = np.repeat([earlier.unit, new.unit], [len(old), len(added)]).tolist()
    values, unit = in_one_unit(pd.concat([old, added]), units, what)
    earlier.values = values.reindex(ids)
    earlier.unit = unit
    earlier.files += new.files
