"""The Python that repeats what was done in the panels. Calls run through it, so the text cannot drift from them."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np


class Script:
    """Lines of Python, and the variables that they have made."""

    def __init__(self) -> None:
        self.lines = ["import mfnb", "from mfnb import Goal, Level, Limit, Property, backtests"]
        self.variables: dict[str, Any] = {}

    def call(self, target: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call a public function or method. If that works, add its line, which assigns to `target` unless that is "".

        Keywords that are None are left out.
        """
        kwargs = {name: value for name, value in kwargs.items() if value is not None}
        arguments = [*map(self._text, args), *(f"{name}={self._text(value)}" for name, value in kwargs.items())]
        line = f"{self._name(function)}({', '.join(arguments)})"
        result = function(*args, **kwargs)
        self.assign(target, result, line)
        return result

    def assign(self, target: str, value: Any, line: str) -> None:
        """Add a line that gave `value`."""
        if target:
            self.variables[target], line = value, f"{target} = {line}"
        if self.lines[-1] != line:
            self.lines.append(line)

    def _name(self, function: Any) -> str:
        owner = getattr(function, "__self__", None)
        if owner is not None:
            return f"{f'mfnb.{owner.__name__}' if isinstance(owner, type) else self._text(owner)}.{function.__name__}"
        return f"{'backtests' if '.backtests' in function.__module__ else 'mfnb'}.{function.__name__}"

    def _text(self, value: Any) -> str:
        for name, held in self.variables.items():
            if held is value:
                return name
        if isinstance(value, Path):
            return repr(str(value))
        return repr(value.item() if isinstance(value, np.generic) else value)

    def __str__(self) -> str:
        return "\n".join(self.lines)
