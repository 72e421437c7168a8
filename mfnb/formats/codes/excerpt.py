"""Searching a program's output without splitting it into lines."""

import bz2
import gzip
import hashlib
import lzma
import math
import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mfnb.errors import InputError

Match = re.Match[str]
DECIMAL = r"[-+]?\d*\.\d+(?:[EeDd][-+]?\d+)?"
VECTOR = rf"({DECIMAL}) *({DECIMAL}) *({DECIMAL})"  # wide Fortran fields may touch
OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def read_text(path: Path, size: int = -1) -> str:
    """The first `size` characters of a plain or compressed file, with every line ending as a newline."""
    try:
        with OPENERS.get(path.suffix, open)(path, "rt", encoding="utf-8", errors="replace") as file:
            return file.read(size)
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        raise InputError(f"{path} cannot be read ({error}). Check the path, or copy the file again.") from error


def number(found: str | Match | None) -> float:
    """A Fortran number, or a match's first group as one. NaN if absent, overflowed or damaged."""
    text = found[1] if isinstance(found, re.Match) else found or ""
    if not re.fullmatch(r"\s*[-+]?(\d+\.?\d*|\.\d+)([EeDd][-+]?\d+)?\s*", text):
        return math.nan
    return float(text.lower().replace("d", "e"))


def tidy(text: str) -> str:
    """Single spaces, and numbers without padding, so that equal settings compare equal between versions."""
    return " ".join(word if math.isnan(value := number(word)) else f"{value:.10g}" for word in text.split())


def digest(text: str) -> str:
    """A short fingerprint of a setting that is too long to show."""
    return hashlib.sha256(tidy(text).encode()).hexdigest()[:8]


@dataclass(frozen=True)
class Excerpt:
    """A stretch of a file. Patterns are multi-line, and fastest when they begin with plain characters."""

    path: Path
    whole: str
    start: int
    end: int

    @classmethod
    def load(cls, path: Path, size: int = -1) -> "Excerpt":
        whole = read_text(path, size)
        return cls(path, whole, 0, len(whole))

    def __str__(self) -> str:
        return self.whole[self.start : self.end]

    def __bool__(self) -> bool:
        return self.end > self.start

    def span(self, start: int, end: int) -> "Excerpt":
        return Excerpt(self.path, self.whole, start, end)

    def beside(self, name: str) -> "Excerpt":
        """Another file of the same job; empty if there is none."""
        path = self.path.parent / name
        return Excerpt.load(path) if path.is_file() else Excerpt(path, "", 0, 0)

    def first(self, pattern: str) -> Match | None:
        return re.compile(pattern, re.M).search(self.whole, self.start, self.end)

    def all(self, pattern: str) -> list[Match]:
        return list(re.compile(pattern, re.M).finditer(self.whole, self.start, self.end))

    def last(self, pattern: str) -> Match | None:
        """The last match, sought in ever longer tails, so that a long file is rarely searched in full."""
        reach = 1 << 16
        while True:
            start = max(self.start, self.whole.rfind("\n", self.start, max(self.start, self.end - reach)))
            found = self.span(start, self.end).all(pattern)
            if found or start == self.start:
                return found[-1] if found else None
            reach *= 8

    def has(self, pattern: str) -> bool:
        return self.last(pattern) is not None

    def from_first(self, pattern: str) -> "Excerpt":
        """From the first match onwards; empty without one."""
        return self._from(self.first(pattern))

    def from_last(self, pattern: str) -> "Excerpt":
        """From the last match onwards; empty without one."""
        return self._from(self.last(pattern))

    def _from(self, found: Match | None) -> "Excerpt":
        return self.span(found.start() if found else self.end, self.end)

    def until(self, pattern: str) -> "Excerpt":
        """Up to the first match; everything without one."""
        return self.span(self.start, self.from_first(pattern).start)

    def sections(self, pattern: str) -> list["Excerpt"]:
        """The stretches that each begin with a match."""
        starts = [found.start() for found in self.all(pattern)]
        return [self.span(start, end) for start, end in zip(starts, [*starts[1:], self.end], strict=False)]

    def setting(self, pattern: str, default: str = "none") -> str:
        """The first group of the first match, tidied."""
        found = self.first(pattern)
        return (tidy(found[1]) if found else "") or default

    def table(self, row: str) -> list[tuple[str, ...]]:
        """The groups of the first unbroken run of lines that begin with `row`."""
        line = re.compile(rf"^[ \t]*{row}.*\n", re.M)
        rows = []
        found = line.search(self.whole, self.start, self.end)
        while found:
            rows.append(found.groups())
            found = line.match(self.whole, found.end(), self.end)
        return rows
