"""Which ranking a reader is looking at."""

from __future__ import annotations

from typing import NamedTuple

import pandas as pd

from mfnb.beliefs.prediction import Prediction, Ranking
from mfnb.study.study import Study
from mfnb.views.overview import ranking_table


class Screen(NamedTuple):
    """The property `name` at a `level` (None for the highest that has values) and `temperature` (K), and its `top`."""

    name: str
    level: str | None
    top: int
    temperature: float | None

    def predict(self, study: Study) -> Prediction:
        """What a `study` believes about it."""
        return study.predict(self.name, **self._options())

    def python(self) -> list[str]:
        """Lines that print the ranking of a study called `study`."""
        arguments = [repr(self.name), *(f"{name}={value!r}" for name, value in self._options().items())]
        return [
            f"prediction = study.predict({', '.join(arguments)})",
            f"ranking = prediction.ranking(top={self.top})",
            "table = mfnb.ranking_table(study, prediction, ranking)",
            "print(ranking)",
            f"print(table.head({self.top}))",
        ]

    def _options(self) -> dict:
        options = {"level": self.level, "temperature": self.temperature}
        return {name: value for name, value in options.items() if value is not None}


class Ranked(NamedTuple):
    """A screen's `prediction`, its `ranking`, and their `table` with a row for every crystal."""

    prediction: Prediction
    ranking: Ranking
    table: pd.DataFrame

    @classmethod
    def of(cls, study: Study, screen: Screen) -> Ranked:
        """Rank the crystals of a `study` as a `screen` says."""
        prediction = screen.predict(study)
        ranking = prediction.ranking(screen.top)
        return cls(prediction, ranking, ranking_table(study, prediction, ranking))
