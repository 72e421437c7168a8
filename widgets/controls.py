"""Small controls. Users' text goes through `Text`, which escapes it; descriptions and options are plain text anyway."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from html import escape
from pathlib import Path
from typing import Any

import ipywidgets as w
import pandas as pd

from mfnb.errors import InputError
from mfnb.markup import table_html
from mfnb.widgets.state import State


def styled(widget: Any, *classes: str) -> Any:
    """The widget with these CSS classes."""
    for name in classes:
        widget.add_class(name)
    return widget


def row(*children: w.Widget) -> w.HBox:
    """Controls side by side, wrapping if need be."""
    return styled(w.HBox(children), "mfnb-row")


def heading(text: str) -> w.HTML:
    """A section's title."""
    return w.HTML(f"<h4>{escape(text)}</h4>")


def show(widget: w.Widget, visible: object) -> None:
    """Show or hide."""
    widget.layout.display = None if visible else "none"


def field(kind: type[Any], description: str, width: int, **options: Any) -> Any:
    """An input with a label, `width` pixels in all."""
    return kind(description=description, layout=w.Layout(width=f"{width}px"), **options)


def button(description: str, action: Callable[[], object], **options: Any) -> w.Button:
    """A button for something instant."""
    control = w.Button(description=description, **options)
    control.on_click(lambda _: action())
    return control


def on_change(callback: Callable[[], object], *controls: w.Widget) -> None:
    """Call back when any of the controls' values changes."""
    for control in controls:
        control.observe(lambda _: callback(), "value")


def set_options(control: Any, options: Iterable[Any], default: Any = None) -> None:
    """Change a drop-down's options, keeping its value if that is still among them."""
    options, value = tuple(options), control.value
    if options != tuple(control.options):
        values = [option[1] if isinstance(option, tuple) else option for option in options]
        control.options = options
        control.value = next((choice for choice in (value, default) if choice in values), values[0] if values else None)


def number(control: w.Text, what: str) -> float | None:
    """The number typed into a text field, or None if it is empty."""
    from mfnb.formats.tables.numbers import parse_cell

    return parse_cell(control.value.strip(), what) if control.value.strip() else None


class Text(w.HTML):
    """Escaped text or a table. It takes no room while it is empty."""

    def __init__(self, text: str = "", *classes: str) -> None:
        super().__init__()
        styled(self, *classes).say(text)

    def say(self, text: object) -> None:
        """Show plain text."""
        self.value = escape(str(text))
        show(self, self.value or "mfnb-oneline" in self._dom_classes)

    def table(self, table: pd.DataFrame, most: int = 30) -> None:
        """Show a small table."""
        self.value = table_html(table, most) if len(table) else ""
        show(self, self.value)


class Action(w.HBox):
    """A button that runs one task in the background. While `missing()` gives a sentence, it is disabled and says so."""

    def __init__(
        self,
        state: State,
        description: str,
        task: Callable[[], object],
        missing: Callable[[], str] = str,
        primary: bool = False,
    ) -> None:
        self.state, self.missing, self.note = state, missing, Text("", "mfnb-note")
        self.button = button(
            description, lambda: state.act(description, task), button_style="primary" if primary else ""
        )
        super().__init__([self.button, self.note], layout=w.Layout(align_items="center", max_width="100%"))
        self.button.layout.flex = "none"
        state.on("study revision name batch selected", self.check)
        state.observe(lambda change: None if change["old"] and change["new"] else self.check(), "busy")
        self.check()

    def check(self) -> None:
        """Enable or disable the button."""
        lack = self.missing()
        self.note.say(lack)
        self.button.disabled = bool(lack or self.state.busy)
        self.button.tooltip = lack or ("Wait for the running task, or cancel it." if self.state.busy else "")

    def watch(self, *controls: w.Widget) -> Action:
        """Check again whenever one of these controls changes."""
        on_change(self.check, *controls)
        return self


class PathField(w.VBox):
    """A path to type, or to pick from a list of the kernel's own files."""

    def __init__(self, description: str, placeholder: str = "") -> None:
        self.text = field(w.Text, description, 400, placeholder=placeholder)
        self.browse = w.ToggleButton(description="Browse", tooltip=f"Browse for: {description}")
        self.listing = w.Select(rows=7, layout=w.Layout(width="400px", display="none"))
        super().__init__([row(self.text, self.browse), self.listing])
        on_change(self._toggle, self.browse)
        on_change(self._pick, self.listing)

    @property
    def path(self) -> str:
        """What is typed, without the quotes that a file manager adds."""
        return str(self.text.value).strip().strip('"')

    def _toggle(self) -> None:
        show(self.listing, self.browse.value)
        if self.browse.value:
            start = Path(self.path).expanduser()
            self._list(next((folder for folder in (start, start.parent) if folder.is_dir()), Path()))

    def _list(self, folder: Path) -> None:
        try:
            entries = sorted(
                (not path.is_dir(), path.name) for path in folder.iterdir() if not path.name.startswith(".")
            )
        except OSError:
            entries = []
        options = [(name + "/" * (not is_file), str(folder / name)) for is_file, name in entries[:500]]
        self.listing.value = None
        self.listing.options = [("../", str(folder.resolve().parent)), *options]

    def _pick(self) -> None:
        if picked := self.listing.value:
            self.text.value = picked
            if Path(picked).is_dir():
                self._list(Path(picked))
            else:
                self.browse.value = False


def free_path(state: State, suffix: str) -> Path:
    """A name beside the study, made of its own and `suffix`, that nothing has yet."""
    study = state.study and state.study.path
    base = study.with_name(study.stem + suffix) if study else Path(f"study{suffix}").absolute()
    return unused(base)


def unused(path: Path) -> Path:
    """The path or, if it exists, the same with a number."""
    stem, dot, endings = path.name.partition(".") if path.name.endswith(".json.gz") else (path.stem, "", path.suffix)
    candidates = (path.with_name(f"{stem}-{n}{dot}{endings}") if n > 1 else path for n in range(1, 100_000))
    found = next((candidate for candidate in candidates if not candidate.exists()), None)
    if found is None:
        raise InputError(f"There are too many files like {path}. Remove some.")
    return found
