"""checkpoints/replay.npz: the replay's rows in chunks, each a structured array, roughly the oldest first."""

import zipfile
from pathlib import Path

import numpy as np

from a3c.errors import ConfigError
from a3c.hogwild.ring import SharedRings
from a3c.records.files import replacing

_CHUNK_BYTES = 8 << 20


def save_replay(path: Path, replay: SharedRings) -> None:
    """A chunk at a time, so that it needs no second copy in memory and no sampler has to pause."""
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for number, rows in enumerate(replay.chunks(max(1, _CHUNK_BYTES // replay.row.itemsize))):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, rows, allow_pickle=False)


def load_replay(path: Path, replay: SharedRings) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            for name in archive.namelist():
                with archive.open(name) as member:
                    rows = np.lib.format.read_array(member, allow_pickle=False, max_header_size=10**7)
                if rows.dtype != replay.row:
                    raise ValueError
                replay.fill(rows)
    except (OSError, ValueError, zipfile.BadZipFile):
        raise ConfigError(
            f"{path} is damaged, or from another env. Move it away, and the replay will be refilled."
        ) from None
