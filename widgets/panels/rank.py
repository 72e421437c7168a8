"""The Rank panel: which crystals lead, and how sure that is."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import pandas as pd

from mfnb.plots.figures import rank_figures
from mfnb.views import overview
from mfnb.views.screen import Ranked
from mfnb.widgets import exports
from mfnb.widgets.fields import Slot, Tick
from mfnb.widgets.gallery import Figures, save_drawings
from mfnb.widgets.panels.screen import NO_VALUES, level_field, temperature_field, top_field
from mfnb.widgets.parts import Action, Group, MaybeParts, Table, Text, note
from mfnb.widgets.status import View
from mfnb.widgets.view import Findings

# Those that matter most come first, because a narrow table shows only the first.
_COLUMNS = [
    "rank",
    "known_form",
    "mean",
    "p_top",
    "lower",
    "upper",
    "p_best",
    "flag",
    "composition",
    "gap",
    "computed",
    "members",
    "packing",
    "symbol",
    "density",
    "z_prime",
    "geometry",
]
_FIGURE_INCHES = (3.8, 2.2)  # low, to leave the table room
_INCHES_ALONE = (7.0, 2.2)


@dataclass
class RankForm:
    """Whether the table has a row for every member of a packing."""

    expands: bool = False


class RankPanel(View):
    """A table with intervals and probabilities, rank distributions, and ranks level by level."""

    follows = "level temperature goal"

    def findings(self) -> Findings:
        levels = self.study.chain(self.state.name).observed
        yield "levels", levels
        if not levels:
            return
        ranked = self.state.ranked()
        yield "has twins", "members" in ranked.table
        sentence = overview.ranking_sentence(self.study, ranked.prediction, ranked.ranking)
        if ranked.prediction.level != self.item.top:
            sentence = f"This ranks {ranked.prediction.level} values, not {self.item.top} ones. {sentence}"
        yield "sentence", Text(sentence, "lead")
        yield "table", Table.of("Ranking", self._table(ranked))
        drawings = rank_figures(self.study, ranked.prediction, ranked.ranking)
        if len(drawings) > 1:
            yield "figures", Figures("figures", drawings, _FIGURE_INCHES)
        elif ranked.table["sd"].any():
            yield "figures", Figures("figures", drawings, _INCHES_ALONE)

    def _table(self, ranked: Ranked) -> pd.DataFrame:
        expands = self.state.form(RankForm).expands
        table = overview.ranking_table(self.study, ranked.prediction, ranked.ranking, expand=expands)
        if table["sd"].any():
            table[["lower", "upper"]] = table[["lower", "upper"]].where(table["sd"] > 0, axis=0)
        else:
            table = table.drop(columns=["lower", "upper"])
        if "flag" in table:
            table["flag"] = table["flag"] != ""  # the reason is among the crystal's facts
        names = overview.ranking_headers(ranked.prediction, ranked.ranking.top)
        return table[[name for name in _COLUMNS if name in table]].rename(columns=names | {"flag": "in doubt"})

    def parts(self) -> MaybeParts:
        state = self.state
        levels = self.finding("levels")
        if not levels:
            yield None if levels is None else NO_VALUES
            return
        twins = Tick("List twins", Slot(state.form(RankForm).expands, self._expand), hint="Every member of a packing")
        yield Group(
            level_field(state, levels),
            top_field(state),
            temperature_field(state),
            twins if self.finding("has twins") else None,
        )
        yield self.found("sentence")
        yield self.found("table")
        yield self.found("figures")
        has_structures = bool(self.study.landscape.crystals)
        yield Group(
            note("Export"),
            Action("Export CSV", partial(exports.save_ranking, state, "csv"), caption="CSV"),
            Action("Export workbook", partial(exports.save_ranking, state, "xlsx"), caption="Workbook"),
            Action("Top as CIF", self._save_top) if has_structures else None,
            Action("chemiscope file", partial(exports.save_chemiscope, state), caption="chemiscope")
            if has_structures
            else None,
            Action("Save figures", self._save_figures, caption="Figures", hint="As SVG and PDF"),
        )

    def _expand(self, expands: bool) -> None:
        self.state.form(RankForm).expands = expands
        self.invalidate()

    def _save_top(self) -> str:
        ranked = self.state.ranked()
        table = overview.ranking_table(self.study, ranked.prediction, ranked.ranking, expand=False)
        leads = (table["rank"] <= ranked.ranking.top).fillna(False)
        return exports.save_cif(self.state, list(table.index[leads]), "-top")

    def _save_figures(self) -> str:
        ranked = self.state.ranked()
        return save_drawings(self.state, rank_figures(self.study, ranked.prediction, ranked.ranking))
