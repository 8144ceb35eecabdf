"""Where `a3c.play` puts its frames: a GIF, an MP4 file or a window."""

import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from a3c.errors import ConfigError, Error
from a3c.files import replacing

_MOST_GIF_BYTES = 2**30  # of frames, which a GIF's writer needs all at once
_LEAST_GIF_HUNDREDTHS = 2  # browsers slow a shorter frame down


class Gif:
    def __init__(self, path: Path, fps: float) -> None:
        self._path, self._fps = path, fps
        self._frames: list[Image.Image] = []
        self._starts: list[int] = []  # in hundredths of a second, a GIF's unit
        self._count = 0

    def add(self, frame: NDArray[np.uint8]) -> None:
        start, self._count = round(100 * self._count / self._fps), self._count + 1
        if self._starts and start - self._starts[-1] < _LEAST_GIF_HUNDREDTHS:
            return
        if len(self._frames) * frame.size // 3 > _MOST_GIF_BYTES:
            raise ConfigError("this GIF would need over 1 GB of memory. Write an .mp4, or give max_steps.")
        picture = Image.fromarray(frame)
        few_colours = picture.getcolors(256)  # the median cut keeps those exactly, but is slow for many
        self._frames.append(picture.quantize(method=Image.Quantize(0 if few_colours else 2)))
        self._starts.append(start)

    def finish(self) -> None:
        end = max(round(100 * self._count / self._fps), self._starts[-1] + _LEAST_GIF_HUNDREDTHS)
        durations = (10 * np.diff([*self._starts, end])).tolist()
        with replacing(self._path) as file:
            self._frames[0].save(file, "GIF", save_all=True, append_images=self._frames[1:], duration=durations, loop=0)

    def close(self) -> None:
        self._frames.clear()


class Mp4:
    """MPEG-4 Part 2, the codec that OpenCV's wheels carry."""

    def __init__(self, path: Path, fps: float) -> None:
        self._path, self._fps, self._scratch = path, fps, tempfile.TemporaryDirectory()
        self._unfinished = Path(self._scratch.name, "video.mp4")
        self._writer: Any = None

    def add(self, frame: NDArray[np.uint8]) -> None:
        even = np.pad(frame, ((0, len(frame) % 2), (0, frame.shape[1] % 2), (0, 0)), "edge")  # as the codec needs
        if self._writer is None:
            codec = cv2.VideoWriter.fourcc(*"mp4v")
            self._writer = cv2.VideoWriter(str(self._unfinished), codec, self._fps, even.shape[1::-1])
            if not self._writer.isOpened():
                raise Error("this build of OpenCV cannot write an MP4. Write a .gif instead.")
        self._writer.write(cv2.cvtColor(even, cv2.COLOR_RGB2BGR))

    def finish(self) -> None:
        self._writer.release()
        with self._unfinished.open("rb") as source, replacing(self._path) as file:
            shutil.copyfileobj(source, file)

    def close(self) -> None:
        if self._writer is not None:
            self._writer.release()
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
