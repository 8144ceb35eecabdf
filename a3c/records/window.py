"""Frames in a window."""

import os

import numpy as np
import pygame
from numpy.typing import NDArray

from a3c.errors import ConfigError

_LEAST_HEIGHT = 600


class Window:
    """Closing it, Escape or Q sets `closed`."""

    def __init__(self, title: str, fps: float) -> None:
        try:
            pygame.display.init()
            unseen = pygame.display.get_driver() in ("offscreen", "dummy") and "SDL_VIDEODRIVER" not in os.environ
        except pygame.error:
            unseen = True
        if unseen:
            raise ConfigError("there is no display to open a window on. Write a file instead: --video game.gif")
        self._title, self._fps, self._clock = title, fps, pygame.time.Clock()
        self._screen: pygame.Surface | None = None
        self.closed = False

    def add(self, frame: NDArray[np.uint8]) -> None:
        height, width, _ = frame.shape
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
        pygame.display.quit()
