"""The user's own Python files, for nodes that do not have them."""

import contextlib
import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import a3c
from a3c.backends.ray.connection import return_home
from a3c.envs import registry
from a3c.envs.source import EnvSource
from a3c.errors import ConfigError
from a3c.user_code import own_modules

_MOST_BYTES = 20 << 20


@dataclass(frozen=True)
class UserFiles:
    version: str
    folder: str  # the caller's working one
    search_path: list[str]
    files: dict[str, bytes]  # by their place under an entry of the search path
    named: dict[str, str]  # the place in `files` of the env's file, by its path on the caller's machine

    @classmethod
    def pack(cls, source: EnvSource) -> UserFiles:
        """What the caller has imported from outside its installed packages, and an env's file with its neighbours."""
        found: dict[str, Path] = {}
        for name, path in own_modules().items():
            if "." in name:
                continue
            if path.name == "__init__.py":
                found |= {each.relative_to(path.parents[1]).as_posix(): each for each in path.parent.rglob("*.py")}
            elif path.stem == name:
                found[path.name] = path
        env_file = source.creator[0] if isinstance(source.creator, tuple) else None
        if env_file:
            beside = [env_file, *env_file.parent.glob("*.py"), *env_file.parent.glob("*/__init__.py")]
            beside += [each for path in beside if path.name == "__init__.py" for each in path.parent.rglob("*.py")]
            root = registry.import_root(env_file)
            for package in env_file.relative_to(root).parents[-2:-1]:  # the outermost one that it lies in, if any
                beside += (root / package).rglob("*.py")
            found = {each.relative_to(root).as_posix(): each for each in beside} | found
        files, room = {}, _MOST_BYTES
        for name, path in found.items():
            with contextlib.suppress(OSError):
                if (size := path.stat().st_size) <= room:
                    files[name], room = path.read_bytes(), room - size
        search_path = [os.path.abspath(entry) for entry in sys.path]
        named = {str(env_file): env_file.relative_to(root).as_posix()} if env_file else {}
        return cls(a3c.__version__, os.getcwd(), search_path, files, named)

    def unpack(self, held: contextlib.ExitStack) -> None:
        """In one of Ray's workers. The copies come last in the search path, so the node's own files win."""
        if self.version != a3c.__version__:
            raise ConfigError(f"a node has a3c {a3c.__version__}, not {self.version}. Install the same on every node.")
        return_home()
        with contextlib.suppress(OSError):
            os.chdir(self.folder)
        place = Path(held.enter_context(tempfile.TemporaryDirectory(prefix="a3c-files-")))
        for name, content in self.files.items():
            (place / name).parent.mkdir(parents=True, exist_ok=True)
            (place / name).write_bytes(content)
        sys.path += [entry for entry in (*self.search_path, str(place)) if entry not in sys.path]
        registry.stand_ins.update((path, place / name) for path, name in self.named.items())
