"""Runs that differ only in their seed, and names that tell the groups apart."""

import json
from collections import Counter
from dataclasses import dataclass
from typing import Any

from a3c.records.curves import Curve

_MOST_NAMED_SETTINGS = 3


@dataclass
class Group:
    label: str
    curves: list[Curve]


def grouped(curves: list[Curve], separate: bool) -> list[Group]:
    members: dict[int | str, list[Curve]] = {}
    settings: dict[int | str, dict[str, Any]] = {}
    for number, curve in enumerate(curves):
        found = None if separate else curve.settings()
        key = number if found is None else json.dumps(found, sort_keys=True)
        members.setdefault(key, []).append(curve)
        if found:
            settings[key] = found
    telling, uses = _telling(list(settings.values())), Counter(curve.label for curve in curves)
    groups = []
    for key, seeds in members.items():
        label, folder = seeds[0].label, seeds[0].folder
        if len(seeds) > 1:
            own = settings[key]
            words = [own["env"], own["algorithm"].upper(), *(f"{name}={own.get(name)}" for name in telling)]
            label = f"{' '.join(words)} ({len(seeds)} seeds)"
        elif uses[label] > 1 and folder:
            label = f"{folder.absolute().parent.name}/{label}"
        groups.append(Group(label, seeds))
    return groups


def _telling(every: list[dict[str, Any]]) -> list[str]:
    """A few settings, each of which tells more of the groups apart than env, algorithm and those before it."""

    def told_apart(names: list[str]) -> int:
        return len({repr([settings.get(name) for name in ("env", "algorithm", *names)]) for settings in every})

    names: list[str] = []
    for name in dict.fromkeys(name for settings in every for name in settings):
        if len(names) < _MOST_NAMED_SETTINGS and told_apart([*names, name]) > told_apart(names):
            names.append(name)
    return names
