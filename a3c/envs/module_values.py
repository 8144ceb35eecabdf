"""The variables of the user's modules, as the caller has them, for processes that import those modules afresh.

A script may have set `settings.GRAVITY = 3`, or a module may draw a random map when it is imported. The probe reports
what a fresh import holds; whatever the caller holds in its place is then set in every child.
"""

import contextlib
import importlib
import inspect
import pickle
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from a3c import user_code
from a3c.envs.registry import FILE_MODULE, load_file
from a3c.errors import ConfigError

Place = tuple[str | Path, *tuple[str, ...]]  # a module's name, or the file that the user named; then attributes
Digests = dict[Place, str | None]
_DEEPEST = 4


def digests(modules: Iterable[str]) -> Digests:
    """Of each variable in these modules, which are imported already."""
    found: Digests = {}
    for name in {*modules} & sys.modules.keys() - {"__main__"}:
        module = sys.modules[name]
        found.update(_variables((Path(str(module.__file__)) if FILE_MODULE in name else name,), module, name))
    return found


def _variables(place: Place, owner: Any, module: str) -> Iterator[tuple[Place, str | None]]:
    """Also those of the module's classes, its functions' defaults, and the parts of what cannot be pickled whole."""
    for name, value in list(getattr(owner, "__dict__", {}).items()):
        if (str(name).startswith("__") and not inspect.isfunction(value)) or isinstance(value, ModuleType):
            continue
        yield (inner := (*place, name)), (hashed := user_code.digest(value))
        if getattr(value if callable(value) else type(value), "__module__", None) == module:
            if inspect.isfunction(value):
                yield (*inner, "__defaults__"), user_code.digest(value.__defaults__)
            elif len(inner) < _DEEPEST and (hashed is None or isinstance(value, type)):
                yield from _variables(inner, value, module)


def _at(place: Place) -> Any:
    value = load_file(place[0]) if isinstance(place[0], Path) else importlib.import_module(place[0])
    for name in place[1:]:
        value = inspect.getattr_static(value, name) if isinstance(value, type) else getattr(value, name)
    return value


@dataclass(frozen=True)
class ModuleValues:
    """Unpickling it sets them."""

    files: list[Path]  # loading those also makes their neighbours importable
    content: bytes
    digests: Digests

    @classmethod
    def unlike(cls, imported: Digests, built: Digests) -> ModuleValues | None:
        """What a fresh process holds neither after its imports, nor after it has built an env."""
        roots = sorted({place[0] for place in built}, key=lambda root: isinstance(root, str))
        modules = []
        for root in roots:
            with contextlib.suppress(Exception):  # only the factory may know how to import it
                modules.append(_at((root,)).__name__)
        ours = digests(modules)
        changed: Digests = {
            place: hashed
            for place, hashed in ours.items()
            if hashed and hashed not in (imported.get(place), built.get(place))
        }
        for place, hashed in ours.items():
            if not hashed and built.get(place) and not str(place[-1]).startswith("_"):  # that would be a cache
                raise ConfigError(
                    f"{'.'.join(map(str, place))} was set to what cannot be sent to a worker: "
                    f"{user_code.unsendable(_at(place))}. Set it inside the env's factory."
                )
        if not changed:
            return None
        content = user_code.dumps({place: _at(place) for place in changed})
        return cls([root for root in roots if isinstance(root, Path)], content, changed)

    def __reduce__(self) -> tuple[Any, ...]:
        return _installed, (self.files, self.content, self.digests)


def _installed(files: list[Path], content: bytes, changed: Digests) -> ModuleValues:
    for file in files:
        load_file(file)
    for place, value in pickle.loads(content).items():
        if all(place[:length] not in changed for length in range(2, len(place))):
            setattr(_at(place[:-1]), place[-1], value)
    user_code.bequeath(values := ModuleValues(files, content, changed))
    return values
