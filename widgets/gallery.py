"""Matplotlib figures in a view, which can be saved as SVG and PDF."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Mapping

from mfnb.core.progress import track
from mfnb.names import safe_name
from mfnb.plots import style
from mfnb.widgets.parts import Action, Drawing, Group, Json, Part
from mfnb.widgets.paths import free_path
from mfnb.widgets.state import State

_INCHES = (3.6, 2.6)  # two stand side by side
_INCHES_ALONE = (6.4, 3.0)


def save_drawings(state: State, drawings: Mapping[str, style.Drawing]) -> str:
    """Save each of the `drawings` beside the study of a `state` in both vector formats, and say where."""
    paths = []
    for caption, draw in drawings.items():
        figure = style.make_figure(draw)
        name = safe_name(caption.lower().replace(" ", "-"))
        paths += [style.save_figure(figure, free_path(state, f"-{name}.{kind}")) for kind in ("svg", "pdf")]
    return f"Saved {', '.join(path.name for path in paths)} in {paths[0].parent}."


class Figures(Part):
    """Drawings by caption. Making one draws them, which takes time."""

    def __init__(self, key: str, drawings: Mapping[str, style.Drawing], inches: tuple[float, float] = _INCHES) -> None:
        self.key = key
        self.images = []
        for caption, draw in track(drawings.items(), "Drawing figures", len(drawings)):
            picture = b64encode(style.figure_bytes(style.make_figure(draw, inches), "png")).decode()
            self.images.append({"caption": caption, "source": f"data:image/png;base64,{picture}"})

    def to_json(self, drawing: Drawing) -> Json:
        drawing.images[self.key] = self.images
        return {"kind": "figures", "key": self.key}


def gallery(state: State, name: str, drawings: Mapping[str, style.Drawing]) -> Part | None:
    """Any `drawings`, with a button that saves them for a `state`. Their `name` is such as "figures"."""
    if not drawings:
        return None
    save = Action(f"Save {name}", lambda: save_drawings(state, drawings), hint="As SVG and PDF, beside the study")
    return Group(Figures(name, drawings, _INCHES if len(drawings) > 1 else _INCHES_ALONE), save, style="column")
