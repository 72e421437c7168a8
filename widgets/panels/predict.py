"""The Predict panel: how far to trust the model."""

from __future__ import annotations

from mfnb.names import with_unit
from mfnb.plots.figures import trust_figures
from mfnb.widgets.gallery import gallery
from mfnb.widgets.panels.screen import NO_VALUES, level_field, temperature_field
from mfnb.widgets.panels.values import accept, withdraw
from mfnb.widgets.parts import Action, Group, MaybeParts, Table, Text, heading, note
from mfnb.widgets.status import View
from mfnb.widgets.view import Findings


class PredictPanel(View):
    """The error to expect, the parity plot, calibration, the learning curve and the values that are suspect."""

    follows = "level temperature"
    shows = "selected"

    def findings(self) -> Findings:
        levels = self.study.chain(self.state.name).observed
        yield "levels", levels
        if not levels:
            return
        prediction = self.state.screen.predict(self.study)
        sentence = f"{prediction.label}: {prediction.summary()}"
        if prediction.table["computed"].all() and prediction.level != self.item.top:
            sentence += " Choose dearer calculations under Design to have something to predict."
        yield "sentence", Text(sentence, "lead")
        if len(suspects := prediction.outliers):
            table = suspects.rename(columns=lambda name: with_unit(name, prediction.unit))
            yield "suspects", Table.of("Suspect values", table, rows=5)
            yield "suspect level", prediction.level
        yield "figures", gallery(self.state, "figures", trust_figures(prediction))

    def parts(self) -> MaybeParts:
        state = self.state
        levels = self.finding("levels")
        if levels is not None:
            yield Group(level_field(state, levels), temperature_field(state)) if levels else NO_VALUES
        yield self.found("sentence")
        if level := self.finding("suspect level"):
            lacks = "" if state.selected in self.finding("suspects").packed["ids"] else "Select one of these crystals."
            yield heading(f"Suspect {level} values")
            yield self.found("suspects")
            yield Group(
                Action(
                    "Withdraw value",
                    lambda: withdraw(state, state.name, level, [state.selected], "suspect"),
                    lacks=lacks,
                ),
                Action("Accept value", lambda: accept(state, state.name, level, [state.selected]), lacks=lacks),
                note(lacks or "Check its calculation first."),
            )
        yield self.found("figures")
