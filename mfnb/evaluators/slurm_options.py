"""Options for sbatch, as people write them, turned into the #SBATCH lines of a script."""

import re
import shlex
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from mfnb.errors import InputError

SlurmOptions = Mapping[str, object] | Iterable[str] | str

# From `sbatch --help`. The word after one of these is never its value; those that may have one take it after "=".
_SWITCHES = frozenset({
    "H", "O", "Q", "W", "k", "s", "v", "consolidate-segments", "contiguous", "exclusive", "get-user-env", "hold",
    "ignore-pbs", "nice", "no-kill", "no-requeue", "oom-kill-step", "overcommit", "oversubscribe", "parsable",
    "propagate", "quiet", "reboot", "requeue", "spread-job", "spread-segments", "stepmgr", "test-only",
    "use-min-nodes", "verbose", "wait",
})  # fmt: skip
# The common options that need a value. Names in neither list are left for sbatch to judge.
_NEED_A_VALUE = frozenset({
    "account", "array", "begin", "comment", "constraint", "cpus-per-task", "dependency", "error", "exclude", "gpus",
    "gres", "job-name", "mail-type", "mail-user", "mem", "mem-per-cpu", "nodelist", "nodes", "ntasks",
    "ntasks-per-node", "output", "partition", "qos", "reservation", "signal", "time",
})  # fmt: skip
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]*")
_EXAMPLE = "Write options as sbatch takes them, such as '--time=4:00:00 -N 2 --exclusive'"


class Option(NamedTuple):
    """One option: its name without dashes, and its value if it has one."""

    name: str
    value: str | None

    @property
    def line(self) -> str:
        """The option as a line of a batch script."""
        is_short = len(self.name) == 1
        flag = f"-{self.name}" if is_short else f"--{self.name}"
        if self.value is None:
            return f"#SBATCH {flag}"
        separator = " " if is_short else "="
        return f"#SBATCH {flag}{separator}{_quoted(self.value)}"


def parse_options(given: SlurmOptions | None) -> list[Option]:
    """Read options in any of their usual forms.

    Args:
        given: A mapping such as {"time": "4:00:00", "N": 2, "exclusive": True}; a string such as
            "--time 4:00:00 -N2 --exclusive" or "time=4:00:00 exclusive"; or a list of such strings or of single words.
    """
    if given is None:
        return []
    if isinstance(given, Mapping):
        options = [option for name, value in given.items() for option in _from_item(str(name), value)]
    elif isinstance(given, str):
        options = _from_words(_split(given))
    else:
        options = _from_words(_words_of_list(given))
    for option in options:
        if option.value is None and _needs_a_value(option.name):
            raise InputError(f"The SLURM option '{option.name}' needs a value. {_EXAMPLE}.")
        if option.value is not None and not option.value.isprintable():
            raise InputError(f"The SLURM option '{option.name}' holds a line break. Give its value on one line.")
    return options


def _from_item(name: str, value: object) -> list[Option]:
    if value is False:
        return []
    if value is None or value is True or value == "":
        return _from_words(_split(name))
    if isinstance(value, list | tuple):
        value = ",".join(map(str, value))
    return [Option(_checked_name(name.strip().lstrip("-")), str(value))]


def _split(text: str) -> list[str]:
    """The words of a command line, or of #SBATCH lines pasted from a script."""
    try:
        return shlex.split(re.sub(r"^\s*#SBATCH\b", "", text, flags=re.M), comments=True)
    except ValueError as error:
        raise InputError(f"The SLURM options {text!r} cannot be read ({error}). {_EXAMPLE}.") from None


def _words_of_list(items: Iterable[str]) -> list[str]:
    """An item may be several words, as in "-N 2", or hold a value with spaces, as in "--comment=my jobs"."""
    words: list[str] = []
    for item in map(str, items):
        awaits_value = bool(words) and "=" not in words[-1] and _needs_a_value(words[-1].lstrip("-"))
        is_one_option = re.fullmatch(r"[\w-]+=[^\"'=]*", item) and not re.search(r"\s-", item)
        if is_one_option or (awaits_value and not item.startswith("-")):
            words.append(item)
        else:
            words += _split(item)
    return words


def _from_words(words: list[str]) -> list[Option]:
    options = []
    remaining = list(words)
    while remaining:
        word = remaining.pop(0)
        if re.fullmatch(r"-[A-Za-z][^=].*", word, re.S) and word[1:].partition("=")[0] not in _NEED_A_VALUE:
            name = word[1]  # as in -N2, or in -Hv for two switches
            if name in _SWITCHES:
                options.append(Option(name, None))
                remaining.insert(0, f"-{word[2:]}")
            else:
                options.append(Option(name, word[2:]))
            continue
        name, equals, value = word.lstrip("-").partition("=")
        name = _checked_name(name)
        if equals:
            options.append(Option(name, value or None))
        elif name not in _SWITCHES and remaining and not remaining[0].startswith("-"):
            options.append(Option(name, remaining.pop(0)))
        else:
            options.append(Option(name, None))
    return options


def _checked_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise InputError(f"{name!r} is not the name of a SLURM option. {_EXAMPLE}.")
    return name.replace("_", "-")


def _needs_a_value(name: str) -> bool:
    return name in _NEED_A_VALUE or (len(name) == 1 and name.isalpha() and name not in _SWITCHES)


def _quoted(value: str) -> str:
    """sbatch splits a line at spaces, ends it at #, and honours quotes and backslashes."""
    if not re.search(r"""[\s#"'\\]""", value):
        return value
    return '"' + re.sub(r'(["\\])', r"\\\1", value) + '"'
