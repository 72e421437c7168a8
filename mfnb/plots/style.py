"""Colours and saving. Colours are Okabe and Ito's, which colour-blind readers can tell apart."""

from __future__ import annotations

import io
from base64 import b64encode
from collections.abc import Callable
from html import escape
from os import PathLike
from pathlib import Path

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import AutoLocator

from mfnb.errors import InputError
from mfnb.formats.exports import write_file
from mfnb.names import shortened

BLUE, ORANGE, GREEN, RED, PINK, SKY, GREY = "#1f83c4", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#8c8c8c"
SERIES = (BLUE, ORANGE, GREEN, PINK, RED, SKY)
Drawing = Callable[[Axes], object]


def literal(text: object, most: int = 60) -> str:
    """Users' text, shortened, as Matplotlib will show it without reading any mathematics into it."""
    return shortened(" ".join(str(text).split()), most).replace("$", r"\$")


def legend(axes: Axes, columns: int = 3, size: float = 8) -> None:
    """A legend above the axes, where it hides no data."""
    if axes.get_legend_handles_labels()[0]:
        tight = {
            "handletextpad": 0.35,
            "columnspacing": 0.7,
            "borderaxespad": 0.0,
            "handlelength": 1.2,
            "borderpad": 0.2,
        }
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, frameon=False, fontsize=size, **tight)


def finish(figure: Figure) -> None:
    """Give a drawn figure the common look."""
    figure.set_facecolor("white")
    for axes in figure.axes:
        axes.tick_params(which="both", labelsize=8)
        if isinstance(ticks := axes.xaxis.get_major_locator(), AutoLocator):
            ticks.set_params(nbins=6, steps=[1, 2, 5, 10])  # long numbers would run together
        axes.spines[["top", "right"]].set_visible(False)
        for label in (axes.xaxis.label, axes.yaxis.label):
            label.set_fontsize(9)


class _SelfShowing(Figure):
    """Shows itself in a notebook, with or without pyplot."""

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return figure_bytes(self, "png"), {"width": int(110 * self.get_figwidth())}


def make_figure(draw: Drawing, size: tuple[float, float] = (4.2, 3.2)) -> Figure:
    """A figure that pyplot does not know of. `draw` takes its axes, and `size` is in inches."""
    figure = _SelfShowing(size, layout="constrained")
    draw(figure.add_subplot())
    finish(figure)
    return figure


def figure_bytes(figure: Figure, kind: str) -> bytes:
    """The figure as "svg", "pdf" or "png"."""
    if kind not in ("svg", "pdf", "png"):
        raise InputError(f"A figure cannot be saved as '{kind}'. End the name with .svg, .pdf or .png.")
    with mpl.rc_context({"pdf.fonttype": 42}):
        figure.savefig(content := io.BytesIO(), format=kind, dpi=170)
    return content.getvalue()


def figure_html(caption: str, figure: Figure, kind: str) -> str:
    """A captioned figure that holds its own image, as "svg" or "png"."""
    source = (
        f"data:image/{'svg+xml' if kind == 'svg' else kind};base64,{b64encode(figure_bytes(figure, kind)).decode()}"
    )
    return f'<figure><figcaption>{escape(caption)}</figcaption><img alt="{escape(caption)}" src="{source}"></figure>'


def save_figure(figure: Figure, path: str | PathLike[str], overwrite: bool = False) -> Path:
    """Save a `figure` at a `path` that ends in .svg, .pdf or .png. Only `overwrite` lets it replace a file."""
    return write_file(path, figure_bytes(figure, Path(path).suffix.lower().lstrip(".")), overwrite)
