"""Counts of a study's calculations, for progress and for sizing batches."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from mfnb.names import amount
from mfnb.study.study import Study


class Tally(NamedTuple):
    """The values that a study holds, and the CPU hours that they cost."""

    values: int
    hours: float

    @classmethod
    def of(cls, study: Study) -> Tally:
        """Count them in a `study`."""
        status = study.status()
        return cls(int(status["computed"].sum()), float(status["spent"].sum()))

    def since(self, start: Tally) -> str:
        """What has come in since the tally at the `start`, or "" if nothing has."""
        if self.values <= start.values:
            return ""
        return f"{self.values - start.values:,} new values for {amount(self.hours - start.hours)} CPU hours"


def totals_after(study: Study, name: str, more: Mapping[str, int]) -> dict[str, int | str]:
    """The counts for `Study.design` that add `more` calculations, by level, to those computed or pending.

    Args:
        study: The study.
        name: The property.
        more: New calculations by level.
    """
    chain = study.chain(name)
    return {level: int(chain.covered(level).sum()) + count for level, count in more.items()}
