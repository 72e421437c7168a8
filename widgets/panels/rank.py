"""The Rank panel: which crystals lead, and how sure that is."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import ipywidgets as w

from mfnb.beliefs.prediction import Prediction
from mfnb.formats.exports import export_chemiscope, export_crystals, export_table
from mfnb.plots.figures import rank_figures
from mfnb.study.study import Study
from mfnb.views import overview
from mfnb.widgets.controls import Action, field, free_path, on_change, row, show
from mfnb.widgets.panels.levelled import PredictionView
from mfnb.widgets.state import State
from mfnb.widgets.tables import CrystalTable

_COLUMNS = ["rank", "known_form", "mean", "interval", "p_best", "p_top", "computed", "gap", "density", "symbol"]


class RankPanel(PredictionView):
    """A sortable table with intervals and probabilities, rank distributions, and ranks level by level."""

    def __init__(self, source: Study | State | None = None) -> None:
        super().__init__(source)
        self.top, self.table = field(w.BoundedIntText, "Top", 110, value=5, min=1, max=1000), CrystalTable(self.state)
        self.exports = [
            Action(self.state, f"Export {kind}", partial(self._export_table, kind.lower())) for kind in ("CSV", "xlsx")
        ]
        self.structures = row(
            Action(self.state, "Top as CIF", self._export_top), Action(self.state, "chemiscope file", self._export_map)
        )
        self.body.children = [
            row(self.level, self.top),
            self.sentence,
            self.table,
            self.gallery,
            row(*self.exports, self.structures),
        ]
        on_change(self.invalidate, self.top)
        self.start(self.empty, self.body)

    def present(self, prediction: Prediction) -> None:
        ranking = prediction.ranking(self.top.value)
        table = overview.ranking_table(self.study, prediction, ranking)
        table["interval"] = ((table["upper"] - table["lower"]) / 2).where(table["sd"] > 0)
        self.table.set(
            table[[name for name in _COLUMNS if name in table]].rename(
                columns=overview.ranking_headers(prediction, ranking.top)
            )
        )
        self.sentence.say(overview.ranking_sentence(self.study, prediction, ranking))
        show(self.structures, self.study.landscape.crystals)
        self.gallery.set(rank_figures(self.study, prediction, ranking))

    def _scripted_table(self) -> object:
        script, prediction = self.state.script, self.script_prediction()
        ranking = script.call("ranking", prediction.ranking, top=self.top.value)
        return script.call("table", overview.ranking_table, self.study, prediction, ranking)

    def _export_table(self, kind: str) -> str:
        path = free_path(self.state, f"-ranking.{kind}")
        return f"Saved {self.state.script.call('', export_table, self._scripted_table(), path)}."

    def _export_top(self) -> str:
        ids = list(self.table.source.index[: self.top.value])
        return self._export(export_crystals, ids, "-top.cif")

    def _export_map(self) -> str:
        return self._export(
            export_chemiscope, self.state.script.call("table", overview.map_columns, self.study), "-chemiscope.json.gz"
        )

    def _export(self, function: Callable[..., object], what: object, suffix: str) -> str:
        self.state.script.assign("landscape", self.study.landscape, "study.landscape")
        return (
            f"Saved {self.state.script.call('', function, self.study.landscape, what, free_path(self.state, suffix))}."
        )
