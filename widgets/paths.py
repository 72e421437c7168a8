"""Choosing files on the kernel's machine, and names for new ones."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import count
from pathlib import Path

from mfnb.widgets.fields import Entry, Slot
from mfnb.widgets.parts import Button, Control, Drawing, Group, Json, Part
from mfnb.widgets.state import State

_MOST_LISTED = 500
_UP = "../"


def typed_paths(text: str) -> list[str]:
    """One path a line, without the quotes that a file manager adds."""
    return [line.strip().strip('"') for line in text.splitlines() if line.strip()]


def typed_path(text: str) -> str | None:
    """The path in a field for one, if there is any."""
    return next(iter(typed_paths(text)), None)


def free_path(state: State, suffix: str) -> Path:
    """A name beside the study, made of its own and `suffix`, that nothing has yet."""
    study = state.study and state.study.path
    return unused(study.with_name(study.stem + suffix) if study else Path(f"study{suffix}").absolute())


def unused(path: Path) -> Path:
    """The path or, if it exists, the same with a number."""
    ending = ".json.gz" if path.name.endswith(".json.gz") else path.suffix
    stem = path.name.removesuffix(ending)
    numbered = (path.with_name(f"{stem}-{number}{ending}") for number in count(2))
    return next(other for other in numbered if not other.exists()) if path.exists() else path


@dataclass
class _Browsing:
    """The key of the field whose list of files is open, and the folder that it shows."""

    key: str = ""
    folder: Path = Path()


@dataclass
class _Listing(Control):
    """The files of a folder. A click on a folder enters it, and one on a file chooses it."""

    key: str
    browsing: _Browsing
    chosen: Slot

    def receive(self, value: str) -> None:
        path = self.browsing.folder / value
        if path.is_dir():
            self.browsing.folder = path.resolve()
        else:
            self.choose(path)

    def choose(self, path: Path) -> None:
        """Put the path into the field, and close the list."""
        self.chosen.store(str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path))
        self.browsing.key = ""

    def to_json(self, drawing: Drawing) -> Json:
        try:
            paths = [path for path in self.browsing.folder.iterdir() if not path.name.startswith(".")]
            names = sorted(f"{path.name}/" for path in paths if path.is_dir())
            names += sorted(path.name for path in paths if not path.is_dir())
        except OSError:
            names = []
        return {"kind": "listing", "key": self.key, "options": [_UP, *names[:_MOST_LISTED]]}


def path_field(state: State, key: str, text: Slot, placeholder: str, several: bool = False) -> Part:
    """A path to type or to pick.

    Args:
        state: Which remembers the open list.
        key: The field's label.
        text: What is typed.
        placeholder: Shown while it is empty.
        several: Take one path a line. A picked one is added to them.
    """
    browsing = state.form(_Browsing)
    is_open = browsing.key == key
    earlier = typed_paths(text.value)

    def toggle() -> None:
        start = Path(earlier[-1] if earlier else "").expanduser()
        browsing.folder = next((folder for folder in (start, start.parent) if folder.is_dir()), Path()).resolve()
        browsing.key = "" if is_open else key

    def add(path: str) -> None:
        text.store("\n".join(dict.fromkeys([*earlier, path])) if several else path)

    entry = Entry(key, text, wide=True, lines=several, placeholder=placeholder)
    line = Group(entry, Button(f"Browse for {key}", toggle, caption="Close" if is_open else "Browse"))
    if not is_open:
        return Group(line, style="column")
    listing = _Listing(f"Files for {key}", browsing, Slot(None, add))
    whole = Button("Choose this folder", lambda: listing.choose(browsing.folder), hint=str(browsing.folder))
    return Group(line, listing, whole, style="column")
