"""`a3c.play`: a policy's episodes in a window or a video."""

import contextlib
import os
from dataclasses import dataclass
from typing import Any

import cv2
import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from a3c.config.base import Settings, setting
from a3c.envs.episodes import Evaluation, Observer
from a3c.envs.episodes import play as play_episodes
from a3c.envs.handle import EnvHandle
from a3c.errors import ConfigError, require_extra
from a3c.files import output_path
from a3c.policy import Episodes, Policy, as_policy, open_env, opponent_in, staying_in_place
from a3c.rendering.human import play_a_person
from a3c.rendering.screens import Video, Window

_USUAL_FPS = 30


@dataclass(frozen=True, kw_only=True)
class Show(Settings):
    fps: float | None = setting("", least=0.1, most=1000)


@staying_in_place()
def play(
    policy: Policy | str | os.PathLike[str],
    env: Any = None,
    episodes: int = 1,
    seed: int = 0,
    *,
    video: str | os.PathLike[str] | None = None,
    fps: float | None = None,
    greedy: bool | None = None,
    env_kwargs: dict[str, Any] | None = None,
    max_steps: int | None = None,
    opponent: Any = None,
) -> Evaluation:
    """As `evaluate`, in a window.

    Args:
        video: a .gif or an .mp4 to write, in place of the window.
        fps: steps shown a second; by default, the env's own pace.
        opponent: as for `evaluate`; or "human", for a person who plays in the terminal, with no window.
    """
    request, show = Episodes(episodes=episodes, seed=seed, max_steps=max_steps), Show(fps=fps)
    video = None if video is None else output_path(video, "video", (".gif", ".mp4")).absolute()
    policy = as_policy(policy, "play")
    if opponent == "human":
        if video:
            raise ConfigError("a person plays in the terminal, of which there is no video. Drop one of the two.")
        handle = open_env(policy, policy._env_source(env, env_kwargs), request.seed)
        with contextlib.closing(handle.env):
            return play_a_person(policy, handle, request, policy._is_greedy(greedy))
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")  # envs that draw with pygame would start its sound too
    if video is None:
        require_extra("a window")
    source = policy._env_source(env, env_kwargs).rendering()
    handle = open_env(policy, source, request.seed)
    with contextlib.closing(handle.env):
        other = opponent_in(handle, opponent)
        fps = show.fps or getattr(handle.env, "metadata", {}).get("render_fps") or _USUAL_FPS
        screen = Video(video, fps) if video else Window(f"a3c: {source.name}", fps)
        with contextlib.closing(screen):
            greedy, camera = policy._is_greedy(greedy), _Camera(handle, screen)
            report = play_episodes(policy, [handle], greedy=greedy, observer=camera, opponent=other, **request.values())
            screen.finish()
    return report


class _Camera(Observer):
    """An env's pictures as RGB bytes, all of the first one's size."""

    def __init__(self, env: EnvHandle, screen: Video | Window) -> None:
        self._env, self._screen = env, screen
        self._size: tuple[int, ...] | None = None

    def saw(self, observation: Any) -> None:
        self._screen.add(self._frame())

    def interrupts(self) -> bool:
        return isinstance(self._screen, Window) and self._screen.closed

    def _frame(self) -> NDArray[np.uint8]:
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
