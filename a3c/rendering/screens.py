"""Where `a3c.play` puts its frames: a GIF, an MP4 file or a window."""

import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from imageio_ffmpeg import write_frames
from numpy.typing import NDArray

from a3c.errors import ConfigError
from a3c.files import replacing

# A GIF gets a palette for each frame, and at most 50 of those a second: browsers slow a shorter frame down.
_GIF = "fps={shown},split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1:dither=none"
_FORMATS: dict[str, dict[str, Any]] = {
    ".gif": {"codec": "gif", "pix_fmt_out": "pal8", "quality": None, "filters": _GIF},
    ".mp4": {"codec": "libx264", "quality": 7, "filters": "pad=ceil(iw/2)*2:ceil(ih/2)*2"},
}


class Video:
    """A GIF, or an MP4 in H.264. Frames are streamed to FFmpeg, and the file appears when it is whole."""

    def __init__(self, path: Path, fps: float) -> None:
        self._path, self._fps, self._scratch = path, fps, tempfile.TemporaryDirectory()
        self._unfinished = Path(self._scratch.name, f"video{path.suffix.lower()}")
        self._writer: Any = None

    def add(self, frame: NDArray[np.uint8]) -> None:
        if self._writer is None:
            options = {"fps": self._fps, "macro_block_size": 1, **_FORMATS[self._unfinished.suffix]}
            options["output_params"] = ["-vf", options.pop("filters").format(shown=min(self._fps, 50))]
            self._writer = write_frames(self._unfinished, frame.shape[1::-1], ffmpeg_log_level="error", **options)
            self._writer.send(None)
        self._writer.send(np.ascontiguousarray(frame))

    def finish(self) -> None:
        self._writer.close()
        with self._unfinished.open("rb") as source, replacing(self._path) as file:
            shutil.copyfileobj(source, file)

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()
        self._scratch.cleanup()


_LEAST_HEIGHT = 600


class Window:
    """Closing it, Escape or Q sets `closed`."""

    def __init__(self, title: str, fps: float) -> None:
        import pygame  # of an extra, which a video does not need

        self._pygame = pygame
        try:
            pygame.display.init()
            unseen = pygame.display.get_driver() in ("offscreen", "dummy") and "SDL_VIDEODRIVER" not in os.environ
        except pygame.error:
            unseen = True
        if unseen:
            raise ConfigError("there is no display to open a window on. Write a video instead, such as game.gif.")
        self._title, self._fps, self._clock = title, fps, pygame.time.Clock()
        self._screen: pygame.Surface | None = None
        self.closed = False

    def add(self, frame: NDArray[np.uint8]) -> None:
        pygame, (height, width, _) = self._pygame, frame.shape
        if self._screen is None:
            scale = max(1, round(_LEAST_HEIGHT / max(height, width)))
            self._screen = pygame.display.set_mode((width * scale, height * scale), pygame.RESIZABLE)
            pygame.display.set_caption(self._title)
        picture = pygame.surfarray.make_surface(frame.swapaxes(0, 1))
        self._screen.blit(pygame.transform.scale(picture, self._screen.get_size()), (0, 0))
        pygame.display.flip()
        for event in pygame.event.get():
            escaped = event.type == pygame.KEYDOWN and event.key in (pygame.K_ESCAPE, pygame.K_q)
            self.closed |= escaped or event.type == pygame.QUIT
        self._clock.tick(self._fps)

    def finish(self) -> None:
        pass

    def close(self) -> None:
        self._pygame.display.quit()
