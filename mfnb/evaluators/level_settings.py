"""The settings that all results of a level share: its code, functional, cutoff and so on."""

from collections import Counter

from mfnb.evaluators.readings import Reading, Status
from mfnb.study.study import Study

TOPIC = "level settings"
_CRYSTAL_VOTES = 3  # against one for a gas-phase job, so that a lone crystal outvotes the ions of a salt


def check_settings(study: Study, name: str, level: str, readings: list[Reading]) -> None:
    """Refuse the readings whose settings differ from the level's, which its first results set by majority."""
    relaxes = study.get_property(name).levels[level].relaxes
    for reading in readings:
        if reading.is_sound and relaxes is not None and reading.output.is_relaxation != relaxes:
            _refuse_task(reading, level, relaxes)
    sound = [reading for reading in readings if reading.is_sound]
    stored = study.level_notes(name, level, TOPIC)
    agreed: dict[str, str | None] = dict(stored) if len(study.values(name, level)) else {}
    for key in dict.fromkeys(key for reading in sound for key in reading.settings):
        if key not in agreed:
            agreed[key] = _majority(sound, key)
    for reading in sound:
        for key, value in reading.settings.items():
            if value != agreed[key]:
                others = "other new jobs differ" if agreed[key] is None else f"level '{level}' has {agreed[key]}"
                reason = f"Its {key} is {value}, and {others}. Rerun it, or use another level."
                reading.refuse(Status.MIXED_SETTINGS, reason)
    if any(reading.is_sound for reading in sound):
        study.set_level_notes(name, level, TOPIC, dict.fromkeys(stored) | agreed)


def _refuse_task(reading: Reading, level: str, relaxes: bool) -> None:
    task = "a relaxation" if reading.output.is_relaxation else "a single point"
    reason = f"It is {task}, and level '{level}' has relaxes={relaxes}. Rerun it, or use another level."
    reading.refuse(Status.MIXED_SETTINGS, reason)


def _majority(readings: list[Reading], key: str) -> str | None:
    """None for a tie."""
    votes: Counter[str] = Counter()
    for reading in readings:
        if key in reading.settings:
            votes[reading.settings[key]] += 1 if reading.entry.molecule else _CRYSTAL_VOTES
    (first, most), *rest = votes.most_common()
    return first if not rest or rest[0][1] < most else None
