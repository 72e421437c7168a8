"""Make a study file so that a kill leaves nothing half made, and open one of any released format."""

from __future__ import annotations

import os
import sqlite3
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mfnb.errors import InputError, StudyExistsError
from mfnb.study.store.database import APPLICATION_ID, FORMAT_VERSION, Store

_ANY_WRITER = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


@contextmanager
def creating(path: Path | None) -> Iterator[Store]:
    """A new store inside its first transaction. The file gets its name only once that is complete."""
    draft = path and _new_draft(path)
    try:
        store = Store(path, draft)
        with store.writing("Created the study"):
            store.create_tables()
            yield store
        if path and draft:
            store.close()
            _require_free(path)
            draft.replace(path)
            store.connect(path)
    finally:
        if draft:
            draft.unlink(missing_ok=True)


def _require_free(path: Path) -> None:
    is_empty_file = path.is_file() and not path.stat().st_size
    if os.path.lexists(path) and not is_empty_file:
        raise StudyExistsError(f"{path} already exists. Open it, or choose another name.")


def _new_draft(path: Path) -> Path:
    _require_free(path)
    draft = path.with_name(f".mfnb-{uuid.uuid4().hex[:8]}.unfinished")
    try:
        draft.touch(exist_ok=False)
    except OSError as error:
        raise InputError(f"{path} cannot be created ({error.strerror}). Choose another folder.") from None
    return draft


def open_file(path: Path) -> Store:
    """An existing study file of a format that this version knows."""
    if not path.is_file():
        raise InputError(f"{path}: there is no such study. Check the path, or create the study.")
    store = Store(path)
    with store.lock, store.explained():
        store.db.execute("BEGIN")  # no other process may write while the size is checked
        try:
            _check_whole(store, path)
        finally:
            store.db.rollback()
    writable = all(os.access(place, os.W_OK) and place.stat().st_mode & _ANY_WRITER for place in (path, path.parent))
    store.is_read_only = not writable
    return store


def _check_whole(store: Store, path: Path) -> None:
    if _pragma(store, "application_id") != APPLICATION_ID:
        raise InputError(f"{path} is not an mfnb study. Choose a file that mfnb created.")
    if (version := format_version(store)) > FORMAT_VERSION:
        raise InputError(f"{path} has format {version}, from a newer mfnb. Upgrade mfnb to open it.")
    missing = _pragma(store, "page_count") * _pragma(store, "page_size") - path.stat().st_size
    if missing > 0:
        raise store.damaged(f"its last {missing:,} bytes are missing")


def _pragma(store: Store, name: str) -> int:
    return int(store.query(f"PRAGMA {name}")[0][0])


def format_version(store: Store) -> int:
    """The format that the file has now."""
    return _pragma(store, "user_version")


@contextmanager
def writable(store: Store) -> Iterator[None]:
    """Let a migration write. A read-only study is copied into memory for that, and stays read-only there."""
    was_read_only = store.is_read_only
    if was_read_only:
        original = store.db
        let_go = store.close
        store.connect(None)
        with store.explained():
            original.backup(store.db)
        let_go()
    store.is_read_only = False
    try:
        yield
    finally:
        store.is_read_only = was_read_only


def open_damaged(path: Path) -> Store:
    """A copy in memory of whatever is left of a file, padded to the size that it should have."""
    content = bytearray(path.read_bytes())
    page_size = int.from_bytes(content[16:18])  # the offsets are those of SQLite's file header
    page_count = int.from_bytes(content[28:32])
    content += bytes(min(max(page_size * page_count - len(content), 0), len(content)))
    if page_size:
        content[28:32] = (len(content) // page_size).to_bytes(4)
    store = Store(None)
    store.path = path
    try:
        store.db.deserialize(bytes(content))
    except (sqlite3.Error, MemoryError) as error:
        raise store.damaged(str(error)) from None
    store.is_read_only = True
    return store
