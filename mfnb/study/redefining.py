"""Change all of a property's definition in one step."""

from __future__ import annotations

from collections.abc import Mapping

from mfnb.errors import InputError
from mfnb.properties import Property
from mfnb.study.study import Study
from mfnb.study.tables import record_columns


def define_property(
    study: Study,
    item: Property,
    *,
    was: str | None = None,
    renamed: Mapping[str, str] | None = None,
    columns: Mapping[str, str] | None = None,
    unit: str | None = None,
    insist: bool = False,
) -> None:
    """Add or change a property, with any new names and values, all or nothing.

    Args:
        study: Where it goes.
        item: The property as it should be.
        was: Its present name, or None for a new property.
        renamed: The new name of each level that gets one, by its present name. Values and jobs follow.
        columns: For some levels, the column of the landscape's table that holds their values.
        unit: The energy unit of those, if their files do not state it.
        insist: Record values that the checks take for a slip.
    """
    if item.name != was and item.name in study.properties:
        raise InputError(f"The study already has a property '{item.name}'. Choose another name.")
    with study.transaction(f"Set the property '{item.name}'"):
        if was is not None and was != item.name:
            study.rename_property(was, item.name)
        for old, new in (renamed or {}).items():
            study.rename_level(item.name, old, new)
        study.set_property(item)
        if columns:
            record_columns(study, item.name, columns, unit, insist=insist)
