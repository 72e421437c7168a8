"""Find the members of a family, such as the descriptors, so that adding one takes one new file and nothing else."""

import pkgutil
from importlib import import_module
from typing import Any


def discover(package: str, attribute: str) -> dict[str, Any]:
    """Import each module of a package, and collect its `attribute`, a member or a list of them, by `name`."""
    found = {}
    for module in pkgutil.iter_modules(import_module(package).__path__):
        members = getattr(import_module(f"{package}.{module.name}"), attribute, [])
        for member in members if isinstance(members, list) else [members]:
            found[member.name] = member
    return found
