"""The widgets that live in the browser. Their code is in browser/src, and `make widgets` builds it into static/."""

from __future__ import annotations

from pathlib import Path

import anywidget
import traitlets as tl


def _built(name: str) -> str:
    return (Path(__file__).with_name("static") / name).read_text(encoding="utf-8")


class Sheet(anywidget.AnyWidget):
    """Draws a view's parts. Each press or entry comes back as a message with the part's key and a serial number."""

    _esm = _built("sheet.js")
    _css = _built("style.css")

    page = tl.Dict({"parts": [], "heard": 0, "is_working": True}).tag(sync=True)  # `heard` is the last serial number
    tables = tl.Dict().tag(sync=True)  # these two are large, so they are sent only when they change
    images = tl.Dict().tag(sync=True)
    selected = tl.Unicode().tag(sync=True)
    marked: tl.List[str] = tl.List().tag(sync=True)


class MapSheet(Sheet):
    """A sheet that can draw the map too."""

    _esm = _built("map.js")


class Divider(anywidget.AnyWidget):
    """A bar to drag, between two children of a box."""

    _esm = _built("divider.js")
