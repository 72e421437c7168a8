"""Find the files behind a path: one file, a folder or an archive."""

import gzip
import os
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from mfnb import limits
from mfnb.errors import InputError

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
_SPLIT = "Split it, or keep an energy window of the search."


@dataclass(frozen=True)
class Source:
    """A file on disk or inside an archive. `place` is how messages name it, `name` how its format is told."""

    place: str
    name: PurePosixPath
    fetch: Callable[[], bytes]
    path: Path | None = None
    beside: Callable[[PurePosixPath], "Source | None"] = lambda name: None  # finds a file by its path from this one

    @cached_property
    def suffix(self) -> str:
        """The ending, in lower case."""
        return self.name.suffix.lower()

    def content(self) -> bytes:
        """The file's bytes."""
        try:
            return self.fetch()
        except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
            raise InputError(f"The file cannot be read ({error}). Copy it again.") from None

    def text(self) -> str:
        """The file as text: in the encoding of its byte-order mark, else UTF-8, else that of Western Windows."""
        from bs4 import UnicodeDammit

        content = self.content() or b"\n"  # UnicodeDammit logs a complaint about an empty file
        text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252", "latin-1"]).unicode_markup or ""
        return text.replace("\r\n", "\n").replace("\r", "\n")

    def text_beside(self, name: str) -> str | None:
        """The text of another file in this one's folder or below it, if it is there."""
        relative = PurePosixPath(name.replace("\\", "/"))
        source = None if relative.is_absolute() or ".." in relative.parts else self.beside(relative)
        return source.text() if source else None

    @contextmanager
    def on_disk(self) -> Iterator[Path]:
        """A real path, for libraries that need one."""
        if self.path:
            yield self.path
            return
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, self.name.name)
            path.write_bytes(self.content())
            yield path


def as_paths(paths: Paths) -> list[Path]:
    """One path or several as a list, with ~ expanded."""
    return [Path(path).expanduser() for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]


def file_source(path: Path) -> Source:
    """One file on disk, unpacked if it is gzipped."""
    if not path.is_file():
        raise InputError(f"{path}: there is no such file. Check the path.")
    return _disk_source(path, path.name)


def _disk_source(path: Path, name: str) -> Source:
    beside = partial(_file_in, path.parent)
    if name.lower().endswith(".gz"):
        return Source(str(path), PurePosixPath(name[:-3]), partial(_gunzip, path), beside=beside)
    return Source(str(path), PurePosixPath(name), partial(_read, path), path, beside)


def _file_in(folder: Path, name: PurePosixPath) -> Source | None:
    return file_source(folder / name) if os.path.isfile(folder / name) else None  # noqa: PTH113 (any name is safe)


def find_sources(path: Path, prefix: str = "") -> Iterator[Source]:
    """The file itself, or every visible file in a folder or zip, in order of name. Names start with `prefix`."""
    if not path.is_dir():
        yield from _members(path) if path.suffix.lower() == ".zip" and path.is_file() else [file_source(path)]
        return
    for entry in sorted(os.scandir(path), key=lambda entry: entry.name):
        if _hidden((entry.name,)):
            continue
        if entry.is_dir(follow_symlinks=False):
            yield from find_sources(path / entry.name, f"{prefix}{entry.name}/")
        elif entry.is_file() and entry.name.lower().endswith(".zip"):
            yield from _members(path / entry.name)
        elif entry.is_file():
            yield _disk_source(path / entry.name, prefix + entry.name)


def open_zip(file: Path | BinaryIO, place: str) -> zipfile.ZipFile:
    """Open an archive that unpacks to no more than the limit."""
    try:
        archive = zipfile.ZipFile(file)
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError) as error:
        raise InputError(f"{place}: the file is damaged or of another kind ({error}). Save it again.") from None
    unpacked = sum(member.file_size for member in archive.infolist())
    limits.refuse_above(limits.UNPACKED_BYTES, unpacked, f"unpacked bytes in {place}", _SPLIT)
    return archive


def _hidden(parts: tuple[str, ...]) -> bool:
    return any(part.startswith((".", "__MACOSX")) and part != ".." for part in parts)


def _members(path: Path) -> Iterator[Source]:
    archive = open_zip(path, str(path))

    def fetch(member: zipfile.ZipInfo) -> bytes:
        limits.refuse_above(limits.FILE_BYTES, member.file_size, "bytes", _SPLIT)
        with archive.open(member) as stream:
            return stream.read(member.file_size)

    sources: dict[PurePosixPath, Source] = {}

    def member_in(folder: PurePosixPath, name: PurePosixPath) -> Source | None:
        return sources.get(folder / name)

    for member in sorted(archive.infolist(), key=lambda member: member.filename):
        name = PurePosixPath(member.filename.replace("\\", "/"))
        if not member.is_dir() and not _hidden(name.parts):
            sources[name] = Source(
                f"{path}/{name}", name, partial(fetch, member), beside=partial(member_in, name.parent)
            )
            yield sources[name]


def _read(path: Path) -> bytes:
    limits.refuse_above(limits.FILE_BYTES, path.stat().st_size, "bytes", _SPLIT)
    return path.read_bytes()


def _gunzip(path: Path) -> bytes:
    with gzip.open(path) as stream:
        size = stream.seek(limits.FILE_BYTES + 1)  # stops at the end, and holds nothing in memory
        limits.refuse_above(limits.FILE_BYTES, size, "or more unpacked bytes", _SPLIT)
        stream.seek(0)
        return stream.read()
