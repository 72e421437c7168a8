"""Find what a user meant by a name, and quote names in messages."""

import re
from collections.abc import Collection, Iterable

from mfnb.errors import InputError


def plain(name: object) -> str:
    """A name without regard to letter case or spacing."""
    return " ".join(str(name).split()).casefold()


def bare(name: str) -> str:
    """`plain`, and without a unit in brackets or after a slash."""
    return plain(re.split(r"[(\[]| /", name)[0])


def listed(names: Iterable[object], most: int = 5) -> str:
    """'a', 'b' and 3 more."""
    quoted = [f"'{name}'" for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most:,} more" if len(quoted) > most else "")


def find_name(wanted: str, names: Collection[str], kind: str) -> str:
    """The name that equals `wanted`, or the only one that does so apart from letter case, spacing and its unit."""
    if wanted in names:
        return wanted
    alike = [name for name in names if plain(name) == plain(wanted)]
    alike = alike or [name for name in names if bare(name) == plain(wanted) != ""]
    if len(alike) != 1:
        raise InputError(f"There is no {kind} '{wanted}'. Choose from {listed(names, 40) or 'none'}.")
    return alike[0]


def safe_name(name: str, most: int = 60) -> str:
    """Users' text as part of a file name that no shell or file system takes for anything else."""
    return re.sub(r"^[.-]|[^A-Za-z0-9_.+-]", "_", name)[:most]


def with_unit(name: str, unit: str) -> str:
    """Such as "density (g/cm³)"."""
    return f"{name} ({unit})" if unit else name


def chance_text(chance: float, sampled: bool = False) -> str:
    """A probability as a percentage that is 0 or 100 only if it is exactly so, which a `sampled` one never is."""
    chance = min(max(chance, 1e-9), 1 - 1e-9) if sampled else chance
    return "<1%" if 0 < chance < 0.005 else ">99%" if 0.995 <= chance < 1 else f"{chance:.0%}"


def amount(number: float) -> str:
    """A cost or a count, to three digits or to the unit."""
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def shortened(text: str, most: int) -> str:
    """At most `most` characters. Ids tend to differ at their ends, so the cut is early in the text."""
    head = most // 4
    return text if len(text) <= most else f"{text[:head]}…{text[head + 1 - most :]}"
