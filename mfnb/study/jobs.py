"""Calculations that have no value yet, the processes that run them, and the folders that hold them."""

from __future__ import annotations

import os
import socket
import threading
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import psutil

from mfnb.errors import InputError, StorageError
from mfnb.names import listed
from mfnb.study import crystals, definitions
from mfnb.study.contents import Contents
from mfnb.study.store.rows import JobRow, Owner

STATES = PENDING, FAILED, DROPPED = ("pending", "failed", "dropped")
BATCH_COLUMNS = ["id", "property", "level", "cost"]
BATCHES = "batch"  # the topic under which each batch folder stands
_HEARTBEAT = 60.0  # seconds between a running process's signs of life
_SILENCE = 600.0  # seconds without one after which a process on another host counts as gone; clocks differ a little


class JobKey(NamedTuple):
    """One calculation."""

    property: str
    level: str
    id: str


def batch_frame(contents: Contents, keys: Iterable[JobKey]) -> pd.DataFrame:
    """Calculations as a batch: id, property, level, cost."""
    defined = definitions.definitions(contents)
    rows = [(key.id, key.property, key.level, float(defined[key.property].item.levels[key.level])) for key in keys]
    return pd.DataFrame(rows, columns=BATCH_COLUMNS).astype({"id": str, "property": str, "level": str, "cost": float})


def keys_of(contents: Contents, batch: pd.DataFrame) -> list[JobKey]:
    """The distinct calculations of a batch's rows, under today's names, or `InputError`."""
    if missing := [column for column in JobKey._fields if column not in batch]:
        raise InputError(f"A batch needs the column {listed(missing)}. Take it from design or suggest.")
    names = list(zip(batch["property"], batch["level"], strict=True))
    places = {pair: definitions.find_by_any_name(contents, *pair) for pair in set(names)}
    if sums := [place.item for place in places.values() if place.item.sum_of]:
        raise InputError(f"'{sums[0].name}' is a sum. Compute its terms: {listed(sums[0].sum_of)}.")
    ids = crystals.ids(contents, batch["id"])
    keys = (JobKey(places[pair].item.name, places[pair].level, id) for pair, id in zip(names, ids, strict=True))
    return list(dict.fromkeys(keys))


def open_jobs(contents: Contents) -> list[JobRow]:
    """The jobs of today's levels. One that was pending with a process that is gone is no job any more."""
    with contents.store.lock:
        slots = definitions.places(contents)
        jobs = [job for job in contents.jobs().values() if job.slot in slots]
    if any(job.owner for job in jobs):
        living = {owner.token for owner in contents.store.owners() if _is_alive(owner)}
        jobs = [job for job in jobs if not job.owner or job.owner in living]
    return jobs


def table(contents: Contents, state: str | None) -> pd.DataFrame:
    """The open jobs, as a batch with the further columns state, reason and folder."""
    places = definitions.places(contents)
    jobs = [job for job in open_jobs(contents) if state in (None, job.state)]
    keys = [JobKey(places[job.slot].item.name, places[job.slot].level, job.id) for job in jobs]
    folders = {folder: str(from_study(contents, folder)) if folder else "" for folder in {job.folder for job in jobs}}
    return batch_frame(contents, keys).assign(
        state=np.array([job.state for job in jobs], object),
        reason=np.array([job.reason for job in jobs], object),
        folder=np.array([folders[job.folder] for job in jobs], object),
    )


def mark(
    contents: Contents,
    batch: pd.DataFrame,
    state: str | None,
    reason: str = "",
    folder: Path | None = None,
    owner: str = "",
) -> None:
    """Give a state to the rows that have no value or, with None, forget them."""
    keys = keys_of(contents, batch)
    with contents.store.writing(f"Marked {len(keys):,} jobs as {state}" if state else f"Released {len(keys):,} jobs"):
        defined = definitions.definitions(contents)
        results = {slot: contents.results(slot) for slot in definitions.places(contents)}
        present = contents.jobs()
        given_folder = relative_to_study(contents, folder) if folder else ""
        rows = []
        for key in keys:
            slot = defined[key.property].slots[key.level]
            old = present.get((slot, key.id))
            kept_folder = old.folder if old and not owner else ""
            new = JobRow(slot, key.id, state, reason, given_folder or kept_folder, owner)
            is_news = old._replace(change=0, serial=0) != new if old else state is not None
            if is_news and key.id not in results[slot]:
                rows.append(new)
        contents.store.append(rows)
        if given_folder:
            contents.set_facts(BATCHES, {given_folder: {}})


def relative_to_study(contents: Contents, folder: Path) -> str:
    """A folder as the study stores it, so that a project can be moved or copied."""
    path = contents.store.path
    folder = folder.expanduser().resolve()
    with suppress(ValueError):  # on another drive there is no relative path
        folder = Path(os.path.relpath(folder, path.resolve().parent)) if path else folder
    return folder.as_posix()


def from_study(contents: Contents, folder: str) -> Path:
    """The folder that `relative_to_study` stored."""
    path = contents.store.path
    return (path.resolve().parent / folder).resolve() if path else Path(folder)


def _is_alive(owner: Owner) -> bool:
    if owner.host != socket.gethostname():
        return time.time() - owner.heartbeat < _SILENCE
    try:
        process = psutil.Process(owner.pid)
        is_another = process.create_time() > owner.heartbeat + _HEARTBEAT  # its number has been given out again
        return not is_another and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
    except psutil.AccessDenied:
        return True


@contextmanager
def owning(contents: Contents) -> Iterator[str]:
    """A token for jobs that this process runs. They stay pending only while the block runs and the process lives."""
    token = uuid.uuid4().hex
    finished = threading.Event()

    def beat() -> None:
        contents.store.put_owner(Owner(token, socket.gethostname(), os.getpid(), time.time()))

    def keep_beating() -> None:
        while not finished.wait(_HEARTBEAT):
            with suppress(StorageError), contents.store.lock:  # the next beat may get through
                if not finished.is_set():
                    beat()

    contents.store.require_writable()
    beat()
    threading.Thread(target=keep_beating, daemon=True, name="mfnb-heartbeat").start()
    try:
        yield token
    finally:
        finished.set()
        with contents.store.writing("Released the jobs of a run"):
            own = [job for job in contents.jobs().values() if job.owner == token]
            contents.store.append([JobRow(job.slot, job.id, state=None) for job in own])
            contents.store.remove_owner(token)
