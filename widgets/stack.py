"""Several views in one place, of which the state names the one in sight."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from typing import Any

import ipywidgets as w

from mfnb.widgets.state import State
from mfnb.widgets.view import styled


class Stack(w.VBox):
    """Shows the view whose title is the `trait` of a `state`. Its entry in `makers` makes it on first sight."""

    def __init__(self, state: State, trait: str, makers: Mapping[str, Callable[[], Any]]) -> None:
        super().__init__()
        self.state = state
        self.trait = trait
        self.makers = makers
        self.views: dict[str, Any] = {}
        self.in_sight = True
        self._lock = threading.RLock()
        styled(self, "mfnb-grows")
        state.on(trait, self._turn)
        self._turn()

    def turn_to(self, title: str) -> Any:
        """Bring the view of this `title` into sight, and return it."""
        setattr(self.state, self.trait, title)
        return self.views[title]

    def reveal(self, in_sight: bool = True) -> None:
        """Tell the stack whether it is `in_sight` itself."""
        self.in_sight = in_sight
        self._turn()

    def _turn(self) -> None:
        with self._lock:
            wanted = getattr(self.state, self.trait)
            if wanted not in self.views:
                self.views[wanted] = styled(self.makers[wanted](), "mfnb-grows")
            for title, view in self.views.items():
                view.layout.display = None if title == wanted else "none"
                view.reveal(self.in_sight and title == wanted)
            self.children = list(self.views.values())
