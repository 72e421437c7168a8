"""The Predict panel: how far to trust the model."""

from __future__ import annotations

import ipywidgets as w

from mfnb.beliefs.prediction import Prediction
from mfnb.names import with_unit
from mfnb.plots.figures import trust_figures
from mfnb.study.study import Study
from mfnb.widgets.controls import Action, Text, heading, show
from mfnb.widgets.panels.levelled import PredictionView
from mfnb.widgets.state import State
from mfnb.widgets.tables import CrystalTable


class PredictPanel(PredictionView):
    """A plain sentence, the parity plot, calibration, the learning curve and suspected outliers."""

    def __init__(self, source: Study | State | None = None) -> None:
        super().__init__(source)
        self.outliers, self.verdict, self.shown = CrystalTable(self.state, 5), Text("", "mfnb-note"), ""
        self.withdraw = Action(self.state, "Withdraw selected value", self._withdraw, self._lacks)
        self.doubts = w.VBox([heading("Suspected outliers"), self.verdict, self.outliers, self.withdraw])
        self.body.children = [self.level, self.sentence, self.gallery, self.doubts]
        self.start(self.empty, self.body)

    def present(self, prediction: Prediction) -> None:
        self.shown, complete = prediction.level, bool(prediction.table["computed"].all())
        hint = " Choose dearer calculations under Design to have something to predict." * (
            complete and prediction.level != prediction.chain.property.top
        )
        self.sentence.say(f"{prediction.label}: {prediction.summary()}{hint}")
        self.outliers.set(prediction.outliers.rename(columns=lambda name: with_unit(name, prediction.unit)))
        self.verdict.say("The fit discounts these. Check their calculations." if len(prediction.outliers) else "None.")
        show(self.doubts, not complete)
        show(self.withdraw, len(prediction.outliers))
        self.withdraw.check()
        self.gallery.set(trust_figures(prediction))

    def _lacks(self) -> str:
        return "" if self.state.selected in self.outliers.source.index else "Select one of these crystals."

    def _withdraw(self) -> str:
        self.state.script.call(
            "", self.study.withdraw, self.state.name, self.shown, [self.state.selected], reason="suspected outlier"
        )
        return "The value has left the model. It stays in the study's history."
