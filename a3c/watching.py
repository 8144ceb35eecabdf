"""`a3c play`: a policy's episodes in a window or a video."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from a3c.errors import ConfigError
from a3c.experience.agent import Policy
from a3c.experience.evaluation import Evaluation, default_cap, play
from a3c.policy import Episodes, open_env
from a3c.records.video import Gif, Mp4
from a3c.settings.base import setting
from a3c.settings.extras import require_extra

_USUAL_FPS = 30


@dataclass(frozen=True, kw_only=True)
class Show(Episodes):
    fps: float | None = setting("", least=0.1, most=1000)


def watch(
    policy: Policy, env: Any, env_kwargs: dict[str, Any] | None, show: Show, greedy: bool, video: Path | None
) -> Evaluation:
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")  # envs that draw with pygame would start its sound too
    if video is None:
        require_extra("a window")
    recipe = policy._env_recipe(env, env_kwargs).rendering()
    handle = open_env(policy, recipe, show.seed)
    with contextlib.closing(handle.env):
        fps = show.fps or handle.env.metadata.get("render_fps") or _USUAL_FPS
        screen: Any
        if video:
            screen = (Gif if video.suffix.lower() == ".gif" else Mp4)(video, fps)
        else:
            from a3c.records.window import Window

            screen = Window(f"a3c: {recipe.name}", fps)
        camera = _Camera(handle.env)
        with contextlib.closing(screen):
            report = play(
                policy,
                handle,
                show.episodes,
                show.seed,
                greedy,
                show.max_steps or default_cap(handle.interface()),
                give_up=lambda capped: video is None and screen.closed,
                watch=lambda: screen.add(camera.frame()),
            )
            screen.finish()
    return report


class _Camera:
    """An env's pictures as RGB bytes, all of the first one's size."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        self._env = env
        self._size: tuple[int, ...] | None = None

    def frame(self) -> NDArray[np.uint8]:
        try:
            picture = np.asarray(self._env.render())
        except NotImplementedError:
            picture = np.empty(0)
        except gym.error.DependencyNotInstalled as error:
            require_extra("drawing this env")
            raise ConfigError(f"drawing this env needs a package that is not installed: {error}") from None
        if picture.ndim == 2:
            picture = picture[..., None]
        if picture.ndim != 3 or picture.shape[2] not in (1, 3, 4) or picture.dtype.kind not in "iuf":
            raise ConfigError(
                "the env's render() gives no picture. Make it return a [height, width, 3] array when "
                "render_mode is 'rgb_array'; a factory should take render_mode and pass it on."
            )
        if picture.dtype.kind == "f" and picture.max() <= 1:
            picture = picture * 255
        frame = np.broadcast_to(picture[..., :3], (*picture.shape[:2], 3)).clip(0, 255).astype(np.uint8)
        self._size = self._size or frame.shape[1::-1]
        return frame if frame.shape[1::-1] == self._size else np.asarray(cv2.resize(frame, self._size), np.uint8)
