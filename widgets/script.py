"""The Python of Show Python. Calls run through it, so the text cannot drift from them."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

import mfnb

Outcome = TypeVar("Outcome")
_IMPORTS = ["import mfnb", "from mfnb import Goal, Level, Limit, Property"]


class Script:
    """The calls that the buttons made, and the variables that those filled."""

    def __init__(self) -> None:
        self.done: list[str] = []
        self.variables: dict[str, Any] = {}

    def call(self, function: Callable[..., Outcome], /, *args: Any, into: str = "", **kwargs: Any) -> Outcome:
        """Call a public function or method. If that works, note its line, which assigns to `into` if that is given.

        Keywords that are None are left out.
        """
        kwargs = {name: value for name, value in kwargs.items() if value is not None}
        line = self.line(function, *args, **kwargs)
        outcome = function(*args, **kwargs)
        if into:
            self.variables[into] = outcome
            line = f"{into} = {line}"
        if line not in self.done[-1:]:
            self.done.append(line)
        return outcome

    def line(self, function: Callable[..., object], /, *args: Any, **kwargs: Any) -> str:
        """The text of a call. Keywords that are None are left out."""
        keywords = [f"{name}={self._text(value)}" for name, value in kwargs.items() if value is not None]
        return f"{self._name(function)}({', '.join([*map(self._text, args), *keywords])})"

    def text(self, path: Path | None, reading: list[str]) -> str:
        """A program that opens the study at `path` and only reads it, with the lines `reading`.

        The study already holds what the buttons did, and doing it again could do harm. So those calls are comments.
        """
        opening = f"study = mfnb.Study.open({str(path)!r})" if path else "# `study` is your study in memory."
        paragraphs = [_IMPORTS, [opening] if reading else []]
        if self.done:
            calls = [f"# {line}" for line in "\n".join(self.done).splitlines()]
            paragraphs.append(["# Done in the workbench, and already saved:", *calls])
        paragraphs.append(reading)
        return "\n\n".join("\n".join(lines) for lines in paragraphs if lines) + "\n"

    def _name(self, function: Any) -> str:
        owner = getattr(function, "__self__", None)
        if isinstance(owner, type):
            home = f"mfnb.{owner.__name__}"
        elif owner is not None:
            home = self._text(owner)
        else:
            home = "mfnb" if getattr(mfnb, function.__name__, None) is function else function.__module__
        return f"{home}.{function.__name__}"

    def _text(self, value: Any) -> str:
        for name, held in list(self.variables.items()):
            if held is value:
                return name
        if isinstance(value, Path):
            return repr(str(value))
        return repr(value.item() if isinstance(value, np.generic) else value)
