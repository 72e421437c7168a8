"""Find what a user meant by a name, and quote names in messages."""

from collections.abc import Iterable

from mfnb.errors import InputError


def plain(name: object) -> str:
    """A name without regard to letter case or spacing."""
    return " ".join(str(name).split()).casefold()


def listed(names: Iterable[object], most: int = 5) -> str:
    """'a', 'b' and 3 more."""
    quoted = [f"'{name}'" for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most:,} more" if len(quoted) > most else "")


def find_name(wanted: str, names: Iterable[str], kind: str) -> str:
    """The name that equals `wanted`, or the only one that does so apart from letter case and spacing."""
    names = list(names)
    if wanted in names:
        return wanted
    alike = [name for name in names if plain(name) == plain(wanted)]
    if len(alike) != 1:
        raise InputError(f"There is no {kind} '{wanted}'. Choose from {listed(names, 40) or 'none'}.")
    return alike[0]
