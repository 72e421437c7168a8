"""Find what a user meant by a name, and quote names in messages."""

import re
from collections.abc import Collection, Iterable

from mfnb.dimensions import dimension
from mfnb.errors import InputError

_UNIT_START = re.compile(r"[(\[/]| in |[_ ](?=[^\s_/(\[]+/)")  # the last as in ASA_m^2/g


def plain(name: object) -> str:
    """A name without regard to letter case or spacing."""
    return " ".join(str(name).split()).casefold()


def split_unit(name: str) -> tuple[str, str]:
    """A header as its name and the unit that ends it, in brackets or after a slash or "in". The unit may be ""."""
    for start in _UNIT_START.finditer(name):
        unit = name[start.end() :].strip()
        if start[0].strip() in ("(", "["):
            if not unit.endswith((")", "]")) or re.match(r"[^(\[]*[)\]].", unit):
                continue  # this bracket closes before the end
            unit = unit[:-1].strip()
        if start.start() and dimension(unit):
            return name[: start.start()].strip(), unit
    return name, ""


def bare(name: str) -> str:
    """`plain`, and without the unit that ends the name."""
    return plain(split_unit(name)[0])


def listed(names: Iterable[object], most: int = 5) -> str:
    """'a', 'b' and 3 more."""
    quoted = [f"'{name}'" for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most:,} more" if len(quoted) > most else "")


def find_name(wanted: str, names: Collection[str], kind: str) -> str:
    """The name that equals `wanted`, or the only one that does so apart from letter case, spacing and its unit."""
    if wanted in names:
        return wanted
    key = plain(wanted)
    alike = [name for name in names if plain(name) == key] or [name for name in names if bare(name) == key]
    if not alike and key:
        longer = [name for name in names if re.match(rf"{re.escape(key)}(?![^\W_])", plain(name))]
        is_qualified = any(re.match(r" ?[(\[]| /", plain(name).removeprefix(key)) for name in longer)
        alike = longer if is_qualified or len(longer) > 1 else []
    if len(alike) > 1:
        raise InputError(f"The {kind} '{wanted}' is ambiguous. Choose from {listed(alike, 40)}.")
    if not alike:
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


def two_digits(number: float) -> str:
    """An estimate, to two digits and without an exponent if it is large."""
    rounded = f"{number:.2g}"
    return f"{float(rounded):,.0f}" if abs(float(rounded)) >= 10 else rounded


def shortened(text: str, most: int) -> str:
    """At most `most` characters. Ids tend to differ at their ends, so the cut is early in the text."""
    head = most // 4
    return text if len(text) <= most else f"{text[:head]}…{text[head + 1 - most :]}"
