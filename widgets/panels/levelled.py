"""The base of the panels that show one prediction."""

from __future__ import annotations

import ipywidgets as w

from mfnb.beliefs.prediction import Prediction
from mfnb.study.study import Study
from mfnb.widgets.controls import Text, field, on_change, set_options, show
from mfnb.widgets.gallery import Gallery
from mfnb.widgets.state import State
from mfnb.widgets.view import View


class PredictionView(View):
    """A choice of level, a sentence, and figures. Subclasses fill `body` and define `present`."""

    def __init__(self, source: Study | State | None) -> None:
        super().__init__(source)
        self.level, self.sentence, self.gallery = field(w.Dropdown, "Level", 230), Text(), Gallery(self.state)
        self.body, self.empty = w.VBox(), Text("", "mfnb-note")
        on_change(self.invalidate, self.level)

    def update(self) -> None:
        levels = self.study.chain(self.state.name).observed if self.state.study else []
        self.empty.say(
            self.needs_study() or ("" if levels else "There are no values yet. Choose some to compute under Design.")
        )
        show(self.body, levels)
        if levels:
            set_options(self.level, [("highest with values", ""), *((level, level) for level in levels)])
            self.present(self.study.predict(self.state.name, self.level.value or None))

    def script_prediction(self) -> Prediction:
        """The prediction in view, as a line of the script."""
        prediction: Prediction = self.state.script.call(
            "prediction", self.study.predict, self.state.name, level=self.level.value or None
        )
        return prediction

    def present(self, prediction: Prediction) -> None:
        """Show a prediction. Runs in the background."""
        raise NotImplementedError
