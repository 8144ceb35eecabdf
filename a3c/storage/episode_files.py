"""The file of `a3c record`: NumPy arrays in an .npz, and never a pickle. docs/demonstrations.md lists them."""

import functools
import operator
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from a3c.envs.observations import MASK_KEY
from a3c.envs.recorded import FIELDS
from a3c.envs.spaces import EnvInterface, leaves, nest
from a3c.errors import ConfigError
from a3c.files import replacing

_FORMAT = 1


def write_episodes(path: Path, episodes: Sequence[dict[str, Any]], interface: EnvInterface) -> None:
    """`episodes` are as `a3c.record` returns them."""
    places: dict[str, tuple[Any, ...]] = {name: (name,) for name in FIELDS[2:]}
    for name, space in (("observations", interface.observation), ("actions", interface.action)):
        places |= {leaf.path: (name, *leaf.keys) for leaf in leaves(space, name)}
    if "infos" in episodes[0]:
        places[MASK_KEY] = ("infos", MASK_KEY)
    arrays: dict[str, Any] = {}
    for name, keys in places.items():
        parts: list[Any] = [functools.reduce(operator.getitem, keys, episode) for episode in episodes]
        arrays[name] = np.concatenate(parts)
    with replacing(path) as file:
        np.savez_compressed(file, format=_FORMAT, lengths=[len(each["rewards"]) for each in episodes], **arrays)


class EpisodeFile:
    """Its episodes, which are views of the file's arrays."""

    def __init__(self, path: Path, interface: EnvInterface) -> None:
        self._path, self._interface = path, interface
        try:
            with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                self._arrays = {name: np.asarray(array) for name, array in archive.items()}
        except OSError as error:
            raise ConfigError(f"{path} cannot be read: {error.strerror}. Give a file from `a3c record`.") from None
        except ValueError, EOFError, zipfile.BadZipFile, zlib.error:
            raise ConfigError(
                f"{path} is cut off, damaged, holds a pickle, or is no .npz file. Give a file from `a3c record`."
            ) from None
        if (version := self._arrays.get("format", np.array(_FORMAT)).tolist()) != _FORMAT:
            raise ConfigError(f"{path} has format {version!r:.20}, and this a3c reads {_FORMAT}. Upgrade a3c.")
        self._lengths = self._array("lengths")
        if self._lengths.dtype.kind not in "iu" or self._lengths.ndim != 1 or (self._lengths < 1).any():
            raise ConfigError(f"the lengths in {path} are not a positive whole number for each episode. Correct them.")

    def __iter__(self) -> Iterator[dict[str, Any]]:
        steps, start = int(self._lengths.sum()), 0
        for number, length in enumerate(self._lengths.tolist()):
            acted = functools.partial(self._rows, steps, start, length)
            seen = functools.partial(self._rows, steps + len(self._lengths), start + number, length + 1)
            episode: dict[str, Any] = {name: acted(name) for name in FIELDS[2:]}
            spaces = ("observations", self._interface.observation, seen), ("actions", self._interface.action, acted)
            for name, space, rows in spaces:
                episode[name] = nest(space, (rows(leaf.path) for leaf in leaves(space, name)))
            yield episode | ({"infos": {MASK_KEY: seen(MASK_KEY)}} if MASK_KEY in self._arrays else {})
            start += length

    def _rows(self, total: int, start: int, count: int, name: str) -> NDArray[Any]:
        if len(array := self._array(name)) != total:
            raise ConfigError(
                f"{name} in {self._path} has {len(array):,} entries, but its lengths call for {total:,}. "
                "Correct the one or the other."
            )
        return array[start : start + count]

    def _array(self, name: str) -> NDArray[Any]:
        if name not in self._arrays:
            raise ConfigError(f"{self._path} has no array {name}. Give a file that `a3c record` made on this env.")
        return np.atleast_1d(self._arrays[name])
